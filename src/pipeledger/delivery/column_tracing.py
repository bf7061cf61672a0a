"""Traces the columns of the queries that wait in the store. A tick or `ingest` does this, and never a task."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

from sqlalchemy.engine import Connection

from pipeledger.model.errors import missing_extra
from pipeledger.model.events import ALL_COLUMNS, ColumnEdge, QueryDeclared
from pipeledger.model.ids import DatasetId, stable_id
from pipeledger.model.redaction import MASK
from pipeledger.store.database import Store
from pipeledger.store.datasets.latest_schemas import latest_columns
from pipeledger.store.datasets.queries import (
    Trace,
    WaitingQuery,
    save_traces,
    selected_columns,
    waiting_queries,
)

#: How long a tick goes on tracing. What is left waits for the next.
TICK_SECONDS = 10.0
_AT_ONCE = 200
_Columns = dict[str, list[str]]


def trace_columns(store: Store, warn: Callable[[str], None], seconds: float = float("inf")) -> int:
    """Trace the waiting queries. Return how many were parsed: one that has not changed, nor its inputs, is not."""
    stop_at, parsed = time.monotonic() + seconds, 0
    while time.monotonic() < stop_at and (found := store.read(_next_queries))[0]:
        waiting, columns = found
        if find_spec("sqlglot") is None:
            traces = [Trace(one, None) for one in waiting]
            warn(str(missing_extra("openlineage", "Column lineage from dbt's SQL")))
        else:
            traces = list(_traces(waiting, columns, warn, stop_at))
            parsed += sum(trace.traced_id != trace.waiting.traced_id for trace in traces)
        store.write(partial(save_traces, traces=traces), ["dataset queries"])
    return parsed


def _next_queries(connection: Connection) -> tuple[list[WaitingQuery], _Columns]:
    """Return queries, and the columns of their inputs by name key: as a model's SQL selects them, or as last seen."""
    waiting = waiting_queries(connection, _AT_ONCE)
    names = {name.key(where := one.query.environment): (name, where) for one in waiting for name in one.query.upstream}
    columns = selected_columns(connection, names)
    for key in names.keys() - columns.keys():
        name, environment = names[key]
        columns[key] = latest_columns(connection, [name], environment)[0] or []
    return waiting, columns


def _traces(
    waiting: Sequence[WaitingQuery], columns: _Columns, warn: Callable[[str], None], stop_at: float
) -> Iterator[Trace]:
    for one in waiting:
        known = {name: found for name in one.query.upstream if (found := columns.get(name.key(one.query.environment)))}
        traced_id = stable_id(one.query_id, one.query.upstream, known)
        if traced_id == one.traced_id:
            yield Trace(one, traced_id)
            continue
        selected, edges, is_parsed = _trace(one.query, known)
        if not is_parsed:
            warn(f"The SQL of {one.query.dataset.name} could not be parsed, so its columns are untraced.")
        columns[one.name_key] = list(selected or ())
        yield Trace(one, traced_id, selected, edges)
        if time.monotonic() > stop_at:
            return


def _trace(
    query: QueryDeclared, known: Mapping[DatasetId, Sequence[str]]
) -> tuple[Sequence[str] | None, list[ColumnEdge], bool]:
    from pipeledger.openlineage.sql import trace_query

    # The SQL and the manifest may differ in a name's case.
    names = {name.name.lower(): name for name in (query.dataset, *query.upstream)}

    def columns_of(table: DatasetId) -> Sequence[str] | None:
        return known.get(names.get(table.name.lower(), table))

    def in_manifest(edge: ColumnEdge) -> Iterator[ColumnEdge]:
        """A table that the SQL names without `ref` or `source` has no edge, so no column comes from it."""
        if edge.upstream is None or edge.upstream.name.lower() in names:
            yield replace(edge, upstream=edge.upstream and names[edge.upstream.name.lower()])
        elif edge.kind == "direct":
            yield ColumnEdge(edge.column, "untraced")

    sql = query.sql.replace(MASK, "NULL")
    traced = trace_query(sql, namespace=query.dataset.namespace, dialect=query.dialect, columns_of=columns_of)
    if not traced.is_parsed:
        return None, [ColumnEdge(ALL_COLUMNS, "untraced")], False
    return traced.columns, [kept for edge in traced.edges for kept in in_manifest(edge)], True
