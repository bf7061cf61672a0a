"""What the task hooks report. Airflow's own record later decides status and times; this adds the detail."""

from typing import Any

from pipeledger.model.events import AttemptReported, Detail, Failure, NodeStatus, Outcome
from pipeledger.model.failures import failure_from_exception, failure_from_text
from pipeledger.model.times import utc_now
from pipeledger_airflow.dags import IGNORE_TAG
from pipeledger_airflow.records import map_label, run_key
from pipeledger_airflow.regions import LoopPass, map_key, pass_of_running
from pipeledger_airflow.versions import HAS_REGIONS, log_url, run_url

_STATUSES: dict[str, NodeStatus] = {"success": "SUCCESS", "failed": "FAILURE", "skipped": "SKIPPED"}
_TEMPORARY_RUN = "__airflow_temporary_run_"


def is_recorded(task_instance: Any) -> bool:
    """Return whether to record this attempt. `airflow tasks test` leaves no trace in Airflow, so none here."""
    if getattr(task_instance, "test_mode", False) or task_instance.run_id.startswith(_TEMPORARY_RUN):
        return False
    # A waiting task that somebody marks already has the number of its next try, which never starts.
    if _is_stored(task_instance) and not (task_instance.scheduled_dttm or task_instance.queued_dttm):
        return False
    dag = getattr(getattr(task_instance, "task", None), "dag", None)
    return bool(task_instance.try_number) and IGNORE_TAG not in (getattr(dag, "tags", None) or ())


def report_task(task_instance: Any, state: str | None, error: object, detail: Detail) -> AttemptReported:
    """Build an attempt's report. With no state, the attempt continues elsewhere, as after a deferral."""
    now = utc_now()
    dag_id, run_id, task_id = task_instance.dag_id, task_instance.run_id, task_instance.task_id
    index, loop_pass = _position(task_instance)
    outcome = None
    if state:
        url = log_url(run_url(dag_id, run_id), task_id, index, task_instance.try_number, loop_pass)
        label = map_label(index, getattr(task_instance, "rendered_map_index", None))
        outcome = Outcome(_STATUSES[state], state, task_instance.start_date, task_instance.end_date or now, url, label)
    dag_run = _dag_run(task_instance)
    clear_number = dag_run.get("clear_number")
    return AttemptReported(
        run_key(dag_id, run_id, clear_number),
        task_id,
        task_instance.try_number,
        "task",
        now,
        outcome,
        map_key(index, loop_pass),
        _failure(error),
        detail,
        execution_is_guess=clear_number is None,
        run_began_at=dag_run.get("start_date") or task_instance.start_date or now,
    )


def _is_stored(task_instance: Any) -> bool:
    """Return whether this is a row of Airflow 3.4's, as the hooks get outside the task's own process."""
    return HAS_REGIONS and hasattr(task_instance, "working_set")


def _position(task_instance: Any) -> tuple[int, LoopPass | None]:
    if _is_stored(task_instance) and task_instance.region_id.int:
        from pipeledger_airflow.run_reports import locate_stored  # tasks need none of its SQL

        return locate_stored(task_instance)
    return -1 if task_instance.map_index is None else task_instance.map_index, pass_of_running(task_instance)


def _dag_run(task_instance: Any) -> dict[str, Any]:
    """Return the fields of the task's run that are at hand."""
    from_server = getattr(task_instance, "_ti_context_from_server", None)
    # Through vars(), since loading a relationship would send a query.
    dag_run = from_server.dag_run if from_server else vars(task_instance).get("dag_run")
    return getattr(dag_run, "__dict__", {})


def _failure(error: object) -> Failure | None:
    if isinstance(error, BaseException):
        return failure_from_exception(error)
    # Text comes from outside the task: the scheduler found it dead, or somebody marked it.
    return failure_from_text("ExternalFailure", str(error)) if error else None
