"""Walks the current edges between datasets, one query for each level."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import true
from sqlalchemy.engine import Connection

from pipeledger.model.results import LineageDataset
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in, select_for

Direction = Literal["upstream", "downstream"]

_EDGE, _DATASET = tables.edges.c, tables.datasets.c


@dataclass(frozen=True)
class Edge:
    upstream_key: str
    downstream_key: str
    #: None for an edge that was declared.
    pipeline_key: str | None
    pipeline_name: str | None
    node_name: str | None

    @property
    def job(self) -> str | None:
        return " / ".join(dict.fromkeys(filter(None, (self.pipeline_name, self.node_name)))) or None


@dataclass(frozen=True)
class Walk:
    #: Nearest first. A starting point is among them if a cycle leads back to it.
    datasets: list[LineageDataset]
    edges: list[Edge]


def walk(
    connection: Connection,
    keys: Collection[str],
    direction: Direction,
    depth: int | None = None,
    may_see: Callable[[str], bool] = lambda key: True,
) -> Walk:
    near, far = (_EDGE.downstream_key, _EDGE.upstream_key)[:: 1 if direction == "upstream" else -1]
    query = (
        select_for(Edge, tables.edges)
        .add_columns(_DATASET.namespace, _DATASET.dataset_name, _DATASET.owner)
        .join_from(tables.edges, tables.datasets, _DATASET.dataset_key == far)
        .where(_EDGE.is_current == true(), _DATASET.state != "retired")
    )
    reached: dict[str, LineageDataset] = {}
    edges = []
    frontier, level = list(keys), 0
    while frontier and level != depth:
        level, found = level + 1, []
        for *ends, namespace, name, owner in read_tuples_in(connection, query, near, frontier):
            edge = Edge(*ends)
            if may_see(key := edge.upstream_key if direction == "upstream" else edge.downstream_key):
                edges.append(edge)
                if key not in reached:
                    reached[key] = LineageDataset(namespace, name, level, key, owner)
                    found.append(key)
        frontier = [key for key in found if key not in keys]
    return Walk(sorted(reached.values(), key=lambda dataset: (dataset.depth, dataset.name, dataset.namespace)), edges)
