"""Detects whether this process is the scheduler, and keeps a courier running beside it."""

import inspect
import os
import subprocess
import sys

from airflow.configuration import conf

from pipeledger.config.urls import sqlite_path
from pipeledger.recorder.recorder import Recorder

_SAME_HOST_EXECUTORS = ("LocalExecutor", "SequentialExecutor", "DebugExecutor")

_scheduler_pid: int | None = None
_supervisor: "subprocess.Popen[bytes] | None" = None


def is_starting_scheduler(component: object) -> bool:
    """Return whether the innermost Airflow command on the stack is the scheduler's."""
    # A job has no type yet, and a forked task inherits argv and the outer frames.
    frame = inspect.currentframe() if type(component).__name__ == "Job" else None
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module.startswith("airflow.cli.commands."):
            return bool(module.endswith(".scheduler_command"))
        frame = frame.f_back
    return False


def is_scheduler() -> bool:
    return os.getpid() == _scheduler_pid


def become_scheduler() -> None:
    global _scheduler_pid
    _scheduler_pid = os.getpid()


def keep_courier() -> None:
    """Keep a courier running in a child process. The scheduler forks, so a thread's held lock could hang a task."""
    global _supervisor
    if is_scheduler() and (_supervisor is None or _supervisor.poll() is not None):
        command = ["-P", "-m", "pipeledger.delivery.supervisor", str(os.getpid()), "pipeledger_airflow.courier"]
        _supervisor = subprocess.Popen([sys.executable, *command], stdin=subprocess.DEVNULL)


def forks_tasks() -> bool:
    return any(name.endswith("LocalExecutor") for name in _executors())


def warn_of_local_store(recorder: Recorder) -> None:
    remote = [name for name in _executors() if name and not name.endswith(_SAME_HOST_EXECUTORS)]
    path = sqlite_path(recorder.settings.url or "")
    if remote and path:
        recorder.warn(
            "airflow_executor",
            f"{remote[0]} can run tasks on other hosts, where each would write an SQLite file of its own in "
            f"place of {path}. Set PIPELEDGER_URL to a database that every host can reach.",
        )


def _executors() -> list[str]:
    return [name.strip() for name in (conf.get("core", "executor") or "").replace(";", ",").split(",")]
