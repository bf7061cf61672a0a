"""The edges between datasets, columns and pipelines: one row for each edge and node."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model.events import ColumnEdge, Detail, QueryDeclared
from pipeledger.model.ids import DatasetId, PipelineId, stable_id
from pipeledger.rules.edges import column_links, pipeline_links, table_links
from pipeledger.rules.precedence import AttemptNote
from pipeledger.store import tables
from pipeledger.store.datasets.current_edges import EDGE_TABLES, JOB, RUN, mark_after_attempts, mark_current
from pipeledger.store.datasets.names import ResolvedDataset, look_up
from pipeledger.store.pipelines.declarations import pipeline_columns
from pipeledger.store.rows import Row, delete_in, fetch_by, fetch_in, insert, save

_ENDS = ("upstream", "downstream")
_NO_PIPELINE = dict.fromkeys(("pipeline_key", "project", "pipeline_name", "node_name"))
_IDENTITY = ("node_key", "upstream_key", "downstream_key", "upstream_column", "downstream_column", "kind")


@dataclass(frozen=True)
class NodeLineage:
    """The lineage that one attempt or one job declaration reported, with its first and last report times."""

    pipeline: PipelineId
    node_name: str
    details: tuple[Detail, ...]
    first_at: datetime
    last_at: datetime
    #: The attempt's id. None for a job declaration.
    node_id: str | None = None

    @property
    def origin(self) -> str:
        return RUN if self.node_id else JOB

    @property
    def node_key(self) -> str:
        return self.pipeline.node_key(self.node_name) if self.node_id else stable_id(JOB, self.pipeline.key)


def lineage_in(
    pipeline: PipelineId, node_name: str, node_id: str, notes: Iterable[AttemptNote]
) -> Iterator[NodeLineage]:
    """Yield an attempt's lineage, if it has any."""
    if reports := [note for note in notes if note.detail.has_lineage]:
        times = min(note.since for note in reports), max(note.reported_at for note in reports)
        yield NodeLineage(pipeline, node_name, tuple(note.detail for note in reports), *times, node_id)


def save_edges(connection: Connection, lineages: Sequence[NodeLineage], known: Mapping[str, ResolvedDataset]) -> None:
    rows: dict[Any, list[Row]] = {table: [] for table in EDGE_TABLES}
    for lineage in lineages:
        for table, row in _rows(lineage, known):
            rows[table].append(row)
    for table in EDGE_TABLES:
        reported = _merged(rows[table])
        stored = fetch_by(connection, table.c.edge_id, [row["edge_id"] for row in reported])
        save(connection, table, [_newer(stored.get(row["edge_id"], row), row) for row in reported], stored)
        mark_current(connection, table, [row for row in reported if row["origin"] == JOB])
    newest_first = sorted(lineages, key=lambda lineage: lineage.last_at, reverse=True)
    mark_after_attempts(connection, {one.node_key: (one.node_id, one.last_at) for one in newest_first if one.node_id})


def replace_declared_edges(
    connection: Connection,
    environment: str,
    declared: Mapping[str, tuple[Collection[tuple[DatasetId, DatasetId]], datetime]],
    origin: str,
) -> None:
    """Replace declared edges. `declared` has each declarer's (upstream, downstream) pairs, and their time."""
    table = tables.edges
    names = {name for links, _ in declared.values() for link in links for name in link}
    known = look_up(connection, {name.key(environment) for name in names})
    rows = [
        _NO_PIPELINE | _seen(environment, node_key, origin, at, at) | _ends(link, environment, known)
        for node_key, (links, at) in declared.items()
        for link in links
    ]
    delete_in(connection, table.c.node_key, declared)
    insert(connection, table, _merged(rows))


def redate_declared_edges(connection: Connection, declared: Mapping[str, datetime]) -> None:
    """Give each declarer's edges the time at which it has declared them again."""
    edge = tables.edges.c
    for at in set(declared.values()):
        for chunk in chunks(key for key in declared if declared[key] == at):
            redate = tables.edges.update().where(edge.node_key.in_(chunk))
            connection.execute(redate, {"first_seen_at": at, "last_seen_at": at})


def replace_column_edges(connection: Connection, traced: Sequence[tuple[QueryDeclared, Sequence[ColumnEdge]]]) -> None:
    """Replace the column edges of these queries' datasets. Like declared edges, they belong to no run."""
    names = {name.key(query.environment) for query, _ in traced for name in (query.dataset, *query.upstream)}
    known, node_keys, rows = look_up(connection, names), [], []
    for query, edges in traced:
        environment, at = query.environment, query.declared_at
        node_keys.append(stable_id("query", query.dataset.key(environment)))
        seen = _NO_PIPELINE | _seen(environment, node_keys[-1], "code", at, at)
        ends = {
            upstream: _ends((upstream, query.dataset), environment, known)
            for upstream in {edge.upstream for edge in edges}
            if all(name.key(environment) in known for name in (upstream, query.dataset) if name)
        }
        rows += [seen | ends[edge.upstream] | _columns(edge) for edge in edges if edge.upstream in ends]
    delete_in(connection, tables.column_edges.c.node_key, node_keys)
    insert(connection, tables.column_edges, _merged(rows))


def move_edges(connection: Connection, old_keys: Collection[str], known: Mapping[str, ResolvedDataset]) -> None:
    """Point edges at the datasets that their names now resolve to. Two edges may merge."""
    for table in (tables.edges, tables.column_edges):
        query = select(table.c.node_key).distinct()
        touching = (row for end in _ENDS for row in fetch_in(connection, query, table.c[f"{end}_key"], old_keys))
        nodes = {row["node_key"] for row in touching}
        rows = fetch_in(connection, select(table), table.c.node_key, nodes)
        for row in rows:
            for end in _ENDS:
                if (name_key := row[f"{end}_name_key"]) in known:
                    row |= _end(end, name_key, known[name_key])
        merged = _merged(rows)
        delete_in(connection, table.c.node_key, nodes)
        insert(connection, table, merged)
        mark_current(connection, table, merged)


def _rows(lineage: NodeLineage, known: Mapping[str, ResolvedDataset]) -> Iterator[tuple[Any, Row]]:
    pipeline, details = lineage.pipeline, lineage.details
    environment = pipeline.environment
    seen = pipeline_columns(pipeline) | {"node_name": lineage.node_name}
    seen |= _seen(environment, lineage.node_key, lineage.origin, lineage.first_at, lineage.last_at)
    for link in table_links(details):
        yield tables.edges, seen | _ends(link, environment, known)
    for edge, dataset in column_links(details):
        yield tables.column_edges, seen | _ends((edge.upstream, dataset), environment, known) | _columns(edge)
    for names in pipeline_links(details, pipeline.name):
        row = dict(seen)
        for end, name in zip(_ENDS, names, strict=True):
            row |= {f"{end}_key": PipelineId(name, *pipeline.scope).key, f"{end}_name": name}
        yield tables.pipeline_edges, row


def _columns(edge: ColumnEdge) -> Row:
    return {"upstream_column": edge.upstream_column, "downstream_column": edge.column, "kind": edge.kind}


def _seen(environment: str, node_key: str, origin: str, first_at: datetime, last_at: datetime) -> Row:
    times = {"first_seen_at": first_at, "last_seen_at": last_at, "is_current": True}
    return times | {"environment": environment, "node_key": node_key, "origin": origin}


def _ends(link: Sequence[DatasetId | None], environment: str, known: Mapping[str, ResolvedDataset]) -> Row:
    row: Row = {}
    for end, name in zip(_ENDS, link, strict=True):
        key = name.key(environment) if name else None
        row |= _end(end, key, known[key] if key else None)
    return row


def _end(end: str, name_key: str | None, dataset: ResolvedDataset | None) -> Row:
    return {
        f"{end}_name_key": name_key,
        f"{end}_key": dataset and dataset.key,
        f"{end}_namespace": dataset and dataset.id.namespace,
        f"{end}_name": dataset and dataset.id.name,
    }


def _merged(rows: Iterable[Row]) -> list[Row]:
    """Return one row for each edge, with its id."""
    merged: dict[tuple[Any, ...], Row] = {}
    for row in rows:
        identity = tuple(map(row.get, _IDENTITY))
        merged[identity] = _newer(merged.get(identity, row), row)
    return [row | {"edge_id": stable_id("edge", *map(repr, identity))} for identity, row in merged.items()]


def _newer(first: Row, second: Row) -> Row:
    """Return the later of two rows of one edge, with the earlier `first_seen_at`."""
    return max(first, second, key=_recency) | {"first_seen_at": min(first["first_seen_at"], second["first_seen_at"])}


def _recency(row: Row) -> tuple[datetime, str, str]:
    return row["last_seen_at"], row.get("upstream_name_key") or "", row.get("downstream_name_key") or ""
