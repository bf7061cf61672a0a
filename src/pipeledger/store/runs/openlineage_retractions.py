"""Deletes facts that later OpenLineage events have disproved. An orchestrator's own records are kept."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from sqlalchemy import exists, select
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model.events import AttemptReported, RunFinished, RunStarted
from pipeledger.model.ids import PipelineId
from pipeledger.rules.edges import column_links, table_links
from pipeledger.store import tables
from pipeledger.store.dialects import lock_datasets
from pipeledger.store.records import read_tuples_in
from pipeledger.store.rows import delete_in, fetch_by
from pipeledger.store.runs.attempt_reports import note_id
from pipeledger.store.runs.failures import check_failure_id
from pipeledger.store.runs.openlineage_events import EventDiff
from pipeledger.store.runs.pipeline_runs import reporter_of
from pipeledger.store.runs.queries import RunMetrics, run_metrics_in

_NODE, _PIPELINE = tables.nodes.c, tables.pipelines.c
_OURS = select(_NODE.node_id, _NODE.run_id, _NODE.reported_at).where(_NODE.reporter == "openlineage")


@dataclass
class Retractions:
    attempts: list[AttemptReported] = field(default_factory=list)
    #: Runs that have lost an attempt.
    shrunk_run_ids: set[str] = field(default_factory=set)
    #: Runs whose stored record is replaced by a new one.
    replaced_run_ids: set[str] = field(default_factory=set)
    removed_runs: list[RunMetrics] = field(default_factory=list)
    #: (pipeline, node name) pairs that have lost an edge.
    stale_nodes: set[tuple[PipelineId, str]] = field(default_factory=set)


def retract(connection: Connection, diff: EventDiff, finished: Collection[RunFinished]) -> Retractions:
    """Delete the withdrawn facts. `finished` has every run record that is about to be written."""
    if not diff.withdrawn:
        return Retractions()
    lock_datasets(connection)
    attempts = [fact for fact in diff.withdrawn if isinstance(fact, AttemptReported)]
    delete_in(connection, tables.notes.c.note_id, map(note_id, attempts))
    added = [fact for fact in diff.added if isinstance(fact, AttemptReported)]
    run_ids = _disproved_attempts(connection, attempts, added)
    delete_in(connection, _NODE.node_id, run_ids)
    of_checks = [check_failure_id(one.node_id, check.name) for one in attempts for check in one.detail.failed_checks]
    delete_in(connection, tables.failures.c.failure_id, [*run_ids, *of_checks])

    started = [fact.run.id for fact in diff.withdrawn if isinstance(fact, RunStarted)]
    delete_in(connection, tables.active_runs.c.run_id, started)
    ended = [fact.run.id for fact in diff.withdrawn if isinstance(fact, RunFinished)]
    stored = fetch_by(connection, tables.runs.c.run_id, ended)
    runs = {key: row for key, row in stored.items() if reporter_of(row) == "openlineage"}
    removed = runs.keys() - {record.run.id for record in finished}
    for column in (tables.runs.c.run_id, tables.guard.c.run_id, tables.failures.c.failure_id):
        delete_in(connection, column, removed)
    removed_runs = [run_metrics_in(runs[key]) for key in removed]
    stale_nodes = _stale_nodes(attempts, added)
    return Retractions(attempts, set(run_ids.values()), runs.keys() - removed, removed_runs, stale_nodes)


def forget_pipelines(connection: Connection, keys: Iterable[str]) -> None:
    """Delete pipelines whose only runs have turned out to be nodes."""
    if not keys:
        return
    has_runs = [
        exists().where(run.pipeline_key == _PIPELINE.pipeline_key)
        for run in (tables.runs.c, tables.active_runs.c, tables.archived_totals.c)
    ]
    is_undeclared = _PIPELINE.presence.is_(None), ~_PIPELINE.in_config
    unused = tables.pipelines.delete().where(*is_undeclared, *(~has_run for has_run in has_runs))
    for chunk in chunks(keys):
        connection.execute(unused.where(_PIPELINE.pipeline_key.in_(chunk)))


def _disproved_attempts(
    connection: Connection, old: Iterable[AttemptReported], new: Iterable[AttemptReported]
) -> dict[str, str]:
    """Return the run of each stored attempt to delete. One that a later report is about to overwrite can stay."""
    ends = {(report.node_id, report.run.id): report.reported_at for report in new if report.outcome}
    rows = read_tuples_in(connection, _OURS, _NODE.node_id, {report.node_id for report in old if report.outcome})
    return {node_id: run_id for node_id, run_id, at in rows if ends.get((node_id, run_id), at) <= at}


def _stale_nodes(old: Sequence[AttemptReported], new: Sequence[AttemptReported]) -> set[tuple[PipelineId, str]]:
    """Return the nodes whose edges must be rebuilt, since saving only adds edges: those that lost part of a report."""
    successors, of_same_start = defaultdict(list), defaultdict(list)
    for report in new:
        successors[report.run.native_key, report.node_name].append(report)
        of_same_start[report.run.native_key, report.node_name, _since(report)].append(report)

    def is_covered(report: AttemptReported) -> bool:
        node, since, links = (report.run.native_key, report.node_name), _since(report), _links(report)
        # Trying its own successor first keeps the renumbering of many jobs from comparing each with all.
        return any(
            _since(other) <= since and other.reported_at >= report.reported_at and links <= _links(other)
            for other in chain(of_same_start[*node, since], successors[node])
        )

    with_lineage = (report for report in old if report.detail.has_lineage)
    return {(report.run.pipeline, report.node_name) for report in with_lineage if not is_covered(report)}


def _links(report: AttemptReported) -> set[Any]:
    return {*table_links([report.detail]), *column_links([report.detail])}


def _since(report: AttemptReported) -> Any:
    return report.detail_since or report.reported_at
