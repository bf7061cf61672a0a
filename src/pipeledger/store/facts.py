"""Writes a batch of events as facts. Any order and repetition gives the same rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.model.batches import Batch
from pipeledger.model.events import (
    AttemptReported,
    Event,
    JobDeclared,
    LineageReported,
    OwnError,
    PipelineDeclared,
    PipelinesListed,
    RunFinished,
    RunStarted,
    pipeline_of,
)
from pipeledger.model.ids import RunKey
from pipeledger.model.platform import PlatformReported
from pipeledger.store.datasets.current_edges import apply_retirements
from pipeledger.store.datasets.facts import write_dataset_facts
from pipeledger.store.datasets.merging import DatasetChanges
from pipeledger.store.pipelines.declarations import StoredPipeline, declare, pipeline_from
from pipeledger.store.pipelines.declared_columns import decode_sla
from pipeledger.store.pipelines.platform_reports import save_reports
from pipeledger.store.projects import Project, ProjectId, load_projects
from pipeledger.store.queues.partition_changes import ALL_PERIODS, changes_by_runs, queue_changes
from pipeledger.store.queues.provider_records import ProviderRecords
from pipeledger.store.rows import Row
from pipeledger.store.runs.attempts import ChangedAttempt, save_attempts
from pipeledger.store.runs.dbt_invocations import save_claims
from pipeledger.store.runs.failures import expiry_notices, save_own_errors
from pipeledger.store.runs.generations import RunEvents, load_active, with_generations
from pipeledger.store.runs.ingested_runs import without_repeats
from pipeledger.store.runs.novelty import load_if_new
from pipeledger.store.runs.openlineage_events import diff_runs
from pipeledger.store.runs.openlineage_retractions import forget_pipelines, retract
from pipeledger.store.runs.pipeline_runs import RunChange, load_executions, save_active_runs, save_runs
from pipeledger.store.runs.queries import RunMetrics
from pipeledger.store.runs.totals import load_summaries


@dataclass(frozen=True)
class Changes:
    """The changes to the facts that the derived tables must be updated for."""

    runs: Sequence[RunChange] = ()
    removed_runs: Sequence[RunMetrics] = ()
    #: Pipelines whose declaration changed.
    redeclared: frozenset[str] = frozenset()
    #: For each pipeline with an SLA on a node that may have succeeded, the end of the earliest such attempt.
    node_ends: Mapping[str, datetime] = field(default_factory=dict)
    datasets: DatasetChanges = field(default_factory=DatasetChanges)
    #: What this transaction has read already.
    pipelines: Mapping[str, StoredPipeline] = field(default_factory=dict)
    projects: Mapping[ProjectId, Project] = field(default_factory=dict)
    #: The guard has no row of any of the runs.
    are_unclaimed: bool = False
    #: Pipelines whose latest run may now be one that names an owner.
    owned_by_runs: frozenset[str] = frozenset()


def lock_keys(events: Sequence[Event]) -> set[str] | None:
    """Return the lock keys that writing these events needs. None means all."""
    if {PipelinesListed, LineageReported, JobDeclared}.intersection(map(type, events)):
        return None
    # Naming a dbt invocation retracts what other pipelines have of it.
    if any(isinstance(event, AttemptReported) and event.detail.dbt_invocations for event in events):
        return None
    return {pipeline.key if pipeline else "no pipeline" for pipeline in map(pipeline_of, events)}


def write_facts(connection: Connection, events: Sequence[Event], now: datetime, *, is_repair: bool = False) -> Changes:
    """Write the events, and return what changed. With `is_repair`, even known attempts are recomputed."""
    events, replaced = without_repeats(connection, events)
    batch = Batch(events)
    diff = diff_runs(
        connection, batch.of(LineageReported), batch.of(RunFinished), batch.of(AttemptReported), batch.of(JobDeclared)
    )
    if diff.declared:
        batch = Batch([*(event for event in events if not isinstance(event, JobDeclared)), *diff.declared])
    diff.withdrawn += replaced
    batch.add(diff.added)
    started, reports, finished = batch.of(RunStarted), batch.of(AttemptReported), batch.of(RunFinished)
    retracted = retract(connection, diff, finished)
    new = None if diff.withdrawn else load_if_new(connection, started, reports, finished)
    are_new, (projects, pipelines) = new is not None, new or ({}, {})
    if unread := (batch.scopes() | Batch(diff.withdrawn).scopes()) - projects.keys():
        projects |= load_projects(connection, unread)
    save_own_errors(connection, batch.of(OwnError), projects, now)
    save_reports(connection, batch.of(PlatformReported))
    runs = {event.run.id: event.run for group in (started, reports, finished, retracted.attempts) for event in group}
    stored = {} if are_new else load_executions(connection, runs.values())
    reported = RunEvents(started, reports, finished)
    active = {} if are_new else load_active(connection, reported, stored)
    placed = with_generations(connection, reported, stored, active, retracted)
    started, reports, finished = placed.started, placed.reports, placed.finished
    save_claims(connection, reports)
    mentioned = batch.sure_pipelines() | {runs[run_id].pipeline for run_id in runs.keys() & stored.keys()}
    pipelines, redeclared, toggled = declare(
        connection, mentioned, batch.of(PipelineDeclared), batch.of(PipelinesListed), projects, now, pipelines
    )

    if any(project.horizons for project in projects.values()):
        is_kept = _RetentionFilter(stored, finished, projects)
        started = [event for event in started if is_kept(event.run, event.started_at)]
        reports = [event for event in reports if is_kept(event.run, event.reported_at)]
        if expired := [end.run for end in finished if not (is_kept(end.run, end.ended_at) or end.run.id in stored)]:
            save_own_errors(connection, expiry_notices({run.pipeline for run in expired}, now), projects, now)
        finished = [event for event in finished if is_kept(event.run, event.ended_at)]
    providers = {scope: project.config.providers for scope, project in projects.items() if project.config.providers}
    provider_records = ProviderRecords(connection, [*started, *reports, *finished], providers) if providers else None

    ending = {record.run.id for record in finished} - retracted.replaced_run_ids
    unedited = {run_id: [] for run_id in ending} if are_new else load_summaries(connection, ending)
    recomputed = [*retracted.attempts, *(reports if is_repair else ())]
    attempts = save_attempts(connection, reports, recomputed, projects, now, are_new=are_new)
    edits = [attempt.edit for attempt in attempts]
    repaired = {*runs, *(attempt.run.id for attempt in attempts)} if is_repair else set()
    outdated, withdrawn = repaired | retracted.shrunk_run_ids, retracted.replaced_run_ids
    changes = save_runs(connection, finished, unedited, edits, outdated, withdrawn, stored, pipelines, projects, now)
    activated = set() if are_new else save_active_runs(connection, started, finished, stored, active)

    retyped = repaired | activated | {change.after.run_id for change in changes if change.is_retyped and not are_new}
    retyped |= {fact.run.id for fact in diff.withdrawn if isinstance(fact, RunStarted | RunFinished)} - withdrawn
    datasets = write_dataset_facts(connection, batch.events, attempts, retyped, retracted, projects, now)
    of_runs = changes_by_runs(changes, datasets.writes, pipelines, now)
    of_removed = ((run.pipeline_key, ALL_PERIODS) for run in retracted.removed_runs)
    queue_changes(connection, [*datasets.late_periods, *of_runs, *of_removed])
    apply_retirements(connection, toggled)
    lost_runs = (fact.run for fact in diff.withdrawn if not isinstance(fact, AttemptReported))
    forget_pipelines(connection, {run.pipeline.key for run in lost_runs} - pipelines.keys())
    if provider_records:
        provider_records.finish(now)

    starts = [start for start in started if start.run.id in activated]
    node_ends = _node_ends(attempts, starts, ending.union(stored), pipelines)
    loaded = {key: pipeline_from(row) for key, row in pipelines.items()}
    removed = retracted.removed_runs
    owned = {end.run.pipeline.key for end in finished if end.owner} | {run.pipeline_key for run in removed}
    owned |= {one.after.pipeline_key for one in changes if one.before and one.before != one.after}
    return Changes(
        changes, removed, frozenset(redeclared), node_ends, datasets, loaded, projects, are_new, frozenset(owned)
    )


def _node_ends(
    attempts: Iterable[ChangedAttempt],
    started: Iterable[RunStarted],
    ended: Collection[str],
    pipelines: Mapping[str, Row],
) -> dict[str, datetime]:
    slas = {key: decode_sla(row["sla_json"]) for key, row in pipelines.items() if row["sla_json"]}
    sla_nodes = {
        key: {sla.node, *dict(sla.node_deadlines)} for key, sla in slas.items() if sla.node or sla.node_deadlines
    }
    ends = [(start.run.pipeline.key, start.started_at) for start in started if start.run.pipeline.key in sla_nodes]
    for attempt in attempts if sla_nodes else ():
        key = attempt.run.pipeline.key
        # An instance of a mapped node counts only if it is the last, or once its run has ended.
        rows = filter(None, attempt.edit)
        counts = attempt.map_key is None or any(row["run_id"] in ended or row["completes_node"] for row in rows)
        if counts and attempt.node_name in sla_nodes.get(key, ()):
            ends.append((key, attempt.ended_at))
    return dict(sorted(ends, key=lambda end: end[1], reverse=True))


class _RetentionFilter:
    """Keeps a replay from bringing back, or counting again, what cleanup deleted."""

    def __init__(
        self, stored: Mapping[str, Row], finished: Sequence[RunFinished], projects: Mapping[ProjectId, Project]
    ) -> None:
        self._stored = stored
        self._ends = {record.run.id: record.ended_at for record in finished}
        self._projects = projects

    def __call__(self, run: RunKey, at: datetime) -> bool:
        project = self._projects[run.pipeline.scope]
        if not project.horizons:
            return True
        if run.id in self._stored:
            ended_at: datetime = self._stored[run.id]["run_end_at"]
            # Once its nodes are gone, a run's totals cannot be recomputed.
            return min(ended_at, self._ends.get(run.id, ended_at)) >= project.kept_from("runs", "nodes")
        if run.id in self._ends:
            return self._ends[run.id] >= project.kept_from("runs")
        return at >= project.kept_from("runs", "nodes")
