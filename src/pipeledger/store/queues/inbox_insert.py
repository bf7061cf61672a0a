"""Inserts a batch of events into a PostgreSQL store's inbox, with the bare driver and one statement.

Applying events takes SQLAlchemy, locks and dozens of statements. A task's process would pay for all of
that cold, and hundreds that end together would queue for the locks with their connections open.
"""

import os
import re
import time
from contextlib import closing
from datetime import timedelta
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from uuid import uuid4

from pipeledger.model.ids import stable_id
from pipeledger.model.times import utc_now
from pipeledger.model.urls import scheme_of

#: An older courier skips a newer task's batches.
FORMAT = "v1"
#: How the ids start of the rows that are each part of a large batch. They are delivered after the others.
PIECE_PREFIX = "piece-"
_COURIER_TIMEOUT = timedelta(minutes=1)
_CONNECT_SECONDS = 5
_INSERT = """
    INSERT INTO {prefix}meta_inbox (parcel_id, project_key, format, events)
    SELECT %s, %s, %s, %s
    WHERE EXISTS (SELECT 1 FROM {prefix}meta_sources WHERE source_key = %s AND seen_at > %s)
"""


def inbox_key(project: tuple[str, str]) -> str:
    return stable_id("inbox", *project)


def new_batch_id(*, is_piece: bool) -> str:
    """Return a new id. Those of pieces sort by age."""
    return f"{PIECE_PREFIX}{time.time_ns():020d}{os.urandom(5).hex()}" if is_piece else str(uuid4())


@cache
def load_driver(url: str) -> Any:
    """Import the PostgreSQL driver. Return None for other stores, or if no driver is installed."""
    names = ("psycopg2", "psycopg") if scheme_of(url) == "postgresql" else ()
    return next((import_module(name) for name in names if find_spec(name)), None)


def insert_batch(url: str, schema: str | None, project_key: str, source_key: str, batch_id: str, events: str) -> bool:
    """Insert a batch if this source has a live courier to collect it. Return whether it was committed."""
    if (driver := load_driver(url)) is None:
        return False
    quoted = (schema or "").replace('"', '""').replace("%", "%%")
    statement = _INSERT.format(prefix=f'"{quoted}".' if schema else "")
    values = batch_id, project_key, FORMAT, events, source_key, utc_now() - _COURIER_TIMEOUT
    options = {"connect_timeout": _CONNECT_SECONDS, "application_name": "pipeledger", "client_encoding": "utf8"}
    try:
        with closing(driver.connect(re.sub(r"^\w+\+\w+:", "postgresql:", url), **options)) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(statement, values)
            return bool(cursor.rowcount)
    except driver.Error:
        return False  # delivery through the backend creates the tables, or reports the error
