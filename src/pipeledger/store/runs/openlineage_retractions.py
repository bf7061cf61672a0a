"""Takes back facts that OpenLineage events once amounted to. An orchestrator's own record is left alone."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import exists, select
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model.events import AttemptReported, RunFinished, RunStarted
from pipeledger.model.ids import PipelineId
from pipeledger.rules.edges import column_links, table_links
from pipeledger.store import tables
from pipeledger.store.dialects import lock_datasets
from pipeledger.store.rows import delete_in, fetch_by, fetch_in
from pipeledger.store.runs.attempt_reports import note_id
from pipeledger.store.runs.openlineage_events import EventDiff
from pipeledger.store.runs.pipeline_runs import reporter_of
from pipeledger.store.runs.queries import RunFigures, figures_in

_NODE, _PIPELINE = tables.nodes.c, tables.pipelines.c


@dataclass
class Retractions:
    attempts: list[AttemptReported] = field(default_factory=list)
    #: Runs whose stored record gives way to a new one.
    replaced_run_ids: set[str] = field(default_factory=set)
    removed_runs: list[RunFigures] = field(default_factory=list)
    #: (pipeline, node name) pairs that have lost an edge.
    redrawn: set[tuple[PipelineId, str]] = field(default_factory=set)


def withdraw(connection: Connection, revision: EventDiff, finished: Collection[RunFinished]) -> Retractions:
    """`finished` is every record of a run that is about to be written."""
    if not revision.withdrawn:
        return Retractions()
    lock_datasets(connection)
    attempts = [one for one in revision.withdrawn if isinstance(one, AttemptReported)]
    delete_in(connection, tables.notes.c.note_id, map(note_id, attempts))
    ours = select(_NODE.node_id).where(_NODE.reporter == "openlineage")
    node_ids = [row["node_id"] for row in fetch_in(connection, ours, _NODE.node_id, {one.node_id for one in attempts})]
    delete_in(connection, _NODE.node_id, node_ids)
    delete_in(connection, tables.failures.c.failure_id, node_ids)

    started = [one.run.id for one in revision.withdrawn if isinstance(one, RunStarted)]
    delete_in(connection, tables.active_runs.c.run_id, started)
    ended = [one.run.id for one in revision.withdrawn if isinstance(one, RunFinished)]
    stored = fetch_by(connection, tables.runs.c.run_id, ended)
    runs = {key: row for key, row in stored.items() if reporter_of(row) == "openlineage"}
    removed = runs.keys() - {record.run.id for record in finished}
    for column in (tables.runs.c.run_id, tables.guard.c.run_id, tables.failures.c.failure_id):
        delete_in(connection, column, removed)
    added = [one for one in revision.added if isinstance(one, AttemptReported)]
    removed_runs = [figures_in(runs[key]) for key in removed]
    return Retractions(attempts, runs.keys() - removed, removed_runs, _shrunk(attempts, added))


def forget_pipelines(connection: Connection, keys: Iterable[str]) -> None:
    """Delete those that were only ever known by a run which has turned out to be a node."""
    if not keys:
        return
    has_runs = [
        exists().where(run.pipeline_key == _PIPELINE.pipeline_key)
        for run in (tables.runs.c, tables.active_runs.c, tables.archived_totals.c)
    ]
    unused = tables.pipelines.delete().where(
        _PIPELINE.presence.is_(None), ~_PIPELINE.in_config, *(~one for one in has_runs)
    )
    for chunk in chunks(keys):
        connection.execute(unused.where(_PIPELINE.pipeline_key.in_(chunk)))


def _shrunk(old: Sequence[AttemptReported], new: Sequence[AttemptReported]) -> set[tuple[PipelineId, str]]:
    """Edges only ever widen, so a node's must be drawn again unless the new reports cover the old."""
    successors = defaultdict(list)
    for report in new:
        successors[report.run.native_key, report.node_name].append(report)

    def is_covered(report: AttemptReported) -> bool:
        return any(
            _links(report) <= _links(other)
            and _since(other) <= _since(report)
            and other.reported_at >= report.reported_at
            for other in successors[report.run.native_key, report.node_name]
        )

    return {(one.run.pipeline, one.node_name) for one in old if one.detail.has_lineage and not is_covered(one)}


def _links(report: AttemptReported) -> set[Any]:
    return {*table_links([report.detail]), *column_links([report.detail])}


def _since(report: AttemptReported) -> Any:
    return report.detail_since or report.reported_at
