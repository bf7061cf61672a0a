"""meta_dataset_metrics: each write, observation and drop of a dataset."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.events import DatasetReported, Output
from pipeledger.model.former_names import former_dataset, former_name
from pipeledger.model.ids import stable_id
from pipeledger.rules.anomalies.schemas import Columns
from pipeledger.rules.slas.freshness import backfill_lag
from pipeledger.store import tables
from pipeledger.store.datasets.names import ResolvedDataset, dataset_columns
from pipeledger.store.dialects import insert_if_absent
from pipeledger.store.projects import Project, ProjectId
from pipeledger.store.rows import Row, delete_in, fetch_by, fetch_in, save, select_all
from pipeledger.store.runs.attempts import ChangedAttempt

_TABLE = tables.dataset_metrics
_WRITE = _TABLE.c
_ANY_WRITE = select(_WRITE.run_id).distinct()
_RUN_QUERIES = [
    (run, select(run.run_id, run.run_type, run.period_end)) for run in (tables.runs.c, tables.active_runs.c)
]
_OUTSIDE_A_RUN = dict.fromkeys(("run_id", "node_name", "node_id", "pipeline_key"))


def has_writes(connection: Connection, run_ids: Iterable[str]) -> bool:
    return bool(fetch_in(connection, _ANY_WRITE, _WRITE.run_id, run_ids))


def load_schemas(connection: Connection, schema_ids: Iterable[str]) -> dict[str, Columns]:
    return {
        schema_id: [(column["name"], column["type"] or "") for column in json.loads(row["columns_json"])]
        for schema_id, row in fetch_by(connection, tables.schemas.c.schema_id, schema_ids).items()
    }


def save_writes(
    connection: Connection,
    attempts: Sequence[ChangedAttempt],
    runless: Sequence[DatasetReported],
    run_ids: Collection[str],
    known: Mapping[str, ResolvedDataset],
    projects: Mapping[ProjectId, Project],
    now: datetime,
) -> list[Row]:
    """Bring the writes of these attempts and runs up to date. Return each changed row, before and after."""
    schemas: dict[str, Row] = {}
    rows = {}
    for output, project, at, writer in (*_of_attempts(attempts), *_of_no_run(runless)):
        if at >= projects[project].kept_from("metrics"):
            row = _row(output, project, at, writer, known[output.dataset.key(project[1])], schemas)
            rows[row["metric_id"]] = row
    node_ids = {attempt.node_id for attempt in attempts}
    outside_runs = [key for key, row in rows.items() if not row["node_id"]]
    stored = {
        row["metric_id"]: row
        for column, values in ((_WRITE.run_id, run_ids), (_WRITE.node_id, node_ids), (_WRITE.metric_id, outside_runs))
        for row in fetch_in(connection, select_all(_TABLE), column, values)
    }
    rows = {key: row for key, row in stored.items() if row["node_id"] not in node_ids} | rows
    runs = _runs(connection, {row["run_id"] for row in rows.values() if row["run_id"]})
    placed = [
        _in_its_run(row, runs.get(row["run_id"], {})) | {"created_at": stored.get(key, {}).get("created_at", now)}
        for key, row in rows.items()
    ]
    saved, withdrawn = save(connection, _TABLE, placed, stored), stored.keys() - rows.keys()
    delete_in(connection, _WRITE.metric_id, withdrawn)
    insert_if_absent(connection, tables.schemas, [schemas[key] for key in sorted(schemas)])
    return saved + [stored[key] for key in withdrawn | ({row["metric_id"] for row in saved} & stored.keys())]


def _of_attempts(attempts: Iterable[ChangedAttempt]) -> Iterator[tuple[Output, ProjectId, datetime, Row]]:
    for attempt in attempts:
        pipeline = attempt.run.pipeline
        writer = {
            "run_id": attempt.run.id,
            "node_name": attempt.node_name,
            "node_id": attempt.node_id,
            "pipeline_key": pipeline.key,
        }
        for output in attempt.detail.outputs:
            if output.is_committed or attempt.status == "SUCCESS":
                yield output, pipeline.scope, output.at or attempt.ended_at, writer


def _of_no_run(events: Iterable[DatasetReported]) -> Iterator[tuple[Output, ProjectId, datetime, Row]]:
    return ((event.output, (event.project, event.environment), event.at, _OUTSIDE_A_RUN) for event in events)


def _row(
    output: Output, project: ProjectId, at: datetime, writer: Row, dataset: ResolvedDataset, schemas: dict[str, Row]
) -> Row:
    name_key, schema_id = output.dataset.key(project[1]), None
    if output.columns is not None:
        text = json.dumps([{"name": name, "type": kind} for name, kind in output.columns], ensure_ascii=False)
        schema_id = stable_id("schema", text)
        schemas[schema_id] = {"schema_id": schema_id, "columns_json": text}
    found_at = output.updated_at and min(output.updated_at, at)
    # A write that the first release stored under masked names keeps its id when it is reported again.
    identity = former_dataset(output.dataset).key(project[1]), repr(output.partition and former_name(output.partition))
    return (writer | dataset_columns(dataset)) | {
        "metric_id": stable_id(output.kind, writer["node_id"] or at, *identity),
        "project": project[0],
        "environment": project[1],
        "observed_at": at,
        "partition": output.partition,
        "row_count": output.rows,
        "byte_count": output.byte_count,
        "duration_ms": output.duration_ms,
        "column_count": None if output.columns is None else len(output.columns),
        "schema_id": schema_id,
        "kind": output.kind,
        "refreshed_at": at if output.kind == "write" else found_at,
        "name_key": name_key,
        "reported_namespace": output.dataset.namespace,
        "reported_name": output.dataset.name,
        "reported_period_end": output.period_end,
    }


def _runs(connection: Connection, run_ids: set[str]) -> dict[str, Row]:
    found: dict[str, Row] = {}
    for run, query in _RUN_QUERIES:
        found |= {row["run_id"]: row for row in fetch_in(connection, query, run.run_id, run_ids - found.keys())}
    return found


def _in_its_run(row: Row, run: Row) -> Row:
    period_end, run_type = row["reported_period_end"] or run.get("period_end"), run.get("run_type")
    lag = backfill_lag(run_type, period_end, row["observed_at"])
    return row | {"period_end": period_end, "run_type": run_type, "backfill_lag_seconds": lag}
