"""What differs between Airflow's versions."""

import inspect
import os
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any
from urllib.parse import quote, urlencode

import airflow
from airflow.configuration import conf

from pipeledger.common.supported import release_of, why_unsupported
from pipeledger_airflow.addresses import ServerSettings, ui_address
from pipeledger_airflow.regions import LoopPass

VERSION = airflow.__version__
RELEASE = release_of(VERSION)
IS_AIRFLOW_2 = RELEASE[:1] == (2,)
#: Why pipeledger stays out of this Airflow, if it does.
UNSUPPORTED = why_unsupported("Airflow", VERSION)
#: The column of a run's logical date.
LOGICAL_DATE = "execution_date" if IS_AIRFLOW_2 else "logical_date"
#: Whether every try is a row of `task_instance`, in a region. Before, the earlier ones had a table of their own.
HAS_REGIONS = RELEASE >= (3, 4)

# Airflow 3 has one masker in its core and another in the task SDK, and has moved both.
_MASKER_MODULES = (
    ("airflow.utils.log.secrets_masker",)
    if IS_AIRFLOW_2
    else (
        "airflow.sdk._shared.secrets_masker",
        "airflow._shared.secrets_masker",
        "airflow.sdk.execution_time.secrets_masker",
    )
)
# The function that calls the task's hooks.
_HOOK_CALLER = "_run_raw_task" if IS_AIRFLOW_2 else "finalize"
_AIRFLOW_2_BASE_URL = "http://localhost:8080"
_AIRFLOW_2_MODULES = {"BaseSensorOperator": "airflow.sensors.base", "DAG": "airflow.models.dag"}


def authoring_class(name: str) -> Any:
    """Return one of the classes that DAG files are written with."""
    if name.endswith("Exception"):
        in_sdk = None if IS_AIRFLOW_2 else getattr(import_module("airflow.sdk.exceptions"), name, None)
        return in_sdk or getattr(import_module("airflow.exceptions"), name)
    return getattr(import_module(_AIRFLOW_2_MODULES[name] if IS_AIRFLOW_2 else "airflow.sdk"), name)


def mask_secrets(text: str) -> str:
    """Mask the passwords and variables that Airflow has given this process."""
    for name in _MASKER_MODULES:
        # A masker that was never imported, or never set up, knows no secret.
        if redact := getattr(sys.modules.get(name), "__dict__", {}).get("redact"):
            with suppress(RuntimeError):
                text = str(redact(text))
    return text


def outlet_events(task_instance: Any) -> Any:
    if RELEASE >= (3, 2):
        return task_instance.get_template_context()["outlet_events"]
    # Older versions build a new, empty context on request. The task's own is a local of our caller.
    frame = inspect.currentframe()
    while frame and not (frame.f_code.co_name == _HOOK_CALLER and "context" in frame.f_locals):
        frame = frame.f_back
    return frame.f_locals["context"]["outlet_events"] if frame else None


def catches_up_by_default() -> bool:
    """A serialized DAG may leave `catchup` out where it has this value."""
    return conf.getboolean("scheduler", "catchup_by_default")


def timetable_of_schedule(schedule: Any, zone: Any) -> dict[str, Any]:
    """Return the serialized timetable of a `schedule_interval`, which Airflow 2 stores in its place."""
    if isinstance(schedule, dict):
        kind, arguments = "interval.DeltaDataIntervalTimetable", {"delta": schedule["__var"]}
    elif isinstance(schedule, str):
        has_intervals = conf.getboolean("scheduler", "create_cron_data_intervals")
        kind = "interval.CronDataIntervalTimetable" if has_intervals else "trigger.CronTriggerTimetable"
        arguments = {"expression": schedule, "timezone": zone}
    else:
        return {}
    return {"__type": f"airflow.timetables.{kind}", "__var": arguments}


def dags_url() -> str:
    """Return the list of DAGs, which also has the import errors."""
    return f"{_base_url()}/{'home' if IS_AIRFLOW_2 else 'dags'}"


def run_url(dag_id: str, run_id: str) -> str:
    if IS_AIRFLOW_2:
        return f"{_base_url()}/dags/{quote(dag_id)}/grid?{urlencode({'dag_run_id': run_id})}"
    return f"{_base_url()}/dags/{quote(dag_id)}/runs/{quote(run_id, safe='')}"


def log_url(url_of_run: str, task_id: str, map_index: int, try_number: int, loop_pass: LoopPass | None) -> str:
    if IS_AIRFLOW_2:
        mapped = f"&map_index={map_index}" if map_index >= 0 else ""
        # The grid takes no try. ui/earlier_tries.py acts on this parameter.
        attempt = f"&try_number={try_number}" if try_number else ""
        return f"{url_of_run}&task_id={quote(task_id)}{mapped}&tab=logs{attempt}"
    mapped = f"/mapped/{map_index}" if map_index >= 0 else ""
    query = [f"region_id={loop_pass.region_id}", f"region_index={loop_pass.region_index}"] if loop_pass else []
    query += [f"try_number={try_number}"] if try_number else []
    return f"{url_of_run}/tasks/{quote(task_id)}{mapped}" + (f"?{'&'.join(query)}" if query else "")


@cache
def _base_url() -> str:
    def option(name: str, section: str = "webserver" if IS_AIRFLOW_2 else "api") -> str:
        return (conf.get(section, name, fallback=None) or "").strip()

    base_url = option("base_url")
    # Airflow 2 writes this default into airflow.cfg, whatever the port.
    if IS_AIRFLOW_2 and base_url == _AIRFLOW_2_BASE_URL and "AIRFLOW__WEBSERVER__BASE_URL" not in os.environ:
        base_url = ""
    host, port, certificate = (option("web_server_" * IS_AIRFLOW_2 + name) for name in ("host", "port", "ssl_cert"))
    execution_api = "" if IS_AIRFLOW_2 else option("execution_api_server_url", "core")
    return ui_address(ServerSettings(base_url, host, port, bool(certificate), execution_api))
