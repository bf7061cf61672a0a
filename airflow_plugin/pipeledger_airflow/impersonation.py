"""A listener that lets a task with `run_as_user` find its worker's home, which sudo would change."""

from airflow.listeners import hookimpl

from pipeledger.config.loading import export_worker
from pipeledger.recorder.never_raises import never_raises
from pipeledger_airflow.options import airflow_options
from pipeledger_airflow.process import recorder


@hookimpl
@never_raises("airflow_listener", recorder)
def on_starting(component: object) -> None:
    export_worker(airflow_options())
