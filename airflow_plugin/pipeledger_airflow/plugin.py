"""The plugin that Airflow finds by its entry point."""

from typing import Any

from airflow.plugins_manager import AirflowPlugin

from pipeledger.config.loading import is_disabled
from pipeledger.delivery.task_exit import preload_driver
from pipeledger.recorder.never_raises import never_raises
from pipeledger_airflow import listener
from pipeledger_airflow.lineage.collector import PlaceholderReader
from pipeledger_airflow.process import recorder
from pipeledger_airflow.ui import ui_attributes


class PipeledgerPlugin(AirflowPlugin):
    name = "pipeledger"
    listeners = [] if is_disabled() else [listener]
    hook_lineage_readers: list[Any] = [] if is_disabled() else [PlaceholderReader]

    @classmethod
    def on_load(cls, *args: Any, **kwargs: Any) -> None:
        if cls.listeners:
            for step in (_allow_end_from_trigger, lambda: preload_driver(recorder()), cls._add_ui):
                with never_raises("airflow_plugin", recorder):
                    step()

    @classmethod
    def _add_ui(cls) -> None:
        for name, value in ui_attributes().items():
            setattr(cls, name, value)


def _allow_end_from_trigger() -> None:
    """Hide our listener from Airflow's `has_listeners`.

    Airflow refuses to load a DAG with `end_from_trigger` while there is any listener, which would miss
    that task's end. Our sweep does not miss it, so our listener alone must not stop a DAG from loading.
    """
    from airflow.listeners.listener import ListenerManager

    def has_other_listeners(manager: Any) -> bool:
        return any(plugin is not listener for plugin in manager.pm.get_plugins())

    setattr(ListenerManager, "has_listeners", property(has_other_listeners))  # noqa: B010
