"""Finds where a column's trail ends only because a table has no column lineage."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.lineage.columns import ColumnWalk, Place
from pipeledger.lineage.graph import Direction, Edge, walk
from pipeledger.lineage.staging import ends_of, paths_from
from pipeledger.model.results import LineageDataset
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in

_EDGE, _DATASET = tables.column_edges.c, tables.datasets.c


@dataclass(frozen=True)
class ColumnGap:
    #: The last column that is known.
    place: Place
    #: Upstream, that column's own table. Downstream, a table that reads it, and may or may not use the column.
    dataset: LineageDataset
    #: Downstream, how that table is made.
    edges: tuple[Edge, ...] = ()


def column_gaps(
    connection: Connection,
    start: Place,
    found: ColumnWalk,
    direction: Direction,
    depth: int | None = None,
    may_see: Callable[[str], bool] = lambda key: True,
) -> list[ColumnGap]:
    """Return the gaps at the ends of a walk, nearest first."""
    levels = {(one.key, one.column.lower()): one.depth for one in found.columns} | {start: 0}
    places = {place: level for place, level in levels.items() if level not in (depth, found.stopped_at)}
    gaps = (_above if direction == "upstream" else _below)(connection, places, may_see)
    return sorted(gaps, key=lambda gap: (gap.dataset.depth, gap.dataset.name, gap.dataset.namespace, gap.place))


def tables_of(gaps: list[ColumnGap]) -> list[LineageDataset]:
    """Return each gap's table once, at its nearest."""
    nearest: dict[str, LineageDataset] = {}
    for gap in gaps:
        nearest.setdefault(gap.dataset.key, gap.dataset)
    return list(nearest.values())


def _above(connection: Connection, places: dict[Place, int], may_see: Callable[[str], bool]) -> Iterator[ColumnGap]:
    keys = {key for key, _ in places}
    traced = select(_EDGE.downstream_key).where(_EDGE.is_current).distinct()
    keys.difference_update(key for (key,) in read_tuples_in(connection, traced, _EDGE.downstream_key, keys))
    made = {edge.downstream_key for edge in walk(connection, keys, "upstream", 1, may_see).edges}
    about = select(_DATASET.dataset_key, _DATASET.namespace, _DATASET.dataset_name, _DATASET.owner)
    named = {key: rest for key, *rest in read_tuples_in(connection, about, _DATASET.dataset_key, made)}
    for place, level in places.items():
        if place[0] in named:
            namespace, name, owner = named[place[0]]
            yield ColumnGap(place, LineageDataset(namespace, name, level, place[0], owner))


def _below(connection: Connection, places: dict[Place, int], may_see: Callable[[str], bool]) -> Iterator[ColumnGap]:
    keys = {key for key, _ in places}
    readers, traced = walk(connection, keys, "downstream", 1, may_see), _traced_pairs(connection, keys)
    named = {one.key: one for one in readers.datasets}
    untraced: dict[str, dict[str, list[Edge]]] = {}
    for edge in readers.edges:
        if (edge.upstream_key, edge.downstream_key) not in traced and edge.upstream_key != edge.downstream_key:
            untraced.setdefault(edge.upstream_key, {}).setdefault(edge.downstream_key, []).append(edge)
    for place, level in places.items():
        for key, edges in untraced.get(place[0], {}).items():
            reader = named[key]
            yield ColumnGap(
                place, LineageDataset(reader.namespace, reader.name, level + 1, key, reader.owner), tuple(edges)
            )


def _traced_pairs(connection: Connection, keys: Collection[str]) -> set[tuple[str, str]]:
    """Return (table, reader) wherever any column of one leads to the other."""
    ends = ends_of(tables.column_edges)
    query = (
        select(_EDGE.upstream_key, _EDGE.downstream_key, ends.is_far_gone)
        .join_from(tables.column_edges, tables.datasets, _DATASET.dataset_key == _EDGE.downstream_key)
        .where(ends.counts)
        .distinct()
    )

    def edges_at(near_keys: Collection[str]) -> Iterator[tuple[str, tuple[str, int]]]:
        rows = read_tuples_in(connection, query, _EDGE.upstream_key, near_keys)
        return ((near, (far, is_gone)) for near, far, is_gone in rows)

    paths = paths_from(keys, edges_at, lambda hop: hop[0] if hop[1] else None)
    return {(start, path[-1][0]) for start, path in paths}
