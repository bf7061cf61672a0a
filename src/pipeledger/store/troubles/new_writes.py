"""Reads some datasets' new writes, with the few writes around them that show whether they are routine."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, func, select
from sqlalchemy.engine import Connection

from pipeledger.model.times import EARLIEST
from pipeledger.rules.partitions.grid import Grid
from pipeledger.rules.repair.routine import NewWrites, Sighting, oldest_period_needed
from pipeledger.store import tables
from pipeledger.store.pipelines.declared_columns import decode_grid
from pipeledger.store.rows import execute_in
from pipeledger.store.types import Timestamp

_WRITE, _NODE, _DATASET, _EDGE = tables.dataset_metrics.c, tables.nodes.c, tables.datasets.c, tables.edges.c
_PIPELINE, _FAILURE = tables.pipelines.c, tables.asset_failures.c
_FROM = bindparam("start", type_=Timestamp)
_WRITES = (
    select(_WRITE.dataset_key, _WRITE.observed_at, _NODE.run_start_at, _WRITE.period_end, _WRITE.partition)
    .add_columns(_WRITE.run_id, _WRITE.run_type, _WRITE.pipeline_key)
    .outerjoin_from(tables.dataset_metrics, tables.nodes, _NODE.node_id == _WRITE.node_id)
    .where(_WRITE.kind == "write")
)
_BY_TIME, _BY_PERIOD = _WRITES.where(_WRITE.observed_at >= _FROM), _WRITES.where(_WRITE.period_end >= _FROM)
_DATASETS = select(
    _DATASET.dataset_key,
    _DATASET.partitions_json,
    select(func.max(_WRITE.refreshed_at))
    .where(_WRITE.dataset_key == _DATASET.dataset_key, _WRITE.refreshed_at < _FROM)
    .scalar_subquery(),
    select(func.max(_FAILURE.failed_at)).where(_FAILURE.dataset_key == _DATASET.dataset_key).scalar_subquery(),
)
_PIPELINES = select(_PIPELINE.pipeline_key, _PIPELINE.partitions_json, _PIPELINE.orchestrator)
_PIPELINES = _PIPELINES.add_columns(tables.health.c.last_failure_at).outerjoin_from(
    tables.pipelines, tables.health, tables.health.c.pipeline_key == _PIPELINE.pipeline_key
)
_EDGES = select(_EDGE.upstream_key, _EDGE.downstream_key).where(_EDGE.is_current)


def load_new_writes(connection: Connection, changes: Mapping[str, datetime]) -> list[NewWrites]:
    """`changes` has each dataset with the time from which its writes have changed."""
    recent = _writes(connection, _BY_TIME, changes)
    about = {key: rest for key, *rest in _rows_from(connection, _DATASETS, _DATASET.dataset_key, changes)}
    writers = {one.pipeline_key for own in recent.values() for one in own if one.pipeline_key}
    pipelines = {key: rest for key, *rest in _rows(connection, _PIPELINES, _PIPELINE.pipeline_key, writers)}
    inputs, readers = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for above, below in _rows(connection, _EDGES, _EDGE.downstream_key, changes):
        inputs[below] |= {above} - {below}
    for above, below in _rows(connection, _EDGES, _EDGE.upstream_key, changes):
        readers[above] |= {below} - {above}
    found = []
    for key, (declared, written_at, failed_at) in about.items():
        own = [one for one in recent.get(key, ()) if one.at >= changes[key]]
        earlier = [one.at for one in recent.get(key, ()) if one.at < changes[key]]
        inherited, orchestrator, run_failed_at = pipelines.get((own and own[-1].pipeline_key) or "", (None,) * 3)
        has_failed = max(failed_at or EARLIEST, run_failed_at or EARLIEST) > max(earlier or [written_at or EARLIEST])
        grids = _grid(declared), _grid(inherited)
        found.append(NewWrites(key, own, *grids, orchestrator == "airflow", has_failed, inputs[key], readers[key]))
    return _with_surroundings(connection, found)


def _with_surroundings(connection: Connection, found: list[NewWrites]) -> list[NewWrites]:
    periods, times = dict[str, datetime](), dict[str, datetime]()
    for one in found:
        if oldest := oldest_period_needed(one):
            started_at = min(write.started_at for write in one.writes)
            periods |= {key: min(oldest, periods.get(key, oldest)) for key in (one.key, *one.readers)}
            times |= {key: min(started_at, times.get(key, started_at)) for key in one.inputs}
    by_period, by_time = _writes(connection, _BY_PERIOD, periods), _writes(connection, _BY_TIME, times)
    return [
        one._replace(
            own=by_period.get(one.key, ()),
            of_readers=[write for key in one.readers for write in by_period.get(key, ())],
            of_inputs=[write for key in one.inputs for write in by_time.get(key, ())],
        )
        for one in found
    ]


def _writes(connection: Connection, query: Any, starts: Mapping[str, datetime]) -> dict[str, list[Sighting]]:
    found: dict[str, list[Sighting]] = defaultdict(list)
    for key, at, started_at, *rest in _rows_from(connection, query, _WRITE.dataset_key, starts):
        found[key].append(Sighting(at, min(started_at or at, at), *rest))
    return {key: sorted(writes, key=lambda write: write.at) for key, writes in found.items()}


def _rows_from(connection: Connection, query: Any, column: Any, starts: Mapping[str, datetime]) -> Iterable[Any]:
    """Run a query once for all the keys whose starts are in the same hour, from the earliest of those."""
    by_hour: dict[datetime, list[str]] = defaultdict(list)
    for key, start in starts.items():
        by_hour[start.replace(minute=0, second=0, microsecond=0)].append(key)
    for keys in by_hour.values():
        yield from _rows(connection, query, column, keys, start=min(starts[key] for key in keys))


def _rows(connection: Connection, query: Any, column: Any, keys: Collection[str], **values: Any) -> Iterable[Any]:
    return (row for result in execute_in(connection, query, column, keys, **values) for row in result.all())


def _grid(partitions_json: str | None) -> Grid | None:
    return decode_grid(partitions_json) if partitions_json else None
