"""What the DAG-run hooks report."""

from contextlib import nullcontext
from dataclasses import fields
from typing import Any

from sqlalchemy.orm import object_session

from pipeledger.model.events import Event
from pipeledger.model.times import utc_now
from pipeledger_airflow.dags import dag_from_object, graph_from_object
from pipeledger_airflow.queries import read_tasks
from pipeledger_airflow.reader import airflow_database
from pipeledger_airflow.records import DagRun, TaskRow, reconcile, run_started
from pipeledger_airflow.scheduler import is_scheduler


def report_run(dag_run: Any) -> list[Event]:
    """Return the run's events. Read it now: once it is cleared, Airflow's database no longer has this execution."""
    # The API server's hooks come with no DAG. The sweep reads what they changed.
    if getattr(dag_run, "dag", None) is None or (dag := dag_from_object(dag_run.dag)).is_ignored:
        return []
    values = (getattr(dag_run, field.name) for field in fields(DagRun))
    run = DagRun(*(getattr(value, "value", value) for value in values))
    if not run.is_finished:
        return run_started(run)
    events = reconcile(run, _tasks_of(dag_run), dag, graph_from_object(dag_run.dag))
    # With dag.test() there may be no courier to declare the DAG.
    return events if is_scheduler() else [dag.declared(utc_now()), *events]


def _tasks_of(dag_run: Any) -> list[TaskRow]:
    # Airflow's implicit session is the scheduler's own; closing it kills the scheduler.
    session = object_session(dag_run)
    if session is None:
        with airflow_database() as connection:
            return read_tasks(connection, [dag_run.id])[dag_run.id]
    # Only this connection sees what the scheduler has not yet committed.
    connection = session.connection()
    # On PostgreSQL a failed query would otherwise abort the scheduler's transaction.
    with connection.begin_nested() if connection.dialect.name == "postgresql" else nullcontext():
        return read_tasks(connection, [dag_run.id])[dag_run.id]
