"""Airflow's listener hooks. Each builds events and records them; the signatures suit 2.10 to 3.x."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from airflow.listeners import hookimpl

from pipeledger.delivery.task_exit import record_at_task_exit
from pipeledger.model.details import combine
from pipeledger.model.events import AttemptReported, Detail, Event
from pipeledger.model.failures import only_gives_exit_status, with_output
from pipeledger.model.redaction.redactor import masker_of
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.node import Location, Node, detail_of, events_of, swap_task_node
from pipeledger_airflow import scheduler, task_output
from pipeledger_airflow.dbt import watch_dbt
from pipeledger_airflow.lineage.capture import capture, load_sql_readers
from pipeledger_airflow.lineage.collector import take_hook_lineage
from pipeledger_airflow.process import recorder
from pipeledger_airflow.task_reports import is_recorded, report_task

_never_raises = never_raises("airflow_listener", recorder)


@dataclass(frozen=True)
class _Running:
    task_instance: Any
    node: Node
    pid: int
    read_dbt: Callable[[], None] = lambda: None


_running: _Running | None = None


@hookimpl
@_never_raises
def on_starting(component: object) -> None:
    if scheduler.is_starting_scheduler(component):
        scheduler.become_scheduler()
        scheduler.keep_courier()
        recorder().warn_of_config()
        scheduler.warn_of_local_store(recorder())
        if scheduler.forks_tasks():
            load_sql_readers()


@hookimpl
@_never_raises
def before_stopping(component: object) -> None:
    # No hook fires when a task defers or is rescheduled, or on Airflow 2 when it skips itself.
    if _running and _running.pid == os.getpid():
        _task_ended(_running.task_instance, None)


@hookimpl
@_never_raises
def on_task_instance_running(previous_state: object, task_instance: Any) -> None:
    global _running
    _running = _Running(task_instance, Node(partial(_locate, task_instance)), os.getpid())
    swap_task_node(_running.node)
    task_output.start_keeping()
    # What hooks have read so far, such as a dbt manifest, was read in parsing the DAG file.
    take_hook_lineage()
    if task := getattr(task_instance, "task", None):
        _running = replace(_running, read_dbt=watch_dbt(task, _running.node))


@hookimpl
@_never_raises
def on_task_instance_success(previous_state: object, task_instance: Any) -> None:
    _task_ended(task_instance, "success")


@hookimpl
@_never_raises
def on_task_instance_skipped(previous_state: object, task_instance: Any) -> None:
    _task_ended(task_instance, "skipped")


@hookimpl
@_never_raises
def on_task_instance_failed(previous_state: object, task_instance: Any, error: object) -> None:
    _task_ended(task_instance, "failed", error)


@hookimpl
@_never_raises
def on_dag_run_running(dag_run: Any, msg: str) -> None:
    _run_changed(dag_run)


@hookimpl
@_never_raises
def on_dag_run_success(dag_run: Any, msg: str) -> None:
    _run_changed(dag_run)


@hookimpl
@_never_raises
def on_dag_run_failed(dag_run: Any, msg: str) -> None:
    _run_changed(dag_run)


def _task_ended(task_instance: Any, state: str | None, error: object = None) -> None:
    global _running
    running, _running = _running, None
    swap_task_node(None)
    task_output.stop_keeping()
    if running:
        with never_raises("dbt", recorder):
            running.read_dbt()
    # Outside the task's own process, only an error adds anything to Airflow's record.
    if not (running or error) or not is_recorded(task_instance):
        return
    is_own = running is not None and _identity(running.task_instance) == _identity(task_instance)
    detail = Detail()
    if running and is_own:
        detail = combine([*capture(task_instance, state == "success"), detail_of(running.node)])
    if state or detail:
        report = report_task(task_instance, state, error, detail)
        if running and is_own:
            _record(events_of(running.node, _with_last_output(report, task_instance), recorder()))
        else:
            _record([report])


def _with_last_output(report: AttemptReported, task_instance: Any) -> AttemptReported:
    if report.failure and only_gives_exit_status(report.failure):
        with never_raises("airflow_listener", recorder):
            output = task_output.last_output(task_instance)
            # A Bash task's own variables are not this process's, so redaction would not know their secrets.
            if isinstance(variables := getattr(task_instance.task, "env", None), dict):
                output = masker_of({str(name): str(value) for name, value in variables.items()})(output)
            return replace(report, failure=with_output(report.failure, output))
    return report


def _run_changed(dag_run: Any) -> None:
    from pipeledger_airflow.run_reports import report_run  # tasks need none of its SQL

    _record(report_run(dag_run))
    scheduler.keep_courier()


def _record(events: list[Event]) -> None:
    current = recorder()
    current.warn_of_config()
    try:
        if scheduler.is_scheduler():
            current.record(events)
        else:
            record_at_task_exit(current, "airflow", events)
    except Exception as error:
        if current.settings.file.is_audited:
            from pipeledger.delivery.audit import bypass_spool

            bypass_spool(current, events, error, wait=not scheduler.is_scheduler())
        raise


def _locate(task_instance: Any) -> Location:
    report = report_task(task_instance, None, None, Detail())
    return recorder().preparer.run_key(report.run), report.node_name, report.attempt, report.map_key


def _identity(task_instance: Any) -> tuple[object, ...]:
    return task_instance.dag_id, task_instance.run_id, task_instance.task_id, task_instance.map_index
