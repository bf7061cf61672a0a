"""The facets of Airflow's OpenLineage provider, and of the older openlineage-airflow package."""

from collections.abc import Mapping
from typing import Any

from pipeledger.common.fields import at, count, mapping, moment, text
from pipeledger.model.events import AirflowContext, RunType

_RUN_TYPES: dict[str, RunType] = {
    "scheduled": "scheduled",
    "manual": "manual",
    "backfill": "backfill",
    "asset_triggered": "triggered",
    "dataset_triggered": "triggered",
}
_IGNORE_TAG = "pipeledger:ignore"


def airflow_context(run: Mapping[str, Any], job: Mapping[str, Any]) -> AirflowContext | None:
    """Return what an event's run and job facets say about Airflow, or None if Airflow did not send it."""
    job_type = text(job, "jobType", "jobType") if text(job, "jobType", "integration") == "AIRFLOW" else None
    of_task, of_dag = mapping(run, "airflow"), mapping(run, "airflowDagRun")
    is_task = job_type == "TASK" or bool(of_task) or "airflow_version" in run
    if not (is_task or job_type == "DAG" or of_dag or "airflowState" in run):
        return None
    facet = of_task or of_dag
    dag_run, instance = mapping(facet, "dagRun"), mapping(facet, "taskInstance")
    index = count(instance, "map_index")
    tasks, states = mapping(job, "airflow", "tasks"), mapping(run, "airflowState", "tasksState")
    return AirflowContext(
        "task" if is_task else "dag",
        dag_id=text(dag_run, "dag_id") or text(facet, "dag", "dag_id"),
        dag_run_id=text(dag_run, "run_id"),
        clear_number=count(dag_run, "clear_number"),
        run_type=_RUN_TYPES.get((text(dag_run, "run_type") or "").lower()),
        run_started_at=moment(dag_run, "start_date"),
        task_id=text(facet, "task", "task_id"),
        try_number=count(instance, "try_number") or None,
        map_key=None if index is None else str(index),
        tasks=tuple((str(name), _is_terminal(task)) for name, task in tasks.items()) or None,
        task_states=tuple((str(name), state if isinstance(state, str) else "none") for name, state in states.items())
        or None,
    )


def is_ignored(run: Mapping[str, Any]) -> bool:
    return any(_IGNORE_TAG in str(at(run, facet, "dag", "tags")) for facet in ("airflow", "airflowDagRun"))


def _is_terminal(task: Any) -> bool | None:
    downstream = at(task, "downstream_task_ids")
    return not downstream if isinstance(downstream, list) else None
