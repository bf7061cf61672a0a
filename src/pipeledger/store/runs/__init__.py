"""Runs, attempts and failures."""
