"""Walks the current edges between datasets, one query for each level."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

from sqlalchemy import select, type_coerce
from sqlalchemy.engine import Connection
from sqlalchemy.types import NullType

from pipeledger.lineage.staging import ends_of, paths_from
from pipeledger.model.results import LineageDataset
from pipeledger.store import tables
from pipeledger.store.records import look_up

Direction = Literal["upstream", "downstream"]
DIRECTIONS: tuple[Direction, ...] = ("upstream", "downstream")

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


class _Hop(NamedTuple):
    """A row of meta_lineage_edges and the dataset at its far end, as seen from the start of a walk."""

    edge_id: str
    near_key: str
    far_key: str
    namespace: str
    name: str
    owner: str | None
    is_far_gone: int
    #: As the driver gives it. It is only compared, and converting it would take a fifth of a walk.
    seen_at: Any
    pipeline_key: str | None
    pipeline_name: str | None
    node_name: str | None

    def edge(self, ends: tuple[str, str]) -> Edge:
        return Edge(*ends, self.pipeline_key, self.pipeline_name, self.node_name)


def walk(
    connection: Connection,
    keys: Collection[str],
    direction: Direction,
    depth: int | None = None,
    may_see: Callable[[str], bool] = lambda key: True,
) -> Walk:
    """Walk from some datasets. A staging table that is gone is left out, and its neighbours are joined."""
    query, near = _query(direction)

    def edges_at(near_keys: Collection[str]) -> Iterator[tuple[str, _Hop]]:
        hops = map(_Hop._make, look_up(connection, query, near, near_keys))
        return ((hop.near_key, hop) for hop in hops if may_see(hop.far_key))

    reached: dict[str, LineageDataset] = {}
    edges = []
    frontier, level = list(keys), 0
    while frontier and level != depth:
        level, found = level + 1, []
        bridged: dict[tuple[str, str], list[_Hop]] = {}
        for start, path in paths_from(frontier, edges_at, lambda hop: hop.far_key if hop.is_far_gone else None):
            last, key = path[-1], path[-1].far_key
            ends, writer = ((key, start), path[0]) if direction == "upstream" else ((start, key), last)
            if len(path) == 1:
                edges.append(writer.edge(ends))
            elif key == start:  # a table that is rebuilt from a copy of itself
                continue
            else:
                bridged.setdefault(ends, []).append(writer)
            if key not in reached:
                reached[key] = LineageDataset(last.namespace, last.name, level, key, last.owner)
                found.append(key)
        # Where the jobs are dated too, the newest stands for them all.
        newest = (max(hops, key=lambda hop: (hop.seen_at, hop.edge_id)).edge(ends) for ends, hops in bridged.items())
        edges = list(dict.fromkeys([*edges, *newest])) if bridged else edges
        frontier = [key for key in found if key not in keys]
    return Walk(sorted(reached.values(), key=lambda dataset: (dataset.depth, dataset.name, dataset.namespace)), edges)


@cache
def _query(direction: Direction) -> tuple[Any, Any]:
    """Return the select of _Hop, and the column of its near end."""
    near, far = (_EDGE.downstream_key, _EDGE.upstream_key)[:: 1 if direction == "upstream" else -1]
    ends = ends_of(tables.edges)
    query = (
        select(_EDGE.edge_id, near, far, _DATASET.namespace, _DATASET.dataset_name, _DATASET.owner, ends.is_far_gone)
        .add_columns(
            type_coerce(_EDGE.last_seen_at, NullType()), _EDGE.pipeline_key, _EDGE.pipeline_name, _EDGE.node_name
        )
        .join_from(tables.edges, tables.datasets, _DATASET.dataset_key == far)
        .where(ends.counts, _DATASET.state != "retired")
    )
    return query, near
