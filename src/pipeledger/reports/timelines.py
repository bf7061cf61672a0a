"""An incident's timeline: its alerts, its messages and what people did, in order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.model.formatting import as_sentence, listed
from pipeledger.model.results import TimelineEntry
from pipeledger.model.times import format_time
from pipeledger.monitoring.incidents.responding import EXPECTED
from pipeledger.reports.recipients import SentMessage, messages_of
from pipeledger.rules.incidents.detection import with_partition
from pipeledger.rules.incidents.messages import RESOLVED
from pipeledger.rules.incidents.model import HEADINGS, Alert, Incident, outcome_in_words
from pipeledger.store.incidents.actions import RISE, StoredAction, load_actions

_MAX_NAMED = 5
# Within one instant: what opened, who was told, what they did, what that ended, and who was told of that.
_OPENED, _ROSE, _TOLD, _ACTED, _ENDED, _CLOSED = range(6)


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
    for one in messages_of(connection, [incident.incident_id])[incident.incident_id]:
        entry = TimelineEntry(one.at, "message", None, f"{one.purpose} {_fate(one)} {one.problem or ''}".strip())
        yield _CLOSED if one.event == RESOLVED else _TOLD, entry


def _fate(one: SentMessage) -> str:
    verb = {"PENDING": "waits for", "NOT_SENT": "never reached"}.get(one.state, "went to")
    return f"{verb} {one.to}{', but not to all' if one.state == 'PARTLY_SENT' else ''}."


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
