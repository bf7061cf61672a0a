"""Gives each run its key, and each of its jobs a node name, a map key and an attempt number."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.rules.openlineage.jobs import Job, JobId
from pipeledger.rules.openlineage.namespaces import Holders, no_holders, pipeline_in
from pipeledger.rules.openlineage.trees import Tree


@dataclass(frozen=True)
class Place:
    node_name: str
    attempt: int
    map_key: str | None = None


class Numbered(NamedTuple):
    """A node or a stray, and where it stands among the jobs that are numbered with it."""

    job: JobId
    #: The `Role.group` of those jobs.
    group: tuple[str, ...]
    name: str
    first_at: datetime
    failed_at: datetime | None = None
    instance: int = 0
    #: 0 until it has been numbered. Airflow's tasks bring their own numbers, so theirs stays 0.
    attempt: int = 0
    retried_at: datetime | None = None


def plain_name(tree: Tree, key: RunKey) -> str:
    """Return the pipeline's name without its namespace, which is how the names of its jobs begin."""
    return tree.top.job_name if tree.namespace else key.pipeline.name


def name_of(job: Job, pipeline_name: str) -> str:
    return (job.airflow and job.airflow.task_id) or node_name(job.name, pipeline_name)


def node_name(job_name: str, pipeline_name: str) -> str:
    return job_name.removeprefix(f"{pipeline_name}.") or job_name


def airflow_says(tree: Tree, name: str) -> Any:
    """Return a field of the DAG run, from the run's own events or else from its tasks'."""
    jobs = [tree.root, *tree.nodes] if tree.is_airflow else []
    values = (getattr(job.airflow, name) for job in jobs if job and job.airflow)
    return next((value for value in values if value is not None), None)


def run_keys(
    trees: Sequence[Tree], project: str, environment: str, holders: Holders = no_holders
) -> dict[Tree, RunKey]:
    """Return each tree's run key. An Airflow run gets the plugin's key, so that the two reports of it merge."""
    keys = {}
    executions: dict[tuple[str, str], int] = {}
    for tree in trees:
        jobs = [job for job in (tree.root, *tree.nodes, *(job for _, job in tree.strays)) if job]
        dag_id, dag_run_id = airflow_says(tree, "dag_id"), airflow_says(tree, "dag_run_id")
        pipeline = pipeline_in(tree.namespace, PipelineId(dag_id or tree.top.job_name, project, environment), holders)
        if dag_run_id is None:
            keys[tree] = RunKey(pipeline, "openlineage", tree.top.run_id, 0, jobs[0].source)
            continue
        # Older providers send no clear number, but do give each execution an id of its own.
        execution = airflow_says(tree, "clear_number")
        if execution is None:
            execution = executions.get((pipeline.name, dag_run_id), -1) + 1
        executions[pipeline.name, dag_run_id] = execution
        source = next(job.source for job in jobs if job.airflow and job.airflow.dag_run_id)
        keys[tree] = RunKey(pipeline, "airflow", dag_run_id, execution, source)
    return keys


def places(keys: Mapping[Tree, RunKey]) -> dict[Job, Place]:
    """Return the place of each node and stray."""
    placed: dict[Job, Place] = {}
    # Airflow's tries count on across the executions of a run.
    by_name = defaultdict(list)
    for tree, key in keys.items():
        for job in tree.nodes:
            by_name[key.native_key, name_of(job, plain_name(tree, key))].append(job)
        for number, (parent, job) in enumerate(tree.strays):
            placed[job] = stray_place(node_name(parent.job_name, plain_name(tree, key)), number)
    for (_, name), jobs in by_name.items():
        jobs.sort(key=lambda job: (job.first_at, job.run_id))
        placed |= _as_tries(name, jobs) if any(job.is_airflow_task for job in jobs) else _as_instances(name, jobs)
    return placed


def _as_tries(name: str, jobs: Sequence[Job]) -> dict[Job, Place]:
    placed: dict[Job, Place] = {}
    first_places: dict[str, Place] = {}
    taken: dict[str | None, set[int]] = defaultdict(set)
    for job in jobs:
        if earlier := first_places.get(job.run_id):
            # The same try under a later execution: it was marked, and did not start again.
            placed[job] = Place(name, 0, earlier.map_key)
            continue
        map_key, attempt = (job.airflow.map_key, job.airflow.try_number) if job.airflow else (None, None)
        if attempt is None or attempt in taken[map_key]:
            attempt = max(taken[map_key], default=0) + 1
        taken[map_key].add(attempt)
        placed[job] = first_places[job.run_id] = Place(name, attempt, map_key)
    return placed


def _as_instances(name: str, jobs: Sequence[Job]) -> dict[Job, Place]:
    numbered = number_instances(Numbered(job.id, (), name, job.first_at, job.failed_at) for job in jobs)
    instances = 1 + max(one.instance for one in numbered)
    return {job: instance_place(one, instances) for job, one in zip(jobs, numbered, strict=True)}


def number_instances(jobs: Iterable[Numbered], instances: int = 0) -> list[Numbered]:
    """Number jobs of one name. One that begins after another failed is its retry; any other is a new instance.

    To go on from the middle, give the number of `instances` so far, and begin with the failures that await a retry.
    """
    numbered: list[Numbered] = []
    failed: dict[int, datetime] = {}
    for job in jobs:
        instance, attempt = job.instance, job.attempt
        if not attempt:
            retried = next((index for index, at in failed.items() if at <= job.first_at), None)
            if retried is None:
                instance, attempt, instances = instances, 1, instances + 1
            else:
                del failed[retried]
                numbered[retried] = numbered[retried]._replace(retried_at=job.first_at)
                instance, attempt = numbered[retried].instance, numbered[retried].attempt + 1
        if job.failed_at:
            failed[len(numbered)] = job.failed_at
        numbered.append(job._replace(instance=instance, attempt=attempt, retried_at=None))
    return numbered


def renumber(
    stored: Collection[Numbered], instances: int, since: datetime, gone: Collection[JobId], new: Iterable[Numbered]
) -> tuple[list[Numbered], int]:
    """Number a group of `instances` again from the time `since`. Return its jobs, and how many instances it has now.

    `stored` are the jobs that began then or later, and the failures that still awaited a retry.
    """
    waiting = [job for job in stored if job.first_at < since]
    later = [job for job in stored if job.first_at >= since]
    earlier = min((job.instance for job in later if job.attempt == 1), default=instances)
    jobs = [*waiting, *(job._replace(attempt=0) for job in later if job.job not in gone), *new]
    numbered = number_instances(sorted(jobs, key=lambda job: (job.first_at, job.job)), earlier)
    return numbered, max([earlier, *(job.instance + 1 for job in numbered)])


def instance_place(job: Numbered, instances: int) -> Place:
    return Place(job.name, job.attempt, str(job.instance) if instances > 1 else None)


def stray_place(name: str, number: int) -> Place:
    return Place(name, 0, f"unplaced {number}")
