"""Pipelines: their declarations and business context."""
