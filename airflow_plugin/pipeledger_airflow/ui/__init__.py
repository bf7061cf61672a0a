"""The pages inside Airflow's own UI, behind its login."""

import sys
from importlib.util import find_spec
from typing import Any

from pipeledger_airflow.versions import IS_AIRFLOW_2

PREFIX = "/pipeledger"


def ui_attributes() -> dict[str, Any]:
    """Return the plugin's UI attributes. Only a web server imports the pages."""
    if IS_AIRFLOW_2:
        if "airflow.www.app" not in sys.modules and "webserver" not in sys.argv:
            return {}
        from pipeledger_airflow.ui.status_view import menu_entry

        return {"appbuilder_views": [menu_entry()]}
    if not all(map(find_spec, ("itsdangerous", "jinja2"))):
        return {}
    # The address is relative, since Airflow may be served under a path.
    view = {"name": "Pipeledger", "href": f"{PREFIX.lstrip('/')}/", "destination": "nav", "url_route": "pipeledger"}
    return {
        "fastapi_apps": [{"name": "pipeledger", "app": _LazyPages(), "url_prefix": PREFIX}],
        "external_views": [view],
    }


class _LazyPages:
    def __init__(self) -> None:
        self._app: Any = None

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if self._app is None:
            from pipeledger_airflow.ui.pages import build_pages

            self._app = build_pages()
        await self._app(scope, receive, send)
