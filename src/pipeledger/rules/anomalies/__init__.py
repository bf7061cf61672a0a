"""Volume anomalies and schema changes."""
