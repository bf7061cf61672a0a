"""Finds the root cause of a breach or a failure."""
