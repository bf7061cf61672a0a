"""Who was told of an alert or an incident, and when, and why anybody was not."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Protocol

from sqlalchemy import or_, select
from sqlalchemy.engine import Connection

from pipeledger.model.formatting import as_sentence, counted, listed
from pipeledger.model.times import EARLIEST, format_time, utc_now
from pipeledger.reports.namesakes import CommandNames
from pipeledger.reports.selection import Selection
from pipeledger.rules.incidents import model, threads
from pipeledger.rules.incidents.messages import RESOLVED
from pipeledger.store import tables
from pipeledger.store.incidents import outbox
from pipeledger.store.incidents.deliveries import progress_in
from pipeledger.store.mutes import Mute, load_mutes
from pipeledger.store.records import read_records_in, read_tuples_in, select_for

_MAX_NAMED = 5
_PURPOSES = {
    threads.BREACH: "The first breach",
    threads.FIXED: "The fix of the cause",
    threads.RISE: "The rise in severity",
    threads.REMINDER: "A reminder",
    threads.SUMMARY: "A summary of this and other incidents",
}
_REASONS = {
    model.UNROUTED: "no route matches.",
    model.WAITING: "the routes wait for their hours, their after or their digest.",
    model.SHADOW: "alerts.shadow is on, which sends nothing.",
    model.EXPIRED: "no route was due before the end.",
}
_QUESTIONS = {model.UNROUTED: "To see why", model.WAITING: "To see which"}


@dataclass(frozen=True)
class SentMessage:
    """A message to one destination, whether or not it arrived. The destination is a label, with no secret."""

    alert_id: str
    group_id: str
    event: str
    reason: str | None
    destination: str
    recipient: str | None
    status: str
    queued_at: datetime
    sent_at: datetime | None
    next_attempt_at: datetime
    last_error: str | None
    progress_json: str | None
    position: int

    @property
    def at(self) -> datetime:
        return self.sent_at or self.queued_at

    @property
    def purpose(self) -> str:
        return "The closing" if self.event == RESOLVED else _PURPOSES.get(self.reason or "", "The opening")

    @cached_property
    def reached(self) -> list[str]:
        """The mailboxes or channels that have it."""
        return [target for target in progress_in(self.progress_json).receipts if target]

    @property
    def to(self) -> str:
        targets = self.reached or ([self.recipient] if self.recipient else [])
        return self.destination + (f" ({listed(targets, _MAX_NAMED)})" if targets else "")

    @property
    def state(self) -> str:
        if self.status == outbox.SENT:
            return "SENT"
        return "PARTLY_SENT" if self.reached else "PENDING" if self.status in outbox.UNSENT else "NOT_SENT"

    @property
    def problem(self) -> str | None:
        if self.status == outbox.SENT or not self.last_error:
            return None
        retry = f" The next try is at {format_time(self.next_attempt_at)}." if self.status in outbox.UNSENT else ""
        return as_sentence(self.last_error) + retry

    @property
    def in_words(self) -> str:
        when = format_time(self.at)
        fate = {
            "SENT": f"went to {self.to} at {when}",
            "PARTLY_SENT": f"went to {self.to} at {when}, but not to all",
            "PENDING": f"has waited for {self.to} since {when}",
            "NOT_SENT": f"of {when} never reached {self.to}",
        }[self.state]
        return f"{self.purpose} {fate}. {self.problem or ''}".strip()


class Routed(Protocol):
    """What it takes to say why nobody was told of an alert."""

    @property
    def subject(self) -> str: ...
    @property
    def subject_type(self) -> str: ...
    @property
    def subject_key(self) -> str: ...
    @property
    def pipeline_name(self) -> str | None: ...
    @property
    def project(self) -> str: ...
    @property
    def environment(self) -> str: ...
    @property
    def opened_at(self) -> datetime | None: ...
    @property
    def resolved_at(self) -> datetime | None: ...


def messages_of(connection: Connection, incident_ids: Collection[str]) -> dict[str, list[SentMessage]]:
    """Return each incident's messages, oldest first, with the summaries that speak for it."""
    delivery, thread = tables.deliveries.c, tables.threads.c
    summarised = select(thread.summary_id, thread.group_id).where(thread.summary_id.is_not(None))
    spoken_for: dict[str, set[str]] = defaultdict(set, {key: {key} for key in incident_ids})
    for summary_id, incident_id in read_tuples_in(connection, summarised, thread.group_id, incident_ids):
        spoken_for[summary_id].add(incident_id)
    # The first release kept a row for each alert of a message.
    query = select_for(SentMessage, tables.deliveries).where(
        delivery.status != "grouped", or_(delivery.reason.is_(None), delivery.reason != threads.STATE)
    )
    found: dict[str, list[SentMessage]] = {key: [] for key in incident_ids}
    messages = read_records_in(connection, SentMessage, query, delivery.group_id, list(spoken_for))
    for one in sorted(messages, key=lambda one: (one.queued_at, one.position)):
        for incident_id in spoken_for[one.group_id]:
            found[incident_id].append(one)
    return found


def first_to_each(messages: Iterable[SentMessage]) -> list[SentMessage]:
    """Return each destination's first message, and every one that has not arrived. Those come first."""
    kept: dict[object, SentMessage] = {}
    for one in messages:
        kept.setdefault((one.destination, one.recipient, one.state), one)
    return sorted(kept.values(), key=lambda one: one.state == "SENT")


def in_sentences(messages: Sequence[SentMessage]) -> list[str]:
    more = len(messages) - _MAX_NAMED
    rest = [f"Its incident lists {counted(more, 'more message')}."] if more > 0 else []
    return [*(one.in_words for one in messages[:_MAX_NAMED]), *rest]


class Silences:
    """Says why nobody was told of some alerts. A mute's own words may name anything, so not everyone is shown them."""

    def __init__(self, connection: Connection, alerts: Sequence[Routed], within: Selection) -> None:
        self._connection, self._alerts, self._allowed = connection, alerts, within.permitted()

    def reason(self, alert: Routed, routing: str) -> str | None:
        if routing != model.MUTED:
            return _REASONS.get(routing)
        if (mute := self._mute_of(alert)) is None:
            return "muted."
        period = f"from {format_time(mute.starts_at)} to {format_time(mute.ends_at)}"
        if self._allowed.is_limited:
            return f"muted {period}."
        return as_sentence(f'muted by "{mute.pattern}" {period}' + (f": {mute.reason}" if mute.reason else ""))

    def advice(self, alert: Routed, routing: str) -> str:
        """Return what follows the reason: the command that says more, if there is one."""
        if routing not in _QUESTIONS or alert.subject_type not in (model.PIPELINE, model.DATASET):
            return ""
        command = self._names.command("pipeledger alerts explain", alert.subject_type, alert.subject_key, alert.subject)
        return f" {_QUESTIONS[routing]}: {command}"

    @cached_property
    def _names(self) -> CommandNames:
        return CommandNames(self._connection, self._allowed)

    def _mute_of(self, alert: Routed) -> Mute | None:
        for mute in self._mutes:
            overlaps = mute.ends_at > (alert.opened_at or EARLIEST) and mute.starts_at <= (
                alert.resolved_at or utc_now()
            )
            names = filter(None, (alert.subject, alert.pipeline_name))
            if overlaps and any(mute.covers(name, alert.project, alert.environment) for name in names):
                return mute
        return None

    @cached_property
    def _mutes(self) -> list[Mute]:
        """The one that ends last comes first."""
        since = min((one.opened_at for one in self._alerts if one.opened_at), default=EARLIEST)
        return sorted(load_mutes(self._connection, since), key=lambda mute: mute.ends_at, reverse=True)


def untold_of(connection: Connection, alerts: Sequence[model.Alert], within: Selection) -> list[str]:
    """Say which of an incident's alerts nobody was told of, with a sentence for each reason."""
    silences, continued = Silences(connection, alerts, within), {one.replaces_id for one in alerts}
    names: dict[str, dict[str, model.Alert]] = defaultdict(dict)
    for one in alerts:
        if one.alert_id not in continued and (reason := silences.reason(one, one.routing)):
            names[reason].setdefault(one.subject, one)
    sentences = []
    for reason, own in names.items():
        advice = next(filter(None, (silences.advice(one, one.routing) for one in own.values())), "")
        sentences.append(f"Nobody was told of {listed(list(own), 2)}: {reason}{advice}")
    return sentences
