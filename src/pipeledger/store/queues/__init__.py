"""Work queues: the inbox, the providers' outbox and the writes to check for anomalies."""
