"""The HTTP client, for webhooks, providers and `pipeledger serve`. Its errors never quote a URL or a header."""

import base64
import string
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from email.message import Message
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from ipaddress import ip_address, ip_network
from ssl import SSLContext
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote, urlsplit
from urllib.request import HTTPRedirectHandler, HTTPSHandler, ProxyHandler, Request, build_opener, getproxies

from pipeledger.model.times import as_utc, utc_now


class UnreachableError(Exception):
    """No whole response arrived. The message is the reason, such as "Connection refused"."""


@dataclass(frozen=True)
class Response:
    status: int
    headers: Message
    body: bytes

    @property
    def is_ok(self) -> bool:
        return 200 <= self.status < 300


def retry_after(header: str | None) -> timedelta:
    """Return the wait that a Retry-After header asks for, in seconds or as a date. An unreadable one asks for none."""
    text = (header or "").strip()
    with suppress(ValueError, OverflowError):
        return timedelta(seconds=int(text)) if text.isdecimal() else as_utc(parsedate_to_datetime(text)) - utc_now()
    return timedelta()


class _RedirectOnlyGets(HTTPRedirectHandler):
    """A redirected POST would take its token elsewhere, and turn into a GET that seems to succeed."""

    def redirect_request(self, request: Request, *details: Any) -> Request | None:
        return super().redirect_request(request, *details) if request.data is None else None


class _Proxies(ProxyHandler):
    """urllib matches NO_PROXY by name alone, and clusters list address ranges there."""

    def proxy_open(self, request: Request, proxy: str, type: str) -> Any:
        for entry in getproxies().get("no", "").split(","):
            with suppress(ValueError):
                if ip_address(urlsplit(request.full_url).hostname or "") in ip_network(entry.strip(), strict=False):
                    return None
        return super().proxy_open(request, proxy, type)


class HttpClient:
    def __init__(self, timeout: float, *, tls: SSLContext | None = None, reads_body: bool = True) -> None:
        self._timeout, self._reads_body = timeout, reads_body
        self._opener = build_opener(_Proxies, _RedirectOnlyGets, HTTPSHandler(context=tls))

    def request(self, url: str, body: bytes | None = None, headers: Mapping[str, str] = {}) -> Response:
        """POST the body, or GET without one. A login in the URL is sent as basic authentication."""
        try:
            try:
                reply = self._opener.open(_request(url, body, headers), timeout=self._timeout)
            except HTTPError as error:
                reply = error
            with reply:
                return Response(reply.status, reply.headers, reply.read() if self._reads_body else b"")
        except (OSError, HTTPException, ValueError) as error:
            reason = error.reason if isinstance(error, URLError) else error
            raise UnreachableError(getattr(reason, "strerror", None) or type(reason).__name__) from None


def _request(url: str, body: bytes | None, headers: Mapping[str, str]) -> Request:
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    path, query = (quote(part, safe=string.punctuation) for part in (parts.path, parts.query))
    address = parts._replace(netloc=host, path=path, query=query).geturl()
    request = Request(address, body, {"User-Agent": "pipeledger", **headers})
    if login:
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(unquote(login).encode()).decode()}")
    return request
