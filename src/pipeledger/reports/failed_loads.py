"""The tables that a failed run should have written. Their data may still be sound, and on time."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model import codec
from pipeledger.rules.incidents.model import PIPELINE, RUN_FAILURE, Finding
from pipeledger.store import tables
from pipeledger.store.incidents.failures import last_outputs
from pipeledger.store.records import read_tuples_in
from pipeledger.store.slas.dataset_refreshes import last_write_column

_DATASET, _EDGE, _NODE, _RUN = tables.datasets.c, tables.edges.c, tables.nodes.c, tables.runs.c


@dataclass(frozen=True)
class FailedLoad:
    pipeline_key: str
    pipeline_name: str
    run_id: str
    error: str | None


def failed_loads(connection: Connection, faults: Iterable[Finding]) -> dict[str, FailedLoad]:
    """Return them by dataset. An asset or a model that fails by itself is among the faults already."""
    failures = {
        one.alert.subject_key: FailedLoad(one.alert.subject_key, one.alert.subject, one.run_id, one.alert.cause)
        for one in faults
        if one.alert.kind == RUN_FAILURE and one.alert.subject_type == PIPELINE and one.run_id
    }
    if not failures:
        return {}
    run_ids = [one.run_id for one in failures.values()]
    runs = select(_RUN.pipeline_key, _RUN.run_start_at, _RUN.run_end_at)
    began_at = {key: start or end for key, start, end in read_tuples_in(connection, runs, _RUN.run_id, run_ids)}
    failed_at = _failed_nodes(connection, run_ids)
    # By dataset and pipeline: a write from this time on means that the table did not miss the run.
    due = {pair: began_at[pair[1]] for pair in last_outputs(connection, began_at)}
    edges = select(_EDGE.downstream_key, _EDGE.pipeline_key, _EDGE.node_name).where(_EDGE.is_current)
    writer = last_write_column("pipeline_key")
    writers = read_tuples_in(connection, edges, _EDGE.pipeline_key, began_at)
    writers += read_tuples_in(
        connection, select(_DATASET.dataset_key, writer, last_write_column("node_name")), writer, began_at
    )
    writers += _intended_writes(connection, run_ids)
    due |= {(key, by): failed_at[by, node] for key, by, node in writers if (by, node) in failed_at}
    last = select(_DATASET.dataset_key, last_write_column("refreshed_at"))
    written_at = dict(read_tuples_in(connection, last, _DATASET.dataset_key, {key for key, _ in due}))
    return {
        key: failures[by]
        for (key, by), at in sorted(due.items())
        if key in written_at and (written_at[key] is None or written_at[key] <= at)
    }


def _failed_nodes(connection: Connection, run_ids: list[str]) -> dict[tuple[str, str], datetime]:
    """Return each (pipeline, node) that has an instance which no retry mended, with the end of its run."""
    query = select(_NODE.pipeline_key, _NODE.node_name, _NODE.map_key, _RUN.run_end_at)
    query = query.join_from(tables.nodes, tables.runs, _RUN.run_id == _NODE.run_id)
    failed, retried = (
        set(read_tuples_in(connection, query.where(*conditions), _NODE.run_id, run_ids))
        for conditions in ([_NODE.status == "FAILURE"], [_NODE.status == "SUCCESS", _NODE.attempt > 1])
    )
    return {(key, node): at for key, node, _, at in failed - retried}


def _intended_writes(connection: Connection, run_ids: list[str]) -> list[tuple[str, str, str]]:
    """Return (dataset, pipeline, node) for the outputs that failed attempts named. Some were never written."""
    note, name = tables.notes.c, tables.dataset_names.c
    query = select(_NODE.pipeline_key, _NODE.node_name, _NODE.environment, note.detail_json)
    query = query.join_from(tables.nodes, tables.notes, note.node_id == _NODE.node_id)
    query = query.where(_NODE.status == "FAILURE", note.detail_json.is_not(None))
    named = {
        (output.dataset.key(environment), pipeline, node)
        for pipeline, node, environment, text in set(read_tuples_in(connection, query, _NODE.run_id, run_ids))
        for output in codec.decode(text).outputs
        if output.kind == "write"
    }
    names = select(name.name_key, name.dataset_key)
    keys = dict(read_tuples_in(connection, names, name.name_key, {one for one, _, _ in named}))
    return [(keys[one], pipeline, node) for one, pipeline, node in named if one in keys]
