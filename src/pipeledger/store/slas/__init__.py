"""SLA subjects, their refreshes and their stored verdicts."""
