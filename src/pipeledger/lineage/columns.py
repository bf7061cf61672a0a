"""Walks the current edges between columns. Names match in any letter case, since tools differ in that."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import select, true
from sqlalchemy.engine import Connection

from pipeledger.lineage.graph import Direction, Edge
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


@dataclass(frozen=True)
class ColumnWalk:
    columns: list[LineageColumn]
    steps: list[ColumnStep]
    #: Where a column's source could not be traced.
    untraced: set[Place]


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
    pipeline_key: str | None
    pipeline_name: str | None
    node_name: str | None


def walk_columns(
    connection: Connection,
    start: Place,
    direction: Direction,
    depth: int | None = None,
    *,
    indirect: bool = False,
    may_see: Callable[[str], bool] = lambda key: True,
) -> ColumnWalk:
    near, far = ("downstream", "upstream")[:: 1 if direction == "upstream" else -1]
    ends = {f"near_{part}": _EDGE[f"{near}_{part}"] for part in ("key", "column")}
    ends |= {f"far_{part}": _EDGE[f"{far}_{part}"] for part in ("key", "namespace", "name", "column")}
    query = (
        select_for(_ColumnEdge, tables.column_edges, far_owner=_DATASET.owner, far_state=_DATASET.state, **ends)
        .outerjoin_from(tables.column_edges, tables.datasets, _DATASET.dataset_key == ends["far_key"])
        .where(_EDGE.is_current == true(), *([] if indirect else [_EDGE.kind != "indirect"]))
    )
    loaded: dict[str, dict[str, list[_ColumnEdge]]] = {}
    reached: dict[Place, LineageColumn] = {}
    result = ColumnWalk([], [], set())
    frontier, level = [start], 0
    while frontier and level != depth:
        level, unread = level + 1, {key for key, _ in frontier} - loaded.keys()
        loaded |= {key: defaultdict(list) for key in unread}
        for row in read_records_in(connection, _ColumnEdge, query, ends["near_key"], unread):
            loaded[row.near_key][row.near_column.lower()].append(row)
        found = []
        for place, row in ((at, edge) for at in frontier for edge in _edges_at(loaded[at[0]], at[1])):
            if row.far_key is None:
                result.untraced.add(place)
            elif may_see(row.far_key) and row.far_state != "retired":
                keys = (row.far_key, row.near_key) if direction == "upstream" else (row.near_key, row.far_key)
                edge = Edge(*keys, row.pipeline_key, row.pipeline_name, row.node_name)
                other = row.far_key, row.far_column.lower()
                result.steps.append(ColumnStep(place, other, row.kind, edge))
                if other not in reached:
                    names = row.far_namespace, row.far_name, row.far_column
                    reached[other] = LineageColumn(*names, level, row.far_key, row.far_owner, row.kind)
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


def _edges_at(by_column: dict[str, list[_ColumnEdge]], column: str) -> list[_ColumnEdge]:
    columns = list(by_column) if column == ALL_COLUMNS else [column, ALL_COLUMNS]
    return sorted((row for name in columns for row in by_column.get(name, ())), key=lambda row: (row.kind, row.edge_id))
