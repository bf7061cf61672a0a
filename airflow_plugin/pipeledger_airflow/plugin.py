"""The plugin that Airflow finds by its entry point."""

from functools import cache
from importlib import import_module
from typing import Any

from airflow.plugins_manager import AirflowPlugin

from pipeledger.config.loading import is_disabled
from pipeledger.delivery.task_exit import preload_driver
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.recorder import logger
from pipeledger_airflow.lineage.collector import PlaceholderReader
from pipeledger_airflow.process import recorder
from pipeledger_airflow.ui import ui_attributes
from pipeledger_airflow.versions import UNSUPPORTED

# Airflow stops at a hook whose arguments it does not know, so an unsupported one is given none.
_LISTENERS = () if is_disabled() or UNSUPPORTED else ("listener", "impersonation")


class PipeledgerPlugin(AirflowPlugin):
    name = "pipeledger"
    listeners = [import_module(f"pipeledger_airflow.{name}") for name in _LISTENERS]  # noqa: RUF012
    hook_lineage_readers: list[Any] = [PlaceholderReader] if _LISTENERS else []

    @classmethod
    def on_load(cls, *args: Any, **kwargs: Any) -> None:
        if cls.listeners:
            for step in (_allow_end_from_trigger, lambda: preload_driver(recorder()), cls._add_ui):
                with never_raises("airflow_plugin", recorder):
                    step()
        elif not is_disabled():
            _warn_of_version()

    @classmethod
    def _add_ui(cls) -> None:
        for name, value in ui_attributes().items():
            setattr(cls, name, value)


@cache
def _warn_of_version() -> None:
    logger.warning("pipeledger: %s", UNSUPPORTED)


def _allow_end_from_trigger() -> None:
    """Hide our listeners from Airflow's `has_listeners`.

    Airflow refuses to load a DAG with `end_from_trigger` while there is any listener, which would miss
    that task's end. Our sweep does not miss it, so ours alone must not stop a DAG from loading.
    """
    from airflow.listeners.listener import ListenerManager

    def has_other_listeners(manager: Any) -> bool:
        return any(plugin not in PipeledgerPlugin.listeners for plugin in manager.pm.get_plugins())

    setattr(ListenerManager, "has_listeners", property(has_other_listeners))  # noqa: B010
