"""Reads dbt's artifacts, with no dbt package. Nothing here touches the store, so a task may import it."""
