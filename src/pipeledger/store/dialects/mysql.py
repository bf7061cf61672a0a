"""MariaDB and MySQL 8, whose defaults fold case, round times to the second and keep 64 KB of text.

The types are changed in a dialect of our own, which leaves Airflow's engines in the same process alone.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Table, create_engine, event, exc, inspect
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.mysql import insert
from sqlalchemy.dialects.mysql.base import MySQLTypeCompiler
from sqlalchemy.dialects.mysql.pymysql import MySQLDialect_pymysql
from sqlalchemy.engine import Connection, Engine

from pipeledger.model.errors import ConfigError
from pipeledger.store.dialects.base import (
    CONNECT_SECONDS,
    IDLE_WRITER_SECONDS,
    LOCK_WAIT_SECONDS,
    POOL,
    Dialect,
    lock_slots,
    quoted,
    server_url,
)
from pipeledger.store.dialects.mysql_subqueries import SubqueryCompiler

_DEADLOCK, _PACKET_TOO_LARGE = 1213, 1153
# MariaDB's max_statement_time, and MySQL's max_execution_time.
_TIMEOUTS = (1969, 3024)
# The table, the column or the index exists, or the index is gone.
_ALREADY_DONE = (1050, 1060, 1061, 1091)
_MIGRATION_LOCK = "pipeledger migration"
_SESSION = (
    "SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', time_zone = '+00:00', "
    f"default_storage_engine = InnoDB, innodb_lock_wait_timeout = {LOCK_WAIT_SECONDS}, "
    # A sync stops reading its rows while it writes them.
    "net_write_timeout = 3600"
)


def _collation(is_mariadb: bool) -> str:
    """Return a collation in which letter case, accents and trailing spaces all count, as on the other engines."""
    return "utf8mb4_nopad_bin" if is_mariadb else "utf8mb4_0900_bin"


class _MysqlTypes(MySQLTypeCompiler):
    def visit_string(self, type_: Any, **_: Any) -> str:
        return self._exact(f"VARCHAR({type_.length})")

    def visit_text(self, type_: Any, **_: Any) -> str:
        return self._exact("LONGTEXT")

    def visit_float(self, type_: Any, **_: Any) -> str:
        return "DOUBLE"

    def visit_datetime(self, type_: Any, **_: Any) -> str:
        return "DATETIME(6)"

    # SQLAlchemy reaches these by either name, depending on its version and the statement.
    visit_FLOAT, visit_DATETIME = visit_float, visit_datetime

    def _exact(self, kind: str) -> str:
        dialect: Any = self.dialect
        return f"{kind} CHARACTER SET utf8mb4 COLLATE {_collation(dialect.is_mariadb)}"


class LedgerMysql(MySQLDialect_pymysql):
    supports_statement_cache = True
    type_compiler: Any = _MysqlTypes
    statement_compiler = SubqueryCompiler

    def do_execute(self, cursor: Any, statement: str, parameters: Any, context: Any = None) -> None:
        try:
            cursor.execute(statement, parameters)
        except cursor.connection.Error as error:
            # DDL commits by itself here, so a migration that was killed is run again over its own work.
            if not (context and context.isddl and error.args[0] in _ALREADY_DONE):
                raise


registry.register("mysql.pipeledger", __name__, LedgerMysql.__name__)


class Mysql(Dialect):
    def __init__(self, url: str) -> None:
        parsed, _ = server_url(url, "MySQL or MariaDB", ["pymysql"], "mysql")
        if not parsed.database:
            raise ConfigError("The store URL names no database. Write mysql://user:password@host/database.")
        self._url = parsed.set(drivername="mysql+pipeledger").difference_update_query(["charset"])

    def create_engine(self) -> Engine:
        # The driver's connect_timeout stops short of the greeting, which a hung server never sends.
        seconds = int(str(self._url.query.get("connect_timeout", CONNECT_SECONDS)))
        arguments = {"charset": "utf8mb4", "connect_timeout": seconds, "read_timeout": seconds}
        engine = create_engine(self._url, connect_args=arguments, **POOL)
        event.listen(engine, "connect", _set_up_session, insert=True)
        return engine

    def begin_read(self, connection: Connection) -> None:
        _set_idle_timeout(connection, 0)
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")

    def begin_write(self, connection: Connection, keys: Iterable[str] | None) -> None:
        _set_idle_timeout(connection, IDLE_WRITER_SECONDS)
        connection.execute(lock_slots(keys).with_for_update()).close()

    def begin_migration(self, connection: Connection, schema: str | None) -> None:
        # The lock lasts as long as the session, so the pool must not keep that.
        connection.detach()
        granted = connection.exec_driver_sql("SELECT GET_LOCK(%s, 300)", (_MIGRATION_LOCK,)).scalar()
        if not granted:
            raise TimeoutError("another process has been migrating it for five minutes")
        if schema and schema not in inspect(connection).get_schema_names():
            connection.exec_driver_sql(f"CREATE DATABASE {quoted(connection, schema)}")

    @contextmanager
    def deadline(self, connection: Connection, seconds: float | None) -> Iterator[None]:
        driver: Any = connection.connection.dbapi_connection
        # PyMySQL reads these before each packet, and has no public way to change them.
        driver._read_timeout = driver._write_timeout = seconds
        yield

    @staticmethod
    def insert_if_absent(table: Table, columns: Sequence[str]) -> Any:
        # INSERT IGNORE would also ignore a value that does not fit.
        key = next(iter(table.primary_key))
        return insert(table).on_duplicate_key_update({key.name: key})

    def is_deadlock(self, error: exc.DBAPIError) -> bool:
        return _code(error) == _DEADLOCK

    def is_timeout(self, error: exc.DBAPIError) -> bool:
        return _code(error) in _TIMEOUTS

    def is_about_the_data(self, error: exc.DBAPIError) -> bool:
        return super().is_about_the_data(error) or _code(error) == _PACKET_TOO_LARGE


def _set_up_session(driver: Any, _: object) -> None:
    with driver.cursor() as cursor:
        # A view keeps its creator's collation for its string literals.
        cursor.execute(f"SET NAMES utf8mb4 COLLATE {_collation('MariaDB' in driver.get_server_info())}")
        cursor.execute(_SESSION)
        # A writer must see all that was committed before it got its locks.
        cursor.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")


def _set_idle_timeout(connection: Connection, seconds: int) -> None:
    dialect: Any = connection.dialect
    if dialect.is_mariadb and connection.info.get("idle_seconds") != seconds:
        connection.exec_driver_sql(f"SET SESSION idle_transaction_timeout = {seconds}")
        connection.info["idle_seconds"] = seconds


def _code(error: exc.DBAPIError) -> object:
    return next(iter(getattr(error.orig, "args", ())), None)
