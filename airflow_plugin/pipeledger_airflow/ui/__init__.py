"""The pages inside Airflow's own UI, behind its login."""

import sys
from importlib.util import find_spec
from typing import Any

from airflow.configuration import conf

from pipeledger_airflow.versions import IS_AIRFLOW_2, RELEASE

PREFIX = "/pipeledger"
_FAB = "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager"


def ui_attributes() -> dict[str, Any]:
    """Return the plugin's UI attributes. Only a web server imports the pages."""
    if IS_AIRFLOW_2:
        if "airflow.www.app" not in sys.modules and "webserver" not in sys.argv:
            return {}
        from pipeledger_airflow.ui.earlier_tries import blueprint
        from pipeledger_airflow.ui.status_view import menu_entry

        return {"appbuilder_views": [menu_entry()], "flask_blueprints": [blueprint()]}
    if not all(map(find_spec, ("itsdangerous", "jinja2"))):
        return {}
    # The address is relative, since Airflow may be served under a path.
    link = {"name": "Pipeledger", "href": f"{PREFIX.lstrip('/')}/"}
    apps = [{"name": "pipeledger", "app": _LazyPages(), "url_prefix": PREFIX}]
    if RELEASE < (3, 1):
        # Its only menu entries are Flask's, and with one of those its server does not start without FAB.
        has_fab = conf.get("core", "auth_manager", fallback="") == _FAB
        return {"fastapi_apps": apps, "appbuilder_menu_items": [link] if has_fab else []}
    tab = {"href": f"{link['href']}dag?dag_id={{DAG_ID}}", "destination": "dag", "url_route": "pipeledger-dag"}
    return {
        "fastapi_apps": apps,
        "external_views": [link | {"destination": "nav", "url_route": "pipeledger"}, link | tab],
    }


class _LazyPages:
    def __init__(self) -> None:
        self._app: Any = None

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if self._app is None:
            from pipeledger_airflow.ui.pages import build_pages

            self._app = build_pages()
        await self._app(scope, receive, send)
