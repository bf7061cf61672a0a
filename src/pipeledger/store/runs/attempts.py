"""meta_node_runs, and the failures that follow from each attempt."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from sqlalchemy.engine import Connection

from pipeledger.model.events import AttemptReported, Detail, Outcome
from pipeledger.model.ids import RunKey
from pipeledger.model.times import elapsed_ms
from pipeledger.rules.precedence import Attempt, AttemptNote, attempt_from, best_failure, merge_attempts, merge_details
from pipeledger.rules.rollup import rows_written
from pipeledger.store import tables
from pipeledger.store.pipelines.declarations import pipeline_columns
from pipeledger.store.projects import Project, ProjectId
from pipeledger.store.rows import Row, fetch_by, save
from pipeledger.store.runs.attempt_reports import add_notes, load_notes
from pipeledger.store.runs.failures import check_row, failure_row, replace_failures
from pipeledger.store.runs.totals import AttemptEdit, instance_hash


class ChangedAttempt(NamedTuple):
    node_id: str
    run: RunKey
    node_name: str
    #: None while only detail has been reported.
    status: str | None
    ended_at: datetime
    notes: Collection[AttemptNote]
    detail: Detail
    map_key: str | None
    edit: AttemptEdit


def save_attempts(
    connection: Connection,
    reports: Sequence[AttemptReported],
    withdrawn: Iterable[AttemptReported],
    projects: Mapping[ProjectId, Project],
    now: datetime,
    *,
    are_new: bool,
) -> list[ChangedAttempt]:
    """Merge reports into their attempts, and recompute the attempts of the `withdrawn` reports."""
    batch: dict[str, list[AttemptReported]] = {}
    for report in reports:
        batch.setdefault(report.node_id, []).append(report)
    changed = set()
    for report in withdrawn:
        batch.setdefault(report.node_id, [replace(report, outcome=None)])
        changed.add(report.node_id)
    node_ids = () if are_new else batch
    stored, notes = fetch_by(connection, tables.nodes.c.node_id, node_ids), load_notes(connection, node_ids)
    changed |= add_notes(connection, reports, notes, projects)

    rows, attempts = [], {}
    for node_id, own in batch.items():
        before, own_notes = stored.get(node_id), list(notes.get(node_id, {}).values())
        merged, detail = _merged(own, before), merge_details(own_notes)
        report = merged.report if merged else max(own, key=lambda report: report.reported_at)
        after = (
            _node_row(node_id, merged, own_notes, detail, before["created_at"] if before else now) if merged else None
        )
        if after:
            rows.append(after)
        attempts[node_id] = ChangedAttempt(
            node_id,
            report.run,
            report.node_name,
            report.outcome.status if report.outcome else None,
            (report.outcome.ended_at if report.outcome else None) or report.reported_at,
            own_notes,
            detail,
            report.map_key,
            AttemptEdit(before, after),
        )
    changed |= {row["node_id"] for row in save(connection, tables.nodes, rows, stored)}
    result = [attempts[node_id] for node_id in sorted(changed)]
    failed = [attempt for attempt in result if attempt.status == "FAILURE" or attempt.detail.failed_checks]
    failures = [row for attempt in failed for row in _failures(attempt, projects[attempt.run.pipeline.scope])]
    outdated = [node_id for node_id in changed & stored.keys() if stored[node_id]["status"] == "FAILURE"]
    outdated += [row["failure_id"] for row in failures if row["failure_id"] != row["node_id"]]
    replace_failures(connection, outdated, failures)
    return result


def report_in(row: Row, native_run: RunKey) -> AttemptReported:
    """Return the report that a row of meta_node_runs holds, given the key of any execution of its run."""
    run = native_run if native_run.execution == row["execution"] else replace(native_run, execution=row["execution"])
    times = row["run_start_at"], row["run_end_at"]
    outcome = Outcome(row["status"], row["native_status"], *times, row["url"], row["map_label"], row["completes_node"])
    identity = run, row["node_name"], row["attempt"]
    return AttemptReported(*identity, row["reporter"], row["reported_at"], outcome, row["map_key"])


def _failures(attempt: ChangedAttempt, project: Project) -> Iterator[Row]:
    where = attempt.ended_at, attempt.node_id, attempt.node_name
    if attempt.status and attempt.ended_at >= project.kept_from("failures"):
        if attempt.status == "FAILURE":
            yield failure_row(attempt.run, best_failure(attempt.notes), *where)
        yield from (check_row(attempt.run, check, *where) for check in attempt.detail.failed_checks)


def _merged(reports: Sequence[AttemptReported], row: Row | None) -> Attempt | None:
    attempt = Attempt(report_in(row, reports[0].run), row["placement"]) if row else None
    for report in reports:
        if report.outcome:
            attempt = merge_attempts(attempt, attempt_from(report)) if attempt else attempt_from(report)
    return attempt


def _node_row(
    node_id: str, attempt: Attempt, notes: Collection[AttemptNote], detail: Detail, created_at: datetime
) -> Row:
    report, outcome = attempt.report, attempt.report.outcome
    assert outcome is not None
    run, counted = report.run, notes if outcome.status == "SUCCESS" else ()
    lineage_times = sorted(note.reported_at for note in counted if note.detail.has_lineage) if counted else None
    return {
        **pipeline_columns(run.pipeline),
        "node_id": node_id,
        "run_id": run.id,
        "node_name": report.node_name,
        "status": outcome.status,
        "run_start_at": outcome.started_at,
        "run_end_at": outcome.ended_at,
        "duration_ms": elapsed_ms(outcome.started_at, outcome.ended_at),
        "rows_processed": rows_written(detail) if detail.outputs else None,
        "metrics_json": json.dumps(dict(detail.metrics), ensure_ascii=False) if detail.metrics else "{}",
        "created_at": created_at,
        "attempt": report.attempt,
        "map_key": report.map_key,
        "map_label": outcome.map_label,
        "completes_node": outcome.completes_node,
        "native_status": outcome.native_status,
        "url": outcome.url,
        "node_key": run.pipeline.node_key(report.node_name),
        "reporter": report.reporter,
        "reported_at": report.reported_at,
        "execution": run.execution,
        "placement": attempt.placement,
        "instance_hash": instance_hash(report.node_name, report.map_key),
        "lineage_at": lineage_times[0] if lineage_times else None,
        "lineage_last_at": lineage_times[-1] if lineage_times else None,
    }
