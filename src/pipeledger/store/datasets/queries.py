"""meta_dataset_queries: the queries that wait to be traced, and what tracing them gave."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model import codec
from pipeledger.model.events import ColumnEdge, QueryDeclared
from pipeledger.model.ids import stable_id
from pipeledger.store import tables
from pipeledger.store.datasets.edges import replace_column_edges
from pipeledger.store.dialects import lock_datasets
from pipeledger.store.records import read_tuples_in
from pipeledger.store.rows import fetch_in, save, update

_TABLE = tables.dataset_queries
_QUERY = _TABLE.c
_VERSIONS = select(_QUERY.name_key, _QUERY.query_id, _QUERY.declared_at, _QUERY.depth, _QUERY.query_json)


@dataclass(frozen=True)
class WaitingQuery:
    query: QueryDeclared
    query_id: str
    #: Of the last time that its dataset's query was traced.
    traced_id: str | None

    @property
    def name_key(self) -> str:
        return self.query.dataset.key(self.query.environment)


@dataclass(frozen=True)
class Trace:
    waiting: WaitingQuery
    traced_id: str | None
    columns: Sequence[str] | None = None
    edges: Sequence[ColumnEdge] = ()


def save_queries(connection: Connection, queries: Iterable[QueryDeclared]) -> None:
    """Queue each dataset's newest query. A repeat is queued too, since its inputs may have other columns by now."""
    reported = [
        {
            "name_key": query.dataset.key(query.environment),
            "query_id": stable_id(query.sql, query.dialect),
            "declared_at": query.declared_at,
            "depth": query.depth,
            "query_json": codec.encode(query),
        }
        for query in queries
    ]
    found = fetch_in(connection, _VERSIONS, _QUERY.name_key, {row["name_key"] for row in reported})
    rows = sorted([*found, *reported], key=lambda row: (row["declared_at"], row["query_id"]))
    save(connection, _TABLE, {row["name_key"]: row for row in rows}.values(), {row["name_key"]: row for row in found})


def waiting_queries(connection: Connection, limit: int) -> list[WaitingQuery]:
    """Return the first to trace: those furthest upstream."""
    query = select(_QUERY.query_json, _QUERY.query_id, _QUERY.traced_id).where(_QUERY.depth.is_not(None))
    rows = connection.execute(query.order_by(_QUERY.depth).limit(limit))
    return [WaitingQuery(codec.decode(text), *ids) for text, *ids in rows]


def selected_columns(connection: Connection, name_keys: Iterable[str]) -> dict[str, list[str]]:
    query = select(_QUERY.name_key, _QUERY.columns_json).where(_QUERY.columns_json.is_not(None))
    return {key: json.loads(text) for key, text in read_tuples_in(connection, query, _QUERY.name_key, name_keys)}


def save_traces(connection: Connection, traces: Sequence[Trace]) -> None:
    """Store what was traced, and forget the text. A query that was replaced meanwhile stays in the queue."""
    lock_datasets(connection)
    found = fetch_in(connection, _VERSIONS, _QUERY.name_key, [trace.waiting.name_key for trace in traces])
    newest = {row["name_key"]: row["query_id"] for row in found}
    current = [trace for trace in traces if newest.get(trace.waiting.name_key) == trace.waiting.query_id]
    update(
        connection, _TABLE, [{"name_key": one.waiting.name_key, "depth": None, "query_json": None} for one in current]
    )
    changed = [trace for trace in current if trace.traced_id != trace.waiting.traced_id]
    results = [
        {
            "name_key": trace.waiting.name_key,
            "traced_id": trace.traced_id,
            "columns_json": json.dumps(trace.columns) if trace.columns else None,
        }
        for trace in changed
    ]
    update(connection, _TABLE, results)
    replace_column_edges(connection, [(trace.waiting.query, trace.edges) for trace in changed])
