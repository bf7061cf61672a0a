"""Opsgenie's Alert API, which Jira Service Management has inherited.

Apprise only reads the URL, since it can close only what the same process has opened.
"""

import re
from functools import partial
from http import HTTPStatus
from importlib import import_module
from typing import Any, NamedTuple
from urllib.parse import quote

from pipeledger.common.http import value_in
from pipeledger.model.urls import scheme_of
from pipeledger.monitoring.alerts.services.answers import refusal
from pipeledger.monitoring.alerts.services.apprise_services import apprise_for, notify_type_of, options_of
from pipeledger.monitoring.alerts.services.pagers.limits import line_within, text_within
from pipeledger.monitoring.alerts.services.posting import post
from pipeledger.monitoring.alerts.services.service import Envelope, Service
from pipeledger.rules.incidents.messages import RESOLVED

_PRIORITIES = {"critical": "P1", "error": "P2", "warning": "P3", "info": "P5"}
_MAX_MESSAGE_LENGTH, _MAX_TEXT_LENGTH, _MAX_ENTITY_LENGTH = 130, 15_000, 512
# Both show HTML. An entity would be read out as it is in a call or a text message.
_TAG = re.compile(r"<(?=[A-Za-z/!?])")


class _Call(NamedTuple):
    method: str
    #: What it does to the alert that has our alias. Empty where it creates one.
    action: str
    body: dict[str, Any]


def _send(name: str, envelope: Envelope) -> str | None:
    """Return the alert's priority, by which a later message can tell that it has risen."""
    plugin, scheme = apprise_for(envelope.url)[0], scheme_of(envelope.url)
    alerts = getattr(import_module(type(plugin).__module__), f"{scheme.upper()}_API_LOOKUP")[plugin.region_name]
    alias, headers = quote(envelope.message.group_id, safe=""), {"Authorization": f"GenieKey {plugin.apikey}"}
    for call in _calls(envelope, plugin):
        url = f"{alerts}/{alias}/{call.action}?identifierType=alias" if call.action else alerts
        response = post(url, call.body, headers, plugin=plugin, method=call.method)
        is_gone = call.action == "close" and response.status == HTTPStatus.NOT_FOUND
        # Jira's reference lists no edits. If it refuses one, the note still tells.
        is_optional = call.method == "PUT" and scheme == "jira" and response.status in range(400, 406)
        if not (response.is_ok or is_gone or is_optional):
            raise refusal(name, response, value_in(response, "message"), envelope.url)
    return _priority(envelope, plugin)


def _body(envelope: Envelope) -> dict[str, object]:
    return {call.action or "create": call.body for call in _calls(envelope, apprise_for(envelope.url)[0])}


def _calls(envelope: Envelope, plugin: Any) -> list[_Call]:
    message, card = envelope.message, envelope.card
    title, text = line_within(_MAX_MESSAGE_LENGTH, card.title, _as_text), text_within(_MAX_TEXT_LENGTH, card, _as_text)
    author = {"source": "pipeledger", **({"user": plugin.user} if plugin.user else {})}
    note = author | {"note": f"{title}\n{text}"}
    if message.event == RESOLVED:
        return [_Call("POST", "close", note)]
    priority = _priority(envelope, plugin)
    alert = {
        "alias": message.group_id,
        "message": title,
        "description": text,
        "priority": priority,
        "entity": plugin.entity or line_within(_MAX_ENTITY_LENGTH, message.subject, _as_text),
        "details": {"type": notify_type_of(card.tone), "kind": message.kind, **plugin.details},
        "tags": getattr(plugin, f"_{type(plugin).__name__}__tags"),
        "responders": plugin.targets,
    }
    # While the alert is open this only raises its count. If somebody has closed it there, this pages again.
    calls = [_Call("POST", "", author | {field: value for field, value in alert.items() if value})]
    if envelope.first is None:
        return calls
    if priority != envelope.first.receipt and not message.is_reminder:
        calls.append(_Call("PUT", "priority", {"priority": priority}))
    # "Update" and "Still open" say less than the title that they would replace.
    if not (message.is_update or message.is_reminder):
        calls.append(_Call("PUT", "message", {"message": title}))
    # A note comes last, since it alone would be doubled by a retry.
    return [*calls, _Call("POST", "notes", note)]


def _priority(envelope: Envelope, plugin: Any) -> str:
    return f"P{plugin.priority}" if "priority" in options_of(envelope.url) else _PRIORITIES[envelope.message.severity]


def _as_text(text: str) -> str:
    return _TAG.sub("<\u200b", text)


def _service(name: str, scheme: str) -> Service:
    return Service(
        name, lambda url: scheme_of(url) == scheme, _body, partial(_send, name), is_pager=True, has_threads=True
    )


OPSGENIE, JIRA = _service("Opsgenie", "opsgenie"), _service("Jira Service Management", "jira")
