"""Writes a batch of events as facts. Any order and repetition gives the same rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar

from sqlalchemy.engine import Connection

from pipeledger.model.events import (
    AttemptReported,
    DatasetReported,
    Event,
    LineageReported,
    OwnError,
    PipelineDeclared,
    PipelinesListed,
    RunFinished,
    RunStarted,
    pipeline_of,
)
from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.store.datasets.current_edges import follow_retirements
from pipeledger.store.datasets.facts import write_dataset_facts
from pipeledger.store.datasets.merging import DatasetChanges
from pipeledger.store.pipelines.declarations import Pipeline, declare, pipeline_from
from pipeledger.store.projects import Project, ProjectId, load_projects
from pipeledger.store.queues.provider_records import ProviderRecords
from pipeledger.store.rows import Row
from pipeledger.store.runs.attempts import save_attempts
from pipeledger.store.runs.failures import save_own_errors
from pipeledger.store.runs.openlineage_events import revise
from pipeledger.store.runs.openlineage_retractions import forget_pipelines, withdraw
from pipeledger.store.runs.pipeline_runs import RunChange, load_executions, save_active_runs, save_runs
from pipeledger.store.runs.queries import RunFigures

_Kind = TypeVar("_Kind")


@dataclass(frozen=True)
class Changes:
    """What the derived tables have to follow."""

    runs: Sequence[RunChange] = ()
    removed_runs: Sequence[RunFigures] = ()
    #: Pipelines whose declaration changed.
    redeclared: frozenset[str] = frozenset()
    #: For each pipeline whose `sla_node` may have succeeded, the end of the earliest such attempt.
    node_ends: Mapping[str, datetime] = field(default_factory=dict)
    datasets: DatasetChanges = field(default_factory=DatasetChanges)
    #: What this transaction has read already.
    pipelines: Mapping[str, Pipeline] = field(default_factory=dict)
    projects: Mapping[ProjectId, Project] = field(default_factory=dict)


def lock_keys(events: Sequence[Event]) -> set[str] | None:
    """Return the keys that writing these events needs. None means all."""
    if any(isinstance(event, PipelinesListed | LineageReported) for event in events):
        return None
    return {pipeline.key if (pipeline := pipeline_of(event)) else "no pipeline" for event in events}


def write_facts(connection: Connection, events: Sequence[Event], now: datetime, *, is_repair: bool = False) -> Changes:
    """With `is_repair`, what follows from a report is worked out again even if the report is not news."""
    revision = revise(connection, _of(LineageReported, events), _of(RunFinished, events))
    events = [*events, *revision.added]
    withdrawn = withdraw(connection, revision, _of(RunFinished, events))
    projects = load_projects(connection, _scopes([*events, *revision.withdrawn]))
    save_own_errors(connection, _of(OwnError, events), projects)
    started, reports, finished = (_of(RunStarted, events), _of(AttemptReported, events), _of(RunFinished, events))
    runs = {event.run for group in (started, reports, finished, withdrawn.attempts) for event in group}
    stored = load_executions(connection, runs)
    mentioned = _pipelines(events) | {run.pipeline for run in runs if run.id in stored}
    pipelines, redeclared, toggled = declare(
        connection, mentioned, _of(PipelineDeclared, events), _of(PipelinesListed, events), projects, now
    )

    is_kept = _Retained(stored, finished, projects)
    started = [event for event in started if is_kept(event.run, event.started_at)]
    reports = [event for event in reports if is_kept(event.run, event.reported_at)]
    finished = [event for event in finished if is_kept(event.run, event.ended_at)]
    providers = {scope: project.config.providers for scope, project in projects.items() if project.config.providers}
    provider_records = ProviderRecords(connection, [*started, *reports, *finished], providers) if providers else None

    attempts = save_attempts(connection, reports, [*withdrawn.attempts, *(reports if is_repair else ())], projects, now)
    touched = {run for one in attempts for run in (one.run, one.moved_from) if run}
    changes = save_runs(connection, finished, touched, withdrawn.replaced_run_ids, stored, pipelines, projects, now)
    save_active_runs(connection, started, finished, stored)
    moved = {*(run.id for run in runs), *(run.run_id for run in withdrawn.removed_runs)}
    datasets = write_dataset_facts(connection, events, attempts, moved, withdrawn.redrawn, projects, now)
    follow_retirements(connection, toggled)
    forget_pipelines(connection, {one.run.pipeline.key for one in revision.withdrawn} - pipelines.keys())
    if provider_records:
        provider_records.finish(now)

    node_ends: dict[str, datetime] = {}
    ends = [*((one.run, one.ended_at) for one in attempts), *((one.run, one.started_at) for one in started)]
    for run, at in ends:
        if pipelines.get(run.pipeline.key, {}).get("sla_node"):
            node_ends[run.pipeline.key] = min(at, node_ends.get(run.pipeline.key, at))
    loaded = {key: pipeline_from(row) for key, row in pipelines.items()}
    return Changes(changes, withdrawn.removed_runs, frozenset(redeclared), node_ends, datasets, loaded, projects)


def _of(kind: type[_Kind], events: Iterable[Event]) -> list[_Kind]:
    return [event for event in events if isinstance(event, kind)]


def _scopes(events: Sequence[Event]) -> set[ProjectId]:
    scoped = [one for one in events if isinstance(one, OwnError | PipelinesListed | DatasetReported)]
    of_pipelines = {pipeline.scope for event in events if (pipeline := pipeline_of(event))}
    return {(one.project, one.environment) for one in scoped} | of_pipelines


def _pipelines(events: Iterable[Event]) -> set[PipelineId]:
    """An OpenLineage job may name as its pipeline a parent that turns out to be a node."""
    sure = (one for one in events if not (isinstance(one, AttemptReported) and one.reporter == "openlineage"))
    return {pipeline for event in sure if (pipeline := pipeline_of(event))}


class _Retained:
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
            # Once its nodes are gone, a run's totals could not be worked out again.
            return min(ended_at, self._ends.get(run.id, ended_at)) >= project.kept_from("runs", "nodes")
        if run.id in self._ends:
            return self._ends[run.id] >= project.kept_from("runs")
        return at >= project.kept_from("runs", "nodes")
