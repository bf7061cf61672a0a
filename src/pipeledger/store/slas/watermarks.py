"""The keys of the control tables' watermarks, and how fresh they show the data to be."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.ids import stable_id
from pipeledger.model.times import EPOCH
from pipeledger.store.rows import Row, fetch_in
from pipeledger.store.tables.control import etl_logs, etl_parameters

_PARAMETER, _LOG = etl_parameters.c, etl_logs.c


@dataclass(frozen=True)
class WatermarkId:
    project_code: str
    process_load: str
    #: None means the process's oldest DELTA_DATE, or with none of those, its stalest DELTA_ID.
    name: str | None = None


def process_key(project_code: str, process_load: str) -> str:
    return stable_id("process", project_code, process_load)


def parameter_key(process: str, name: str) -> str:
    return stable_id("parameter", process, name)


def fresh_as_of(value: object, set_at: datetime) -> datetime:
    """Return a watermark's freshness: a timestamp's value, capped at when it was set, or else when it was set."""
    return max(min(value, set_at), EPOCH) if isinstance(value, datetime) else set_at


def watermark_times(connection: Connection, watermarks: Iterable[WatermarkId]) -> dict[WatermarkId, datetime | None]:
    """Return how fresh each watermark is now: None if it never had a value. An unknown one is left out."""
    return {
        watermark: _oldest([_current(row) for row in rows])
        for watermark, rows in _parameters(connection, watermarks).items()
    }


def watermark_moves(
    connection: Connection, watermarks: Iterable[WatermarkId], since: datetime
) -> dict[WatermarkId, list[tuple[datetime, datetime]]]:
    """Return (when it moved, how fresh it then was), oldest first, from the last move before `since`."""
    parameters = _parameters(connection, watermarks)
    keys = {row["ParameterKey"] for rows in parameters.values() for row in rows}
    before = (
        select(_LOG.LogTimeUTC)
        .where(_LOG.ParameterKey == _PARAMETER.ParameterKey, _LOG.LogTimeUTC < since)
        .where(_LOG.FreshAsOf.is_not(None))
        .order_by(_LOG.LogTimeUTC.desc())
        .limit(1)
        .correlate(etl_parameters)
        .scalar_subquery()
    )
    moves = select(_LOG.ParameterKey, _LOG.LogTimeUTC, _LOG.FreshAsOf).where(_LOG.FreshAsOf.is_not(None))
    earlier = etl_logs.alias("earlier")
    opening = select(earlier.c.ParameterKey, earlier.c.LogTimeUTC, earlier.c.FreshAsOf).where(
        earlier.c.ParameterKey == _PARAMETER.ParameterKey,
        earlier.c.LogTimeUTC == before,
        earlier.c.FreshAsOf.is_not(None),
    )
    logged: dict[str, list[Row]] = {key: [] for key in keys}
    recent = moves.where(_LOG.LogTimeUTC >= since)
    for query, column in ((opening, _PARAMETER.ParameterKey), (recent, _LOG.ParameterKey)):
        for row in fetch_in(connection, query, column, keys):
            logged[row["ParameterKey"]].append(row)
    return {
        watermark: _merge_moves({row["ParameterKey"]: logged[row["ParameterKey"]] for row in rows})
        for watermark, rows in parameters.items()
    }


def _parameters(connection: Connection, watermarks: Iterable[WatermarkId]) -> dict[WatermarkId, list[Row]]:
    keys = {watermark: process_key(watermark.project_code, watermark.process_load) for watermark in watermarks}
    query = select(etl_parameters).where(_PARAMETER.ParameterType.in_(["DELTA_DATE", "DELTA_ID"]))
    by_process: dict[str, list[Row]] = {}
    for row in fetch_in(connection, query, _PARAMETER.ProcessKey, set(keys.values())):
        by_process.setdefault(row["ProcessKey"], []).append(row)
    found = {}
    for watermark, key in keys.items():
        rows = by_process.get(key, [])
        if watermark.name is None:
            found[watermark] = [row for row in rows if row["ParameterType"] == "DELTA_DATE"] or rows
        else:
            found[watermark] = [row for row in rows if row["ParameterName"] == watermark.name]
    return {watermark: rows for watermark, rows in found.items() if rows}


def _current(row: Row) -> datetime | None:
    value = row["ValueDateTime"]
    return fresh_as_of(value, row["LastUpdatedOn"]) if value else row["FreshAsOf"]


def _oldest(times: list[datetime | None]) -> datetime | None:
    return min(filter(None, times)) if all(times) else None


def _merge_moves(logged: dict[str, list[Row]]) -> list[tuple[datetime, datetime]]:
    """Merge the moves of several watermarks into the moves of whichever is oldest."""
    fresh: dict[str, datetime | None] = dict.fromkeys(logged)
    moves: list[tuple[datetime, datetime]] = []
    for row in sorted((row for rows in logged.values() for row in rows), key=lambda row: row["LogTimeUTC"]):
        fresh[row["ParameterKey"]] = row["FreshAsOf"]
        oldest = _oldest(list(fresh.values()))
        if oldest and (not moves or moves[-1][1] != oldest):
            moves.append((row["LogTimeUTC"], oldest))
    return moves
