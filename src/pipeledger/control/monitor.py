"""The Python API of the control tables."""

import os
from contextlib import AbstractContextManager
from datetime import date, datetime
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from pipeledger.config.settings import Options
from pipeledger.control.client import Client
from pipeledger.control.parameters import from_text
from pipeledger.control.task import Task, running

_Date = date | str | None
_Time = datetime | str | None


class ETLMonitor:
    """Lists the pending tasks of a load, and records what was done. It never starts a job.

    Each call is one transaction. Since calls decide whether work runs, they raise: `ConfigError` for a
    wrong argument, and `StoreUnavailableError` when the store cannot be reached.
    """

    def __init__(
        self, url: str | None = None, *, config: str | os.PathLike[str] | None = None, env: str | None = None
    ) -> None:
        self._client = Client(Options(url and str(url), os.fspath(config) if config else None, env))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections."""
        self._client.close()

    def setup(self) -> None:
        """Create or migrate the tables and views, and add the built-in stages. Safe to repeat."""
        self._client.call("setup", {})

    def register_organisation(
        self, code: str, name: str | None = None, description: str | None = None, is_active: bool = True
    ) -> None:
        """Add or change an organisation. In every registration, None keeps a stored text and "" clears it."""
        self._client.call("register_organisation", _arguments(locals()))

    def register_project(
        self,
        code: str,
        organisation_code: str,
        name: str | None = None,
        description: str | None = None,
        is_active: bool = True,
    ) -> None:
        """Add or change a project. Its code is unique across organisations."""
        self._client.call("register_project", _arguments(locals()))

    def register_process(
        self,
        project_code: str,
        process_load: str,
        name: str | None = None,
        description: str | None = None,
        owner: str | None = None,
        load_frequency: str | None = None,
        is_active: bool = True,
    ) -> None:
        """Add or change a process. Its frequency is D, W, M, Y or A (ad hoc), and defaults to D."""
        self._client.call("register_process", _arguments(locals()))

    def register_task(
        self,
        project_code: str,
        process_load: str,
        task_id: int,
        workflow_id: int,
        sequence_id: int,
        task_name: str,
        source_type: str | None = None,
        source_identifier: str | None = None,
        source_system_code: str | None = None,
        task_mandatory: bool = True,
        load_frequency: str | None = None,
        file_name_mask: str | None = None,
        file_extension: str | None = None,
        in_file_path: str | None = None,
        out_file_path: str | None = None,
        is_active: bool = True,
        description: str | None = None,
    ) -> None:
        """Add or change a task. `source_system_code` names its watermark. The frequency is the process's."""
        self._client.call("register_task", _arguments(locals()))

    def register_parameter(
        self,
        project_code: str,
        process_load: str,
        name: str,
        type: str,
        description: str | None = None,
        value_int: int | None = None,
        value_datetime: _Date = None,
        value_bit: bool | None = None,
    ) -> None:
        """Add a DELTA_DATE, DELTA_ID, FLAG or SYSTEM parameter. Registering again keeps its value."""
        self._client.call("register_parameter", _arguments(locals()))

    def register_sequence(
        self,
        id: int,
        code: str,
        name: str | None = None,
        description: str | None = None,
        sort_order: int | None = None,
        is_active: bool = True,
    ) -> None:
        """Add or change a stage of your own, with an id of 10 or more."""
        self._client.call("register_sequence", _arguments(locals()))

    def register_file(self, path: str | os.PathLike[str]) -> None:
        """Register all that a YAML file lists, or on an error none of it."""
        self._client.register_file(Path(path))

    @staticmethod
    def generate_execution_id() -> str:
        return str(uuid4())

    def generate_execution_steps(
        self, execution_id: str, project_code: str, process_load: str, processing_date: _Date = None
    ) -> int:
        """Queue each active task that is not done for its period, and return how many that was."""
        return int(self._client.call("generate_execution_steps", _arguments(locals()))["Queued"])

    def get_pending_tasks(
        self,
        execution_id: str,
        project_code: str,
        process_load: str,
        processing_date: _Date = None,
        task_id: int | None = None,
        workflow_id: int | None = None,
        sequence_id: int | None = None,
    ) -> list[dict[str, Any]]:
        """Return the steps that are left, in order, generating them if the execution has none.

        With `task_id` there is exactly one row, whose Status is the text NULL if there is nothing to do.
        """
        return list(self._client.call("get_pending_tasks", _arguments(locals()))["value"])

    def task(
        self,
        execution_id: str,
        project_code: str,
        process_load: str,
        task_id: int,
        workflow_id: int,
        sequence_id: int | None = None,
        processing_date: _Date = None,
        source_type: str | None = None,
        log_message: str | None = None,
        source_run_id: str | None = None,
    ) -> AbstractContextManager[Task]:
        """Run a block as a task: a clean exit is DONE, and an exception is FAIL and is raised again.

        The block always runs, so do the work under `if task.active:`.
        """
        arguments = _arguments(locals())
        return running(self._client, arguments, arguments.pop("log_message"))

    def start_task(
        self,
        execution_id: str,
        project_code: str,
        process_load: str,
        task_id: int,
        workflow_id: int,
        sequence_id: int | None = None,
        processing_date: _Date = None,
        source_type: str | None = None,
        source_run_id: str | None = None,
        timestamp: _Time = None,
    ) -> dict[str, Any]:
        """Start a task and return its step. Do the work only if its `Active` is true."""
        return self._client.call("start_task", _arguments(locals()))

    def end_task(
        self,
        execution_id: str,
        project_code: str,
        process_load: str,
        task_id: int,
        workflow_id: int,
        sequence_id: int | None = None,
        processing_date: _Date = None,
        source_type: str | None = None,
        source_run_id: str | None = None,
        timestamp: _Time = None,
        log_message: str | None = None,
        log_code: str | None = None,
        started_at: _Time = None,
        watermark: datetime | int | str | None = None,
    ) -> dict[str, Any]:
        """Mark a task DONE. Its watermark moves with that: to `watermark`, else to the task's start."""
        return self._client.call("end_task", _arguments(locals()))

    def fail_task(
        self,
        execution_id: str,
        project_code: str,
        process_load: str,
        task_id: int,
        workflow_id: int,
        sequence_id: int | None = None,
        processing_date: _Date = None,
        source_type: str | None = None,
        source_run_id: str | None = None,
        timestamp: _Time = None,
        log_message: str | None = None,
        log_code: str | None = None,
        started_at: _Time = None,
        error_type: str | None = None,
        stack_trace: str | None = None,
    ) -> dict[str, Any]:
        """Mark a task FAIL. A new execution queues it again."""
        return self._client.call("fail_task", _arguments(locals()))

    def task_status(
        self,
        execution_id: str,
        project_code: str,
        process_load: str,
        task_id: int,
        workflow_id: int,
        sequence_id: int | None = None,
        processing_date: _Date = None,
    ) -> str:
        """Return NQUE, RQUE, DONE or FAIL, or the text NULL if the task is skipped, off or not queued."""
        return str(self._client.call("task_status", _arguments(locals()))["Status"])

    def get_status(
        self, project_code: str, process_load: str, processing_date: _Date = None, execution_id: str | None = None
    ) -> dict[str, Any]:
        """Return the rollup of a date, or of one execution, with its `Steps`."""
        return self._client.call("get_status", _arguments(locals()))

    def skip_task(
        self,
        execution_id: str,
        project_code: str,
        process_load: str,
        task_id: int,
        workflow_id: int,
        sequence_id: int | None = None,
        processing_date: _Date = None,
    ) -> None:
        """Skip a task in this execution only."""
        self._client.call("skip_task", _arguments(locals()))

    def unskip_task(
        self,
        execution_id: str,
        project_code: str,
        process_load: str,
        task_id: int,
        workflow_id: int,
        sequence_id: int | None = None,
        processing_date: _Date = None,
    ) -> None:
        """Undo a skip."""
        self._client.call("unskip_task", _arguments(locals()))

    def status_reset(
        self,
        project_code: str,
        process_load: str,
        processing_date: _Date = None,
        task_id: int | None = None,
        workflow_id: int | None = None,
        sequence_id: int | None = None,
        execution_id: str | None = None,
    ) -> int:
        """Turn DONE into RQUE, to replay a date, and return how many steps that was."""
        return int(self._client.call("status_reset", _arguments(locals()))["Reset"])

    def get_active_watermark(self, project_code: str, process_load: str, name: str) -> Any:
        """Return a parameter's value: a UTC datetime, an int, a bool, or None if it has none."""
        return from_text(self._client.call("get_active_watermark", _arguments(locals()))["ActiveValue"])

    def advance_watermark(
        self, project_code: str, process_load: str, name: str, value: date | int | bool | str
    ) -> None:
        """Set a parameter at once, forward or back. A task that is running then leaves it alone."""
        self._client.call("advance_watermark", _arguments(locals()))

    def set_processing_mode(self, project_code: str, process_load: str, mode: str, date: _Date = None) -> None:
        """`bulk` clears the delta watermarks, `historic` stores the date in SYSDT, and `live` clears it."""
        self._client.call("set_processing_mode", _arguments(locals()))


def _arguments(scope: dict[str, Any]) -> dict[str, Any]:
    """Turn a method's `locals()` into its call's arguments, which have the same names as its parameters."""
    return {name: value for name, value in scope.items() if name != "self"}
