"""Looks up what a caller names, or raises an error that lists what is registered."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import select

from pipeledger.control import requests
from pipeledger.control.session import Session
from pipeledger.model.errors import ConfigError, did_you_mean
from pipeledger.model.formatting import listed
from pipeledger.model.ids import stable_id
from pipeledger.store.rows import Row
from pipeledger.store.slas.watermarks import parameter_key, process_key
from pipeledger.store.tables import control as tables
from pipeledger.store.views.control import ORGANISATION, PARAMETER, PROCESS, PROJECT, TASK

_MAX_LISTED = 12


def etl_organisation_key(code: str) -> str:
    return stable_id("organisation", code)


def etl_project_key(code: str) -> str:
    return stable_id("project", code)


def etl_task_key(process: str, workflow_id: int, task_id: int) -> str:
    return stable_id("task", process, workflow_id, task_id)


def process_label(row: Row) -> str:
    return f'process "{row["ProcessLoad"]}" of project "{row["ProjectCode"]}"'


def by_key(session: Session, column: Any, key: object) -> Row | None:
    return session.first(select(column.table).where(column == key))


def find_organisation(session: Session, code: str) -> Row:
    if row := by_key(session, ORGANISATION.OrganisationKey, etl_organisation_key(code)):
        return row
    raise _unknown(session, f'organisation "{code}"', code, select(ORGANISATION.OrganisationCode))


def find_project(session: Session, code: str) -> Row:
    if row := by_key(session, PROJECT.ProjectKey, etl_project_key(code)):
        return row
    raise _unknown(session, f'project "{code}"', code, select(PROJECT.ProjectCode))


def find_process(session: Session, named: requests.Process) -> Row:
    if row := by_key(session, PROCESS.ProcessKey, process_key(named.project_code, named.process_load)):
        return row
    what = f'process "{named.process_load}" in project "{named.project_code}"'
    if project := by_key(session, PROJECT.ProjectKey, etl_project_key(named.project_code)):
        known = select(PROCESS.ProcessLoad).where(PROCESS.ProjectKey == project["ProjectKey"])
        raise _unknown(session, what, named.process_load, known)
    raise _unknown(session, f"{what}, and no such project", named.project_code, select(PROJECT.ProjectCode))


def stored_parameter(session: Session, process: str, name: str) -> Row | None:
    return by_key(session, PARAMETER.ParameterKey, parameter_key(process, name))


def find_parameter(session: Session, process: Row, name: str) -> Row:
    if row := stored_parameter(session, process["ProcessKey"], name):
        return row
    known = select(PARAMETER.ParameterName).where(PARAMETER.ProcessKey == process["ProcessKey"])
    raise _unknown(session, f'parameter "{name}" in {process_label(process)}', name, known)


def find_tasks(session: Session, process: Row, task_id: int, workflow_id: int | None) -> list[Row]:
    """Return the tasks with this id, or raise. Without `workflow_id`, there may be one in each workflow."""
    of_process = select(tables.etl_tasks).where(TASK.ProcessKey == process["ProcessKey"])
    if workflow_id is None:
        found = session.rows(of_process.where(TASK.TaskID == task_id).order_by(TASK.WorkFlowID))
    else:
        key = etl_task_key(process["ProcessKey"], workflow_id, task_id)
        found = session.rows(select(tables.etl_tasks).where(TASK.TaskKey == key))
    if found:
        return found
    # The same id in another workflow is the likeliest meaning.
    tasks = session.rows(of_process)
    tasks.sort(key=lambda task: (task["TaskID"] != task_id, task["WorkFlowID"], task["TaskID"]))
    known = (f"task {task['TaskID']} in workflow {task['WorkFlowID']}" for task in tasks)
    where = "" if workflow_id is None else f"workflow {workflow_id} of "
    raise ConfigError(f"There is no task {task_id} in {where}{process_label(process)}.{registered_hint(known)}")


def registered_hint(known: Iterable[str]) -> str:
    names = list(known)
    if not names:
        return " Register it first."
    return f" Registered: {listed(names, _MAX_LISTED)}."


def _unknown(session: Session, what: str, name: str, names: Any) -> ConfigError:
    known = sorted(session.scalars(names))
    return ConfigError(f"There is no {what}.{did_you_mean(name, known) or registered_hint(known)}")
