"""Renders the templates. They escape every value, and load nothing from another host."""

from base64 import b64encode
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pipeledger.reports.contents import read_contents
from pipeledger.reports.namesakes import Namesake, dataset_namesakes, pipeline_namesakes
from pipeledger.web import stored_token
from pipeledger.web.access import current_user
from pipeledger.web.filters import FILTERS
from pipeledger.web.middleware import POLICY
from pipeledger.web.request_context import RequestContext

#: The static files, with their media types. Every page loads them all, in this order.
ASSETS = {
    "style.css": "text/css",
    "detail.css": "text/css",
    "incidents.css": "text/css",
    "lineage.css": "text/css",
    "report.css": "text/css",
    "pages.js": "text/javascript",
    "lineage.js": "text/javascript",
    "framed.js": "text/javascript",
    "incidents.js": "text/javascript",
    stored_token.SCRIPT: "text/javascript",
}
_TEMPLATES = Environment(
    loader=PackageLoader("pipeledger.web"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=lambda value: "\N{EN DASH}" if value is None else value,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters.update(FILTERS)


def page(context: RequestContext, template: str, **values: Any) -> HTMLResponse:
    shared = {
        "context": context,
        "now": context.now,
        "link": context.link,
        "here": context.here,
        "difference": _difference_finder(context),
        "user": current_user(context.request),
        "contents": context.read(lambda connection: read_contents(connection, context.allowed, context.within)),
        "assets": [name for name in ASSETS if name != stored_token.SCRIPT],
        "assets_version": _digest(*ASSETS).hex()[:12],
        "token_cookie": stored_token.COOKIE if context.request.app.state.stores_token else None,
    }
    return HTMLResponse(_TEMPLATES.get_template(template).render(shared | values))


def bare_page(request: Request, template: str, status: int = 200, script: str = "", **values: Any) -> HTMLResponse:
    """Render a page that needs neither the store nor a second request, so it works before signing in.

    `script` names a static file for the template to inline.
    """
    shared = {"root": request.scope.get("root_path", ""), "style": Markup(asset("style.css").decode())}
    policy = POLICY.replace("style-src 'self'", f"style-src {_hash_source('style.css')}")
    if script:
        shared["script"] = Markup(asset(script).decode())
        policy = policy.replace("script-src 'self'", f"script-src {_hash_source(script)}")
    html = _TEMPLATES.get_template(template).render(shared | values)
    return HTMLResponse(html, status, {"Content-Security-Policy": policy})


@cache
def asset(name: str) -> bytes:
    return (Path(__file__).with_name("static") / name).read_text("utf-8").encode()


def _difference_finder(context: RequestContext) -> Callable[[str, str], str]:
    """Return a function of a subject's type and key: what tells it from others of its name, if there are any."""
    within = replace(context.allowed, environment=context.env)
    readers = {"pipeline": pipeline_namesakes, "dataset": dataset_namesakes}

    @cache
    def namesakes(kind: str) -> dict[str, Namesake]:
        return context.read(partial(readers[kind], within=within)) if kind in readers else {}

    return lambda kind, key: found.difference if (found := namesakes(kind).get(key)) else ""


def _hash_source(name: str) -> str:
    return f"'sha256-{b64encode(_digest(name)).decode()}'"


@cache
def _digest(*names: str) -> bytes:
    return sha256(b"".join(map(asset, names))).digest()
