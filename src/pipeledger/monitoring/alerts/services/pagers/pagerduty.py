"""PagerDuty's Events API. Apprise only reads the URL, since before 2.0 it can send no key and no `resolve`."""

import re
from typing import Any

from pipeledger.common.http import value_in
from pipeledger.model.formatting import as_sentence
from pipeledger.model.urls import scheme_of
from pipeledger.monitoring.alerts.services.answers import refusal
from pipeledger.monitoring.alerts.services.apprise_services import apprise_for
from pipeledger.monitoring.alerts.services.pagers.limits import line_within
from pipeledger.monitoring.alerts.services.posting import post
from pipeledger.monitoring.alerts.services.service import Envelope, Service
from pipeledger.rules.incidents.cards import Card
from pipeledger.rules.incidents.messages import RESOLVED

#: An integration's own address.
_PASTED = re.compile(
    r"(?P<origin>https://events(?:\.eu)?\.pagerduty\.com)/integration/(?P<key>\w+)/enqueue/?", re.IGNORECASE
)
_MAX_SUMMARY_LENGTH, _MAX_ERROR_LENGTH, _MAX_NAME_LENGTH = 1_024, 200, 255


def _takes(url: str) -> bool:
    return scheme_of(url) == "pagerduty" or bool(_PASTED.fullmatch(url))


def _send(envelope: Envelope) -> None:
    if pasted := _PASTED.fullmatch(envelope.url):
        response = post(f"{pasted['origin']}/v2/enqueue", _event(envelope, None) | {"routing_key": pasted["key"]})
    else:
        plugin = apprise_for(envelope.url)[0]
        from apprise.plugins.pagerduty import PAGERDUTY_API_LOOKUP

        event = _event(envelope, plugin) | {"routing_key": plugin.integration_key}
        headers = {"Authorization": f"Token token={plugin.apikey}"}
        response = post(PAGERDUTY_API_LOOKUP[plugin.region_name], event, headers, plugin=plugin)
    if not response.is_ok:
        errors = value_in(response, "errors")
        raise refusal("PagerDuty", response, isinstance(errors, list) and ", ".join(map(str, errors)), envelope.url)


def _body(envelope: Envelope) -> dict[str, Any]:
    return _event(envelope, None if _PASTED.fullmatch(envelope.url) else apprise_for(envelope.url)[0])


def _event(envelope: Envelope, plugin: Any) -> dict[str, Any]:
    message, card = envelope.message, envelope.card
    if message.event == RESOLVED:
        return {"dedup_key": message.group_id, "event_action": "resolve"}
    details = {"What is wrong": card.lead, "Error": card.error, **dict(card.rows), "State": card.state}
    details |= plugin.details if plugin else {}
    payload = {
        "summary": _summary(card),
        "severity": message.severity,
        "source": "pipeledger",
        "component": line_within(_MAX_NAME_LENGTH, message.subject),
        "class": message.kind,
        "custom_details": {label: text for label, text in details.items() if text},
    }
    links = [{"href": url, "text": label} for label, url in card.links]
    return {
        "dedup_key": message.group_id,
        "event_action": "trigger",
        "client": "pipeledger",
        "payload": payload | (_stated_fields(plugin) if plugin else {}),
        "links": links + ([{"href": plugin.click}] if plugin and plugin.click else []),
    }


def _summary(card: Card) -> str:
    """Return one line, since it is the incident's title, and all that a call or a text message says."""
    error = line_within(_MAX_ERROR_LENGTH, card.error or "")
    parts = [as_sentence(card.title), card.lead, "" if error in card.lead else error]
    return line_within(_MAX_SUMMARY_LENGTH, " ".join(parts))


def _stated_fields(plugin: Any) -> dict[str, str]:
    """Return what the URL sets. Apprise's own source and component say nothing."""
    names = {name: getattr(plugin, name) for name in ("source", "component")}
    fields = {name: value for name, value in names.items() if value != plugin.template_tokens[name]["default"]}
    fields |= {"severity": plugin.severity, "group": plugin.group, "class": plugin.class_id}
    return {name: value for name, value in fields.items() if value}


PAGERDUTY = Service("PagerDuty", _takes, _body, _send, is_pager=True)
