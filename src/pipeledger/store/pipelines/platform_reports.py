"""meta_platform_reports: the latest report of each orchestrator's own condition."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model import codec
from pipeledger.model.ids import SourceId, stable_id
from pipeledger.model.platform import PlatformReported
from pipeledger.rules.stalls import STALL_LIFE, Stall, next_stalls
from pipeledger.store import tables
from pipeledger.store.rows import Row, delete_in, fetch, fetch_by, save

_TABLE = tables.platform_reports
# A code location that has been removed never withdraws its last report.
_OUTLIVED_AFTER = timedelta(minutes=10)


class StoredReport(NamedTuple):
    source: SourceId
    report: PlatformReported
    stalls: list[Stall]


def save_reports(connection: Connection, reports: Iterable[PlatformReported]) -> None:
    for report in sorted(reports, key=lambda report: report.reported_at):
        source = _source_of(report)
        key = stable_id("platform", source.key, report.orchestrator, report.location)
        stored = fetch_by(connection, _TABLE.c.reporter_key, [key])
        if key in stored and _is_overtaken(report.reported_at, stored[key]["reported_at"]):
            continue
        stalls = next_stalls(_stalls_in(stored[key]) if key in stored else (), report.queues, report.reported_at)
        row = {
            "reporter_key": key,
            "source_key": source.key,
            "reported_at": report.reported_at,
            "report_json": codec.encode(report),
            "stalls_json": codec.encode(stalls) if stalls else None,
        }
        save(connection, _TABLE, [row], stored)
        is_forgotten = _TABLE.c.source_key == source.key, _TABLE.c.reported_at < report.reported_at - STALL_LIFE
        delete_in(
            connection,
            _TABLE.c.reporter_key,
            list(connection.execute(select(_TABLE.c.reporter_key).where(*is_forgotten)).scalars()),
        )


def load_reports(connection: Connection) -> list[StoredReport]:
    """Return the reports, oldest first, without those that others of their source have long outlived."""
    rows = fetch(connection, select(_TABLE).order_by(_TABLE.c.reported_at, _TABLE.c.reporter_key))
    newest = {row["source_key"]: row["reported_at"] for row in rows}
    current = [row for row in rows if newest[row["source_key"]] - row["reported_at"] < _OUTLIVED_AFTER]
    reports = [codec.decode(row["report_json"]) for row in current]
    return [StoredReport(_source_of(one), one, _stalls_in(row)) for one, row in zip(reports, current, strict=True)]


def _is_overtaken(reported_at: datetime, stored_at: datetime) -> bool:
    # A report that is much older is rather from a clock that has been put right.
    return stored_at - _OUTLIVED_AFTER < reported_at < stored_at


def _source_of(report: PlatformReported) -> SourceId:
    return SourceId(report.project, report.environment, report.source)


def _stalls_in(row: Row) -> list[Stall]:
    return [Stall(*values[: len(Stall._fields)]) for values in codec.decode(row["stalls_json"] or "[]")]
