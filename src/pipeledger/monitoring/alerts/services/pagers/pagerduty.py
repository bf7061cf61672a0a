"""PagerDuty's Events API. Apprise only reads the URL, since before 2.0 it can send no key and no `resolve`."""

from typing import Any

from pipeledger.model.urls import scheme_of
from pipeledger.monitoring.alerts.services.apprise_services import apprise_for
from pipeledger.monitoring.alerts.services.posting import check, post
from pipeledger.monitoring.alerts.services.service import Envelope, Service
from pipeledger.rules.incidents.messages import RESOLVED, Message

_MAX_SUMMARY_LENGTH = 1_000


def _send(envelope: Envelope) -> None:
    plugin = apprise_for(envelope.url)[0]
    from apprise.plugins.pagerduty import PAGERDUTY_API_LOOKUP

    event = _body(envelope) | {"routing_key": plugin.integration_key}
    headers = {"Authorization": f"Token token={plugin.apikey}"}
    response = post(PAGERDUTY_API_LOOKUP[plugin.region_name], event, headers, plugin=plugin)
    if response.status == 429 and "Retry-After" not in response.headers:
        response.headers["Retry-After"] = "60"
    check(response, "PagerDuty")


def _body(envelope: Envelope) -> dict[str, Any]:
    card = envelope.card
    return _event(apprise_for(envelope.url)[0], envelope.message, f"{card.title}\r\n{card.as_text()}")


def _event(service: Any, message: Message, summary: str) -> dict[str, Any]:
    address = {"dedup_key": message.group_id}
    if message.event == RESOLVED:
        return {**address, "event_action": "resolve"}
    payload = {
        "summary": summary[:_MAX_SUMMARY_LENGTH],
        "severity": service.severity or message.severity,
        "source": service.source,
        "component": service.component,
        "group": service.group,
        "class": service.class_id,
        "custom_details": service.details,
    }
    return {
        **address,
        "event_action": "trigger",
        "client": service.app_id,
        "payload": {key: value for key, value in payload.items() if value},
        **({"links": [{"href": service.click}]} if service.click else {}),
    }


PAGERDUTY = Service("PagerDuty", lambda url: scheme_of(url) == "pagerduty", _body, _send, is_pager=True)
