"""The operations that each database engine implements for the store."""

import importlib.util
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any
from zlib import crc32

from sqlalchemy import Table, exc, select
from sqlalchemy.engine import URL, Connection, Engine, make_url
from sqlalchemy.pool import QueuePool

from pipeledger.model.errors import ConfigError, missing_extra
from pipeledger.model.urls import scheme_of
from pipeledger.store import tables

CONNECT_SECONDS = 5
LOCK_WAIT_SECONDS = 20
#: After this long the server frees the locks of a client that froze.
IDLE_WRITER_SECONDS = 60
#: The key, in a connection's `info`, of when it last answered a statement, on the monotonic clock.
ANSWERED_AT = "answered_at"
POOL: dict[str, Any] = {
    "poolclass": QueuePool,
    "pool_size": 2,
    "max_overflow": 8,
    "future": True,
    "hide_parameters": True,
}


class Dialect(ABC):
    has_schemas = True
    #: Whether a rollback undoes the first migration, leaving no table and no file.
    can_undo_creation = False

    @abstractmethod
    def __init__(self, url: str) -> None: ...

    def may_exist(self) -> bool:
        return True  # only the server knows

    @abstractmethod
    def create_engine(self) -> Engine: ...

    @abstractmethod
    def begin_read(self, connection: Connection) -> None: ...

    @abstractmethod
    def begin_write(self, connection: Connection, keys: Iterable[str] | None) -> None: ...

    @abstractmethod
    def begin_migration(self, connection: Connection, schema: str | None) -> None:
        """Wait for every other process that is migrating, and create the schema."""

    @abstractmethod
    def deadline(self, connection: Connection, seconds: float | None) -> AbstractContextManager[None]:
        """Time out calls to a server that has stopped responding."""

    @staticmethod
    @abstractmethod
    def insert_if_absent(table: Table, columns: Sequence[str]) -> Any: ...

    def pause_after(self, seconds: float) -> float:
        """Return how long a series of writes must pause, after one that took this long, for others to get a turn."""
        return 0.0

    def is_deadlock(self, error: exc.DBAPIError) -> bool:
        """Return whether the server rolled this transaction back only to break a deadlock."""
        return False

    def is_timeout(self, error: exc.DBAPIError) -> bool:
        """Return whether a limit on a statement's or a transaction's time ended it."""
        return False

    def is_about_the_data(self, error: exc.DBAPIError) -> bool:
        """Return whether the error means a row that can never be stored, rather than an unavailable store."""
        return isinstance(error, exc.DataError | exc.IntegrityError)


def server_url(url: str, engine: str, drivers: Sequence[str], extra: str) -> tuple[URL, str]:
    """Return the parsed URL, and the driver that it names or else the first one that is installed."""
    scheme = scheme_of(url)
    try:
        parsed = make_url(url)
    except (exc.ArgumentError, ValueError):
        raise ConfigError(
            f"The store URL cannot be read. Write {scheme}://user:password@host:port/database, "
            "with any @ : / in the password percent-encoded."
        ) from None
    named = parsed.drivername.partition("+")[2]
    if named and named not in drivers:
        raise ConfigError(f'The {engine} driver "{named}" is not supported. Start the URL {scheme}://')
    # SQLAlchemy's default driver changed between versions.
    for driver in [named] if named else drivers:
        if importlib.util.find_spec(driver):
            return parsed, driver
    raise missing_extra(extra, f"A {engine} store")


def lock_slots(keys: Iterable[str] | None) -> Any:
    """Select the lock rows for these keys. They are locked in one order, so they cannot deadlock."""
    slot = tables.locks.c.slot
    query = select(slot).order_by(slot)
    if keys is None:
        return query
    return query.where(slot.in_(slots_of(keys)))


def slots_of(keys: Iterable[str]) -> set[int]:
    return {crc32(key.encode()) % tables.LOCK_SLOTS for key in keys}


def quoted(connection: Connection, name: str) -> str:
    return str(connection.dialect.identifier_preparer.quote(name))
