"""SQLite: one writer at a time, and readers beside it."""

import sqlite3
import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from hashlib import blake2s
from typing import Any

from sqlalchemy import Table, create_engine, exc
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.engine import Connection, Engine

from pipeledger.config.urls import sqlite_path
from pipeledger.store.dialects.base import LOCK_WAIT_SECONDS, POOL, Dialect

# With the default 2 MB, a large transaction writes pages several times, and a month's report keeps rereading them.
_CACHE_KIB = 16 * 1024
_LONGEST_PAUSE_SECONDS = 0.1


class Sqlite(Dialect):
    has_schemas = False

    def __init__(self, url: str) -> None:
        path = sqlite_path(url)
        assert path is not None
        self._path = path

    def may_exist(self) -> bool:
        return self._path.exists()

    def create_engine(self) -> Engine:
        return create_engine("sqlite://", creator=self._connect, **POOL)

    def begin_read(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    def begin_write(self, connection: Connection, keys: Iterable[str] | None) -> None:
        # A deferred transaction that reads and then writes loses updates, or fails without waiting.
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def begin_migration(self, connection: Connection, schema: str | None) -> None:
        self._switch_to_wal(connection)
        self.begin_write(connection, None)

    def deadline(self, connection: Connection, seconds: float | None) -> AbstractContextManager[None]:
        return nullcontext()  # the busy timeout bounds the only wait

    def pause_after(self, seconds: float) -> float:
        # SQLite has no queue: a waiting writer polls, and misses a lock that is free for only an instant.
        return min(seconds / 3, _LONGEST_PAUSE_SECONDS)

    @staticmethod
    def insert_if_absent(table: Table, columns: Sequence[str]) -> Any:
        return insert(table).on_conflict_do_nothing()

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        driver = sqlite3.connect(self._path, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        driver.create_function("pipeledger_hash", 1, _hash, deterministic=True)
        driver.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        return driver

    def _switch_to_wal(self, connection: Connection) -> None:
        # Under a race this pragma fails at once, whatever the busy timeout.
        give_up_at = time.monotonic() + LOCK_WAIT_SECONDS
        while True:
            try:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL").close()
                return
            except exc.OperationalError as error:
                if "locked" not in str(error.orig) or time.monotonic() > give_up_at:
                    raise
                time.sleep(0.02)


def _hash(row: bytes) -> int:
    """Hash a row, which SQLite cannot. The result is short enough that a sum of hashes cannot overflow."""
    return int.from_bytes(blake2s(row, digest_size=4).digest())
