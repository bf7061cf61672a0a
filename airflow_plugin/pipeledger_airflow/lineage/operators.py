"""An operator's own OpenLineage facets. This needs Airflow's OpenLineage provider."""

from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from pipeledger.model.events import Detail
from pipeledger.openlineage.facets import detail_from
from pipeledger_airflow.lineage.collector import Statement
from pipeledger_airflow.lineage.muting import openlineage_muted

# Asked on completion, these download a job's artifacts and return no dataset.
_SLOW_AND_EMPTY = "airflow.providers.dbt.cloud."


def operator_detail(task_instance: Any) -> Detail:
    task = task_instance.task
    lineage = _facets_of(task, task_instance) if find_spec("airflow.providers.openlineage") else None
    if not (lineage and (lineage.inputs or lineage.outputs)):
        return Detail()
    from openlineage.client.serde import Serde

    detail = detail_from(*([Serde.to_dict(item) for item in side] for side in (lineage.inputs, lineage.outputs)))
    if _is_sql(task) and len(detail.outputs) > 1:
        # The provider gives each table that a script writes the edges of them all. Parsing the SQL is more precise.
        inputs = () if find_spec("sqlglot") else None
        outputs = (replace(output, inputs=inputs, column_edges=()) for output in detail.outputs)
        return replace(detail, outputs=tuple(outputs))
    return detail


def own_statements(task: Any) -> list[Statement]:
    """Return an SQL operator's SQL, for a hook that has not reported what it ran."""
    sql = getattr(task, "sql", None) if _is_sql(task) else None
    texts = [sql] if isinstance(sql, str) else sql if isinstance(sql, list) else []
    return [Statement(task.get_db_hook(), text, None, None, None) for text in texts if isinstance(text, str)]


def _facets_of(task: Any, task_instance: Any) -> Any:
    # On completion, an SQL operator would also read the database's query history.
    is_costly = _is_sql(task) or any(kind.__module__.startswith(_SLOW_AND_EMPTY) for kind in type(task).__mro__)
    if hasattr(task, "get_openlineage_facets_on_complete") and not is_costly:
        with openlineage_muted():
            return task.get_openlineage_facets_on_complete(task_instance)
    if hasattr(task, "get_openlineage_facets_on_start"):
        with openlineage_muted():
            return task.get_openlineage_facets_on_start()
    return None


def _is_sql(task: Any) -> bool:
    return any(kind.__name__ == "BaseSQLOperator" for kind in type(task).__mro__)
