"""The one thread that speaks for the incidents that were too many to open one by one."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from pipeledger.rules.incidents import messages, model
from pipeledger.rules.incidents.messages import Message
from pipeledger.rules.incidents.model import Alert, Incident, Wrong, highest_severity, severity_rank, worst_outcome
from pipeledger.rules.incidents.threads import Audience, Thread, needs_reminder, next_reminder, outcome_of

FLOOD_WINDOW = timedelta(minutes=5)


def is_gathering(summary: Thread, now: datetime) -> bool:
    return now - summary.opened_at < FLOOD_WINDOW


def follow_up(
    summary: Thread,
    members: Sequence[tuple[Thread, Audience]],
    wrong: Wrong,
    now: datetime,
    *,
    is_behind: bool,
) -> tuple[Thread, list[Message], list[Message] | None]:
    """Return a summary as it is now, the opening or update that it is owed, and its closing if it has ended."""
    views, is_new = [view for _, view in members], not summary.sent_ids
    outcomes = [outcome_of(view, wrong, now) for view in views]
    audible = [alert for view in views for alert in view.audible]
    severity = max(summary.severity, highest_severity(audible), key=severity_rank)
    has_breach = summary.has_breach or any(alert.kind == model.SLA_BREACH for alert in audible)
    named = tuple(sorted(view.incident.incident_id for view in views))
    # Those that joined it later are named once its five minutes are over.
    has_grown = named != summary.sent_ids and (all(outcomes) or not is_gathering(summary, now))
    is_news = is_new or has_grown or (severity, has_breach) != (summary.severity, summary.has_breach)
    is_due = any(needs_reminder(summary, view.incident, now) for view in views if view.audible)
    is_reminder = is_due and not (is_news or is_behind)
    updates, named_before = [], set(summary.sent_ids)
    if is_news or is_reminder:
        remind_at = next_reminder(views[0].destination, now)
        summary = replace(summary, sent_ids=named, severity=severity, has_breach=has_breach)
        summary = replace(summary, remind_at=remind_at, spoke_at=now)
        # One that has ended is named only if it has not been yet.
        told = [
            (thread, view)
            for (thread, view), over in zip(members, outcomes, strict=True)
            if not over or (is_news and view.incident.incident_id not in named_before)
        ]
        if leads := _leads(told):
            late = sorted({one.subject for one in audible if one.kind == model.SLA_BREACH and not one.outcome})
            message = messages.summary(summary.group_id, leads, severity, late=late)
            updates.append(replace(message, is_update=is_news and not is_new, is_reminder=is_reminder))
    if not all(outcomes):
        return summary, updates, None
    is_paged = views[0].destination.is_pager and all(view.has_anomaly for view in views)
    if (all(view.is_one_off for view in views) and not is_paged) or not (leads := _leads(members)):
        return summary, updates, []
    return summary, updates, [messages.summary(summary.group_id, leads, severity, worst_outcome(outcomes))]


def _leads(members: Sequence[tuple[Thread, Audience]]) -> list[tuple[Incident, Alert]]:
    """Return each incident with the alert that would have opened it."""
    return [
        (view.incident, next((alert for alert in view.members if alert.alert_id in thread.sent_ids), view.members[0]))
        for thread, view in members
        if view.members
    ]
