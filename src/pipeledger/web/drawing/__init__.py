"""Computes the geometry of charts and graphs. The templates turn it into SVG."""
