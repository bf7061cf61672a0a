"""Judges SLAs and anomalies, finds causes, opens incidents and sends alerts. `tick.py` has the order."""
