"""PostgreSQL, directly or behind a transaction pooler."""

import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from sqlalchemy import Table, create_engine, event, exc
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.engine import Connection, Engine

from pipeledger.store import tables
from pipeledger.store.dialects.base import (
    ANSWERED_AT,
    CONNECT_SECONDS,
    IDLE_WRITER_SECONDS,
    LOCK_WAIT_SECONDS,
    POOL,
    Dialect,
    quoted,
    server_url,
    slots_of,
)
from pipeledger.store.dialects.watchdog import Watchdog

_MIGRATION_LOCK = 0x706C6467
_DEADLOCK, _LIMIT_EXCEEDED = "40P01", "54"
# statement_timeout, idle_in_transaction_session_timeout and transaction_timeout.
_TIMEOUTS = ("57014", "25P03", "25P04")
# SET LOCAL passes through a transaction pooler; start-up options do not.
# The planner overrates queries that stop at their first row, and would spend seconds compiling them.
_NO_JIT = "SET LOCAL jit = off"
_WRITE_SETTINGS = (
    f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {_NO_JIT}; SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s'; "
    f"SET LOCAL idle_in_transaction_session_timeout = '{IDLE_WRITER_SECONDS}s'"
)


class Postgres(Dialect):
    can_undo_creation = True

    def __init__(self, url: str) -> None:
        parsed, driver = server_url(url, "PostgreSQL", ["psycopg2", "psycopg"], "postgres")
        self._url = parsed.set(drivername=f"postgresql+{driver}")

    def create_engine(self) -> Engine:
        # A forked child makes its own engine, and has not inherited the watchdog's thread.
        self._watchdog = Watchdog()
        defaults = {"connect_timeout": CONNECT_SECONDS, "application_name": "pipeledger", "client_encoding": "utf8"}
        arguments = {name: value for name, value in defaults.items() if name not in self._url.query}
        engine = create_engine(self._url, connect_args=arguments, use_native_hstore=False, **POOL)
        if self._url.drivername.endswith("+psycopg"):
            # Prepared statements break behind a transaction pooler.
            event.listen(engine, "connect", lambda driver, _: setattr(driver, "prepare_threshold", None))
        return engine

    def begin_read(self, connection: Connection) -> None:
        connection.exec_driver_sql(f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; {_NO_JIT}")

    def begin_write(self, connection: Connection, keys: Iterable[str] | None) -> None:
        # Written out, so that the settings and the locks take one round trip. Slots are locked in one order.
        schema = connection.schema_for_object(tables.locks)
        locks = f"{quoted(connection, schema)}.{tables.locks.name}" if schema else tables.locks.name
        wanted = "" if keys is None else f"WHERE slot = ANY(ARRAY{sorted(slots_of(keys))}::int[])"
        statements = f"{_WRITE_SETTINGS}; SELECT 1 FROM {locks} {wanted} ORDER BY slot FOR UPDATE"
        connection.exec_driver_sql(statements).close()

    def begin_migration(self, connection: Connection, schema: str | None) -> None:
        connection.exec_driver_sql(_WRITE_SETTINGS)
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})").close()
        # IF NOT EXISTS would need the right to create schemas even where this one exists.
        if schema and not connection.dialect.has_schema(connection, schema):
            connection.exec_driver_sql(f"CREATE SCHEMA {quoted(connection, schema)}")

    def deadline(self, connection: Connection, seconds: float | None) -> AbstractContextManager[None]:
        if seconds is None:
            return nullcontext()
        driver: Any = connection.connection.dbapi_connection
        info = connection.info
        info[ANSWERED_AT] = time.monotonic()
        return self._watchdog.watching(driver.fileno(), lambda: info.get(ANSWERED_AT, 0) + seconds)

    @staticmethod
    def insert_if_absent(table: Table, columns: Sequence[str]) -> Any:
        return insert(table).on_conflict_do_nothing()

    def is_deadlock(self, error: exc.DBAPIError) -> bool:
        return _code(error) == _DEADLOCK

    def is_timeout(self, error: exc.DBAPIError) -> bool:
        return _code(error) in _TIMEOUTS

    def is_about_the_data(self, error: exc.DBAPIError) -> bool:
        return super().is_about_the_data(error) or _code(error).startswith(_LIMIT_EXCEEDED)


def _code(error: exc.DBAPIError) -> str:
    return getattr(error.orig, "pgcode", None) or getattr(error.orig, "sqlstate", None) or ""
