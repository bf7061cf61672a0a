"""What one destination has been told of one incident, and the messages that it is owed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from pipeledger.model.durations import format_duration
from pipeledger.model.times import EARLIEST
from pipeledger.rules.incidents import messages, model
from pipeledger.rules.incidents.briefs import brief_of, cause_of, response_to
from pipeledger.rules.incidents.messages import Message
from pipeledger.rules.incidents.model import (
    RECOVERED,
    Alert,
    Incident,
    Wrong,
    highest_severity,
    joint_outcome,
    severity_rank,
)
from pipeledger.rules.incidents.routing import MAX_OPENINGS

#: Why a message is sent.
OPENING, BREACH, FIXED, RISE, REMINDER, CLOSING = "opening", "breach", "fixed", "rise", "reminder", "closing"
SUMMARY, DIGEST = messages.SUMMARY, messages.DIGEST
#: It only edits the first message, where a service can.
STATE = "state"
# Once a cause is fixed, what it held back gets this long to be rerun before anybody is told that it is still late.
_CATCH_UP_TIME = timedelta(minutes=15)
_LEADING = {model.SLA_BREACH: 1, model.PARTITION_MISSING: 1, model.SLA_AT_RISK: 2}


class Address(NamedTuple):
    destination_key: str
    #: The owner's address, where the destination is only a mail server.
    recipient: str | None


@dataclass(frozen=True)
class Destination:
    #: Made from the text in the config, so that queued messages follow a variable to its new value.
    key: str
    label: str
    #: None if it needs a variable that this process lacks. Another process may have it.
    url: str | None = field(repr=False)
    recipient: str | None = None
    remind_seconds: int | None = None
    #: None for a plain webhook, which is read by a program and gets every message.
    max_openings: int | None = MAX_OPENINGS
    timezone: str = "UTC"
    is_pager: bool = False
    #: It edits an incident's first message to show who has it.
    shows_state: bool = False
    # The rest is of the route that matched.
    after_seconds: int | None = None
    is_off_hours: bool = False
    only_digest: bool = False
    #: The subject downstream for whose sake it is told.
    downstream: str | None = None

    @property
    def is_ever_told(self) -> bool:
        """A pager gets no digest."""
        return not (self.is_pager and self.only_digest)

    @property
    def is_plain(self) -> bool:
        return self.max_openings is None

    @property
    def address(self) -> Address:
        return Address(self.key, self.recipient)


@dataclass(frozen=True, slots=True)
class Thread:
    """It lasts from a destination's opening to its closing."""

    #: Of an incident, or of a summary.
    group_id: str
    destination_key: str
    recipient: str | None
    #: The project and environment whose routes opened it.
    router_key: str
    opened_at: datetime
    #: The alerts whose ids it has used, the opening's first. A summary has the incidents that it has named.
    sent_ids: tuple[str, ...]
    severity: str
    has_breach: bool = False
    has_fix: bool = False
    remind_at: datetime | None = None
    #: The summary that speaks for it.
    summary_id: str | None = None
    #: When it last had a message.
    spoke_at: datetime | None = None
    #: What that said of who has the incident.
    shown_state: str | None = None

    @property
    def is_held(self) -> bool:
        """Whether it only keeps a one-off for the route's hours, and has had no opening."""
        return not (self.sent_ids or self.summary_id)

    @property
    def address(self) -> Address:
        return Address(self.destination_key, self.recipient)


@dataclass(frozen=True)
class Audience:
    """An incident, as one destination sees it."""

    incident: Incident
    destination: Destination
    #: Every alert of the incident that is open, whoever it matches.
    everything_open: Sequence[Alert]
    #: The alerts that match the destination or were sent to it, open or ended.
    members: Sequence[Alert]
    #: Those that it may be told of now, the most telling first.
    audible: Sequence[Alert]
    #: The incident is one anomaly or one-off, which needs no closing.
    is_one_off: bool
    #: It is a one-off that came outside the route's hours, and they have yet to begin.
    is_held: bool = False

    @property
    def has_anomaly(self) -> bool:
        return any(one.kind == model.VOLUME_ANOMALY for one in self.members)


def leading_first(alert: Alert) -> tuple[object, ...]:
    """Sort causes before what they broke, then breaches, and last the warnings that those make redundant."""
    rank = alert.outcome is not None, _LEADING.get(alert.kind, 0), not alert.is_root, bool(alert.is_warning)
    return *rank, alert.began_at or alert.due_at or EARLIEST, alert.kind, alert.subject, alert.partition or ""


def open_thread(view: Audience, router_key: str, now: datetime) -> tuple[Thread, Message]:
    lead, incident = view.audible[0], view.incident
    is_late = lead.kind in model.LATENESS
    # A breach that comes with a failure gets the next message, and brings its own severity then.
    told = [one for one in view.audible if one.kind == lead.kind or (not is_late and one.kind not in model.LATENESS)]
    thread = Thread(
        incident.incident_id,
        *view.destination.address,
        router_key,
        min([now, *(one.resolved_at for one in view.audible if one.resolved_at)]),
        (lead.alert_id,),
        highest_severity(told),
        has_breach=lead.kind == model.SLA_BREACH,
        has_fix=incident.fixed_at is not None,
    )
    message = _with_brief(messages.opening(incident, lead, view.everything_open), view, lead)
    if message.brief and view.destination.after_seconds:
        waited = format_duration(timedelta(seconds=view.destination.after_seconds))
        rows = [*message.brief.rows, ("Escalated", f"Nobody has acknowledged it within {waited}.")]
        message = replace(message, brief=replace(message.brief, rows=rows))
    return _having_spoken(thread, view, now), replace(message, severity=thread.severity)


def follow_up(
    thread: Thread, view: Audience, wrong: Wrong, now: datetime, *, is_behind: bool
) -> tuple[Thread, list[tuple[str, Message]]]:
    """Return an open thread's next message, if it is owed one. `is_behind` says that an earlier one is unsent."""
    incident, live = view.incident, [one for one in view.audible if one.outcome is None]
    facts = [one for one in live if one.kind != model.SLA_AT_RISK]
    severity = max(thread.severity, highest_severity(facts), key=severity_rank)
    has_risen, thread = severity != thread.severity, replace(thread, severity=severity)
    if bool(thread.remind_at) != bool(view.destination.remind_seconds):
        thread = replace(thread, remind_at=next_reminder(view.destination, now))
    if not live or (incident.is_snoozed(now) and not has_risen):
        return _show_state(thread, view, now)
    sent = _sent(thread, view)
    spoken = next((one for one in sent if one.outcome is None), sent[0]) if sent else live[0]
    if not thread.has_breach and (breach := next((one for one in live if one.kind == model.SLA_BREACH), None)):
        thread = replace(thread, has_breach=True, sent_ids=(*thread.sent_ids, breach.alert_id))
        reason, message = BREACH, _with_brief(messages.opening(incident, breach, view.everything_open), view, breach)
    elif has_risen:
        worst = next(one for one in facts if one.severity == severity)
        lead_in = f"Now {severity}:"
        message = messages.restated(incident, spoken, worst, view.everything_open, lead_in)
        reason, message = RISE, replace(_with_brief(message, view, worst, lead_in), is_update=True)
    elif facts and not thread.has_fix and _is_overdue_for_rerun(incident, now) and incident.cause_key not in wrong:
        thread = replace(thread, has_fix=True)
        reason, message = FIXED, messages.cause_fixed(incident, spoken, facts)
    elif needs_reminder(thread, incident, now) and not is_behind:
        message = messages.restated(incident, spoken, live[0], view.everything_open, "Still open:")
        # The brief has no lead-in, since a reminder's title says the same.
        reason, message = REMINDER, replace(_with_brief(message, view, live[0]), is_reminder=True)
    else:
        return _show_state(thread, view, now)
    return _having_spoken(thread, view, now), [(reason, replace(message, severity=severity))]


def needs_reminder(thread: Thread, incident: Incident, now: datetime) -> bool:
    """Tell whether the route's interval has passed, or a snooze has ended since the last message."""
    has_woken = (thread.spoke_at or thread.opened_at) < (incident.snoozed_until or EARLIEST) <= now
    return incident.needs_somebody(now) and (has_woken or bool(thread.remind_at and thread.remind_at <= now))


def addressed(message: Message, destination: Destination, response: str | None = None) -> Message:
    """Return a message as a destination gets it: for people, with the route's zone and who has the incident."""
    if destination.is_plain:
        return replace(message, brief=None) if message.brief else message
    brief = message.brief_or_default()
    return replace(message, brief=replace(brief, response=response, timezone=destination.timezone))


def outcome_of(view: Audience, wrong: Wrong, now: datetime) -> str | None:
    """Return how a thread has ended, or None while it lasts."""
    ours = [one for one in view.members if one.incident_id == view.incident.incident_id]
    if not all(one.has_settled(now) for one in ours):
        return None
    outcome = joint_outcome(ours)
    verdicts = {wrong[one.subject_key] for one in ours if one.subject_key in wrong}
    if outcome == RECOVERED and verdicts == {False}:
        return None  # It has neither recovered nor moved on, until that alert opens or does not.
    is_untrue = len(ours) < len(view.members) or bool(verdicts)
    return model.SUPERSEDED if outcome == RECOVERED and is_untrue else outcome


def closings(thread: Thread, view: Audience, outcome: str, wrong: Wrong) -> Iterator[tuple[str, Message]]:
    sent, destination, reason = _sent(thread, view), view.destination, CLOSING
    if view.is_one_off:
        # Nobody needs to read that an anomaly is over, but its page or its first message must not stay open.
        if not (view.has_anomaly and (destination.is_pager or destination.shows_state)):
            return
        reason = CLOSING if destination.is_pager else STATE
    leads = sent[:1]
    if destination.is_plain and len({one.subject_key for one in view.members}) == 1:
        # A program may keep a ticket for each id. A breach's closing stands for its warning's.
        leads = [one for one in sent if one.kind != model.SLA_AT_RISK] or sent
    for lead in leads:
        message = messages.closing(view.incident, lead, view.members, outcome, wrong)
        yield reason, replace(message, resolves=thread.sent_ids if lead is leads[-1] else [lead.alert_id])


def _with_brief(message: Message, view: Audience, lead: Alert, lead_in: str = "") -> Message:
    if view.destination.is_plain:
        return message
    brief, cause = brief_of(lead, view.everything_open, lead_in), cause_of(lead, view.everything_open)
    below = [("Upstream of", view.destination.downstream)] if view.destination.downstream else []
    runbook = message.runbook or (cause.runbook if cause else None)
    return replace(message, runbook=runbook, brief=replace(brief, rows=[*brief.rows, *below]))


def _having_spoken(thread: Thread, view: Audience, now: datetime) -> Thread:
    state = response_to(view.incident, now) if view.destination.shows_state else None
    return replace(thread, remind_at=next_reminder(view.destination, now), spoke_at=now, shown_state=state)


def _show_state(thread: Thread, view: Audience, now: datetime) -> tuple[Thread, list[tuple[str, Message]]]:
    """Return an edit of the first message, if somebody has done something that it does not show."""
    if not view.destination.shows_state or (state := response_to(view.incident, now)) == thread.shown_state:
        return thread, []
    edits = (messages.opening(view.incident, lead, ()) for lead in _sent(thread, view)[:1])
    told = [(STATE, replace(edit, severity=thread.severity, is_update=True)) for edit in edits]
    return replace(thread, shown_state=state), told


def _sent(thread: Thread, view: Audience) -> list[Alert]:
    found = {one.alert_id: one for one in view.members if one.alert_id in thread.sent_ids}
    return [found[alert_id] for alert_id in thread.sent_ids if alert_id in found]


def _is_overdue_for_rerun(incident: Incident, now: datetime) -> bool:
    return incident.fixed_at is not None and now >= incident.fixed_at + _CATCH_UP_TIME


def next_reminder(destination: Destination, now: datetime) -> datetime | None:
    return now + timedelta(seconds=destination.remind_seconds) if destination.remind_seconds else None
