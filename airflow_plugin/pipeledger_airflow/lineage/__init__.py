"""Lineage that is captured while a task runs, with no change to its DAG."""
