"""Reads the newest timestamp of a table in an external database."""

import re
from datetime import UTC, date, datetime, time
from importlib.util import find_spec
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import column, create_engine, func, select, table
from sqlalchemy.dialects.mysql.base import MySQLDialect
from sqlalchemy.engine import make_url
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.pool import NullPool
from sqlalchemy.sql.elements import quoted_name

from pipeledger.config.host_connections import HostConnection
from pipeledger.model.declarations import Probe
from pipeledger.model.times import as_utc

_PART = re.compile(r'"([^"]+)"|([^".]+)')
_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")
_DRIVERS = {"postgres": "postgresql", "postgresql": "postgresql", "mysql": "mysql+pymysql", "mariadb": "mysql+pymysql"}
_BACKTICK_KINDS = ("mysql", "databricks", "gcpbigquery", "google_cloud_platform", "hiveserver2", "impala", "spark_sql")
# Seconds since 1970 reach this in the year 5138, and milliseconds did in 1973.
_LARGEST_SECONDS = 1e11


def read_newest(url: str, probe: Probe, zone: str) -> datetime | None:
    """Return the column's greatest time, or None for an empty table. `zone` applies to a value without one."""
    parsed = make_url(url)
    driver = _DRIVERS.get(parsed.drivername, parsed.drivername)
    if driver == "postgresql":
        driver += "+psycopg2" if find_spec("psycopg2") else "+psycopg"
    parsed = parsed.set(drivername=driver)
    if driver == "sqlite" and "uri" not in parsed.query:  # a wrong path must not create a file
        parsed = parsed.set(database=f"file:{parsed.database}").update_query_dict({"mode": "ro", "uri": "true"})
    with create_engine(parsed, poolclass=NullPool, future=True).connect() as connection:
        if connection.dialect.name == "postgresql":  # the server should stop the query when the probe times out
            connection.exec_driver_sql(f"SET LOCAL statement_timeout = {probe.timeout_seconds * 1_000}")
        table_name, column_name = (
            quoted_name(_identifier(connection.dialect, name), quote=False) for name in (probe.table, probe.column)
        )
        newest: Any = select(func.max(column(column_name))).select_from(table(table_name))
        return _as_time(connection.execute(newest).scalar(), zone)


def read_newest_through(connection: HostConnection, probe: Probe, zone: str) -> datetime | None:
    """Do the same through one of the orchestrator's connections."""
    # With any other paramstyle, a percent sign in a name would be doubled.
    dialect = (MySQLDialect if connection.kind in _BACKTICK_KINDS else DefaultDialect)(paramstyle="named")
    table_name, column_name = (_identifier(dialect, name) for name in (probe.table, probe.column))
    return _as_time(connection.read_value(f"SELECT MAX({column_name}) FROM {table_name}"), zone)


def _identifier(dialect: Any, text: str) -> str:
    """Render a dotted name as it would be typed in SQL: a plain part folds its case, and any other is quoted."""
    preparer = dialect.identifier_preparer
    parts = []
    for exact, bare in _PART.findall(text):
        is_plain = _PLAIN.fullmatch(bare) and bare.lower() not in preparer.reserved_words
        parts.append(bare if is_plain else preparer.quote_identifier(exact or bare))
    return ".".join(parts)


def _as_time(value: object, zone: str) -> datetime | None:
    if value is None:
        return None
    if isinstance(value, int | float) and value > 1e9:
        return datetime.fromtimestamp(value if value < _LARGEST_SECONDS else value / 1_000, UTC)
    try:  # ISO text only: in any other format, the greatest text is not the newest time
        moment = value if isinstance(value, date) else datetime.fromisoformat(str(value).strip())
    except ValueError:
        raise ValueError("its greatest value is not a time. Name a timestamp or date column.") from None
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time.min)
    return as_utc(moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone)))
