"""The HTTP client, for webhooks, providers and `pipeledger serve`. Its errors never quote a URL or a header."""

import base64
import json
import re
import string
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from email.message import Message
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from ipaddress import ip_address, ip_network
from socket import gaierror
from ssl import SSLCertVerificationError, SSLContext, SSLError
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit
from urllib.request import HTTPRedirectHandler, HTTPSHandler, ProxyHandler, Request, build_opener, getproxies

from pipeledger.model.times import as_utc, utc_now

# OpenSSL's words for these quote the host.
_NAME_MISMATCHES = (62, 64)
_PROXY_REFUSAL = re.compile(r"Tunnel connection failed: (\d{3})")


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


def value_in(response: Response, *path: str, default: object = None) -> Any:
    """Return a value of a JSON answer, or `default`. A proxy on the way may have answered with anything."""
    try:
        found = json.loads(response.body)
        for name in path:
            found = found[name]
    except (ValueError, LookupError, TypeError):
        return default
    return found


def retry_after(header: str | None) -> timedelta:
    """Return the wait that a Retry-After header asks for, in seconds or as a date. An unreadable one asks for none."""
    text = (header or "").strip()
    with suppress(ValueError, OverflowError):
        return timedelta(seconds=int(text)) if text.isdecimal() else as_utc(parsedate_to_datetime(text)) - utc_now()
    return timedelta()


def reason_for(error: BaseException, *, is_proxied: bool = False) -> str:
    """Say why a connection failed. Libraries wrap the cause in errors that quote the URL, so none of those is shown."""
    causes = list(_causes(error))
    if refusal := next(filter(None, (_PROXY_REFUSAL.match(str(one)) for one in causes)), None):
        return f"The proxy answered HTTP {refusal[1]}"
    cause = next((one for one in causes if _is_from_network(one)), causes[-1])
    if isinstance(cause, SSLCertVerificationError):
        why = "it is for another host" if cause.verify_code in _NAME_MISMATCHES else cause.verify_message
        return f"TLS certificate verify failed ({why})"
    if isinstance(cause, SSLError):
        return f"TLS failed ({(getattr(cause, 'reason', None) or type(cause).__name__).replace('_', ' ').lower()})"
    reason = (getattr(cause, "strerror", None) if _is_from_network(cause) else None) or type(cause).__name__
    reason = f"DNS lookup failed ({reason})" if isinstance(cause, gaierror) else reason
    # A client that has a proxy looks up and connects to nothing else.
    is_proxys = is_proxied and isinstance(cause, gaierror | ConnectionRefusedError)
    is_proxys |= any(type(one).__name__ == "ProxyError" for one in causes)
    return f"The proxy cannot be reached: {reason}" if is_proxys else reason


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        inner = (getattr(error, "reason", None), error.__cause__, *error.args, error.__context__)
        error = next((one for one in inner if isinstance(one, BaseException)), None)


def _is_from_network(error: BaseException) -> bool:
    # The errors of requests and smtplib are OSErrors too.
    return isinstance(error, OSError) and type(error).__module__ in ("builtins", "socket", "ssl", "http.client")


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

    def request(
        self, url: str, body: bytes | None = None, headers: Mapping[str, str] = {}, *, method: str | None = None
    ) -> Response:
        """POST the body, or GET without one. A login in the URL is sent as basic authentication."""
        request = None
        try:
            request = _request(url, body, headers, method)
            try:
                reply = self._opener.open(request, timeout=self._timeout)
            except HTTPError as error:
                reply = error
            with reply:
                return Response(reply.status, reply.headers, reply.read() if self._reads_body else b"")
        except (OSError, HTTPException, ValueError) as error:
            # urllib puts a proxy in the place of the request's host.
            is_proxied = request is not None and request.host != unquote(urlsplit(request.full_url).netloc)
            raise UnreachableError(reason_for(error, is_proxied=is_proxied)) from None


def _request(url: str, body: bytes | None, headers: Mapping[str, str], method: str | None) -> Request:
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    path, query = (quote(part, safe=string.punctuation) for part in (parts.path, parts.query))
    address = parts._replace(netloc=host, path=path, query=query).geturl()
    request = Request(address, body, {"User-Agent": "pipeledger", **headers}, method=method)
    if login:
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(unquote(login).encode()).decode()}")
    return request
