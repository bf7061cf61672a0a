"""Airflow 2: opens the log of the try that a link names. Its grid cannot be told which to open."""

from importlib import import_module
from typing import Any
from urllib.parse import quote, urlencode

from pipeledger.recorder.never_raises import never_raises
from pipeledger_airflow.process import recorder


def blueprint() -> Any:
    # Airflow 3 may have no Flask.
    routes = import_module("flask").Blueprint("pipeledger_tries", __name__)
    routes.before_app_request(_open_named_try)
    return routes


@never_raises("airflow_ui", recorder)
def _open_named_try() -> Any:
    flask = import_module("flask")
    request = flask.request
    if request.endpoint != "Airflow.grid" or not {"dag_run_id", "task_id", "try_number"} <= request.args.keys():
        return None
    dag_id, run_id, task_id = request.view_args["dag_id"], request.args["dag_run_id"], request.args["task_id"]
    if not _may_read(dag_id):
        return None
    wanted, index = request.args.get("try_number", 0, type=int), request.args.get("map_index", -1, type=int)
    task = import_module("airflow.models.taskinstance").TaskInstance.get_task_instance(dag_id, run_id, task_id, index)
    if task is not None and wanted == task.try_number > 1:
        # For a mapped task the grid may open the first try. This page opens the last.
        [run] = import_module("airflow.models.dagrun").DagRun.find(dag_id=dag_id, run_id=run_id)
        names = {"dag_id": dag_id, "task_id": task_id, "map_index": index}
        return flask.redirect(flask.url_for("Airflow.log", **names, execution_date=run.execution_date.isoformat()))
    if task is None or not 0 < wanted < task.try_number:
        # The grid would keep the parameter while the user moves on to other tasks.
        query = urlencode({name: value for name, value in request.args.items() if name != "try_number"})
        return flask.redirect(f"{flask.url_for('Airflow.grid', dag_id=dag_id)}?{query}")
    log = quote(f"/api/v1/dags/{dag_id}/dagRuns/{run_id}/taskInstances/{task_id}/logs/{wanted}")
    mapped = f"&map_index={index}" if index >= 0 else ""
    return flask.redirect(f"{request.script_root}{log}?full_content=true{mapped}")


def _may_read(dag_id: str) -> bool:
    manager = import_module("airflow.www.extensions.init_auth_manager").get_auth_manager()
    details = import_module("airflow.auth.managers.models.resource_details").DagDetails(id=dag_id)
    return bool(manager.is_logged_in() and manager.is_authorized_dag(method="GET", details=details))
