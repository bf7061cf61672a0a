"""The pagers whose Apprise plugins can be given a key, and told to open or to close."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from pipeledger.model.urls import scheme_of
from pipeledger.monitoring.alerts.services.apprise_services import apprise_for, notify, plain_texts
from pipeledger.monitoring.alerts.services.pagers.limits import text_within
from pipeledger.monitoring.alerts.services.service import Envelope, Service
from pipeledger.rules.incidents.messages import RESOLVED

# GoAlert keeps 6,144 characters, the least of them, and escaping Markdown adds some.
_MAX_TEXT_LENGTH = 4_000


@dataclass(frozen=True)
class _Pager:
    name: str
    schemes: tuple[str, ...]
    #: The plugin's attribute for the key.
    key: str = "dedup"
    #: The attributes that make the plugin open or update an alert, and those that make it close one.
    opening: Mapping[str, str] = field(default_factory=lambda: {"action": "trigger"})
    closing: Mapping[str, str] = field(default_factory=lambda: {"action": "resolve"})
    #: Its own https address, where that is known to refuse our JSON.
    pasted: str | None = None

    def takes(self, url: str) -> bool:
        return scheme_of(url) in self.schemes or bool(self.pasted and re.match(self.pasted, url, re.IGNORECASE))

    def body(self, envelope: Envelope) -> dict[str, str]:
        return _texts(envelope) | self._attributes(envelope)

    def send(self, envelope: Envelope) -> None:
        notifier = apprise_for(envelope.url)
        plugin = notifier[0]
        for name, value in self._attributes(envelope).items():
            setattr(plugin, name, value)
        if hasattr(plugin, "click") and not plugin.click:
            plugin.click = next((url for _, url in envelope.card.links), None)
        notify(notifier, envelope, _texts(envelope))

    def _attributes(self, envelope: Envelope) -> dict[str, str]:
        message = envelope.message
        return {self.key: message.group_id, **(self.closing if message.event == RESOLVED else self.opening)}


def _texts(envelope: Envelope) -> dict[str, str]:
    return plain_texts(envelope.card.title, text_within(_MAX_TEXT_LENGTH, envelope.card))


_PAGERS = (
    _Pager("incident.io", ("incidentio",)),
    _Pager("ilert", ("ilert",)),
    _Pager("Squadcast", ("squadcast",)),
    _Pager("FireHydrant", ("firehydrant",)),
    _Pager("GoAlert", ("goalert", "goalerts"), closing={"action": "close"}),
    _Pager("SIGNL4", ("signl4",), "external_id", {"status": "new"}, {"status": "resolved"}),
    # An opening's message type follows its severity, unless the URL sets one.
    _Pager(
        "Splunk On-Call",
        ("splunk", "victorops"),
        "entity_id",
        opening={},
        closing={"action": "recovery"},
        pasted=r"https://alert\.victorops\.com/integrations/generic/\d+/alert/[\w-]+/[\w-]+/?$",
    ),
)
KEYED_PAGERS = tuple(Service(one.name, one.takes, one.body, one.send, is_pager=True) for one in _PAGERS)
