"""Which partitions are expected, and what they are called."""
