"""Plain SQL on a store, as a user would send it."""

import re
from datetime import UTC, date, datetime

from sqlalchemy import create_engine, text
from sqlalchemy.pool import NullPool

_SQLITE_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?")
_SQLITE_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def with_driver(url):
    return url.replace("postgresql://", "postgresql+psycopg2://").replace("mysql://", "mysql+pymysql://")


def query(url, statement, **parameters):
    """Commit one statement. Return its rows as dicts, with times in UTC on every engine."""
    url = with_driver(url)
    arguments = {"timeout": 30} if url.startswith("sqlite") else {}
    with create_engine(url, poolclass=NullPool, future=True, connect_args=arguments).begin() as connection:
        result = connection.execute(text(statement), parameters)
        rows = result.mappings().all() if result.returns_rows else []
        return [{name: _portable(value) for name, value in row.items()} for row in rows]


def column(url, statement, **parameters):
    return [next(iter(row.values())) for row in query(url, statement, **parameters)]


def _portable(value):
    if isinstance(value, str) and _SQLITE_TIME.fullmatch(value):
        return datetime.fromisoformat(value).replace(tzinfo=UTC)
    if isinstance(value, str) and _SQLITE_DATE.fullmatch(value):
        return date.fromisoformat(value)
    if isinstance(value, datetime):
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    return value
