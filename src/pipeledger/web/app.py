"""Builds the FastAPI apps, for the server and for Airflow's UI."""

from collections.abc import Callable
from importlib.metadata import version

from fastapi import FastAPI

from pipeledger.delivery.channel import Channel
from pipeledger.web import errors
from pipeledger.web.access import Guard, require_scope
from pipeledger.web.api import control, incidents, intake, metrics, reports, worker
from pipeledger.web.middleware import RequestGuard
from pipeledger.web.pages import (
    alerts,
    assets,
    dag,
    dataset,
    datasets,
    lineage,
    overview,
    pipeline,
    pipelines,
    processes,
    report,
    runs,
    search,
    sign_in,
    teams,
)
from pipeledger.web.pages import incidents as incident_pages
from pipeledger.web.tokens import TokenGuard

_PAGES = (
    overview,
    incident_pages,
    pipelines,
    pipeline,
    runs,
    datasets,
    dataset,
    lineage,
    alerts,
    report,
    processes,
    teams,
    search,
    assets,
)
#: Each router with the scope that it requires.
_ROUTERS = (
    (reports.router, "read"),
    (incidents.reading, "read"),
    (incidents.responding, "respond"),
    (metrics.router, "read"),
    (intake.router, "ingest"),
    (worker.router, "worker"),
    (control.router, "control"),
)


def pages_app(
    channel: Callable[[], Channel],
    guard: Guard,
    sign_in_url: str,
    *,
    stores_token: bool = False,
    host_url: str | None = None,
) -> FastAPI:
    """Build an app with only the pages, to mount behind another application's login.

    `stores_token` says that the application keeps its token in the browser's storage. `host_url` is its address.
    """
    app = FastAPI(openapi_url=None)
    _add_pages(app, channel, guard, sign_in_url, open_paths=(), host_url=host_url)
    app.state.stores_token = stores_token
    app.include_router(dag.router, dependencies=[require_scope("read")])
    return app


def server_app(channel: Callable[[], Channel], guard: TokenGuard, root_path: str = "") -> FastAPI:
    # The interactive documentation would load its scripts from another host.
    app = FastAPI(
        title="pipeledger",
        version=version("pipeledger"),
        openapi_url="/api/v1/openapi.json",
        docs_url=None,
        redoc_url=None,
    )
    app.state.guard, app.state.intake = guard, intake.Intake(channel)
    _add_pages(app, channel, guard, root_path + sign_in.PATH, open_paths=("/healthz", sign_in.PATH))
    app.include_router(sign_in.router, include_in_schema=False)
    for router, scope in _ROUTERS:
        app.include_router(router, dependencies=[require_scope(scope)])

    @app.get("/healthz", tags=["Operations"])
    async def health() -> dict[str, str]:
        """The server is up. It stays so through an outage of the store, and keeps events until that ends."""
        return {"status": "ok"}

    return app


def _add_pages(
    app: FastAPI,
    channel: Callable[[], Channel],
    guard: Guard,
    sign_in_url: str,
    open_paths: tuple[str, ...],
    host_url: str | None = None,
) -> None:
    app.state.channel, app.state.sign_in_url = channel, sign_in_url
    app.state.stores_token = False
    app.state.public_urls = lambda: (host_url, channel().recorder.settings.file.public_url)
    app.add_middleware(RequestGuard, guard=guard, open_paths=open_paths, on_error=errors.error_response)
    for kind in errors.EXPECTED:
        app.add_exception_handler(kind, errors.error_response)
    for page in _PAGES:
        app.include_router(page.router, dependencies=[require_scope("read")], include_in_schema=False)
