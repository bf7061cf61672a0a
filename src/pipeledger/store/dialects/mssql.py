"""SQL Server 2017 or later, and Azure SQL, whose defaults fold case, lose Unicode and round times.

The types are changed in a dialect of our own, which leaves other engines in the same process alone.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Table, bindparam, create_engine, event, exc, exists, inspect, select
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.mssql.base import MSTypeCompiler
from sqlalchemy.dialects.mssql.pyodbc import MSDialect_pyodbc
from sqlalchemy.engine import Connection, Engine

from pipeledger.store import tables
from pipeledger.store.dialects.base import (
    CONNECT_SECONDS,
    LOCK_WAIT_SECONDS,
    POOL,
    Dialect,
    lock_slots,
    quoted,
    server_url,
)

_COLLATION = "Latin1_General_100_BIN2"
_DEADLOCK, _TIMEOUT = "40001", "HYT00"
# Without LongAsMax the driver sends long text as ntext, which cannot be compared.
_ODBC_DEFAULTS = {"driver": "ODBC Driver 18 for SQL Server", "LongAsMax": "Yes"}
_HAS_SNAPSHOTS = "SELECT snapshot_isolation_state FROM sys.databases WHERE name = DB_NAME()"
_READ_COMMITTED = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"
_MIGRATION_LOCK = (
    # Reading a table opens the transaction that will own the lock.
    "SET NOCOUNT ON; DECLARE @granted INT = (SELECT COUNT(*) FROM sys.schemas); "
    "EXEC @granted = sp_getapplock @Resource = 'pipeledger migration', @LockMode = 'Exclusive', "
    "@LockTimeout = 300000; "
    # Row counts would hide the THROW from the driver. But the setting outlives the batch, and makes `rowcount` -1.
    "SET NOCOUNT OFF; "
    "IF @granted < 0 THROW 50000, 'Another process has been migrating it for five minutes.', 1;"
)


class _SqlServerTypes(MSTypeCompiler):
    def visit_string(self, type_: Any, **_: Any) -> str:
        return f"NVARCHAR({type_.length or 'max'})"

    def visit_text(self, type_: Any, **_: Any) -> str:
        return "NVARCHAR(max)"

    def visit_datetime(self, type_: Any, **_: Any) -> str:
        return "DATETIME2(6)"


class _SqlServerDdl(MSDialect_pyodbc.ddl_compiler):  # type: ignore[valid-type, misc]
    def get_column_specification(self, column: Any, **options: Any) -> str:
        # A collation belongs to a column, and is not allowed in the type of a CAST.
        specification: str = super().get_column_specification(column, **options)
        kind = self.dialect.type_compiler.process(column.type)
        is_text = kind.startswith("NVARCHAR")
        return specification.replace(kind, f"{kind} COLLATE {_COLLATION}", 1) if is_text else specification


class LedgerSqlServer(MSDialect_pyodbc):
    supports_statement_cache = True
    type_compiler: Any = _SqlServerTypes
    ddl_compiler = _SqlServerDdl


registry.register("mssql.pipeledger", __name__, LedgerSqlServer.__name__)


class SqlServer(Dialect):
    can_undo_creation = True

    def __init__(self, url: str) -> None:
        parsed, _ = server_url(url, "SQL Server", ["pyodbc"], "mssql")
        given = {name.lower() for name in parsed.query}
        defaults = {name: value for name, value in _ODBC_DEFAULTS.items() if name.lower() not in given}
        self._url = parsed.set(drivername="mssql+pipeledger").update_query_dict(defaults)

    def create_engine(self) -> Engine:
        # With input sizes, SQLAlchemy would declare text as VARCHAR and lose what the code page lacks.
        engine = create_engine(self._url, connect_args={"timeout": CONNECT_SECONDS}, use_setinputsizes=False, **POOL)
        event.listen(engine, "connect", _set_up_session)
        return engine

    def begin_read(self, connection: Connection) -> None:
        has_snapshots = connection.info["has_snapshots"]
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL SNAPSHOT" if has_snapshots else _READ_COMMITTED)

    def begin_write(self, connection: Connection, keys: Iterable[str] | None) -> None:
        connection.exec_driver_sql(_READ_COMMITTED)
        # The server locks rows as it sends them, so all must be read.
        connection.execute(lock_slots(keys).with_hint(tables.locks, "WITH (UPDLOCK, ROWLOCK)")).all()

    def begin_migration(self, connection: Connection, schema: str | None) -> None:
        connection.exec_driver_sql(_READ_COMMITTED)
        connection.exec_driver_sql(_MIGRATION_LOCK)
        if schema and schema not in inspect(connection).get_schema_names():
            connection.exec_driver_sql(f"CREATE SCHEMA {quoted(connection, schema)}")

    @contextmanager
    def deadline(self, connection: Connection, seconds: float | None) -> Iterator[None]:
        driver: Any = connection.connection.dbapi_connection
        driver.timeout = math.ceil(seconds or 0)
        yield

    @staticmethod
    def insert_if_absent(table: Table, columns: Sequence[str]) -> Any:
        values: dict[str, Any] = {name: bindparam(name, type_=table.c[name].type) for name in columns}
        same = select(*table.primary_key).where(*(key == values[key.name] for key in table.primary_key))
        is_absent = ~exists(same.with_hint(table, "WITH (UPDLOCK, HOLDLOCK)"))
        return table.insert().from_select(columns, select(*values.values()).where(is_absent))

    def is_deadlock(self, error: exc.DBAPIError) -> bool:
        return _DEADLOCK in getattr(error.orig, "args", ())

    def is_timeout(self, error: exc.DBAPIError) -> bool:
        return _TIMEOUT in getattr(error.orig, "args", ())


def _set_up_session(driver: Any, record: Any) -> None:
    # A server's "user options" can turn NOCOUNT on for every session.
    driver.execute(f"SET NOCOUNT OFF; SET LOCK_TIMEOUT {LOCK_WAIT_SECONDS * 1000}")
    record.info["has_snapshots"] = driver.execute(_HAS_SNAPSHOTS).fetchval() == 1
    driver.commit()
