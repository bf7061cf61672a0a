"""Walks the current edges between columns. Names match in any letter case, since tools differ in that."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from sqlalchemy import select, true
from sqlalchemy.engine import Connection

from pipeledger.lineage.graph import Direction, Edge
from pipeledger.lineage.staging import ends_of, paths_from
from pipeledger.model.events import ALL_COLUMNS
from pipeledger.model.results import LineageColumn
from pipeledger.store import tables
from pipeledger.store.records import read_records_in, select_for

#: A dataset's key, and a column's name in lower case.
Place = tuple[str, str]

_EDGE, _DATASET = tables.column_edges.c, tables.datasets.c


@dataclass(frozen=True)
class ColumnStep:
    #: The column nearer to the start, and the one further from it.
    near: Place
    far: Place
    kind: str
    edge: Edge


@dataclass
class ColumnWalk:
    columns: list[LineageColumn]
    steps: list[ColumnStep]
    #: Where a column's source could not be traced.
    untraced: set[Place]
    #: The level after which it stopped, since it had more than `enough` columns.
    stopped_at: int | None = None


@dataclass(frozen=True)
class _ColumnEdge:
    """A row of meta_column_edges, as seen from the start of a walk."""

    edge_id: str
    kind: str
    near_key: str
    near_column: str
    #: None if the column's source could not be traced.
    far_key: str | None
    far_namespace: str
    far_name: str
    far_column: str
    far_owner: str | None
    far_state: str | None
    is_far_gone: int
    pipeline_key: str | None
    pipeline_name: str | None
    node_name: str | None


def walk_columns(
    connection: Connection,
    start: Place,
    direction: Direction,
    depth: int | None = None,
    *,
    indirect: bool | None = None,
    may_see: Callable[[str], bool] = lambda key: True,
    enough: float = float("inf"),
) -> ColumnWalk:
    """`indirect` follows join keys and filters. None does so for a column that is used for nothing else."""
    if indirect is None:
        direct = walk_columns(connection, start, direction, depth, indirect=False, may_see=may_see, enough=enough)
        if direct.steps or direction == "upstream":
            return direct
        indirect = True
    near, far = ("downstream", "upstream")[:: 1 if direction == "upstream" else -1]
    ends = {f"near_{part}": _EDGE[f"{near}_{part}"] for part in ("key", "column")}
    ends |= {f"far_{part}": _EDGE[f"{far}_{part}"] for part in ("key", "namespace", "name", "column")}
    through = ends_of(tables.column_edges)
    of_far = {"far_owner": _DATASET.owner, "far_state": _DATASET.state, "is_far_gone": through.is_far_gone}
    query = (
        select_for(_ColumnEdge, tables.column_edges, **of_far, **ends)
        .outerjoin_from(tables.column_edges, tables.datasets, _DATASET.dataset_key == ends["far_key"])
        .where(through.counts, *([] if indirect else [_EDGE.kind != "indirect"]))
    )
    loaded: dict[str, dict[str, list[_ColumnEdge]]] = {}

    def edges_at(places: Collection[Place]) -> Iterator[tuple[Place, _ColumnEdge]]:
        unread = {key for key, _ in places} - loaded.keys()
        loaded.update({key: defaultdict(list) for key in unread})
        for row in read_records_in(connection, _ColumnEdge, query, ends["near_key"], unread):
            if row.far_key is None or (may_see(row.far_key) and row.far_state != "retired"):
                loaded[row.near_key][row.near_column.lower()].append(row)
        return ((at, edge) for at in places for edge in _edges_at(loaded[at[0]], at[1]))

    reached: dict[Place, LineageColumn] = {}
    result = ColumnWalk([], [], set())
    frontier, level = [start], 0
    while frontier and level != depth:
        if len(reached) > enough:
            result.stopped_at = level
            break
        level, found, bridged = level + 1, [], set()
        for place, path in paths_from(frontier, edges_at, _gone_end):
            if (row := path[-1]).far_key is None:
                result.untraced.add(place)
                continue
            other = row.far_key, row.far_column.lower()
            kind = "indirect" if any(one.kind == "indirect" for one in path) else row.kind
            if len(path) > 1:
                if other == place or (place, other, kind) in bridged:
                    continue
                bridged.add((place, other, kind))
            keys, writer = ((other[0], place[0]), path[0]) if direction == "upstream" else ((place[0], other[0]), row)
            edge = Edge(*keys, writer.pipeline_key, writer.pipeline_name, writer.node_name)
            result.steps.append(ColumnStep(place, other, kind, edge))
            if other not in reached:
                names = row.far_namespace, row.far_name, row.far_column
                reached[other] = LineageColumn(*names, level, row.far_key, row.far_owner, kind)
                found.append(other)
        frontier = [place for place in found if place != start]
    result.columns.extend(sorted(reached.values(), key=lambda hit: (hit.depth, hit.name, hit.column, hit.namespace)))
    return result


def columns_of(connection: Connection, key: str) -> list[str]:
    """Return the columns of a dataset that any current edge names."""
    names: dict[str, str] = {}
    for end in ("upstream", "downstream"):
        query = select(_EDGE[f"{end}_column"]).where(_EDGE[f"{end}_key"] == key, _EDGE.is_current == true()).distinct()
        names |= {name.lower(): name for name in connection.execute(query).scalars() if name != ALL_COLUMNS}
    return sorted(names.values())


def _gone_end(row: _ColumnEdge) -> Place | None:
    return (row.far_key, row.far_column.lower()) if row.far_key and row.is_far_gone else None


def _edges_at(by_column: dict[str, list[_ColumnEdge]], column: str) -> list[_ColumnEdge]:
    columns = list(by_column) if column == ALL_COLUMNS else [column, ALL_COLUMNS]
    return sorted((row for name in columns for row in by_column.get(name, ())), key=lambda row: (row.kind, row.edge_id))
