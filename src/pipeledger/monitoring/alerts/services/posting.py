"""Posts JSON to a service, and turns what goes wrong into a SendError."""

import json
from collections.abc import Mapping
from datetime import timedelta
from email.message import Message
from http import HTTPStatus
from typing import Any

from pipeledger.common.http import HttpClient, Response, UnreachableError, reason_for, retry_after
from pipeledger.monitoring.alerts.services.service import SendError

TIMEOUT_SECONDS = 10
_MAX_RETRY_AFTER = timedelta(hours=24)
# With these statuses a receiver rejects one message, and would accept the next.
_MESSAGE_ERRORS = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)


def post(
    url: str, body: object, headers: Mapping[str, str] = {}, *, plugin: Any = None, method: str = "POST"
) -> Response:
    """Return the answer, whatever its status.

    With the `plugin` that read an Apprise URL, this uses Apprise's own client, and so its CA bundle and options.
    """
    data, headers = json.dumps(body).encode(), {"Content-Type": "application/json; charset=utf-8", **headers}
    try:
        if plugin is None:
            return HttpClient(TIMEOUT_SECONDS).request(url, data, headers, method=method)
        return _post_as_apprise(plugin, method, url, data, headers)
    except UnreachableError as error:
        raise unreachable(str(error)) from None


def unreachable(reason: str) -> SendError:
    return SendError(f"Sending failed: {reason}.")


def check(response: Response, who: str, detail: str | None = None) -> None:
    """Raise unless the status says that the message was accepted. `detail` is the service's own word for why not."""
    if not response.is_ok:
        raise http_error(response.status, response.headers.get("Retry-After"), who, detail)


def http_error(status: int, retry_after_header: str | None, who: str, detail: str | None = None) -> SendError:
    return SendError(
        f"{who} answered HTTP {status}{f' ({detail})' if detail else ''}.",
        holds_destination=status not in _MESSAGE_ERRORS,
        retry_after=min(retry_after(retry_after_header), _MAX_RETRY_AFTER),
    )


def _post_as_apprise(plugin: Any, method: str, url: str, data: bytes, headers: Mapping[str, str]) -> Response:
    import requests

    options = {"verify": plugin.verify_certificate, "timeout": plugin.request_timeout, "allow_redirects": False}
    try:
        reply = requests.request(method, url, data=data, headers={"User-Agent": "pipeledger", **headers}, **options)
    except requests.RequestException as error:
        raise UnreachableError(reason_for(error)) from None
    found = Message()
    for name, value in reply.headers.items():
        found[name] = value
    return Response(reply.status_code, found, reply.content)
