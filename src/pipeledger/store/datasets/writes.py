"""Reads a dataset's writes as the anomaly rules need them."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, case, func, null, or_, select
from sqlalchemy.engine import Connection

from pipeledger.rules.anomalies.loads import Write, Writer
from pipeledger.store import tables
from pipeledger.store.rows import execute_in

#: The most writes that a baseline is built from. It holds the whole memory of one that is written every five minutes.
MAX_WRITES = 30_000
_MOST_LISTED = 900
_METRIC, _RUN, _NODE = tables.dataset_metrics.c, tables.runs.c, tables.nodes.c
_ACTIVE, _PIPELINE = tables.active_runs.c, tables.pipelines.c


def _all_writes() -> Any:
    started_by = select(func.min(_ACTIVE.orchestrator)).where(_ACTIVE.run_id == _METRIC.run_id).scalar_subquery()
    orchestrator = func.coalesce(_RUN.orchestrator, started_by, _PIPELINE.orchestrator, "")
    elsewhere = {
        "rows": _METRIC.row_count,
        "writer_pipeline": case((orchestrator != "dagster", _METRIC.pipeline_key)),
        # A schema without columns says nothing.
        "schema_id": case((_METRIC.column_count > 0, _METRIC.schema_id)),
        "attempt": _NODE.attempt,
        "first_at": null(),
        "map_key": _NODE.map_key,
        "native_key": _RUN.native_key,
    }
    joined = (
        tables.dataset_metrics.outerjoin(tables.runs, _RUN.run_id == _METRIC.run_id)
        .outerjoin(tables.nodes, _NODE.node_id == _METRIC.node_id)
        .outerjoin(tables.pipelines, _PIPELINE.pipeline_key == _METRIC.pipeline_key)
    )
    columns = [(elsewhere[name] if name in elsewhere else _METRIC[name]).label(name) for name in Write._fields]
    return select(*columns).select_from(joined).where(_METRIC.kind != "drop")


_WRITES = _all_writes()
_IS_OWN = _METRIC.dataset_key == bindparam("key")
_SINCE = _WRITES.where(_IS_OWN, _METRIC.observed_at >= bindparam("start")).order_by(_METRIC.observed_at.desc())
_BETWEEN = _SINCE.where(_METRIC.observed_at < bindparam("before"))
# As an expression, the key cannot lead a planner to the index of all of the dataset's writes.
_IS_OWN_UNINDEXED = func.coalesce(_METRIC.dataset_key, "") == bindparam("key")
_EARLIER = _WRITES.where(_IS_OWN_UNINDEXED, _METRIC.observed_at < bindparam("before"))
_RUNS_OF = select(_RUN.run_id)
_ATTEMPTS_OF = select(_NODE.node_id).where(_NODE.run_id == bindparam("run_id"))
_FIRST_OF_RUN = select(_METRIC.run_id, func.min(_METRIC.observed_at)).where(_IS_OWN_UNINDEXED).group_by(_METRIC.run_id)
_FIRST_OF_RUN = _FIRST_OF_RUN.where(_METRIC.run_id == bindparam("run_id"))


def read_writes(connection: Connection, dataset_key: str, start: datetime, before: datetime | None) -> list[Write]:
    """Return the writes between two times, newest first, up to MAX_WRITES."""
    query, bounds = (_BETWEEN, {"start": start, "before": before}) if before else (_SINCE, {"start": start})
    return [Write(*row) for row in connection.execute(query.limit(MAX_WRITES), {"key": dataset_key, **bounds})]


def earlier_writes(
    connection: Connection,
    dataset_key: str,
    writes: Sequence[Write],
    before: datetime,
    summed: Collection[tuple[object, ...]] = (),
) -> list[Write]:
    """Return the writes before a time that add up with these. Of a summed batch, only those of the same instances."""
    by_attempt = [write for write in writes if write.map_key is None or write.batch in summed]
    by_run = [write for write in writes if write.map_key is not None and write.batch not in summed]
    node_ids = {write.node_id for write in by_attempt if write.node_id} | _other_attempts(connection, by_attempt)
    run_ids = {write.run_id for write in by_run}
    executions = execute_in(connection, _RUNS_OF, _RUN.native_key, {write.native_key for write in by_run} - {None})
    run_ids |= {run_id for result in executions for run_id in result.scalars()}
    partitions = {write.partition for write in by_run}
    of_runs = _EARLIER
    if by_run and len(partitions) <= _MOST_LISTED:
        # Each instance may write a partition of its own.
        is_listed = _METRIC.partition.in_(partitions - {None})
        of_runs = _EARLIER.where(or_(is_listed, _METRIC.partition.is_(None)) if None in partitions else is_listed)
    found = {
        row.metric_id: Write(*row)
        for query, column, ids in ((_EARLIER, _METRIC.node_id, node_ids), (of_runs, _METRIC.run_id, run_ids))
        for result in execute_in(connection, query, column, ids, key=dataset_key, before=before)
        for row in result
    }
    wholes = {write.whole for write in writes}
    return [write for write in found.values() if write.whole in wholes]


def _other_attempts(connection: Connection, writes: Iterable[Write]) -> set[str]:
    """Return the ids of all attempts of the mapped instances that were tried again."""
    retried: dict[str | None, set[str]] = {}
    for write in writes:
        if write.map_key is not None and write.attempt != 1:
            retried.setdefault(write.run_id, set()).add(write.map_key)
    return {
        node_id
        for run_id, map_keys in retried.items()
        for result in execute_in(connection, _ATTEMPTS_OF, _NODE.map_key, map_keys, run_id=run_id)
        for node_id in result.scalars()
    }


def first_write_of_run(connection: Connection, dataset_key: str, write: Write) -> datetime:
    """Return when the run of a write first wrote the dataset."""
    found = connection.execute(_FIRST_OF_RUN, {"key": dataset_key, "run_id": write.run_id}).first()
    return found[1] if found else write.observed_at


def newest_write(
    connection: Connection, dataset_key: str, start: datetime, before: datetime | None, node_name: str | None = None
) -> Write | None:
    """Return the newest write between two times that is no observation, by one node or by any."""
    query = _WRITES.where(_METRIC.dataset_key == dataset_key, _METRIC.kind == "write", _METRIC.refreshed_at >= start)
    query = query.where(_METRIC.refreshed_at < before) if before else query
    query = query.where(_METRIC.node_name == node_name) if node_name else query
    return _first(connection, query.order_by(_METRIC.refreshed_at.desc()))


def last_schema(
    connection: Connection, dataset_key: str, writer: Writer, before: datetime, not_of: Iterable[Write]
) -> str | None:
    """Return the schema of a writer's last write before a time that has one, and is no part of these loads."""
    pipeline_key, node_name, kind = writer
    query = _WRITES.where(_METRIC.dataset_key == dataset_key, _METRIC.observed_at < before, _METRIC.column_count > 0)
    query = query.where(_METRIC.kind == kind, _METRIC.node_name == node_name, _METRIC.schema_id.is_not(None))
    query = query.where(_WRITES.selected_columns.writer_pipeline.element == pipeline_key)
    own = [load for load in not_of if load.writer == writer]
    for column, ids in (
        (_METRIC.node_id, {load.node_id for load in own if load.map_key is None}),
        (_METRIC.run_id, {load.run_id for load in own if load.map_key is not None}),
    ):
        query = query.where(column.not_in(ids)) if ids else query
    found = _first(connection, query.order_by(_METRIC.observed_at.desc(), _METRIC.metric_id.desc()))
    return found.schema_id if found else None


def newest_write_time(
    connection: Connection, dataset_key: str, start: datetime, before: datetime | None = None, skipping: int = 0
) -> datetime | None:
    query = select(_METRIC.observed_at).where(_METRIC.dataset_key == dataset_key, _METRIC.kind != "drop")
    query = query.where(_METRIC.observed_at >= start, *([_METRIC.observed_at < before] if before else []))
    return connection.execute(query.order_by(_METRIC.observed_at.desc()).offset(skipping).limit(1)).scalar()


def _first(connection: Connection, query: Any) -> Write | None:
    row = connection.execute(query.limit(1)).first()
    return Write(*row) if row else None
