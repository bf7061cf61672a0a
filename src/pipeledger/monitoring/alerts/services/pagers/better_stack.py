"""Better Stack's incidents. They take no key of ours, so the id that an opening gets is kept as its receipt."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from pipeledger.common.http import value_in
from pipeledger.model.urls import scheme_of
from pipeledger.monitoring.alerts.services.answers import refusal
from pipeledger.monitoring.alerts.services.apprise_services import apprise_for, options_of, plain_texts
from pipeledger.monitoring.alerts.services.pagers.limits import text_within
from pipeledger.monitoring.alerts.services.posting import post
from pipeledger.monitoring.alerts.services.service import WHOLE, Envelope, SendError, Service
from pipeledger.rules.incidents.messages import RESOLVED

_NAME = "Better Stack"
_COMMENTS = "https://uptime.betterstack.com/api/v2/incidents/{}/comments"
_MAX_TEXT_LENGTH = 10_000


def _takes(url: str) -> bool:
    """A URL that has a host beside its token leads to a log, where nothing stays open."""
    authority = url.partition("://")[2].partition("?")[0].partition("/")[0]
    return scheme_of(url) == "betterstack" and "@" not in authority and not (authority and "token" in options_of(url))


def _teams(url: str, recipient: str | None) -> Sequence[str]:
    return apprise_for(url)[0].targets or [WHOLE]


def _send(envelope: Envelope) -> str | None:
    plugin, is_closing = apprise_for(envelope.url)[0], envelope.message.event == RESOLVED
    body, headers = _request(envelope, plugin), {"Authorization": f"Bearer {plugin.token}"}
    if envelope.first:
        number = quote(envelope.first.receipt, safe="")
        url = f"{plugin.incident_url}/{number}/resolve" if is_closing else _COMMENTS.format(number)
    elif is_closing:
        return None
    else:
        url = plugin.incident_url
    response = post(url, body, headers, plugin=plugin)
    # Somebody has deleted or resolved it there.
    is_gone = envelope.first and response.status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)
    if is_gone and not is_closing:
        raise SendError(f"{_NAME} answered HTTP {response.status} to an update.", is_permanent=True)
    if not (response.is_ok or is_gone):
        raise refusal(_NAME, response, value_in(response, "errors"), envelope.url)
    created = None if envelope.first else value_in(response, "data", "id")
    return str(created) if created else None


def _request(envelope: Envelope, plugin: Any) -> dict[str, object]:
    from apprise.plugins.betterstack import BETTERSTACK_ALERT_METHODS

    if envelope.message.event == RESOLVED:
        return {"resolved_by": "pipeledger"}
    title, text = plain_texts(envelope.card.title, text_within(_MAX_TEXT_LENGTH, envelope.card)).values()
    if envelope.first:
        return {"content": f"{title}\n{text}"}
    fields = {"name": title, "summary": title, "description": text, "team_name": envelope.target or None}
    fields |= {"requester_email": plugin.from_addr, "policy_id": plugin.policy, "team_wait": plugin.team_wait}
    ways = {field: way in plugin.alert for way, field in BETTERSTACK_ALERT_METHODS.items()} if plugin.alert else {}
    return {name: value for name, value in (fields | ways).items() if value is not None}


def _body(envelope: Envelope) -> dict[str, object]:
    return _request(envelope, apprise_for(envelope.url)[0])


BETTER_STACK = Service(_NAME, _takes, _body, _send, _teams, is_pager=True, has_threads=True)
