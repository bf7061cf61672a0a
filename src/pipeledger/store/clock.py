"""What the store knows of the time: its server's clock, and the days on which it was in use."""

from collections.abc import Mapping
from datetime import date, datetime

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.store import tables
from pipeledger.store.dialects import insert_if_absent
from pipeledger.store.rows import update
from pipeledger.store.views import dialects

#: The times at which rows were stored. They show the days on which there was neither a tick nor a cleanup.
STORED_AT = (
    tables.runs.c.created_at,
    tables.dataset_metrics.c.created_at,
    tables.etl_logs.c.LogTimeUTC,
    tables.ticks.c.last_tick_at,
)


def server_time(connection: Connection) -> datetime | None:
    """Read the database server's clock. SQLite has only its host's."""
    return None if connection.dialect.name == "sqlite" else connection.execute(select(dialects.now())).scalar_one()


def load_active_days(connection: Connection) -> dict[date, bool]:
    """Return the days on which the store was in use, each with whether the clock was confirmed then."""
    queries = (select(dialects.utc_date(column)).distinct() for column in STORED_AT)
    days = {day: False for query in queries for day in connection.execute(query).scalars()}
    return days | {day: bool(is_confirmed) for day, is_confirmed in connection.execute(select(tables.active_days))}


def save_active_days(connection: Connection, days: Mapping[date, bool]) -> None:
    rows = [{"day": day, "is_confirmed": days[day]} for day in sorted(days)]
    insert_if_absent(connection, tables.active_days, rows)
    update(connection, tables.active_days, [row for row in rows if row["is_confirmed"]])
