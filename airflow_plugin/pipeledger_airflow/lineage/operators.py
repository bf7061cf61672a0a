"""An operator's own OpenLineage facets. This needs Airflow's OpenLineage provider."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from pipeledger.model.events import Detail
from pipeledger.model.ids import DatasetId
from pipeledger.openlineage.facets import detail_from
from pipeledger_airflow.lineage.collector import Statement
from pipeledger_airflow.lineage.muting import openlineage_muted
from pipeledger_airflow.lineage.statements import Script, scripts_of

# Asked on completion, these download a job's artifacts and return no dataset.
_SLOW_AND_EMPTY = "airflow.providers.dbt.cloud."


def operator_detail(task_instance: Any) -> Detail:
    task = task_instance.task
    lineage = _facets_of(task, task_instance) if find_spec("airflow.providers.openlineage") else None
    if not (lineage and (lineage.inputs or lineage.outputs)):
        return Detail()
    from openlineage.client.serde import Serde

    detail = detail_from(*([Serde.to_dict(item) for item in side] for side in (lineage.inputs, lineage.outputs)))
    if not _is_sql(task):
        return detail
    if scripts := scripts_of(own_statements(task)) if find_spec("sqlglot") else []:
        return _beside_our_reading(detail, scripts[0])
    if len(detail.outputs) > 1:  # the provider gives each table that a script writes the columns of them all
        return replace(detail, outputs=tuple(replace(output, column_edges=()) for output in detail.outputs))
    return detail


def own_statements(task: Any, reported: Sequence[Statement] = ()) -> Sequence[Statement]:
    """Return what an SQL operator ran, in order, with any row counts that its hook has reported.

    Airflow's collector keeps a repeated statement only in its first place, and none past a limit.
    """
    sql = getattr(task, "sql", None) if _is_sql(task) else None
    texts = [
        text
        for text in ([sql] if isinstance(sql, str) else sql if isinstance(sql, list) else [])
        if isinstance(text, str)
    ]
    if not (texts and reported):
        return reported or [Statement(task.get_db_hook(), text, None, None, None) for text in texts]
    first = reported[0]
    if isinstance(sql, str) and _bare(first.sql) != _bare(sql) and hasattr(first.hook, "split_sql_string"):
        texts = first.hook.split_sql_string(sql)
    ran, seen = {_bare(text) for text in texts}, {_bare(one.sql) for one in reported}
    if not seen <= ran:
        return reported
    rows = Counter[str]()
    for one in reported:
        if one.rows is not None and seen == ran:  # part of a count is no count
            rows[_bare(one.sql)] += one.rows
    return [replace(first, sql=text, rows=rows.pop(_bare(text), None)) for text in texts]


def _bare(sql: str) -> str:
    return sql.strip().rstrip(";").rstrip()


def _beside_our_reading(detail: Detail, script: Script) -> Detail:
    """Keep what the provider knows and the SQL does not say: schemas, and tables that we have not placed.

    Its parser takes a temporary table or a CTE for a dataset, and a DROP or a TRUNCATE for a write.
    """
    reading = script.read()
    text = " ".join(statement.sql for statement in script.statements).lower()
    written = {one.dataset.name.lower(): one.dataset for one in reading.detail.outputs if one.kind == "write"}
    names = {*written, *(one.name.lower() for one in reading.detail.inputs)}
    # With no default schema we cannot complete a name, while the provider asks the database.
    dots = {} if script.database.schema else {name.rpartition(".")[2]: name.count(".") for name in names}

    def is_extra(dataset: DatasetId) -> bool:
        table = dataset.name.rpartition(".")[2].lower()
        if table in reading.names:
            return table in dots and dataset.name.count(".") > dots[table]
        return bool(reading.unparsed) or table not in text

    inputs, outputs = tuple(filter(is_extra, detail.inputs)), []
    for output in detail.outputs:
        ours = written.get(output.dataset.name.lower())
        if ours or is_extra(output.dataset):
            sources = inputs if len(detail.outputs) == 1 else ()
            outputs.append(replace(output, dataset=ours or output.dataset, inputs=sources, column_edges=()))
    kept = {*inputs, *(output.dataset for output in outputs)}
    return Detail(inputs, tuple(outputs), aliases=tuple(one for one in detail.aliases if one.dataset in kept))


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
