"""An incident's timeline: its alerts, its messages and what people did, in order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import or_, select
from sqlalchemy.engine import Connection

from pipeledger.model.formatting import as_sentence, listed
from pipeledger.model.results import TimelineEntry
from pipeledger.model.times import format_time
from pipeledger.monitoring.incidents.responding import EXPECTED
from pipeledger.rules.incidents import threads
from pipeledger.rules.incidents.detection import with_partition
from pipeledger.rules.incidents.messages import RESOLVED
from pipeledger.rules.incidents.model import HEADINGS, Alert, Incident, outcome_in_words
from pipeledger.store import tables
from pipeledger.store.incidents import outbox
from pipeledger.store.incidents.actions import RISE, StoredAction, load_actions
from pipeledger.store.incidents.deliveries import progress_in
from pipeledger.store.records import read_records, select_for

_MAX_NAMED = 5
_MESSAGES = {
    threads.BREACH: "The first breach",
    threads.FIXED: "The fix of the cause",
    threads.RISE: "The rise in severity",
    threads.REMINDER: "A reminder",
    threads.SUMMARY: "A summary of this and other incidents",
}
# Within one instant: what opened, who was told, what they did, what that ended, and who was told of that.
_OPENED, _ROSE, _TOLD, _ACTED, _ENDED, _CLOSED = range(6)


@dataclass(frozen=True)
class _Delivery:
    event: str
    reason: str | None
    destination: str
    recipient: str | None
    status: str
    queued_at: datetime
    sent_at: datetime | None
    last_error: str | None
    progress_json: str | None


def timeline_of(connection: Connection, incident: Incident, alerts: Sequence[Alert]) -> list[TimelineEntry]:
    stored = load_actions(connection, incident.incident_id)
    actions = ((_ROSE if one.action == RISE else _ACTED, _action(one)) for one in stored)
    ranked = [*_alerts(alerts), *_messages(connection, incident), *actions]
    return [entry for _, entry in sorted(ranked, key=lambda pair: (pair[1].at, pair[0]))]


def _alerts(alerts: Sequence[Alert]) -> Iterator[tuple[int, TimelineEntry]]:
    """Yield one entry for the alerts of a kind that opened together, or ended together in the same way."""
    groups: dict[tuple[datetime, str, str | None], list[str]] = defaultdict(list)
    replaced = {alert.replaces_id for alert in alerts}
    for alert in alerts:
        name = with_partition(alert.subject, alert.partition)
        if alert.opened_at:
            groups[alert.opened_at, alert.kind, None].append(name)
        if alert.resolved_at and alert.resolution and alert.alert_id not in replaced:
            groups[alert.resolved_at, alert.kind, str(alert.outcome)].append(name)
    for (at, kind, outcome), names in groups.items():
        text = f"{HEADINGS.get(kind, kind)}: {listed(list(dict.fromkeys(names)), _MAX_NAMED)}."
        if outcome:
            yield _ENDED, TimelineEntry(at, "ended", None, f"{outcome_in_words(outcome).capitalize()} ({text[:-1]}).")
        else:
            yield _OPENED, TimelineEntry(at, "opened", None, text)


def _messages(connection: Connection, incident: Incident) -> Iterator[tuple[int, TimelineEntry]]:
    delivery, thread = tables.deliveries.c, tables.threads.c
    summaries = connection.execute(select(thread.summary_id).where(thread.group_id == incident.incident_id)).scalars()
    query = select_for(_Delivery, tables.deliveries).order_by(delivery.queued_at, delivery.position)
    query = query.where(delivery.group_id.in_([incident.incident_id, *filter(None, summaries)]))
    # The first release kept a row for each alert of a message.
    query = query.where(delivery.status != "grouped", or_(delivery.reason.is_(None), delivery.reason != threads.STATE))
    for one in read_records(connection, _Delivery, query):
        is_closing = one.event == RESOLVED
        what = "The closing" if is_closing else _MESSAGES.get(one.reason or "", "The opening")
        entry = TimelineEntry(one.sent_at or one.queued_at, "message", None, f"{what} {_fate(one)}")
        yield _CLOSED if is_closing else _TOLD, entry


def _fate(one: _Delivery) -> str:
    def at(targets: Sequence[str]) -> str:
        return one.destination + (f" ({listed(targets, _MAX_NAMED)})" if targets else "")

    reached = [target for target in progress_in(one.progress_json).receipts if target]
    asked = [one.recipient] if one.recipient else []
    if one.status == outbox.SENT:
        return f"went to {at(reached or asked)}."
    if reached:
        return f"went to {at(reached)}, but not to all. {one.last_error or ''}".strip()
    verb = "waits for" if one.status in outbox.UNSENT else "never reached"
    return f"{verb} {at(asked)}. {one.last_error or ''}".strip()


def _action(one: StoredAction) -> TimelineEntry:
    if one.action == RISE:
        return TimelineEntry(one.acted_at, RISE, None, str(one.note))
    did = {
        "ack": "acknowledged it",
        "assign": f"assigned it to {one.assignee}",
        "snooze": f"snoozed it until {one.snoozed_until and format_time(one.snoozed_until)}",
        "note": "noted",
        "close": "closed it",
        EXPECTED: "closed it as expected",
    }[one.action]
    who = one.actor + (f' (with the token "{one.token_name}")' if one.token_name not in (None, one.actor) else "")
    text = f"{who} {did}: {one.note}" if one.note else as_sentence(f"{who} {did}")
    return TimelineEntry(one.acted_at, "close" if one.action == EXPECTED else one.action, one.actor, text)
