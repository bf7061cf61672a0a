"""Sends one message: as a JSON webhook to an http(s) URL, and through Apprise to any other."""

from dataclasses import dataclass
from datetime import timedelta
from http import HTTPStatus

from pipeledger.common.http import HttpClient, UnreachableError, retry_after
from pipeledger.config.variables import expand
from pipeledger.model.errors import PipeledgerError
from pipeledger.model.urls import scheme_of
from pipeledger.monitoring.alerts.apprise_services import notify
from pipeledger.rules.incidents.messages import Message

_TIMEOUT_SECONDS = 10
_MAX_RETRY_AFTER = timedelta(hours=24)
# With these statuses a receiver rejects one message, and would accept the next.
_MESSAGE_ERRORS = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)


@dataclass(frozen=True)
class SendFailure:
    #: Never includes the URL.
    reason: str
    #: The fault is the destination's, so its other messages should wait too.
    holds_destination: bool = True
    retry_after: timedelta = timedelta()


def send(url: str, message: Message, recipient: str | None = None) -> SendFailure | None:
    try:
        if scheme_of(url) in ("http", "https"):
            headers = {"Content-Type": "application/json", "Idempotency-Key": message.delivery_id}
            return _request(url, message.as_json().encode(), headers)
        if status := notify(url, message, recipient):
            return _http_failure(status, "60" if status == HTTPStatus.TOO_MANY_REQUESTS else None, "service")
        if status is not None:
            reason = "The service did not accept the message. Check the URL's token and address."
            return SendFailure(reason, holds_destination=recipient is None)
    except Exception as error:
        return _failure(error)
    return None


def send_heartbeat(configured_url: str) -> SendFailure | None:
    """Ping a dead man's switch."""
    try:
        return _request(expand(configured_url, "alerts.heartbeat_url"), None, {})
    except Exception as error:
        return _failure(error)


def _request(url: str, body: bytes | None, headers: dict[str, str]) -> SendFailure | None:
    # A receiver that has sent its status has the message, however long its body takes.
    response = HttpClient(_TIMEOUT_SECONDS, reads_body=False).request(url, body, headers)
    return None if response.is_ok else _http_failure(response.status, response.headers.get("Retry-After"), "webhook")


def _failure(error: Exception) -> SendFailure:
    if isinstance(error, PipeledgerError):
        return SendFailure(str(error))
    return SendFailure(f"Sending failed: {error if isinstance(error, UnreachableError) else type(error).__name__}.")


def _http_failure(code: int, retry_after_header: str | None, who: str) -> SendFailure:
    wait = min(retry_after(retry_after_header), _MAX_RETRY_AFTER)
    return SendFailure(f"The {who} answered HTTP {code}.", code not in _MESSAGE_ERRORS, wait)
