"""Measures work by the steps of SQLite's virtual machine, which unlike time are the same on every run."""

from sqlalchemy import event
from sqlalchemy.engine import Engine


def sqlite_steps(work):
    """Return how many steps the statements of `work` take."""
    steps = 0

    def count():
        nonlocal steps
        steps += 1

    def watch(_, cursor, *__):
        cursor.connection.set_progress_handler(count, 1)

    event.listen(Engine, "before_cursor_execute", watch)
    try:
        work()
    finally:
        event.remove(Engine, "before_cursor_execute", watch)
    return steps
