"""How long pipeledger may hold up a pipeline."""

#: The longest that a task waits for delivery.
TASK_WAIT_SECONDS = 2.0
