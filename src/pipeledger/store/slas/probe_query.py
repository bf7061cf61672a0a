"""Reads the newest timestamp of a table in an external database."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from importlib.util import find_spec
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import create_engine
from sqlalchemy.dialects.mysql.base import MySQLDialect
from sqlalchemy.engine import make_url
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.pool import NullPool

from pipeledger.config.host_connections import HostConnection
from pipeledger.model.declarations import Probe
from pipeledger.model.redaction import MASK
from pipeledger.model.times import latest
from pipeledger.store.slas.probe_values import NotATimeError, TimeColumn

_PART = re.compile(r'"([^"]+)"|([^".]+)')
_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")
_BLANK = re.compile(r"[-0: ]*")
_DRIVERS = {"postgres": "postgresql", "postgresql": "postgresql", "mysql": "mysql+pymysql", "mariadb": "mysql+pymysql"}
_BACKTICK_KINDS = ("mysql", "databricks", "gcpbigquery", "google_cloud_platform", "hiveserver2", "impala", "spark_sql")
_READ_ONLY = {
    "postgresql": "SET TRANSACTION READ ONLY",
    "mysql": "START TRANSACTION READ ONLY",
    "mariadb": "START TRANSACTION READ ONLY",
    "sqlite": "PRAGMA query_only = ON",
}
# A warehouse's clock may be this far ahead of the ticker's.
_CLOCK_SKEW = timedelta(minutes=5)
_MOST_QUERIES = 12


@dataclass(frozen=True)
class Newest:
    #: Of the values that are not in the future. None for an empty table.
    at: datetime | None
    #: The greatest value that is in the future, as the column has it.
    future_value: str | None = None


def read_newest(url: str, probe: Probe, zone: str, now: datetime) -> Newest:
    """Return the column's newest time. `zone` applies to a value without one."""
    parsed = make_url(url)
    driver = _DRIVERS.get(parsed.drivername, parsed.drivername)
    if driver == "postgresql":
        driver += "+psycopg2" if find_spec("psycopg2") else "+psycopg"
    parsed = parsed.set(drivername=driver)
    if driver == "sqlite" and "uri" not in parsed.query:  # a wrong path must not create a file
        parsed = parsed.set(database=f"file:{parsed.database}").update_query_dict({"mode": "ro", "uri": "true"})
    with create_engine(parsed, poolclass=NullPool, future=True).connect() as connection:
        dialect = connection.dialect
        if probe.filter and dialect.name in _READ_ONLY:
            connection.exec_driver_sql(_READ_ONLY[dialect.name])
        if dialect.name == "postgresql":  # the server should stop the query when the probe times out
            connection.exec_driver_sql(f"SET LOCAL statement_timeout = {probe.timeout_seconds * 1_000}")

        def read_value(query: str) -> object:
            # With no parameters, the driver leaves percent signs and colons alone.
            return connection.exec_driver_sql(query, execution_options={"no_parameters": True}).scalar()

        return _search(HostConnection(dialect.name, read_value), dialect, probe, zone, now)


def read_newest_through(connection: HostConnection, probe: Probe, zone: str, now: datetime) -> Newest:
    """Do the same through one of the orchestrator's connections."""
    dialect = MySQLDialect() if connection.kind in _BACKTICK_KINDS else DefaultDialect()
    return _search(connection, dialect, probe, zone, now)


def _search(connection: HostConnection, dialect: Any, probe: Probe, zone: str, now: datetime) -> Newest:
    if MASK in (probe.filter or ""):
        raise ValueError("a part of its filter was masked as a secret. Write one that system.redact does not match.")
    column = TimeColumn(_identifier(dialect, probe.column), ZoneInfo(zone), now + _CLOCK_SKEW, connection.kind)
    query = f"SELECT MAX({column.name}) FROM {_identifier(dialect, probe.table)}"
    # The filter may end in a comment.
    conditions = [f"({probe.filter}\n)"] if probe.filter else []
    newest, future_value = None, None
    for _ in range(_MOST_QUERIES):
        value = connection.read_value(f"{query} WHERE {' AND '.join(conditions)}" if conditions else query)
        try:
            reading = None if value is None else column.read(value)
        except NotATimeError:
            if not (newest or future_value):
                raise
            if not (isinstance(value, str) and _BLANK.fullmatch(value)):
                break
            # SQLite sorts numbers below any text.
            conditions.append(f"{column.name} <> '{value}'")
            continue
        if reading and reading.at > column.horizon:
            future_value = future_value or (value.decode() if isinstance(value, bytes) else str(value)).strip()
        elif reading:
            newest = latest(newest, reading.at)
        if not (reading and reading.rest) or reading.rest in conditions:
            break
        conditions.append(reading.rest)
    else:
        raise ValueError("it mixes too many forms or zones to sort by time. Name a timestamp column.")
    if future_value and not newest:
        raise ValueError(f"all its values are in the future, up to {future_value}. Check the column and its timezone.")
    return Newest(newest, future_value)


def _identifier(dialect: Any, text: str) -> str:
    """Render a dotted name as it would be typed in SQL: a plain part folds its case, and any other is quoted."""
    preparer = dialect.identifier_preparer
    parts = []
    for exact, bare in _PART.findall(text):
        is_plain = _PLAIN.fullmatch(bare) and bare.lower() not in preparer.reserved_words
        parts.append(bare if is_plain else preparer.quote_identifier(exact or bare))
    # The preparer doubles a percent sign for drivers that fill in parameters, which these queries have none of.
    return ".".join(parts).replace(preparer.quote_identifier("%")[1:-1], "%")
