"""How each engine connects, locks and fails."""

from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from typing import Any

from sqlalchemy import Table, exc, select
from sqlalchemy.engine import Connection

from pipeledger.model.urls import scheme_of
from pipeledger.store import tables
from pipeledger.store.dialects.base import Dialect

_CLASSES = {"sqlite": "Sqlite", "postgresql": "Postgres", "mysql": "Mysql", "mssql": "SqlServer"}


def dialect_for(url: str) -> Dialect:
    return _class_of(scheme_of(url))(url)


def insert_if_absent(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert rows that another writer, under other locks, may be inserting too."""
    if rows:
        connection.execute(_class_of(connection.dialect.name).insert_if_absent(table, list(rows[0])), rows)


def lock_datasets(connection: Connection) -> None:
    """Take the lock on all datasets. Pipelines share them, and a writer learns only midway whether it needs any."""
    if connection.dialect.name != "sqlite":
        slot = select(tables.locks).where(tables.locks.c.slot == tables.DATASETS_SLOT).with_for_update()
        connection.execute(slot.with_hint(tables.locks, "WITH (UPDLOCK, ROWLOCK)", "mssql")).all()


def driver_errors(error: BaseException | None) -> Iterator[exc.DBAPIError]:
    """Yield the driver's errors that led to this one, which may have been raised while handling them."""
    while error is not None:
        if isinstance(error, exc.DBAPIError):
            yield error
        error = error.__context__


def _class_of(name: str) -> type[Dialect]:
    # Each engine's part of SQLAlchemy is slow to import.
    found: type[Dialect] = getattr(import_module(f"{__name__}.{name}"), _CLASSES[name])
    return found
