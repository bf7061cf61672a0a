"""The pages' forms. A browser sends its cookies with another site's form too, so each must show where it came from."""

import re
from collections.abc import Callable, Iterable
from urllib.parse import urlsplit

from fastapi import HTTPException, Request

#: The only addresses that a page may post to, once its user is signed in.
_FORM_PATH = re.compile(r"/incidents/[^/]+")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def is_form(method: str, path: str) -> bool:
    return method == "POST" and _FORM_PATH.fullmatch(path) is not None


def refuse_other_origins(request: Request, public_urls: Callable[[], Iterable[str | None]]) -> None:
    """Raise unless the browser says that one of our own pages sent this. No page can set these headers."""
    if site := request.headers.get("sec-fetch-site"):
        # Another port or subdomain is "same-site", and is sent our cookies.
        if site == "same-origin":
            return
        raise HTTPException(403, "This form was sent from another site, so nothing was done.")
    # Over plain HTTP to another host, browsers send only the origin. A proxy may have changed the Host header.
    origin = request.headers.get("origin", "")
    scheme = origin.partition("://")[0]
    hosts = (request.headers.get(name, "").partition(",")[0].strip() for name in ("host", "x-forwarded-host"))
    ours = {_origin_of(url) for url in (*(f"{scheme}://{host}" for host in hosts if host), *public_urls()) if url}
    if _origin_of(origin) not in ours - {None}:
        raise HTTPException(
            403,
            "This form was not sent from this server's own pages, so nothing was done. Behind a proxy, pass on the "
            "Host or X-Forwarded-Host header, or set server.public_url. A program should use /api/v1/incidents.",
        )


def _origin_of(url: str) -> str | None:
    try:
        scheme, host, *_ = urlsplit(url.lower())
    except ValueError:
        return None
    return f"{scheme}://{host.removesuffix(_DEFAULT_PORTS[scheme])}" if host and scheme in _DEFAULT_PORTS else None
