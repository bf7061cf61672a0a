"""Reads the newest timestamp of a table in an external database."""

import re
from datetime import UTC, date, datetime, time
from importlib.util import find_spec
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import column, create_engine, func, select, table
from sqlalchemy.engine import Connection, make_url
from sqlalchemy.pool import NullPool
from sqlalchemy.sql.elements import quoted_name

from pipeledger.model.declarations import Probe
from pipeledger.model.times import as_utc

_PART = re.compile(r'"([^"]+)"|([^".]+)')
_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")
_DRIVERS = {"postgres": "postgresql", "postgresql": "postgresql", "mysql": "mysql+pymysql", "mariadb": "mysql+pymysql"}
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
        newest: Any = select(func.max(column(_identifier(connection, probe.column)))).select_from(
            table(_identifier(connection, probe.table))
        )
        return _as_time(connection.execute(newest).scalar(), zone)


def _identifier(connection: Connection, text: str) -> Any:
    """Render a dotted name as it would be typed in SQL: a plain part folds its case, and any other is quoted."""
    preparer: Any = connection.dialect.identifier_preparer
    parts = []
    for exact, bare in _PART.findall(text):
        is_plain = _PLAIN.fullmatch(bare) and bare.lower() not in preparer.reserved_words
        parts.append(bare if is_plain else preparer.quote_identifier(exact or bare))
    return quoted_name(".".join(parts), quote=False)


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
