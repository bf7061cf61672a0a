"""Which pipelines write the datasets that have partitions."""

from collections.abc import Collection, Mapping
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import bindparam, case, select
from sqlalchemy.engine import Connection

from pipeledger.model.dbt import DBT
from pipeledger.rules.partitions.grid import Grid
from pipeledger.rules.partitions.keys import Part
from pipeledger.rules.slas.freshness import BREACHED
from pipeledger.store import tables
from pipeledger.store.pipelines.declared_columns import decode_grid
from pipeledger.store.records import read_tuples_in
from pipeledger.store.rows import execute_in
from pipeledger.store.seeks import row_filter
from pipeledger.store.types import Timestamp

_RUN, _WRITE, _DATASET, _HEALTH = tables.runs.c, tables.dataset_metrics.c, tables.datasets.c, tables.health.c
_KEYS_SINCE = (
    select(_WRITE.pipeline_key, _WRITE.dataset_key, _WRITE.partition)
    .where(_WRITE.observed_at >= bindparam("since", type_=Timestamp), _WRITE.kind == "write")
    .distinct()
)
#: These name each table that they fail to make.
_BY_TABLE = ("dagster", DBT)

#: A dataset's key and partitions, and when those were first declared.
Output = tuple[str, Grid, datetime | None]


def usual_outputs(connection: Connection, keys: Collection[str]) -> dict[str, list[Output]]:
    """Return the datasets with declared periods that each pipeline wrote when it last succeeded."""
    return _by_pipeline(read_tuples_in(connection, _outputs_query(), _HEALTH.pipeline_key, keys))


def outputs_of_failing(connection: Connection, since: datetime) -> dict[str, list[Output]]:
    """Return `usual_outputs` of the pipelines that have failed since then."""
    return _by_pipeline(connection.execute(_of_failing_query(), {"since": since}))


def usual_parts(connection: Connection, grids: Mapping[str, Grid], since: datetime) -> dict[tuple[str, str], set[Part]]:
    """Return, by pipeline and dataset, the parts that it has written since then."""
    found: dict[tuple[str, str], set[Part]] = {}
    for result in execute_in(connection, _KEYS_SINCE, _WRITE.dataset_key, grids, since=since):
        for pipeline, dataset, partition in result.all():
            parts = grids[dataset].parts_in(grids[dataset].part_of(partition))
            found.setdefault((pipeline, dataset), set()).update(parts)
    return found


def writers_of_late_parts(connection: Connection) -> list[tuple[str, str]]:
    """Return (pipeline, dataset) for the datasets that have a late part, whose writer need not be their last."""
    return [(pipeline, dataset) for query in _late_queries() for pipeline, dataset in connection.execute(query)]


def _by_pipeline(rows: Any) -> dict[str, list[Output]]:
    found: dict[str, list[Output]] = {}
    for pipeline, dataset, partitions_json, seen_at in sorted(set(map(tuple, rows)), key=lambda row: row[:2]):
        grid = decode_grid(partitions_json)
        if grid.periods and grid.partitions.style != "dagster":
            found.setdefault(pipeline, []).append((dataset, grid, seen_at))
    return found


@cache
def _outputs_query() -> Any:
    # A run that was cleared may have run only some of its nodes again.
    last_success = (
        select(case((_RUN.orchestrator.not_in(_BY_TABLE), _RUN.run_id)))
        .where(_RUN.pipeline_key == _HEALTH.pipeline_key, _RUN.status == "SUCCESS", row_filter(_RUN.execution == 0))
        .order_by(_RUN.run_end_at.desc())
        .limit(1)
        .correlate(tables.health)
        .scalar_subquery()
    )
    return (
        select(_HEALTH.pipeline_key, _DATASET.dataset_key, _DATASET.partitions_json, _DATASET.partitions_seen_at)
        .join_from(tables.health, tables.dataset_metrics, _WRITE.run_id == last_success)
        .join(tables.datasets, _DATASET.dataset_key == _WRITE.dataset_key)
        .where(row_filter(_WRITE.kind == "write", _DATASET.partitions_json.is_not(None)))
    )


@cache
def _of_failing_query() -> Any:
    return _outputs_query().where(_HEALTH.last_failure_at > bindparam("since", type_=Timestamp))


@cache
def _late_queries() -> list[Any]:
    check, verdict = tables.partition_checks.c, tables.dataset_freshness.c
    writers = select(_WRITE.pipeline_key, _WRITE.dataset_key).where(_WRITE.pipeline_key.is_not(None)).distinct()
    is_late = verdict.late_parts.is_not(None), verdict.state == BREACHED
    return [
        writers.where(_WRITE.dataset_key == check.subject_key, _WRITE.observed_at >= check.writers_since).where(
            _WRITE.dataset_key.in_(select(check.subject_key).where(check.writers_since.is_not(None)).correlate(None))
        ),
        writers.where(_WRITE.dataset_key == verdict.dataset_key, _WRITE.refreshed_at >= verdict.last_success_at).where(
            _WRITE.dataset_key.in_(select(verdict.dataset_key).where(*is_late).correlate(None))
        ),
    ]
