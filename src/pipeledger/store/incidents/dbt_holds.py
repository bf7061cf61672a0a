"""The failures that dbt-ol has reported, and that the task which ran it may be about to report in their place."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from sqlalchemy import select, union
from sqlalchemy.engine import Connection

from pipeledger.model.events import DBT_OL_METRIC
from pipeledger.rules.incidents.facts import FailedCheck, Failure
from pipeledger.rules.precedence import merge_details
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in
from pipeledger.store.rows import fetch_by, fetch_in
from pipeledger.store.runs.attempt_reports import load_notes
from pipeledger.store.runs.openlineage_families import run_key

_WAIT_FOR_TASK = timedelta(seconds=30)
# With structured logs, a test's result comes while dbt is still running.
_WAIT_FOR_END = timedelta(minutes=15)
_RUN, _NODE, _CHECK, _ENTRY = tables.runs.c, tables.nodes.c, tables.checks.c, tables.openlineage_runs.c
_OF_DBT = _ENTRY.invocation_key.is_not(None)
_CHECKS = (
    select(_CHECK.check_id, _CHECK.environment, _CHECK.node_id, _CHECK.created_at, _NODE.reporter)
    .add_columns(_NODE.created_at.label("node_at"), _RUN.created_at.label("run_at"))
    .outerjoin_from(tables.checks, tables.nodes, _NODE.node_id == _CHECK.node_id)
    .outerjoin(tables.runs, _RUN.run_id == _CHECK.run_id)
)
_ORCHESTRATED = union(
    *(
        select(table.c.environment).where(table.c.orchestrator.in_(("airflow", "dagster")))
        for table in (tables.pipelines, tables.active_runs)
    )
)


def awaiting_tasks(
    connection: Connection, failures: Sequence[Failure], checks: Sequence[FailedCheck], now: datetime
) -> set[str]:
    """Return the ids of the runs and the checks to hold. Where no orchestrator reports, there are none."""
    held = [*_runs(connection, failures, now), *_checks(connection, checks, now)]
    environments = set(connection.scalars(_ORCHESTRATED)) if held else set()
    return {key for key, environment in held if environment in environments}


def _runs(connection: Connection, failures: Sequence[Failure], now: datetime) -> list[tuple[str, str]]:
    new = [one.run_id for one in failures if one.orchestrator == "openlineage" and now < one.stored_at + _WAIT_FOR_TASK]
    runs = {
        run_key((row["project"], row["environment"]), row["native_run_id"]): (run_id, row["environment"])
        for run_id, row in fetch_by(connection, _RUN.run_id, new).items()
    }
    columns = _ENTRY.run_key, _ENTRY.parent_key
    found = (read_tuples_in(connection, select(one).where(_OF_DBT).distinct(), one, runs) for one in columns)
    return [runs[key] for rows in found for (key,) in rows]


def _checks(connection: Connection, checks: Sequence[FailedCheck], now: datetime) -> Iterator[tuple[str, str]]:
    new = [check.row_id for check in checks if not check.fixed_at and now < check.stored_at + _WAIT_FOR_END]
    rows = [
        row
        for row in fetch_in(connection, _CHECKS, _CHECK.check_id, new)
        # Only a node from OpenLineage ends before dbt does.
        if (ended_at := row["run_at" if row["reporter"] == "openlineage" else "node_at"]) is None
        or now < max(ended_at, row["created_at"]) + _WAIT_FOR_TASK
    ]
    notes = load_notes(connection, {row["node_id"] for row in rows})
    details = {node_id: merge_details(own.values()) for node_id, own in notes.items()}
    of_dbt = {node_id for node_id, detail in details.items() if DBT_OL_METRIC in dict(detail.metrics)}
    return ((row["check_id"], row["environment"]) for row in rows if row["node_id"] in of_dbt)
