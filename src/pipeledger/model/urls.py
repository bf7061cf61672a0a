"""Labels for store and alert URLs, with their secrets removed."""

import re
from urllib.parse import unquote

from pipeledger.model.redaction import MASK, Redactor

_SHORTEST_SECRET = 4
_PASSWORD = re.compile(r"(://[^:/]*):(.*)@")


def scheme_of(url: str) -> str:
    """Return the scheme without its driver: postgresql for postgresql+psycopg2://…"""
    scheme = re.match(r"([A-Za-z][A-Za-z0-9]*)(?:\+\w+)?://", url)
    return scheme[1].lower() if scheme else ""


def store_label(url: str) -> str:
    return Redactor().name(_PASSWORD.sub(rf"\1:{MASK}@", url))


def destination_label(url: str) -> str:
    """Name an alert destination. In an Apprise URL even the host can be a token."""
    scheme = scheme_of(url)
    if scheme not in ("http", "https"):
        return f"{scheme}://{MASK}"
    authority = re.split(r"[/?#]", url.rpartition("@")[2].split("://", 1)[-1])[0]
    return f"{scheme}://{authority}" if "@" not in url.partition("?")[2] else f"{scheme}://{MASK}"


def hide_password(text: str, url: str) -> str:
    """Remove a store URL's password from a driver's message, which may quote it or pieces of it."""
    login = _PASSWORD.search(url)
    if login is None:
        return text
    pieces = {login[2], unquote(login[2]), *re.split(r"[@/:]", login[2])}
    for piece in sorted(pieces, key=len, reverse=True):
        if len(piece) >= _SHORTEST_SECRET:
            text = text.replace(piece, MASK)
    return text
