"""Reads and writes OpenLineage events, and derives lineage from SQL."""
