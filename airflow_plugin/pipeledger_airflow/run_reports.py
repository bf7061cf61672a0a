"""What the hooks in the scheduler and the API server read from Airflow's database."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from sqlalchemy.engine import Connection
from sqlalchemy.orm import object_session

from pipeledger.model.events import Event
from pipeledger.model.times import utc_now
from pipeledger_airflow.dags import Dag, dag_from_object, graph_from_object
from pipeledger_airflow.queries import newest_versions, read_dags, read_definitions, read_regions, read_tasks
from pipeledger_airflow.reader import airflow_database, explaining_tables
from pipeledger_airflow.records import DagRun, reconcile, run_started
from pipeledger_airflow.regions import LoopPass, locate
from pipeledger_airflow.scheduler import is_scheduler
from pipeledger_airflow.tables import RUN_COLUMNS, RUNS


def report_run(dag_run: Any) -> list[Event]:
    """Return the run's events. Read it now: once it is cleared, Airflow's database no longer has this execution."""
    # The API server's hooks come with no DAG. The sweep reads what they changed.
    if getattr(dag_run, "dag", None) is None or (dag := dag_from_object(dag_run.dag)).is_ignored:
        return []
    values: list[Any] = [getattr(dag_run, name, None) for name in RUN_COLUMNS]
    run = DagRun(*(getattr(value, "value", value) for value in values))
    if not run.is_finished:
        return run_started(run)
    with _connection_of(dag_run) as connection:
        rows = read_tasks(connection, [dag_run.id])[dag_run.id]
        # With dag.test() there may be no courier to declare the DAG.
        declared = [] if is_scheduler() else [_as_swept(dag, connection).declared(utc_now())]
    return [*declared, *reconcile(run, rows, dag, graph_from_object(dag_run.dag))]


def locate_stored(task: Any) -> tuple[int, LoopPass | None]:
    """Return the map index and the pass of a task instance in a region."""
    with _connection_of(task) as connection:
        regions = read_regions(connection, RUNS.c.dag_id == task.dag_id, RUNS.c.run_id == task.run_id)
    return locate(task.task_id, task.region_id, task.region_index, regions)


def _as_swept(dag: Dag, connection: Connection) -> Dag:
    """Add what only Airflow's database knows, so that this declaration does not undo the sweep's."""
    stored = read_dags(connection).get(dag.dag_id)
    if stored is None or stored.presence == "missing":
        return dag
    definitions = read_definitions(connection, newest_versions(connection, [dag.dag_id]))
    known = replace(dag, presence=stored.presence, assets=stored.assets, producers=stored.producers)
    return known.defined_by(definitions.get(dag.dag_id))


@contextmanager
def _connection_of(row: Any) -> Iterator[Connection]:
    # Airflow's implicit session is the scheduler's own; closing it kills the scheduler.
    session = object_session(row)
    if session is None:
        with airflow_database() as connection:
            yield connection
        return
    # Only this connection sees what the scheduler has not yet committed.
    connection = session.connection()
    # On PostgreSQL a failed query would otherwise abort the scheduler's transaction.
    with explaining_tables(), connection.begin_nested() if connection.dialect.name == "postgresql" else nullcontext():
        yield connection
