"""Discards the OpenLineage events of the dbt invocations that attempts hold.

Some events of dbt-ol's own run name no invocation. Its other events, or its models', tell which it is, and a mark
on the run is then kept in their place.
"""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.model.events import AttemptReported, LineageReported
from pipeledger.model.ids import stable_id
from pipeledger.store import tables
from pipeledger.store.rows import Row, fetch_by, fetch_in, save, select_all
from pipeledger.store.runs.dbt_invocations import claimed_among, invocation_key
from pipeledger.store.runs.openlineage_families import entries_in, invocation_key_of, run_key

_ENTRIES, _MARKS = tables.openlineage_runs, tables.openlineage_expired


def without_claimed(
    connection: Connection, reports: Sequence[LineageReported], claiming: Iterable[AttemptReported]
) -> tuple[list[LineageReported], dict[str, Row]]:
    """Return the reports that count, and the stored entries that no longer do. `claiming` are about to be stored."""
    new = {
        invocation_key(one.run.pipeline.environment, held) for one in claiming for held in one.detail.dbt_invocations
    }
    keys = list(map(invocation_key_of, reports))
    claimed = new | claimed_among(connection, set(filter(None, keys)) - new)
    gone = _entries(connection, _ENTRIES.c.invocation_key, new)
    discarded = [report for key, report in zip(keys, reports, strict=True) if key in claimed]
    discarded += [report for own in entries_in(connection, gone.values()).values() for report in own]

    of_runs = _entries(connection, _ENTRIES.c.run_key, _mark_runs(connection, discarded))
    gone |= {key: of_runs[key] for key, own in entries_in(connection, of_runs.values()).items() if any(map(_mark, own))}
    kept = [report for key, report in zip(keys, reports, strict=True) if key not in claimed]
    marked = fetch_by(connection, _MARKS.c.entry_id, set(filter(None, map(_mark, kept))))
    return [report for report in kept if _mark(report) not in marked], gone


def _entries(connection: Connection, column: object, keys: Collection[str]) -> dict[str, Row]:
    return {row["entry_id"]: row for row in fetch_in(connection, select_all(_ENTRIES), column, keys)}


def _mark_runs(connection: Connection, discarded: Iterable[LineageReported]) -> list[str]:
    """Mark the runs of dbt-ol that these events belong to, and return the keys of those that had no mark."""
    latest: dict[str, tuple[datetime, str, str]] = {}
    for report in sorted(discarded, key=lambda report: report.at):
        run = report if report.job_type == "dbt run" else report.parent
        if run:
            project = report.project, report.environment
            latest[run_key(project, run.run_id)] = report.at, *project
    stored = fetch_by(connection, _MARKS.c.entry_id, map(_mark_id, latest))
    rows = [
        {"entry_id": _mark_id(key), "project": project, "environment": environment, "last_at": at}
        for key, (at, project, environment) in latest.items()
        if _mark_id(key) not in stored or stored[_mark_id(key)]["last_at"] < at
    ]
    save(connection, _MARKS, rows, stored)
    return [key for key in latest if _mark_id(key) not in stored]


def _mark(report: LineageReported) -> str | None:
    """Return the id of the mark that would discard an event. A model's parent may be a task, which none does."""
    is_dbt = report.job_type == "dbt run"
    return _mark_id(run_key((report.project, report.environment), report.run_id)) if is_dbt else None


def _mark_id(key: str) -> str:
    return stable_id("claimed run", key)
