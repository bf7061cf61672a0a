"""Puts dbt-ol's run under the Airflow task whose process it runs in, which its events need not name."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pipeledger.common.fields import count, text
from pipeledger.model.events import AirflowContext, Ancestor, Event, LineageReported
from pipeledger.model.ids import stable_id

# `airflow tasks test` makes such a run, and leaves no trace of it.
_TEMPORARY_RUN = "__airflow_temporary_run_"


def task_in(environment: Mapping[str, str]) -> AirflowContext | None:
    """Return the try that Airflow's variables name. They do not tell the instances of a mapped task apart."""
    dag_id, run_id, task_id = (text(environment, f"AIRFLOW_CTX_{name}") for name in ("DAG_ID", "DAG_RUN_ID", "TASK_ID"))
    try_number = count(environment, "AIRFLOW_CTX_TRY_NUMBER")
    if not (dag_id and run_id and task_id and try_number) or run_id.startswith(_TEMPORARY_RUN):
        return None
    return AirflowContext("task", dag_id, run_id, task_id=task_id, try_number=try_number)


def under_task(events: Sequence[Event], task: AirflowContext) -> Iterator[Event]:
    """Yield the events, with dbt's under a task that has no outcome: that is for Airflow to report."""
    dag_run = Ancestor(stable_id("inferred run", task.dag_id, task.dag_run_id), str(task.dag_id))
    parent = Ancestor(stable_id(dag_run.run_id, task.task_id, task.try_number), f"{task.dag_id}.{task.task_id}")
    for event in events:
        if not isinstance(event, LineageReported) or event.job_type not in ("dbt run", "dbt node", "dbt test"):
            yield event
        elif event.job_type == "dbt run":
            identity = parent.run_id, parent.job_name
            yield LineageReported(*identity, "OTHER", event.at, dag_run, airflow=task, job_type="inferred task")
            yield replace(event, parent=parent, root=dag_run)
        else:
            yield replace(event, root=dag_run)
