"""Airflow 2: a status page of the DAGs that a user may read."""

from functools import partial
from importlib import import_module
from typing import Any

from pipeledger.model import formatting
from pipeledger.model.errors import PipeledgerError
from pipeledger_airflow.process import open_channel

_PAGE = """
{% extends base_template %}
{% block content %}
<h2>Pipeledger</h2>
{% if problem %}<div class="alert alert-warning">{{ problem }}</div>{% endif %}
<table class="table table-striped" id="pipeledger">
  <tr><th>State</th><th>DAG</th><th>Last run</th><th>Success, 7 days</th>
    <th>SLA</th><th>Due</th><th>Owner</th><th>Error</th></tr>
  {% for row in pipelines %}
  <tr class="{{ 'danger' if row.state in ('BREACHED', 'FAILED') else '' }}">
    <td>{{ row.state }}</td>
    <td><a href="{{ url_for('Airflow.grid', dag_id=row.pipeline_name) }}">{{ row.pipeline_name }}</a></td>
    <td>{{ ago(row.last_run_at) or 'never' }}</td>
    <td>{{ percent(row.success_rate_7d) or '' }}</td><td>{{ row.sla.promise if row.sla else '' }}</td>
    <td>{{ ago(row.sla.due_at) if row.sla else '' }}</td><td>{{ row.owner or '' }}</td>
    <td style="white-space: pre-wrap">{{ row.error_summary or '' }}</td>
  </tr>
  {% endfor %}
</table>
<p>For history, lineage and causes, run <code>pipeledger serve</code>.</p>
{% endblock %}
"""


def menu_entry() -> dict[str, Any]:
    # Airflow 3 has none of these modules.
    builder, auth = import_module("flask_appbuilder"), import_module("airflow.www.auth")
    guarded = builder.expose("/")(auth.has_access_view()(index))
    members = {"route_base": "/pipeledger", "default_view": "index", "index": guarded}
    permissions = {"class_permission_name": "Website", "base_permissions": ["can_read"]}
    view = type("Pipeledger", (builder.BaseView,), members | permissions)
    return {"name": "Pipeledger", "category": "Browse", "view": view()}


def index(view: Any) -> Any:
    from pipeledger.delivery.dag_status import dag_statuses
    from pipeledger.model.times import utc_now

    manager = import_module("airflow.www.extensions.init_auth_manager").get_auth_manager()
    pipelines, problem, now = [], None, utc_now()
    try:
        with open_channel("existing") as channel:
            dag_ids = manager.get_permitted_dag_ids(methods=["GET"], user=manager.get_user())
            pipelines = dag_statuses(channel, dag_ids, now)
    except PipeledgerError as error:
        problem = str(error)
    layout = {"base_template": view.appbuilder.base_template, "appbuilder": view.appbuilder}
    filters = {"ago": partial(formatting.ago, now=now), "percent": formatting.percent}
    render = import_module("flask").render_template_string
    return render(_PAGE, pipelines=pipelines, problem=problem, **layout, **filters)
