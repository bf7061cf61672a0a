"""Marks lineage edges as current or expired."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.engine import Connection

from pipeledger.model.times import EARLIEST
from pipeledger.store import tables
from pipeledger.store.dialects import lock_datasets
from pipeledger.store.rows import Row, fetch_in, save

#: Where a pipeline's edge comes from: its runs, or an OpenLineage job event.
RUN, JOB = "run", "job"
EDGE_TABLES = (tables.edges, tables.column_edges, tables.pipeline_edges)


def mark_current(connection: Connection, table: Any, edges: Collection[Row]) -> None:
    """Update `is_current`, given all edges of some nodes. One expires when its node's latest success omits it."""
    by_node: dict[str, list[Row]] = defaultdict(list)
    for edge in edges:
        if edge["origin"] in (RUN, JOB):
            by_node[edge["node_key"]].append(edge)
    samples = [own[0]["edge_id"] for own in by_node.values()]
    verdicts = []
    for node in fetch_in(connection, _node_query(table), table.c.edge_id, samples):
        own = by_node[node["node_key"]]
        since: datetime = node["since"] or EARLIEST
        if own[0]["origin"] == JOB:
            since = max(edge["last_seen_at"] for edge in own)
        is_active = node["state"] != "retired"
        for edge in own:
            verdicts.append({"edge_id": edge["edge_id"], "is_current": is_active and edge["last_seen_at"] >= since})
    save(connection, table, verdicts, {edge["edge_id"]: edge for edge in edges})


def apply_retirements(connection: Connection, pipeline_keys: Iterable[str]) -> None:
    """Expire the edges of retired pipelines, and restore those of restored pipelines."""
    if keys := list(pipeline_keys):
        lock_datasets(connection)
        for table in EDGE_TABLES:
            mark_current(connection, table, fetch_in(connection, select(table), table.c.pipeline_key, keys))


@cache
def _node_query(table: Any) -> Any:
    """Select the state of an edge's pipeline, and when its node's newest successful run began to report lineage.

    That run counts from its first report, since the instances of a mapped node each report a part.
    """
    note, node = tables.notes.alias("newest_note"), tables.nodes.alias("newest_node")
    newest_run = (
        select(node.c.run_id)
        .join_from(note, node, node.c.node_id == note.c.node_id)
        .where(note.c.lineage_key == table.c.node_key, node.c.status == "SUCCESS")
        .order_by(note.c.reported_at.desc(), note.c.note_id)
        .limit(1)
        .correlate(table)
        .scalar_subquery()
    )
    notes, nodes, pipelines = tables.notes, tables.nodes, tables.pipelines
    # Nested rather than joined, so that the planner starts from the run and not from the node's history.
    first_note = (
        select(func.min(notes.c.reported_at))
        .where(notes.c.node_id == nodes.c.node_id, notes.c.lineage_key.is_not(None))
        .correlate(nodes)
        .scalar_subquery()
    )
    first_report = (
        select(func.min(first_note))
        .select_from(nodes)
        .where(nodes.c.run_id == newest_run, nodes.c.node_name == table.c.node_name, nodes.c.status == "SUCCESS")
        .correlate(table)
        .scalar_subquery()
    )
    with_pipeline = table.outerjoin(pipelines, pipelines.c.pipeline_key == table.c.pipeline_key)
    return select(table.c.node_key, pipelines.c.state, first_report.label("since")).select_from(with_pipeline)
