"""Whether a load's row count is out of the ordinary. docs/anomalies.md explains the method."""
