"""Finds the artifacts of the dbt that a Bash task or Cosmos runs. Only that task's own operator object is changed."""

from collections.abc import Callable
from typing import Any

from pipeledger.recorder.node import Node
from pipeledger_airflow.dbt.bash import watch_bash
from pipeledger_airflow.dbt.cosmos import runs_locally, watch_cosmos


def watch_dbt(task: Any, node: Node) -> Callable[[], None]:
    """Prepare a task that is about to run. Return what to call at its end."""
    if runs_locally(task):
        watch_cosmos(task, node)
    elif any(kind.__name__ == "BashOperator" for kind in type(task).__mro__):
        return watch_bash(task, node)
    return lambda: None
