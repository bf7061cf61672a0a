"""The dependency graph of pipelines and datasets, by key."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.store import tables
from pipeledger.store.incidents.failures import inputs_of_failed_runs, last_outputs
from pipeledger.store.incidents.period_writers import writers_of_late_parts
from pipeledger.store.pipelines.declarations import declared_upstreams
from pipeledger.store.records import read_records, read_tuples_in, select_for
from pipeledger.store.slas.dataset_refreshes import last_write_column

_DATASET, _EDGE = tables.datasets.c, tables.edges.c
_EDGES = select(_EDGE.upstream_key, _EDGE.downstream_key, _EDGE.pipeline_key).where(_EDGE.is_current)
# A dataset with no inputs has no edge to name its writer.
_LAST_WRITERS = select(_DATASET.dataset_key, last_write_column("pipeline_key").label("writer"))
# Past these limits, reading the whole graph is quicker than reading level by level.
_MAX_LEVELS, _MAX_SUBJECTS = 30, 2_000


@dataclass(frozen=True)
class DependencyGraph:
    upstream: Mapping[str, set[str]]
    downstream: Mapping[str, set[str]]
    pipelines: frozenset[str]

    def ancestors(self, keys: Iterable[str]) -> set[str]:
        return _reach(self.upstream, keys)

    def descendants(self, keys: Iterable[str]) -> set[str]:
        return _reach(self.downstream, keys)

    def upstream_pipelines(self, key: str) -> set[str]:
        """Return the nearest pipelines upstream of a subject, skipping over datasets."""
        return (_reach(self.upstream, [key], stop_at=self.pipelines) & self.pipelines) - {key}


def load_graph(connection: Connection) -> DependencyGraph:
    """Load the whole graph. A dataset depends on its inputs and its writer, a pipeline on pipelines and its inputs."""
    base = _PipelineGraph(connection)
    return base.extended(map(tuple, connection.execute(_EDGES)), map(tuple, connection.execute(_LAST_WRITERS)))


def load_graph_above(connection: Connection, *keys: str) -> DependencyGraph:
    """Load a graph that is complete for some subjects and their ancestors, and may lack the rest."""
    base = _PipelineGraph(connection)
    edges: set[tuple[Any, ...]] = set()
    writers: set[tuple[Any, ...]] = set()
    loaded: set[str] = set()
    frontier = set(keys)
    for _ in range(_MAX_LEVELS):
        datasets = frontier - base.pipelines
        edges.update(read_tuples_in(connection, _EDGES, _EDGE.downstream_key, datasets))
        edges.update(read_tuples_in(connection, _EDGES, _EDGE.pipeline_key, frontier - datasets))
        writers.update(read_tuples_in(connection, _LAST_WRITERS, _DATASET.dataset_key, datasets))
        loaded |= frontier
        graph = base.extended(edges, writers)
        if not (frontier := graph.ancestors(keys) - loaded):
            return graph
        if len(loaded | frontier) > _MAX_SUBJECTS:
            break
    return load_graph(connection)


@dataclass(frozen=True)
class _Pipeline:
    pipeline_key: str
    project: str
    environment: str
    pipeline_name: str
    upstream_json: str | None
    triggered_by_json: str | None
    replaced_by_key: str | None
    state: str


class _PipelineGraph:
    """The pipelines and the edges between them, which are few."""

    def __init__(self, connection: Connection) -> None:
        rows = read_records(connection, _Pipeline, select_for(_Pipeline, tables.pipelines))
        self.pipelines = frozenset(row.pipeline_key for row in rows)
        self._retired = {row.pipeline_key for row in rows if row.state == "retired"}
        retired_datasets = select(_DATASET.dataset_key).where(_DATASET.state == "retired")
        self._retired.update(connection.execute(retired_datasets).scalars())
        self._successors = {row.pipeline_key: row.replaced_by_key for row in rows if row.replaced_by_key}
        between = tables.pipeline_edges.c
        reported = connection.execute(select(between.upstream_key, between.downstream_key).where(between.is_current))
        named = [(row.pipeline_key, row.project, row.environment, row.pipeline_name, row.upstream_json) for row in rows]
        self._between = [*declared_upstreams(named), *map(tuple, reported), *inputs_of_failed_runs(connection)]
        self._between += writers_of_late_parts(connection)
        self._triggers, self._failing_writers = _triggers(connection, rows), last_outputs(connection)

    def extended(self, edges: Iterable[tuple[Any, ...]], last_writers: Iterable[tuple[Any, ...]]) -> DependencyGraph:
        upstream: dict[str, set[str]] = {}
        downstream: dict[str, set[str]] = {}
        writers = (*last_writers, *self._failing_writers)
        for above, below in (*self._between, *_through_datasets(edges, writers, self._triggers)):
            above = _last_successor(self._successors, above)
            if above != below and above not in self._retired and below not in self._retired:
                upstream.setdefault(below, set()).add(above)
                downstream.setdefault(above, set()).add(below)
        return DependencyGraph(upstream, downstream, self.pipelines)


def _triggers(connection: Connection, pipelines: list[_Pipeline]) -> set[tuple[str, str]]:
    """Return (dataset, pipeline) for the known datasets in each pipeline's schedule."""
    named = {(key, row.pipeline_key) for row in pipelines for key in json.loads(row.triggered_by_json or "[]")}
    name = tables.dataset_names.c
    names = select(name.name_key, name.dataset_key)
    datasets = dict(read_tuples_in(connection, names, name.name_key, {key for key, _ in named}))
    return {(datasets[key], pipeline) for key, pipeline in named if key in datasets}


def _through_datasets(
    edges: Iterable[tuple[Any, ...]], last_writers: Iterable[tuple[Any, ...]], triggers: set[tuple[str, str]]
) -> Iterator[tuple[str, str]]:
    writes, reads = {(pipeline, dataset) for dataset, pipeline in last_writers if pipeline}, set(triggers)
    for above, below, pipeline in edges:
        yield above, below
        if pipeline:
            writes.add((pipeline, below))
            reads.add((above, pipeline))
    yield from writes
    yield from ((dataset, pipeline) for dataset, pipeline in reads if (pipeline, dataset) not in writes)


def _last_successor(successors: Mapping[str, str], key: str) -> str:
    for _ in successors:
        if key not in successors:
            break
        key = successors[key]
    return key


def _reach(neighbours: Mapping[str, set[str]], keys: Iterable[str], stop_at: frozenset[str] = frozenset()) -> set[str]:
    found: set[str] = set()
    frontier = set(keys)
    while frontier := {other for key in frontier for other in neighbours.get(key, ())} - found:
        found |= frontier
        frontier -= stop_at
    return found
