"""Gathers a task's lineage from every source. For a task that has none, nothing is imported and no thread starts."""

from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from importlib import import_module
from typing import Any

from pipeledger.common.threads import BackgroundCall
from pipeledger.model.events import Detail
from pipeledger.recorder.never_raises import never_raises
from pipeledger_airflow.dbt.cosmos import runs_locally
from pipeledger_airflow.lineage.assets import declared_detail, hook_detail
from pipeledger_airflow.lineage.collector import take_hook_lineage
from pipeledger_airflow.options import read_option
from pipeledger_airflow.process import recorder

_DEFAULT_SECONDS = 5.0
_SQL_READERS = (
    "airflow.providers.openlineage.extractors",
    "airflow.providers.openlineage.sqlparser",
    "pipeledger.openlineage.sql",
    "pipeledger_airflow.lineage.operators",
    "pipeledger_airflow.lineage.statements",
)


def capture(task_instance: Any, has_succeeded: bool) -> list[Detail]:
    """Return the lineage from each source, the most trusted last. A source that fails does not affect the others."""
    task, found = task_instance.task, []
    # dbt's artifacts say it better. Cosmos gives documented columns as a schema, and its own files as inputs.
    is_cosmos = runs_locally(task)
    with _never_raises():
        found.append(_dependencies(task))
    with _never_raises():
        collected = take_hook_lineage()
        found.append(Detail() if is_cosmos else hook_detail(collected.inputs, collected.outputs))
        if has_succeeded and not is_cosmos and (collected.statements or _has_facets(task)):
            found += _with_timeout(partial(_read_sql_lineage, task_instance, collected.statements))
    with _never_raises():
        found.append(declared_detail(task_instance, skip_aliases=is_cosmos))
    return [detail for detail in found if detail]


def load_sql_readers() -> None:
    """Import the SQL parsers. That is most of SQL lineage's cost, so a process that forks tasks does it once."""
    for name in _SQL_READERS if _seconds_allowed() > 0 else ():
        with suppress(ImportError):
            import_module(name)


def _seconds_allowed() -> float:
    return float(read_option("lineage_timeout") or _DEFAULT_SECONDS)


def _never_raises() -> Any:
    return never_raises("airflow_lineage", recorder)


def _dependencies(task: Any) -> Detail:
    kinds = {kind.__name__ for kind in type(task).__mro__}
    waits_for = [task.external_dag_id] if "ExternalTaskSensor" in kinds else []
    triggers = [task.trigger_dag_id] if "TriggerDagRunOperator" in kinds else []
    return Detail(waits_for=tuple(name for name in waits_for if name != task.dag_id), triggers=tuple(triggers))


def _has_facets(task: Any) -> bool:
    return any(hasattr(task, f"get_openlineage_facets_on_{moment}") for moment in ("start", "complete"))


def _read_sql_lineage(task_instance: Any, statements: Any, keep: Callable[[Detail], None]) -> None:
    from pipeledger_airflow.lineage.operators import operator_detail, own_statements
    from pipeledger_airflow.lineage.statements import statement_details

    from_operator = Detail()
    with _never_raises():
        from_operator = operator_detail(task_instance)
        keep(from_operator)
    with _never_raises():
        for detail in statement_details(own_statements(task_instance.task, statements), from_operator):
            keep(detail)


def _with_timeout(work: Callable[[Callable[[Detail], None]], None]) -> list[Detail]:
    """Run `work` in a thread, since a database may hang, and return what it has found by the time-out."""
    # A thread also has its own scoped session, so the task's stays open.
    seconds = _seconds_allowed()
    found: list[Detail] = []
    if seconds > 0:
        call = BackgroundCall(partial(copy_context().run, work, found.append), "pipeledger-lineage")
        if call.wait(seconds):
            with _never_raises():
                call.result()
        else:
            problem = f"A task's SQL lineage took over {seconds:g} s, and was left out."
            recorder().warn("airflow_lineage", f"{problem} Raise [pipeledger] lineage_timeout to keep it.")
    return list(found)
