"""Imports costs and business context from CSV files and Excel workbooks."""
