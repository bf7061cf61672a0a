"""Judges each SLA as met or breached, and keeps its history."""
