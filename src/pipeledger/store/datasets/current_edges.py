"""Marks lineage edges as current or expired. One expires when its node's latest success omits it.

A node may have any number of edges and attempts, so each question about it is one seek in an index.
"""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import bindparam, case, false, func, select, true
from sqlalchemy.engine import Connection

from pipeledger.model.times import EPOCH, NEVER, latest
from pipeledger.store import tables
from pipeledger.store.dialects import lock_datasets
from pipeledger.store.rows import Row, fetch_in, save
from pipeledger.store.seeks import row_filter

#: Where a pipeline's edge comes from: its runs, or an OpenLineage job event.
RUN, JOB = "run", "job"
EDGE_TABLES = (tables.edges, tables.column_edges, tables.pipeline_edges)

_PIPELINE = tables.pipelines.c


def mark_after_attempts(connection: Connection, attempts: Mapping[str, tuple[str, datetime]]) -> None:
    """Update the edges of some nodes. Each comes with the id and time of its earliest attempt that has changed."""
    _mark_run_edges(connection, tables.notes.c.node_id, tables.notes.c.lineage_key, attempts)


def mark_current(connection: Connection, table: Any, edges: Collection[Row]) -> None:
    """Update the edges of the nodes that these stored edges belong to."""
    of_runs = {edge["node_key"]: (edge["edge_id"], EPOCH) for edge in edges if edge["origin"] == RUN}
    _mark_run_edges(connection, table.c.edge_id, table.c.node_key, of_runs)
    _mark_job_edges(connection, table, {edge["node_key"] for edge in edges if edge["origin"] == JOB})


def apply_retirements(connection: Connection, pipeline_keys: Iterable[str]) -> None:
    """Expire the edges of retired pipelines, and restore those of restored pipelines."""
    if keys := list(pipeline_keys):
        lock_datasets(connection)
        for table in EDGE_TABLES:
            query = select(table.c.edge_id, table.c.node_key, table.c.origin)
            mark_current(connection, table, fetch_in(connection, query, table.c.pipeline_key, keys))


def _mark_job_edges(connection: Connection, table: Any, node_keys: Collection[str]) -> None:
    edges = fetch_in(connection, _job_edges_query(table), table.c.node_key, node_keys)
    edges.sort(key=lambda edge: edge["last_seen_at"])
    since = {edge["node_key"]: NEVER if edge["state"] == "retired" else edge["last_seen_at"] for edge in edges}
    verdicts = [
        {"edge_id": one["edge_id"], "is_current": one["last_seen_at"] >= since[one["node_key"]]} for one in edges
    ]
    save(connection, table, verdicts, {edge["edge_id"]: edge for edge in edges})


def _mark_run_edges(
    connection: Connection, sample_id: Any, node_key: Any, samples: Mapping[str, tuple[str, datetime]]
) -> None:
    """Update the nodes in `samples`. Each has the id of a row that names it, and the time that its changes begin."""
    found = fetch_in(connection, _node_query(node_key), sample_id, [sample for sample, _ in samples.values()])
    nodes = {node["node_key"]: node for node in found}
    since = _first_reports(connection, [node["success_id"] for node in nodes.values()])
    doubtful = [
        samples[key][0]
        for key, node in nodes.items()
        if _may_have_unindexed_success(node, since.get(key, EPOCH), samples[key][1])
    ]
    unindexed = fetch_in(connection, _unindexed_success_query(node_key), sample_id, doubtful)
    since |= _first_reports(connection, [row["success_id"] for row in unindexed])
    cutoffs = {key: NEVER if node["state"] == "retired" else since.get(key, EPOCH) for key, node in nodes.items()}
    for table in EDGE_TABLES:
        expired = [key for key, node in nodes.items() if (node[f"{table.name}_current"] or NEVER) < cutoffs[key]]
        restored = [key for key, node in nodes.items() if (at := node[f"{table.name}_expired"]) and at >= cutoffs[key]]
        for statement, keys in zip(_flips(table), (expired, restored), strict=True):
            if keys:
                connection.execute(statement, [{"node": key, "cutoff": cutoffs[key]} for key in sorted(keys)])


def _may_have_unindexed_success(node: Row, since: datetime, changed_from: datetime) -> bool:
    """Tell whether a later success that the first release stored, without `lineage_at`, would change a verdict."""
    noted_at: datetime = node["noted_at"] or EPOCH
    if noted_at <= (node["succeeded_at"] or EPOCH):
        return False
    expired_at = latest(*(node[f"{table.name}_expired"] for table in EDGE_TABLES))
    return noted_at > changed_from or (expired_at is not None and expired_at >= since)


def _first_reports(connection: Connection, success_ids: Iterable[str | None]) -> dict[str, datetime]:
    """Return, by node, when it began to report lineage in the run of each of these successful attempts.

    A run counts from its first report, since the instances of a mapped node each report a part.
    """
    rows = fetch_in(connection, _first_report_query(), tables.nodes.c.node_id, set(filter(None, success_ids)))
    return {row["node_key"]: min(filter(None, (row["indexed"], row["unindexed"])), default=EPOCH) for row in rows}


def _first(query: Any, outer: Any, *order: Any) -> Any:
    return query.order_by(*order).limit(1).correlate(outer).scalar_subquery()


@cache
def _node_query(node_key: Any) -> Any:
    """Select a node's newest success and note, and in each table its oldest current and newest expired edge."""
    sample, node, note = node_key.table, tables.nodes.alias("node").c, tables.notes.alias("note").c
    is_success = node.node_key == node_key, node.lineage_last_at.is_not(None), row_filter(node.status == "SUCCESS")
    newest = node.lineage_last_at.desc(), node.run_id.desc()
    columns = {
        "node_key": node_key,
        "state": _PIPELINE.state,
        "success_id": _first(select(node.node_id).where(*is_success), sample, *newest),
        "succeeded_at": _first(select(node.lineage_last_at).where(*is_success), sample, *newest),
        "noted_at": _first(
            select(note.reported_at).where(note.lineage_key == node_key), sample, note.reported_at.desc()
        ),
    }
    for table in EDGE_TABLES:
        edge = table.alias("edge").c
        seen = select(edge.last_seen_at).where(edge.node_key == node_key)
        columns[f"{table.name}_current"] = _first(seen.where(edge.is_current == true()), sample, edge.last_seen_at)
        expired = seen.where(edge.is_current == false())
        columns[f"{table.name}_expired"] = _first(expired, sample, edge.last_seen_at.desc())
    query = select(*(column.label(name) for name, column in columns.items()))
    return query.select_from(_with_pipeline(sample)).where(node_key.is_not(None))


@cache
def _unindexed_success_query(node_key: Any) -> Any:
    """Select the attempt of a node's newest success, if the first release stored it."""
    note, node = tables.notes.alias("note"), tables.nodes.alias("node")
    successes = (
        select(case((node.c.instance_hash.is_(None), node.c.node_id)))
        .join_from(note, node, node.c.node_id == note.c.node_id)
        .where(note.c.lineage_key == node_key, node.c.status == "SUCCESS")
    )
    newest = _first(successes, node_key.table, note.c.reported_at.desc())
    return select(newest.label("success_id")).select_from(node_key.table)


@cache
def _first_report_query() -> Any:
    nodes, other, note = tables.nodes, tables.nodes.alias("other"), tables.notes.alias("note")
    in_same_run = other.c.run_id == nodes.c.run_id, row_filter(other.c.status == "SUCCESS")
    indexed = select(other.c.lineage_at).where(
        *in_same_run, other.c.node_key == nodes.c.node_key, other.c.lineage_at.is_not(None)
    )
    # Expressions hide the node's key from the planner, so that it starts from the run and not from the node's history.
    unindexed = (
        select(func.min(case((note.c.lineage_key == nodes.c.node_key, note.c.reported_at))))
        .join_from(other, note, note.c.node_id == other.c.node_id)
        .where(*in_same_run, other.c.instance_hash.is_(None))
    )
    return select(
        nodes.c.node_key,
        _first(indexed, nodes, other.c.lineage_at).label("indexed"),
        unindexed.correlate(nodes).scalar_subquery().label("unindexed"),
    )


@cache
def _job_edges_query(table: Any) -> Any:
    columns = (table.c[name] for name in ("edge_id", "node_key", "last_seen_at", "is_current"))
    return select(*columns, _PIPELINE.state).select_from(_with_pipeline(table))


def _with_pipeline(table: Any) -> Any:
    return table.outerjoin(tables.pipelines, _PIPELINE.pipeline_key == table.c.pipeline_key)


@cache
def _flips(table: Any) -> tuple[Any, Any]:
    """Return the statements that expire a node's edges from before a time, and that restore the others."""
    edge, cutoff = table.c, bindparam("cutoff", type_=table.c.last_seen_at.type)
    of_node = table.update().where(edge.node_key == bindparam("node"))
    return (
        of_node.where(edge.is_current == true(), edge.last_seen_at < cutoff).values(is_current=False),
        of_node.where(edge.is_current == false(), edge.last_seen_at >= cutoff).values(is_current=True),
    )
