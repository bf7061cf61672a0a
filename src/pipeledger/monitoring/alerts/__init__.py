"""Routes, queues and sends alert messages."""
