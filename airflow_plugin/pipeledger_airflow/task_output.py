"""Gets the end of a task's log from inside the task, wherever Airflow sends that log."""

import logging
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from airflow.configuration import conf

from pipeledger_airflow.output_lines import FAILED, LogEntry, command_output, entries_in
from pipeledger_airflow.regions import pass_of_running
from pipeledger_airflow.versions import IS_AIRFLOW_2

_KEPT_RECORDS = 1_000
_TAIL_BYTES = 512 * 1024
_WAIT_SECONDS, _QUIET_SECONDS = 0.5, 0.05
# Airflow 2 logs these under the task's own logger.
_FRAMEWORK_MODULES = ("taskinstance", "baseoperator", "task_command", "standard_task_runner")


class _LastRecords(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self.records: deque[logging.LogRecord] = deque(maxlen=_KEPT_RECORDS)

    def handle(self, record: logging.LogRecord) -> bool:
        self.records.append(record)
        return True


_last = _LastRecords()


def start_keeping() -> None:
    """On Airflow 2, keep the newest log records, unformatted: some remote handlers write no local file."""
    if IS_AIRFLOW_2:
        _last.records.clear()
        logging.getLogger().addHandler(_last)


def stop_keeping() -> None:
    if IS_AIRFLOW_2:
        logging.getLogger().removeHandler(_last)


def last_output(task_instance: Any) -> str:
    """Return what the task that has just failed in this process printed last. It is not redacted yet."""
    return command_output(_kept_entries() if IS_AIRFLOW_2 else _logged_entries(task_instance))


def _kept_entries() -> list[LogEntry]:
    entries = []
    for record in list(_last.records):
        # A log call with the wrong arguments is the task's own fault.
        with suppress(TypeError, ValueError, KeyError):
            entries.append(
                LogEntry("task" if record.module in _FRAMEWORK_MODULES else record.name, record.getMessage())
            )
    return entries


def _logged_entries(task_instance: Any) -> list[LogEntry]:
    """Read the file that Airflow 3's supervisor writes on this host, also with remote logging."""
    path, size = _log_file(task_instance), -1
    give_up_at = time.monotonic() + _WAIT_SECONDS
    try:
        # The supervisor may still be copying from our sockets.
        while size != (size := path.stat().st_size) or FAILED.encode() not in _tail(path):
            if time.monotonic() > give_up_at:
                break
            time.sleep(_QUIET_SECONDS)
        return list(entries_in(_tail(path).decode(errors="replace").split("\n")))
    except OSError:  # dag.test() writes no file
        return []


def _log_file(task_instance: Any) -> Path:
    import jinja2

    template = conf.get("logging", "log_filename_template")
    position = ""
    if loop_pass := pass_of_running(task_instance):
        position = f"pass={loop_pass.name}" + f"/map={task_instance.map_index}" * (task_instance.map_index >= 0)
    if "{{" in template:
        name = jinja2.Template(template).render(ti=task_instance, log_position=position)
    else:
        date = task_instance.get_template_context().get("logical_date")
        known = {field: getattr(task_instance, field) for field in ("dag_id", "task_id", "run_id", "try_number")}
        name = template.format(**known, logical_date=date and date.isoformat(), log_position=position)
    path = Path(conf.get("logging", "base_log_folder"), name)
    return path if "log_position" in template else path.parent / position / path.name


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        return file.read(_TAIL_BYTES)
