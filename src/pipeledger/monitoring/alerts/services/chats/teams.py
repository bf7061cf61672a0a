"""Microsoft Teams, by a workflow or by one of the older connectors."""

import re
from http import HTTPStatus
from typing import Any

from pipeledger.common.http import value_in
from pipeledger.model.urls import scheme_of
from pipeledger.monitoring.alerts.services import posting
from pipeledger.monitoring.alerts.services.answers import refusal, text_of
from pipeledger.monitoring.alerts.services.chats.adaptive_card import as_message
from pipeledger.monitoring.alerts.services.chats.addresses import Addresses, plugin_of, with_query
from pipeledger.monitoring.alerts.services.service import Envelope, Service

_WORKFLOWS = Addresses(
    r"[\w.-]+\.(logic\.azure\.(com|us|cn)|api\.(powerplatform\.com|(gov|high)\.powerplatform\.microsoft\.us|appsplatform\.us))",
    # Teams always names its trigger "manual". One with another name is somebody's own Logic App.
    r"(/powerautomate/automations/direct(/cu/\d+)?)?/workflows/[\w-]+/triggers/manual/paths/invoke",
    ("workflow", "workflows"),
    "(id|workflow|sig|signature|ver|api-version|sp|sv|pa|powerautomate|route|routeid)=.*|wrap=(yes|true|on|1)",
)
_CONNECTORS = Addresses(
    r"([\w-]+\.webhook|outlook)\.office(365)?\.(com|us)",
    r"/webhook(b2)?/[^/?#]+/IncomingWebhook/[^?#]+",
    ("msteams",),
    "(team|version)=.*",
)


def _workflow_body(envelope: Envelope) -> dict[str, Any]:
    # Nothing tells a pasted address from that of a Logic App which reads our fields. Teams reads only the card.
    fields = envelope.message.webhook_body() if scheme_of(envelope.url) == "https" else {}
    return fields | as_message(envelope.card)


def _send_to_workflow(envelope: Envelope) -> None:
    plugin, headers = plugin_of(envelope.url), {"Idempotency-Key": envelope.message.delivery_id}
    address = _workflow_address(plugin) if plugin else envelope.url
    response = posting.post(address, _workflow_body(envelope), headers, plugin=plugin)
    if not response.is_ok:
        # Its message quotes the workflow's id.
        raise refusal("Teams", response, value_in(response, "error", "code"), address)


def _workflow_address(plugin: Any) -> str:
    base = f"https://{plugin.host}:{plugin.port}" if plugin.port else f"https://{plugin.host}"
    if getattr(plugin, "power_automate", False):  # older releases of Apprise have neither option
        route = getattr(plugin, "routing_id", None)
        base += "/powerautomate/automations/direct" + (f"/cu/{route}" if route else "")
    query = {"api-version": plugin.api_version, "sp": "/triggers/manual/run", "sv": "1.0", "sig": plugin.signature}
    return with_query(f"{base}/workflows/{plugin.workflow}/triggers/manual/paths/invoke", query)


def _send_to_connector(envelope: Envelope) -> None:
    plugin = plugin_of(envelope.url)
    address = getattr(plugin, f"notify_url_v{plugin.version}").format_map(vars(plugin)) if plugin else envelope.url
    response = posting.post(address, as_message(envelope.card), plugin=plugin)
    text = text_of(response)
    # A connector answers 200 even when Teams has refused the message, and says so only in the text.
    if status := re.search(r"HTTP error (\d{3})", text):
        raise refusal("Teams", response, None, address, int(status[1]))
    if not response.is_ok or (response.status == HTTPStatus.OK and text not in ("", "1")):
        raise refusal("Teams", response, None if text.startswith("<") else text, address)


TEAMS_WORKFLOW = Service("Teams workflow", _WORKFLOWS.takes, _workflow_body, _send_to_workflow)
TEAMS_CONNECTOR = Service("Teams connector", _CONNECTORS.takes, lambda one: as_message(one.card), _send_to_connector)
