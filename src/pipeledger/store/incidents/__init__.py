"""Alerts, incidents and their messages, and the facts that they are detected from."""
