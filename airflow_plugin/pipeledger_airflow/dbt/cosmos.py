"""Cosmos runs dbt in a temporary folder, so its artifacts are read as soon as each command returns."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from pipeledger.model.times import utc_now
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.node import Node, dbt_of
from pipeledger_airflow.process import recorder

_INVOKERS = ("run_subprocess", "run_dbt_runner")


def runs_locally(task: Any) -> bool:
    """Tell whether Cosmos runs this task's dbt on this host, and not in a container of its own."""
    is_cosmos = any(kind.__module__.startswith("cosmos.") for kind in type(task).__mro__)
    return is_cosmos and all(hasattr(task, name) for name in _INVOKERS)


def watch_cosmos(task: Any, node: Node) -> None:
    for name in _INVOKERS:
        vars(task)[name] = partial(_invoke, getattr(task, name), node)


def _invoke(invoke: Callable[..., Any], node: Node, *arguments: Any, **named: Any) -> Any:
    started_at = utc_now()
    result = invoke(*arguments, **named)
    with never_raises("dbt", recorder):
        from pipeledger.dbt.commands import target_folders

        given = dict(zip(("command", "env", "cwd"), arguments, strict=False)) | named
        variables = {name: str(value) for name, value in given["env"].items()}
        *_, (folder, settings) = target_folders(list(map(str, given["command"])), Path(given["cwd"]), variables).items()
        dbt_of(node).read(folder, started_at, settings)
    return result
