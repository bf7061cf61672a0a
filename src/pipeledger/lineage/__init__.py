"""Queries on the lineage graph."""
