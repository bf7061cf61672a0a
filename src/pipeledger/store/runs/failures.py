"""meta_failures, and meta_observability_errors for pipeledger's own errors."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.model.events import FailedCheck, Failure, OwnError
from pipeledger.model.future import MAX_AHEAD
from pipeledger.model.ids import PipelineId, RunKey, stable_id
from pipeledger.rules.error_summary import UNREPORTED
from pipeledger.store import tables
from pipeledger.store.pipelines.declarations import pipeline_columns
from pipeledger.store.projects import Project, ProjectId
from pipeledger.store.rows import Row, delete_in, fetch_by, insert, save


def failure_row(
    run: RunKey, failure: Failure | None, at: datetime, node_id: str | None = None, node_name: str | None = None
) -> Row:
    """Return a row of meta_failures. It has the id of its attempt, or of its run if no attempt failed."""
    failure = failure or UNREPORTED
    return pipeline_columns(run.pipeline) | {
        "failure_id": node_id or run.id,
        "run_id": run.id,
        "node_id": node_id,
        "node_name": node_name,
        "error_type": failure.error_type,
        "error_message": failure.message,
        "error_code": failure.code,
        "stack_trace": failure.stack_trace,
        "timestamp": at,
        "date": at.date(),
    }


def check_row(run: RunKey, check: FailedCheck, at: datetime, node_id: str, node_name: str) -> Row:
    row = failure_row(run, check.failure, at, node_id, node_name)
    return row | {"failure_id": check_failure_id(node_id, check.name)}


def check_failure_id(node_id: str, name: str) -> str:
    return stable_id("check", node_id, name)


def replace_failures(connection: Connection, outdated_ids: Iterable[str], rows: Sequence[Row]) -> None:
    delete_in(connection, tables.failures.c.failure_id, outdated_ids)
    insert(connection, tables.failures, rows)


def expiry_notices(pipelines: Iterable[PipelineId], now: datetime) -> list[OwnError]:
    """Say that runs were left out. A replay of deleted runs cannot be told from new ones on a clock that is behind."""
    reason = "were not stored, since they are dated before the retention. If they are new, check their host's clock."
    return [OwnError("retention", f"Runs of {one.name} {reason}", now, None, *one.scope) for one in pipelines]


def save_own_errors(
    connection: Connection, errors: Iterable[OwnError], projects: Mapping[ProjectId, Project], now: datetime
) -> None:
    """Keep one row an hour for each message, however many processes hit the same fault."""
    rows: dict[str, Row] = {}
    for error in sorted(errors, key=lambda error: error.occurred_at):
        project, at = (error.project, error.environment), error.occurred_at
        # An error from a host with a wrong clock would otherwise count as recent until its date.
        at = now if at - now > MAX_AHEAD else at
        run_id = error.run.id if error.run else None
        error_id = stable_id("own error", *project, run_id, error.component, error.message, f"{at:%Y%m%d%H}")
        if error_id not in rows and at >= projects[project].kept_from("observability_errors"):
            rows[error_id] = {
                "error_id": error_id,
                "run_id": run_id,
                "pipeline_name": error.run.pipeline.name if error.run else None,
                "component": error.component,
                "error_message": error.message,
                "timestamp": at,
                "date": at.date(),
                "project": error.project,
                "environment": error.environment,
            }
    stored = fetch_by(connection, tables.own_errors.c.error_id, rows)
    first = [row for key, row in rows.items() if key not in stored or row["timestamp"] < stored[key]["timestamp"]]
    save(connection, tables.own_errors, first, stored)
