"""What is seen of the ledger: the messages that it sent, and the incident in which it put each alert."""

import re
from dataclasses import dataclass
from datetime import datetime

from tests.simulator.routes import CHAT, PAGER

_NAME = re.compile(r"\b(?:pipe|table|asset)_\d\d\b")


@dataclass(frozen=True)
class Alert:
    """A row of meta_alerts. It says which incident to look for, and never what is true."""

    id: str
    incident: str
    kind: str
    subject: str
    partition: str | None
    is_open: bool
    is_recovered: bool
    is_warning: bool


@dataclass(frozen=True)
class Message:
    at: datetime
    destination: str
    service: str
    #: None in a chat, which has no key.
    incident: str | None
    is_closing: bool
    text: str
    #: The same on a repeat.
    delivery: str
    severity: str | None = None
    # Only a webhook has the rest.
    id: str | None = None
    kind: str | None = None
    subject: str | None = None
    cause_subject: str | None = None
    affected: tuple[str, ...] = ()
    resolves: tuple[str, ...] = ()
    outcome: str | None = None
    is_reminder: bool = False
    is_update: bool = False

    @property
    def names(self):
        return {*names_in(self.text), *self.affected, self.subject} - {None}

    def __str__(self):
        event = f"CLOSING {self.outcome or ''}" if self.is_closing else "OPENING"
        event = "REMINDER" if self.is_reminder else "UPDATE" if self.is_update else event
        about = f" id {self.id[:6]} {self.kind} of {self.subject}, cause {self.cause_subject}" if self.id else ""
        resolves = f" resolves {[one[:6] for one in self.resolves]}" if self.resolves else ""
        head = f"{self.destination} <- {event} #{(self.incident or '')[:6]} {self.severity or ''}"
        return f"{head}{about}{resolves}: {' '.join(self.text.split())}"


@dataclass(frozen=True)
class Observation:
    """The result of one step."""

    messages: tuple[Message, ...]
    alerts: tuple[Alert, ...]
    #: The destinations that refused a message.
    refused: frozenset[str]
    was_killed: bool
    #: What people did just before the step's reports arrived.
    responses: tuple


def names_in(text):
    return _NAME.findall(text)


def message_from(body, at, destination, service):
    if service == CHAT:
        text = f"{body['title']}.\n{body['message']}"
        return Message(at, destination, service, None, body["type"] == "success", text, text)
    if service == PAGER:
        payload, is_closing = body.get("payload", {}), body["event_action"] == "resolve"
        text = payload.get("summary", "")
        return Message(
            at, destination, service, body["dedup_key"], is_closing, text, repr(body), payload.get("severity")
        )
    is_closing = body["event"] == "resolved"
    return Message(
        at,
        destination,
        service,
        body["group_id"],
        is_closing,
        body["message"],
        body["delivery_id"],
        **{name: body[name] for name in ("severity", "id", "kind", "subject", "cause_subject", "is_reminder")},
        affected=tuple(body["affected"]),
        resolves=tuple(body["resolves"]),
        outcome=body["outcome"],
        is_update=body["is_update"],
    )
