"""Walks the current edges between columns. Names match in any letter case, since tools differ in that."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sqlalchemy import select, true
from sqlalchemy.engine import Connection

from pipeledger.lineage.graph import Direction, Edge
from pipeledger.model.events import ALL_COLUMNS
from pipeledger.model.results import LineageColumn
from pipeledger.store import tables
from pipeledger.store.rows import Row, fetch_in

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
    query = (
        select(tables.column_edges, _DATASET.owner, _DATASET.state)
        .outerjoin_from(tables.column_edges, tables.datasets, _DATASET.dataset_key == _EDGE[f"{far}_key"])
        .where(_EDGE.is_current == true(), *([] if indirect else [_EDGE.kind != "indirect"]))
    )
    loaded: dict[str, dict[str, list[Row]]] = {}
    reached: dict[Place, LineageColumn] = {}
    result = ColumnWalk([], [], set())
    frontier, level = [start], 0
    while frontier and level != depth:
        level, unread = level + 1, {key for key, _ in frontier} - loaded.keys()
        loaded |= {key: defaultdict(list) for key in unread}
        for row in fetch_in(connection, query, _EDGE[f"{near}_key"], unread):
            loaded[row[f"{near}_key"]][row[f"{near}_column"].lower()].append(row)
        found = []
        for place, row in ((one, edge) for one in frontier for edge in _edges_at(loaded[one[0]], one[1])):
            key, column = row[f"{far}_key"], row[f"{far}_column"]
            if key is None:
                result.untraced.add(place)
            elif may_see(key) and row["state"] != "retired":
                edge = Edge(*(row[name] for name in Edge.__dataclass_fields__))
                result.steps.append(ColumnStep(place, other := (key, column.lower()), row["kind"], edge))
                if other not in reached:
                    names = row[f"{far}_namespace"], row[f"{far}_name"], column
                    reached[other] = LineageColumn(*names, level, key, row["owner"], row["kind"])
                    found.append(other)
        frontier = [place for place in found if place != start]
    result.columns.extend(sorted(reached.values(), key=lambda one: (one.depth, one.name, one.column, one.namespace)))
    return result


def columns_of(connection: Connection, key: str) -> list[str]:
    """Return the columns of a dataset that any current edge names."""
    names: dict[str, str] = {}
    for end in ("upstream", "downstream"):
        query = select(_EDGE[f"{end}_column"]).where(_EDGE[f"{end}_key"] == key, _EDGE.is_current == true()).distinct()
        names |= {name.lower(): name for name in connection.execute(query).scalars() if name != ALL_COLUMNS}
    return sorted(names.values())


def _edges_at(by_column: dict[str, list[Row]], column: str) -> Iterator[Row]:
    columns = list(by_column) if column == ALL_COLUMNS else [column, ALL_COLUMNS]
    rows = (row for name in columns for row in by_column.get(name, ()))
    return iter(sorted(rows, key=lambda row: (row["kind"], row["edge_id"])))
