"""What a pipeline reads and writes, and which pipelines wait for which."""

import json
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.lineage.graph import Edge
from pipeledger.model.results import LineageDataset
from pipeledger.store import tables
from pipeledger.store.incidents.failures import last_outputs
from pipeledger.store.pipelines.declarations import declared_upstreams
from pipeledger.store.records import read_tuples_in
from pipeledger.store.views.dropped import is_gone

_PIPELINE, _DATASET, _EDGE = tables.pipelines.c, tables.datasets.c, tables.edges.c


@dataclass(frozen=True)
class Ends:
    """The datasets of one pipeline. What it both writes and reads is an output."""

    inputs: list[LineageDataset]
    outputs: list[LineageDataset]
    #: Each from an input to the pipeline, or from the pipeline to an output.
    edges: list[Edge]


def ends_of_pipeline(connection: Connection, key: str) -> Ends:
    write, name = tables.dataset_metrics.c, tables.dataset_names.c
    about = select(_PIPELINE.pipeline_name, _PIPELINE.triggered_by_json).where(_PIPELINE.pipeline_key == key)
    pipeline, triggers = connection.execute(about).one()
    own = select(_EDGE.upstream_key, _EDGE.downstream_key, _EDGE.node_name)
    edges = connection.execute(own.where(_EDGE.pipeline_key == key, _EDGE.is_current)).all()
    last_run = select(tables.health.c.latest_run_id).where(tables.health.c.pipeline_key == key).scalar_subquery()
    writes = select(write.dataset_key, write.node_name).where(write.run_id == last_run, write.kind == "write")
    written = {(below, node) for _, below, node in edges}.union(map(tuple, connection.execute(writes)))
    # A table with no inputs has no edge, and a run that failed may not have reached it.
    written |= {(dataset, None) for dataset, _ in last_outputs(connection, [key])}
    read = {(above, node) for above, _, node in edges}
    named = read_tuples_in(connection, select(name.dataset_key), name.name_key, json.loads(triggers or "[]"))
    read |= {(dataset, None) for (dataset,) in named}
    outputs = {dataset for dataset, _ in written}
    query = select(_DATASET.namespace, _DATASET.dataset_name, _DATASET.dataset_key, _DATASET.owner)
    query = query.where(_DATASET.state != "retired", ~is_gone(tables.datasets))
    rows = read_tuples_in(connection, query, _DATASET.dataset_key, {dataset for dataset, _ in read} | outputs)
    found = {one: LineageDataset(namespace, dataset, 1, one, owner) for namespace, dataset, one, owner in rows}
    return Ends(
        [one for one in found.values() if one.key not in outputs],
        [one for one in found.values() if one.key in outputs],
        [Edge(one, key, key, pipeline, node) for one, node in read if one in found and one not in outputs]
        + [Edge(key, one, key, pipeline, node) for one, node in written if one in found],
    )


def load_waits(connection: Connection) -> set[tuple[str, str]]:
    """Return (pipeline, one that waits for it), from sensors, triggers and `upstream:`."""
    query = select(*(_PIPELINE[name] for name in ("pipeline_key", "project", "environment", "pipeline_name")))
    rows = connection.execute(query.add_columns(_PIPELINE.upstream_json).where(_PIPELINE.state != "retired")).all()
    between = tables.pipeline_edges.c
    reported = connection.execute(select(between.upstream_key, between.downstream_key).where(between.is_current))
    waits = {*declared_upstreams([tuple(row) for row in rows]), *map(tuple, reported)}
    known = {row.pipeline_key for row in rows}
    return {pair for pair in waits if known.issuperset(pair)}
