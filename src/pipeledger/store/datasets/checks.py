"""Writes checks, and failed and skipped assets. Only the tick clears `is_open`, and a repeat never sets it again."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from sqlalchemy import Column
from sqlalchemy.engine import Connection

from pipeledger.model.events import CheckResult, Output, RunFinished
from pipeledger.model.ids import DatasetId, RunKey, stable_id
from pipeledger.model.times import latest
from pipeledger.store import tables
from pipeledger.store.datasets.names import Name, ResolvedDataset, dataset_columns
from pipeledger.store.projects import Project, ProjectId
from pipeledger.store.rows import Row, delete_in, fetch_by, fetch_in, save, select_all
from pipeledger.store.runs.attempts import ChangedAttempt
from pipeledger.store.runs.failures import check_failure_id

_CHECKS, _FAILURES, _SKIPS = tables.checks, tables.asset_failures, tables.asset_skips


def names_judged(attempts: Iterable[ChangedAttempt], finished: Iterable[RunFinished]) -> set[Name]:
    """Return the names that these attempts checked, and that they or these runs failed to make."""
    checked = {
        (one.run.pipeline.environment, judged.dataset)
        for one in attempts
        for group in (one.detail.checks, one.detail.failed_outputs)
        for judged in group
    }
    failed = {
        (one.run.pipeline.environment, output.dataset)
        for one in finished
        for output in (*(output for _, output in one.failed_outputs), *one.skipped_outputs)
    }
    return checked | failed


def save_checks(
    connection: Connection,
    attempts: Sequence[ChangedAttempt],
    known: Mapping[str, ResolvedDataset],
    projects: Mapping[ProjectId, Project],
    now: datetime,
) -> None:
    """Bring the results of these attempts' checks up to date."""
    found = fetch_in(connection, select_all(_CHECKS), _CHECKS.c.node_id, [attempt.node_id for attempt in attempts])
    stored = {row["check_id"]: row for row in found}
    rows = {}
    for attempt in attempts:
        kept_from = projects[attempt.run.pipeline.scope].kept_from("metrics", "checks")
        for result in attempt.detail.checks:
            row = _check_row(attempt, result, known, now)
            if before := stored.get(row["check_id"]):
                # The end of the attempt moves when the orchestrator reports it, and that is no new result.
                is_new = result.passed != before["passed"] or (result.at and result.at > before["checked_at"])
                row |= {"created_at": before["created_at"], "is_open": row["is_open"] if is_new else before["is_open"]}
            if before or row["checked_at"] >= kept_from:
                rows[row["check_id"]] = row
    save(connection, _CHECKS, rows.values(), stored)
    delete_in(connection, _CHECKS.c.check_id, stored.keys() - rows.keys())


def save_asset_failures(
    connection: Connection,
    finished: Iterable[RunFinished],
    known: Mapping[str, ResolvedDataset],
    projects: Mapping[ProjectId, Project],
    now: datetime,
) -> None:
    """Add the failed outputs of every record, whether or not it is the one that wins."""
    reported = [
        _failure_row(record.run, node_name, output, output.at or record.ended_at, known, now)
        for record in finished
        for node_name, output in record.failed_outputs
        if (output.at or record.ended_at) >= projects[record.run.pipeline.scope].kept_from("runs")
    ]
    _add(connection, _FAILURES.c.asset_failure_id, "failed_at", reported)


def save_asset_skips(
    connection: Connection,
    finished: Iterable[RunFinished],
    known: Mapping[str, ResolvedDataset],
    projects: Mapping[ProjectId, Project],
    now: datetime,
) -> None:
    reported = [
        _skip_row(record, output, known, now)
        for record in finished
        if record.ended_at >= projects[record.run.pipeline.scope].kept_from("runs")
        for output in record.skipped_outputs
    ]
    _add(connection, _SKIPS.c.asset_skip_id, "skipped_at", reported)


def save_failed_outputs(
    connection: Connection,
    attempts: Sequence[ChangedAttempt],
    known: Mapping[str, ResolvedDataset],
    projects: Mapping[ProjectId, Project],
    now: datetime,
) -> None:
    """Bring up to date what these attempts say that they failed to make."""
    found = fetch_in(connection, select_all(_FAILURES), _FAILURES.c.node_id, [attempt.node_id for attempt in attempts])
    stored = {row["asset_failure_id"]: row for row in found}
    rows = {}
    for attempt in attempts:
        named = {check.name for check in attempt.detail.failed_checks}
        for output in attempt.detail.failed_outputs:
            at, name, node_id = output.at or attempt.ended_at, output.dataset.name, attempt.node_id
            row = _failure_row(attempt.run, attempt.node_name, output, at, known, now)
            key = stable_id("failed output", node_id, row["name_key"], repr(output.partition))
            failure_id = check_failure_id(node_id, name) if name in named else node_id
            kept = {column: stored.get(key, row)[column] for column in ("created_at", "is_open")}
            if key in stored or at >= projects[attempt.run.pipeline.scope].kept_from("runs"):
                rows[key] = row | kept | {"asset_failure_id": key, "node_id": node_id, "failure_id": failure_id}
    save(connection, _FAILURES, rows.values(), stored)
    delete_in(connection, _FAILURES.c.asset_failure_id, stored.keys() - rows.keys())


def _add(connection: Connection, key: "Column[str]", time: str, reported: Sequence[Row]) -> None:
    """Add rows. Of two reports of one, the later times are kept."""
    stored = fetch_by(connection, key, {row[key.name] for row in reported})
    rows = dict(stored)
    for row in reported:
        first = rows.get(row[key.name], row)
        rows[row[key.name]] = first | {name: latest(first[name], row[name]) for name in (time, "period_end")}
    save(connection, key.table, rows.values(), stored)


def _shared_columns(run: RunKey, name: DatasetId, known: Mapping[str, ResolvedDataset], now: datetime) -> Row:
    name_key = name.key(run.pipeline.environment)
    return dataset_columns(known[name_key]) | {
        "name_key": name_key,
        "project": run.pipeline.project,
        "environment": run.pipeline.environment,
        "run_id": run.id,
        "pipeline_key": run.pipeline.key,
        "created_at": now,
    }


def _check_row(
    attempt: ChangedAttempt, result: CheckResult, known: Mapping[str, ResolvedDataset], now: datetime
) -> Row:
    row = _shared_columns(attempt.run, result.dataset, known, now)
    # Until it has an outcome, an attempt's end is that of whichever report came last.
    ended_at = attempt.ended_at if attempt.status else max(note.reported_at for note in attempt.notes)
    return row | {
        "check_id": stable_id("check result", attempt.node_id, row["name_key"], result.name, repr(result.partition)),
        "check_name": result.name,
        "partition": result.partition,
        "passed": result.passed,
        "severity": result.severity,
        "detail": result.detail,
        "checked_at": result.at or ended_at,
        "node_id": attempt.node_id,
        "node_name": attempt.node_name,
        "is_open": not result.passed,
    }


def _failure_row(
    run: RunKey,
    node_name: str | None,
    output: Output,
    at: datetime,
    known: Mapping[str, ResolvedDataset],
    now: datetime,
) -> Row:
    row = _shared_columns(run, output.dataset, known, now)
    identity = run.id, repr(node_name), row["name_key"], repr(output.partition)
    return row | {
        "asset_failure_id": stable_id("asset failure", *identity),
        "partition": output.partition,
        "period_end": output.period_end,
        "node_name": node_name,
        "failed_at": at,
        "is_open": True,
    }


def _skip_row(record: RunFinished, output: Output, known: Mapping[str, ResolvedDataset], now: datetime) -> Row:
    row = _shared_columns(record.run, output.dataset, known, now)
    return row | {
        "asset_skip_id": stable_id("asset skip", record.run.id, row["name_key"], repr(output.partition)),
        "partition": output.partition,
        "period_end": output.period_end,
        "skipped_at": record.ended_at,
    }
