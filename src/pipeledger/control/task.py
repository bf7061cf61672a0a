"""One task of an execution, run as a `with` block."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from pipeledger.control.client import Client
from pipeledger.control.parameters import from_text
from pipeledger.model.errors import PipeledgerError
from pipeledger.model.failures import failure_from_exception
from pipeledger.model.times import utc_now


class Task:
    """What `ETLMonitor.task()` yields."""

    def __init__(self, step: Mapping[str, Any], started_at: datetime, log_message: str | None) -> None:
        #: Whether there is work to do. If not, the block records nothing.
        self.active: bool = step["Active"]
        #: NQUE, RQUE, DONE or FAIL, or the text NULL. After the block, its outcome.
        self.status: str = step["Status"]
        #: The step's columns, such as FullFileName and InFilePath.
        self.step = step
        #: Where a DELTA_DATE moves to when the block ends cleanly.
        self.started_at = started_at
        #: The typed value of the parameter that the task's source system names.
        self.watermark: Any = from_text(step["WatermarkValue"])
        #: Stored when the block ends cleanly.
        self.log_message = log_message
        self._next_watermark: object = None

    def advance_watermark(self, value: datetime | int | str | None) -> None:
        """Move the task's watermark to this value together with its DONE, and not if it fails."""
        self._next_watermark = value


@contextmanager
def running(client: Client, arguments: Mapping[str, Any], log_message: str | None) -> Iterator[Task]:
    started_at = utc_now()
    task = Task(client.call("start_task", {**arguments, "timestamp": started_at}), started_at, log_message)
    if not task.active:
        yield task
        return
    # Send the start time with the end too, since the step may still hold the start of a try that was killed.
    arguments = {**arguments, "started_at": started_at}
    try:
        yield task
    except BaseException as error:
        if isinstance(error, SystemExit) and not error.code:
            _end(client, arguments, task)
        else:
            _fail(client, arguments, task, error)
        raise
    _end(client, arguments, task)


def _end(client: Client, arguments: Mapping[str, Any], task: Task) -> None:
    outcome = {"timestamp": utc_now(), "log_message": task.log_message, "watermark": task._next_watermark}
    task.status = client.call("end_task", {**arguments, **outcome})["Status"]


def _fail(client: Client, arguments: Mapping[str, Any], task: Task, error: BaseException) -> None:
    failure = failure_from_exception(error)
    outcome = {"error_type": failure.error_type, "log_message": failure.message, "stack_trace": failure.stack_trace}
    try:
        task.status = client.call("fail_task", {**arguments, **outcome, "timestamp": utc_now()})["Status"]
    except PipeledgerError as problem:
        # The caller's own exception matters more.
        error.add_note(f"pipeledger could not record this failure. {problem}")
