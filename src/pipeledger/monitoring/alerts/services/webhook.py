"""Our own JSON, for any http(s) address that is no known service's."""

import json

from pipeledger.common.http import HttpClient, UnreachableError
from pipeledger.model.urls import scheme_of
from pipeledger.monitoring.alerts.services import posting
from pipeledger.monitoring.alerts.services.service import Envelope, Service


def request(url: str, body: bytes | None = None, headers: dict[str, str] | None = None) -> None:
    try:
        # A receiver that has sent its status has the message, however long its body takes.
        response = HttpClient(posting.TIMEOUT_SECONDS, reads_body=False).request(url, body, headers or {})
    except UnreachableError as error:
        raise posting.unreachable(str(error)) from None
    posting.check(response, "The webhook")


def _send(envelope: Envelope) -> None:
    headers = {"Content-Type": "application/json", "Idempotency-Key": envelope.message.delivery_id}
    request(envelope.url, json.dumps(envelope.message.webhook_body()).encode(), headers)


WEBHOOK = Service(
    "JSON webhook", lambda url: scheme_of(url) in ("http", "https"), lambda one: one.message.webhook_body(), _send
)
