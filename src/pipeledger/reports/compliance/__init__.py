"""How each SLA was kept in a window of days, from its terms and its misses."""
