"""The tables of Airflow's own database.

They are named here rather than imported: plain rows stay out of the scheduler's session, and
these columns are the same from 2.10 to 3.x, except where a version is named.
"""

from dataclasses import MISSING, fields
from typing import Any

from airflow.utils.sqlalchemy import UtcDateTime
from sqlalchemy import and_, column, table

from pipeledger_airflow.records import DagRun, TaskRow
from pipeledger_airflow.versions import IS_AIRFLOW_2, LOGICAL_DATE, RELEASE


def _table(name: str, *columns: str) -> Any:
    times = ("_at", "_date", "_end", "_updated", "_time", "_dttm", "_after")
    return table(name, *(column(field, UtcDateTime if field.endswith(times) else None) for field in columns))


TASK_COLUMNS = TaskRow._fields[:-1]
DAG_COLUMNS = "dag_id", "owners", "description", "is_paused", "is_active" if IS_AIRFLOW_2 else "is_stale"

# The fields with a default are read from Airflow 3.2.
_RUN_FIELDS = (one.name for one in fields(DagRun) if RELEASE >= (3, 2) or one.default is MISSING)
RUN_COLUMNS = tuple(LOGICAL_DATE if name == "logical_date" else name for name in _RUN_FIELDS)
RUNS = _table("dag_run", *RUN_COLUMNS)
# Only Airflow 3 gives each try an id.
TASKS = _table("task_instance", "id", "dag_id", "run_id", "queue", "queued_dttm", "hostname", *TASK_COLUMNS)
_TRY_KEY = "dag_id", "run_id", "task_id", "map_index", "try_number"
RESCHEDULES = _table("task_reschedule", "ti_id", *_TRY_KEY, "start_date")
IS_POKE_OF_TRY = (
    and_(*(RESCHEDULES.c[name] == TASKS.c[name] for name in _TRY_KEY))
    if IS_AIRFLOW_2
    else RESCHEDULES.c.ti_id == TASKS.c.id
)
HISTORY = _table("task_instance_history", "dag_id", "run_id", *TASK_COLUMNS)
# Only Airflow 3 has bundles and relative paths.
DAGS = _table("dag", *DAG_COLUMNS, "fileloc", "relative_fileloc", "bundle_name", "last_parsed_time")
IMPORT_ERRORS = _table("import_error", "id", "filename", "bundle_name", "stacktrace")
VARIABLES = _table("variable", "key", "val", "is_encrypted")
CONNECTIONS = _table("connection", "conn_id", "password", "is_encrypted", "extra", "is_extra_encrypted")
TAGS = _table("dag_tag", "dag_id", "name")
SERIALIZED = _table("serialized_dag", "dag_id", "dag_hash", "last_updated", "data", "data_compressed")


def with_runs(tasks: Any) -> Any:
    return RUNS.join(tasks, and_(tasks.c.dag_id == RUNS.c.dag_id, tasks.c.run_id == RUNS.c.run_id))
