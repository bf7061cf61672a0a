"""Our JSON webhook for http(s) URLs, and Apprise for every other."""

import base64
import urllib.error
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote, urlsplit

from pipeledger.common.http import NoRedirects
from pipeledger.model.errors import PipeledgerError
from pipeledger.model.times import as_utc, utc_now
from pipeledger.model.urls import scheme_of
from pipeledger.monitoring.alerts.apprise_services import notify
from pipeledger.monitoring.alerts.messages import Message

_TIMEOUT_SECONDS = 10
_LONGEST_RETRY_AFTER = timedelta(hours=24)
# With these a receiver turns down one message, and would take the next.
_ABOUT_THE_MESSAGE = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)


@dataclass(frozen=True)
class SendFailure:
    #: In words that never quote the URL.
    reason: str
    #: The fault is the destination's, so its other messages should wait too.
    holds_destination: bool = True
    retry_after: timedelta = timedelta()


def send(url: str, message: Message, recipient: str | None = None) -> SendFailure | None:
    try:
        if scheme_of(url) in ("http", "https"):
            headers = {"Content-Type": "application/json", "Idempotency-Key": message.delivery_id}
            _request(url, message.as_json().encode(), headers, NoRedirects)
        elif status := notify(url, message, recipient):
            return _answered(status, "60" if status == HTTPStatus.TOO_MANY_REQUESTS else None, "service")
        elif status is not None:
            reason = "The service did not accept the message. Check the URL's token and address."
            return SendFailure(reason, holds_destination=recipient is None)
    except Exception as error:
        return _failure(error)
    return None


def ping(url: str) -> SendFailure | None:
    """Tell a dead man's switch that all is well."""
    try:
        _request(url, None, {})
    except Exception as error:
        return _failure(error)
    return None


def _request(url: str, body: bytes | None, headers: dict[str, str], *handlers: Any) -> None:
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    request = urllib.request.Request(parts._replace(netloc=host).geturl(), body, headers | {"User-Agent": "pipeledger"})
    if login:
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(unquote(login).encode()).decode()}")
    urllib.request.build_opener(*handlers).open(request, timeout=_TIMEOUT_SECONDS).close()


def _failure(error: Exception) -> SendFailure:
    if isinstance(error, PipeledgerError):
        return SendFailure(str(error))
    if isinstance(error, urllib.error.HTTPError):
        error.close()
        return _answered(error.code, error.headers.get("Retry-After"), "webhook")
    reason = getattr(error, "reason", error)
    return SendFailure(f"Sending failed: {getattr(reason, 'strerror', None) or type(reason).__name__}.")


def _answered(code: int, retry_after: str | None, who: str) -> SendFailure:
    wait, text = timedelta(), (retry_after or "").strip()
    with suppress(ValueError, OverflowError):
        wait = timedelta(seconds=int(text)) if text.isdecimal() else as_utc(parsedate_to_datetime(text)) - utc_now()
    return SendFailure(
        f"The {who} answered HTTP {code}.", code not in _ABOUT_THE_MESSAGE, min(wait, _LONGEST_RETRY_AFTER)
    )
