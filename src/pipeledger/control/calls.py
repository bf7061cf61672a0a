"""Every call, under the name that Python, the command line and HTTP share."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Literal

from pipeledger.control import executions, parameters, registry, requests, status, transitions
from pipeledger.control.catalog import register_catalog
from pipeledger.control.parameters import as_text
from pipeledger.control.session import Session
from pipeledger.store.rows import Row


@dataclass(frozen=True)
class Call:
    run: Callable[[Session, Any], Row | None]
    model: type[requests.Request]
    #: A registration may create the store, and takes every lock. A change locks one process.
    kind: Literal["registration", "change", "read"]
    summary: str


def _setup(session: Session, request: requests.Request) -> None:
    """Do nothing: every registration creates the tables, views and stages first."""


def _calls(kind: Any, *calls: tuple[Any, type[requests.Request], str]) -> dict[str, Call]:
    return {run.__name__: Call(run, model, kind, summary) for run, model, summary in calls}


SETUP = Call(_setup, requests.Request, "registration", "Create the tables, views and stages. Safe to repeat.")
#: Its request is a ControlCatalog.
REGISTER = Call(register_catalog, requests.Request, "registration", "Register all that a file lists, or none.")

CALLS = {
    "setup": SETUP,
    **_calls(
        "registration",
        (registry.register_organisation, requests.RegisterOrganisation, "Add or change an organisation."),
        (registry.register_project, requests.RegisterProject, "Add or change a project."),
        (registry.register_process, requests.RegisterProcess, "Add or change a process."),
        (registry.register_task, requests.RegisterTask, "Add or change a task, or switch it off."),
        (parameters.register_parameter, requests.RegisterParameter, "Add a watermark or flag. Its value is kept."),
        (registry.register_sequence, requests.RegisterSequence, "Add or change a stage of your own."),
    ),
    **_calls(
        "change",
        (executions.generate_execution_steps, requests.Execution, "Queue each task that is not done for its period."),
        (executions.get_pending_tasks, requests.GetPendingTasks, "List what is left, queueing it first if need be."),
        (transitions.start_task, requests.StartTask, "Start a task. Do its work only if Active is true."),
        (transitions.end_task, requests.EndTask, "Mark a task DONE, and move its watermark."),
        (transitions.fail_task, requests.FailTask, "Mark a task FAIL."),
        (transitions.skip_task, requests.Step, "Skip a task in this execution."),
        (transitions.unskip_task, requests.Step, "Take a skip back."),
        (transitions.status_reset, requests.StatusReset, "Queue again what is DONE, to replay a date."),
        (parameters.advance_watermark, requests.AdvanceWatermark, "Set a watermark or flag."),
        (parameters.set_processing_mode, requests.SetProcessingMode, "Switch to bulk, historic or live loading."),
    ),
    **_calls(
        "read",
        (transitions.task_status, requests.Step, "Give one task's status."),
        (status.get_status, requests.GetStatus, "Give the steps and rollup of a date or an execution."),
        (parameters.get_active_watermark, requests.Parameter, "Give the value of a watermark or flag."),
    ),
}


def path_of(name: str) -> str:
    return f"/api/v1/control/{name.replace('_', '-')}"


def as_json(answer: Row) -> str:
    """Serialize a response. Times are formatted like watermarks, so that a caller can put either in its query."""

    def format_date(value: date) -> str | None:
        return as_text(value) if isinstance(value, datetime) else value.isoformat()

    return json.dumps(answer, default=format_date, indent=2)
