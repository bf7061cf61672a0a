"""Derives runs and attempts from a set of related OpenLineage events."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from pipeledger.model.checks import failed_checks
from pipeledger.model.dbt import TEST_FAILED
from pipeledger.model.details import combine
from pipeledger.model.events import (
    CANCELLED,
    AttemptReported,
    Detail,
    LineageReported,
    NodeStatus,
    Outcome,
    RunFinished,
    RunStarted,
    RunType,
)
from pipeledger.model.ids import RunKey
from pipeledger.rules.openlineage.applications import with_verdicts
from pipeledger.rules.openlineage.jobs import Job, JobId, jobs_from
from pipeledger.rules.openlineage.namespaces import Holders, no_holders
from pipeledger.rules.openlineage.numbering import Place, airflow_says, places, plain_name, run_keys
from pipeledger.rules.openlineage.trees import Tree, trees_of
from pipeledger.rules.rollup import terminal_by_data

Derived = RunStarted | RunFinished | AttemptReported

_STATUSES: dict[str, NodeStatus] = {"success": "SUCCESS", "failed": "FAILURE", CANCELLED: "FAILURE"}


class Checkpoint(NamedTuple):
    """The detail of an Airflow task, combined with that of its earlier descendants."""

    task: JobId
    #: The runs to read with it: the first descendant, and those that are not in `detail`.
    run_ids: tuple[str, ...] = ()
    #: The `last_event` of the last descendant in `detail`. None while there is none.
    until: tuple[datetime, str] | None = None
    detail: Detail = Detail()

    def covers(self, job: Job) -> bool:
        return self.until is not None and last_event(job) <= self.until

    def later(self, descendants: Iterable[Job]) -> list[Job]:
        """Return the descendants that it does not cover, in the order in which their details are combined."""
        return sorted((job for job in descendants if not self.covers(job)), key=last_event)

    def combined(self, task: Job, later: Iterable[Job]) -> Detail:
        return combine([self.detail if self.until else task.detail, *map(_own_writes, later)])


def last_event(job: Job) -> tuple[datetime, str]:
    return job.last_at, job.run_id


def derive(
    reports: Iterable[LineageReported], project: str, environment: str, holders: Holders = no_holders
) -> list[Derived]:
    keys = run_keys(trees_of(with_verdicts(jobs_from(reports))), project, environment, holders)
    return facts_of(keys, places(keys), {}, {})


def facts_of(
    keys: Mapping[Tree, RunKey],
    placed: Mapping[Job, Place],
    checkpoints: Mapping[JobId, Checkpoint],
    reported: Mapping[RunKey, Collection[str]],
) -> list[Derived]:
    """Derive the facts of these trees.

    They may lack the descendants that `checkpoints` cover, and nodes whose names are in `reported`.
    """
    states = {key: dict(airflow_says(tree, "task_states") or ()) for tree, key in keys.items()}
    derived: list[Derived] = []
    for tree, key in keys.items():
        attempts = list(_attempts(tree, key, placed, states[key], checkpoints))
        names = {*reported.get(key, ()), *(attempt.node_name for attempt in attempts)}
        attempts += _unreported_tasks(tree, key, states, names)
        derived += [*attempts, *_run(tree, key, attempts)]
    return derived


def listed_terminal_nodes(tree: Tree) -> tuple[str, ...] | None:
    """Return the terminal nodes if Airflow has listed them. Otherwise they follow from every node's datasets."""
    tasks = airflow_says(tree, "tasks")
    if tasks and all(is_terminal is not None for _, is_terminal in tasks):
        return tuple(sorted(name for name, is_terminal in tasks if is_terminal))
    return None


def deferring(derived: Iterable[Derived], recorded_run_ids: Collection[str]) -> Iterator[Derived]:
    """Keep only the attempts' details and failures for runs that the orchestrator has recorded itself."""
    for event in derived:
        if event.run.id not in recorded_run_ids:
            yield event
        elif isinstance(event, AttemptReported) and (event.detail or event.failure):
            yield replace(event, outcome=None)


def _attempts(
    tree: Tree,
    key: RunKey,
    placed: Mapping[Job, Place],
    states: Mapping[str, str],
    checkpoints: Mapping[JobId, Checkpoint],
) -> Iterator[AttemptReported]:
    last_tries = {placed[job].node_name: job for job in tree.nodes if placed[job].map_key is None}
    for job, descendants in tree.nodes.items():
        place = placed[job]
        # A mapped task has one state for all its instances, so that state decides nothing about any of them.
        state = states.get(place.node_name) if last_tries.get(place.node_name) is job else None
        outcome = _outcome(job, tree.root, state)
        yield _report(key, place, _explained(job), outcome, descendants, checkpoints.get(job.id))
    for _, job in tree.strays:
        yield _report(key, placed[job], replace(job, detail=_own_writes(job)), None)
    if (root := tree.root) and root.detail:
        place = Place(plain_name(tree, key), 1)
        if tree.nodes or tree.strays or tree.is_airflow:
            yield _report(key, replace(place, attempt=0), replace(root, detail=_own_writes(root), failure=None), None)
        else:
            yield _report(key, place, _explained(root), _outcome(root, None, None))


def _report(
    key: RunKey,
    place: Place,
    job: Job,
    outcome: Outcome | None,
    descendants: Sequence[Job] = (),
    checkpoint: Checkpoint | None = None,
) -> AttemptReported:
    jobs, checkpoint = [job, *descendants], checkpoint or Checkpoint(job.id)
    return AttemptReported(
        key,
        place.node_name,
        place.attempt,
        "openlineage",
        max(one.last_at for one in jobs),
        outcome,
        place.map_key,
        job.failure,
        checkpoint.combined(job, checkpoint.later(descendants)) if descendants else job.detail,
        detail_since=min(one.first_at for one in jobs),
    )


def _own_writes(job: Job) -> Detail:
    """Commit or discard a job's writes by its own outcome, whatever that of the attempt they are added to."""
    if job.ending is None:
        return job.detail
    outputs = (
        one if one.is_committed and one.at else replace(one, is_committed=True, at=job.ended_at)
        for one in job.detail.outputs
        if one.is_committed or job.native_status == "success"
    )
    return replace(job.detail, outputs=tuple(outputs))


def _explained(job: Job) -> Job:
    """Count a failed check and the job that it failed as one failure. The check is the error, if there is no other."""
    if job.ending != "FAIL" or job.is_airflow_task or (job.failure and job.job_type != "dbt test"):
        return job
    errors = failed_checks(check for check in job.detail.checks if check.severity == "error")
    if not errors:
        return job
    others = tuple(check for check in job.detail.failed_checks if check.name != errors[0].name)
    failure = replace(errors[0].failure, error_type=TEST_FAILED) if job.job_type == "dbt test" else errors[0].failure
    return replace(job, failure=job.failure or failure, detail=replace(job.detail, failed_checks=others))


def _outcome(job: Job, root: Job | None, state: str | None) -> Outcome | None:
    """Return a job's outcome. `state` is Airflow's final one: its provider calls a skip COMPLETE, and misses kills."""
    if native := job.native_status:
        native, ended_at = "skipped" if (native, state) == ("success", "skipped") else native, job.ended_at
    elif root and root.ended_at and root.ended_at >= job.last_at:
        native, ended_at = state or ("unfinished" if root.ending == "COMPLETE" else "failed"), root.ended_at
    else:
        return None
    return Outcome(_STATUSES.get(native, "SKIPPED"), native, job.started_at, ended_at, job.url)


def _unreported_tasks(
    tree: Tree, key: RunKey, states: Mapping[RunKey, Mapping[str, str]], reported: Collection[str]
) -> Iterator[AttemptReported]:
    """Yield attempts for tasks that sent no event, from the states that Airflow lists as the run ends."""
    if not (tree.root and (ended_at := tree.root.ended_at) and (final := states[key])):
        return
    # After a clear, the list also holds the tasks that did not run again.
    earlier = states.get(replace(key, execution=key.execution - 1), final) if key.execution else None
    for name in dict(airflow_says(tree, "tasks") or final):
        state = final.get(name, "none")
        if name not in reported and (earlier is None or earlier.get(name, "none") != state):
            outcome = Outcome(_STATUSES.get(state, "SKIPPED"), state, None, ended_at)
            yield AttemptReported(key, name, 0, "openlineage", ended_at, outcome)


def _run(tree: Tree, key: RunKey, attempts: Sequence[AttemptReported]) -> Iterator[RunStarted | RunFinished]:
    root = tree.root
    if root is None:
        return
    started_at = root.started_at or airflow_says(tree, "run_started_at")
    period_end = root.period_end or next((job.period_end for job in tree.nodes if job.is_airflow_task), None)
    run_type: RunType = airflow_says(tree, "run_type") or ("scheduled" if period_end else "manual")
    if root.native_status is None or root.ended_at is None:
        yield RunStarted(key, started_at or root.first_at, run_type, period_end, root.url)
        return
    yield RunFinished(
        key,
        "FAILURE" if root.failed_at else "SUCCESS",
        root.native_status,
        started_at,
        root.ended_at,
        root.ended_at,
        run_type,
        period_end,
        root.url,
        _terminal_nodes(tree, attempts),
        root.owner,
        failure=root.failure if root.failed_at else None,
        reporter="openlineage",
    )


def _terminal_nodes(tree: Tree, attempts: Sequence[AttemptReported]) -> tuple[str, ...]:
    if (listed := listed_terminal_nodes(tree)) is not None:
        return listed
    ended = sorted((one for one in attempts if one.outcome), key=lambda one: (one.reported_at, one.node_id))
    return terminal_by_data((one.node_name, one.detail) for one in ended)
