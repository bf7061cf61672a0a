"""meta_openlineage_runs: stores OpenLineage run events, and derives runs and attempts from them.

An event's meaning depends on its parent and child runs, which may arrive later. So each batch derives the
facts of its families of runs twice, without and with its own events, and the difference is written.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model import codec
from pipeledger.model.events import LineageReported, RunFinished
from pipeledger.model.ids import RunKey, stable_id
from pipeledger.rules.openlineage.derivation import Derived, deferring, derive
from pipeledger.rules.openlineage.jobs import worth_keeping
from pipeledger.store import tables
from pipeledger.store.projects import ProjectId
from pipeledger.store.rows import Row, fetch_in, save
from pipeledger.store.runs.pipeline_runs import load_executions, reporter_of

_TABLE = tables.openlineage_runs
_FAMILY_KEYS = ("run_key", "parent_key", "root_key", "dag_run_key")


@dataclass
class EventDiff:
    added: list[Derived] = field(default_factory=list)
    #: Derived before this batch, but not after it.
    withdrawn: list[Derived] = field(default_factory=list)


def diff_runs(connection: Connection, reports: Sequence[LineageReported], finished: Iterable[RunFinished]) -> EventDiff:
    """Store the reports, and diff the derived facts. The orchestrators' own records, `finished`, take priority."""
    recorded = {record.run for record in finished if record.run.orchestrator == "airflow"}
    entries: dict[str, list[LineageReported]] = defaultdict(list)
    for report in reports:
        entries[stable_id(_run_key(report, report.run_id), report.parent and report.parent.run_id)].append(report)
    wanted = [key for entry_id, own in entries.items() for key in _family_keys(_row(entry_id, own))]
    dag_runs = {_dag_run_key(run.pipeline.scope, run.pipeline.name, run.native_run_id) for run in recorded}
    stored = _families(connection, wanted, dag_runs)
    before = {entry_id: codec.decode(row["reports_json"]) for entry_id, row in stored.items()}
    changed = {
        entry_id: kept
        for entry_id, own in entries.items()
        if (kept := worth_keeping([*before.get(entry_id, ()), *own])) != before.get(entry_id)
    }
    if not (changed or (stored and recorded)):
        return EventDiff()
    rows = [_row(entry_id, kept) | {"reports_json": codec.encode(kept)} for entry_id, kept in changed.items()]
    save(connection, _TABLE, rows, stored)

    old, new = _derive(before.values()), _derive((before | changed).values())
    known = _recorded(connection, {fact.run for fact in (*old, *new) if fact.run.orchestrator == "airflow"})
    was = dict.fromkeys(deferring(old, known))
    now = dict.fromkeys(deferring(new, known | {run.id for run in recorded}))
    return EventDiff([fact for fact in now if fact not in was], [fact for fact in was if fact not in now])


def _derive(entries: Iterable[Iterable[LineageReported]]) -> list[Derived]:
    by_project: dict[ProjectId, list[LineageReported]] = defaultdict(list)
    for report in (report for entry in entries for report in entry):
        by_project[report.project, report.environment].append(report)
    return [fact for project, reports in by_project.items() for fact in derive(reports, *project)]


def _recorded(connection: Connection, runs: Collection[RunKey]) -> set[str]:
    return {run_id for run_id, row in load_executions(connection, runs).items() if reporter_of(row) != "openlineage"}


def _families(connection: Connection, keys: Collection[str], dag_run_keys: Collection[str]) -> dict[str, Row]:
    of_dag_runs = fetch_in(connection, select(_TABLE), _TABLE.c.dag_run_key, dag_run_keys)
    found: dict[str, Row] = {}
    asked: set[str] = set()
    wanted = {*keys, *(key for row in of_dag_runs for key in _family_keys(row))}
    while wanted := wanted - asked:
        asked |= wanted
        query = select(_TABLE.c.entry_id)
        ids = {row["entry_id"] for name in _FAMILY_KEYS for row in fetch_in(connection, query, _TABLE.c[name], wanted)}
        rows = fetch_in(connection, select(_TABLE), _TABLE.c.entry_id, ids - found.keys())
        found |= {row["entry_id"]: row for row in rows}
        wanted = {key for row in rows for key in _family_keys(row)}
    return found


def _family_keys(row: Row) -> list[str]:
    return [row[name] for name in _FAMILY_KEYS if row[name]]


def _row(entry_id: str, reports: Sequence[LineageReported]) -> Row:
    first = reports[0]
    project = first.project, first.environment
    root = next((report.root for report in reports if report.root), None)
    airflow = next((report.airflow for report in reports if report.airflow and report.airflow.dag_run_id), None)
    return {
        "entry_id": entry_id,
        "run_key": _run_key(first, first.run_id),
        "parent_key": first.parent and _run_key(first, first.parent.run_id),
        "root_key": root and _run_key(first, root.run_id),
        "dag_run_key": airflow and _dag_run_key(project, airflow.dag_id, airflow.dag_run_id),
        "project": first.project,
        "environment": first.environment,
        "last_at": max(report.at for report in reports),
    }


def _run_key(report: LineageReported, run_id: str) -> str:
    return stable_id("openlineage run", report.project, report.environment, run_id)


def _dag_run_key(project: ProjectId, dag_id: str | None, dag_run_id: str | None) -> str:
    return stable_id("dag run", *project, dag_id, dag_run_id)
