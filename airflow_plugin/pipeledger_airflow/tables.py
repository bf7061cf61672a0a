"""The tables of Airflow's own database.

They are named here rather than imported: plain rows stay out of the scheduler's session, and
these columns are the same from 2.10 to 3.x, except where a version is named.
"""

from dataclasses import MISSING, fields
from typing import Any

from airflow.utils import sqlalchemy as airflow_types
from sqlalchemy import and_, column, null, table, true

from pipeledger_airflow.records import DagRun, TaskRow
from pipeledger_airflow.regions import Region
from pipeledger_airflow.versions import HAS_REGIONS, IS_AIRFLOW_2, LOGICAL_DATE, RELEASE


def _table(name: str, *columns: str) -> Any:
    return table(name, *(column(field, _type(name, field)) for field in columns))


def _type(name: str, field: str) -> Any:
    if field.endswith(("_at", "_date", "_end", "_updated", "_time", "_dttm", "_after")):
        return airflow_types.UtcDateTime
    is_region = field.endswith("region_id") or (name, field) == ("dynamic_region", "id")
    return getattr(airflow_types, "CompactUUID", None) if is_region else None


_INDEX = "region_index" if HAS_REGIONS else "map_index"
TASK_COLUMNS = tuple(_INDEX if name == "map_index" else name for name in TaskRow._fields[:-2])
DAG_COLUMNS = "dag_id", "owners", "description", "is_paused", "is_active" if IS_AIRFLOW_2 else "is_stale"

# The fields with a default are read from Airflow 3.2.
_RUN_FIELDS = (one.name for one in fields(DagRun) if RELEASE >= (3, 2) or one.default is MISSING)
RUN_COLUMNS = tuple(LOGICAL_DATE if name == "logical_date" else name for name in _RUN_FIELDS)
RUNS = _table("dag_run", *RUN_COLUMNS)
# Only Airflow 3 gives each try an id.
_OF_TASK = "id", "dag_id", "run_id", "queue", "queued_dttm", "hostname"
_WITH_REGIONS = "region_id", "working_set", "scheduled_dttm", "operator"
TASKS = _table("task_instance", *_OF_TASK, *TASK_COLUMNS, *_WITH_REGIONS)
#: In a loop's region, this counts passes.
TASK_INDEX = TASKS.c[_INDEX]
TASK_REGION: Any = TASKS.c.region_id if HAS_REGIONS else null()
IS_CURRENT_TRY = TASKS.c.working_set == true() if HAS_REGIONS else true()
REGIONS = _table("dynamic_region", "id", "dag_id", "run_id", *Region._fields)
_TRY_KEY = "dag_id", "run_id", "task_id", "map_index", "try_number"
RESCHEDULES = _table("task_reschedule", "ti_id", *_TRY_KEY, "start_date")
IS_POKE_OF_TRY = (
    and_(*(RESCHEDULES.c[name] == TASKS.c[name] for name in _TRY_KEY))
    if IS_AIRFLOW_2
    else RESCHEDULES.c.ti_id == TASKS.c.id
)
# Before Airflow 3.4.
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
