"""PagerDuty's Events API. Apprise only reads the URL, since before 2.0 it can send no key and no `resolve`."""

from typing import Any

from pipeledger.rules.incidents.messages import RESOLVED, Message

_MAX_SUMMARY_LENGTH = 1_000


def send_event(service: Any, message: Message, summary: str) -> int | None:
    """Trigger or resolve the message's incident. Return None if that was accepted, else the HTTP status or 0."""
    # Apprise's own client, so that a CA bundle or proxy applies to PagerDuty as it does to the other services.
    import requests
    from apprise.plugins.pagerduty import PAGERDUTY_API_LOOKUP

    try:
        response = requests.post(
            PAGERDUTY_API_LOOKUP[service.region_name],
            json=_event(service, message, summary),
            headers={"User-Agent": service.app_id, "Authorization": f"Token token={service.apikey}"},
            verify=service.verify_certificate,
            timeout=service.request_timeout,
            allow_redirects=False,
        )
    except requests.RequestException:
        return 0
    return None if 200 <= response.status_code < 300 else response.status_code


def _event(service: Any, message: Message, summary: str) -> dict[str, Any]:
    address = {"routing_key": service.integration_key, "dedup_key": message.group_id}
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
