"""Gives each run its key, and each of its jobs a node name, a map key and an attempt number."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.rules.openlineage.jobs import Job
from pipeledger.rules.openlineage.trees import Tree


@dataclass(frozen=True)
class Place:
    node_name: str
    attempt: int
    map_key: str | None = None


def node_name(job_name: str, pipeline_name: str) -> str:
    return job_name.removeprefix(f"{pipeline_name}.") or job_name


def airflow_says(tree: Tree, name: str) -> Any:
    """Return a field of the DAG run, from the run's own events or else from its tasks'."""
    jobs = [tree.root, *tree.nodes] if tree.is_airflow else []
    values = (getattr(job.airflow, name) for job in jobs if job and job.airflow)
    return next((value for value in values if value is not None), None)


def run_keys(trees: Sequence[Tree], project: str, environment: str) -> dict[Tree, RunKey]:
    """Return each tree's run key. An Airflow run gets the plugin's key, so that the two reports of it merge."""
    keys = {}
    executions: dict[tuple[str, str], int] = {}
    for tree in trees:
        jobs = [job for job in (tree.root, *tree.nodes, *(job for _, job in tree.strays)) if job]
        dag_id, dag_run_id = airflow_says(tree, "dag_id"), airflow_says(tree, "dag_run_id")
        pipeline = PipelineId(dag_id or tree.top.job_name, project, environment)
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


def places(keys: dict[Tree, RunKey]) -> dict[Job, Place]:
    # Airflow's tries count on across the executions of a run.
    by_name = defaultdict(list)
    for tree, key in keys.items():
        for job in tree.nodes:
            name = (job.airflow and job.airflow.task_id) or node_name(job.name, key.pipeline.name)
            by_name[key.native_key, name].append(job)
    placed: dict[Job, Place] = {}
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
    """Number jobs of one name. One that begins after another failed is its retry; any other is a new instance."""
    instances: list[list[Job]] = []
    failed: list[list[Job]] = []
    for job in jobs:
        tries = next((one for one in failed if (one[-1].ended_at or job.first_at) <= job.first_at), None)
        if tries is None:
            instances.append(tries := [])
        else:
            failed.remove(tries)
        tries.append(job)
        if job.ending in ("FAIL", "ABORT"):
            failed.append(tries)
    return {
        job: Place(name, attempt, str(index) if len(instances) > 1 else None)
        for index, tries in enumerate(instances)
        for attempt, job in enumerate(tries, 1)
    }
