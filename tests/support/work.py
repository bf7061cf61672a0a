"""Measures work by SQLite's steps and PostgreSQL's rows read, which unlike time are the same on every run."""

from collections import Counter

from sqlalchemy import event
from sqlalchemy.engine import Engine

_ROWS_READ = """
    SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relnamespace = 'public'::regnamespace
"""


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


def postgres_rows(work):
    """Return how many table rows and index entries each statement of `work` reads."""
    rows = Counter()

    def counter(sign):
        def count(_, cursor, statement, *__):
            # A transaction's settings must come before its first query.
            if not statement.startswith("SET"):
                with cursor.connection.cursor() as other:
                    other.execute(_ROWS_READ)
                    rows[statement] += sign * int(other.fetchone()[0] or 0)

        return count

    listeners = ("before_cursor_execute", counter(-1)), ("after_cursor_execute", counter(1))
    for listener in listeners:
        event.listen(Engine, *listener)
    try:
        work()
    finally:
        for listener in listeners:
            event.remove(Engine, *listener)
    return rows
