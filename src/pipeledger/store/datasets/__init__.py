"""Datasets: their names, declarations, writes and lineage edges."""
