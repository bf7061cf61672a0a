"""Rule 4: a destination gets its closing when the alerts that match it have ended, with the true outcome."""

import re
from dataclasses import replace
from datetime import timedelta

from tests.simulator.history import SWEEPS
from tests.simulator.routes import WEBHOOK
from tests.simulator.rules.floods import is_summary
from tests.simulator.situation import Violation
from tests.simulator.truth import ANOMALY, BREACH, CHECK, RISK

_LONGEST_SETTLING = timedelta(hours=6)


def alerts_end_with_their_problems(situation):
    if not situation.is_complete:
        return
    true = {alert.id for problem in situation.truth.problems for alert in situation.alerts_for(problem)}
    for alert in situation.alerts:
        # A risk and an anomaly are the ledger's own estimates, but none outlasts two sound runs of everything.
        is_estimate = alert.kind in (RISK, ANOMALY) and not situation.opened_at[alert.id] < SWEEPS[-1] < situation.now
        if alert.is_open and alert.id not in true and not is_estimate:
            text = f"the {alert.kind} of {alert.subject} is open, and is not true"
            yield Violation(4, text, alert.subject, alert.incident)


def threads_end_with_their_alerts(situation):
    routed = {route.destination for route in situation.routes}
    for thread in situation.threads:
        if not (thread.openings and thread.destination in routed and situation.can_be_told(thread.destination)):
            continue
        where = thread.openings[0].subject, thread.incident, thread.destination
        if thread.is_open and not _may_stay_open(situation, thread):
            yield Violation(4, f"{thread} has had no closing, though its alerts have ended", *where)
        elif not thread.is_open and thread.unresolved:
            yield Violation(4, f"{thread} was closed without resolving every id that was sent", *where)


def closings_are_accurate(situation):
    for position, message in enumerate(situation.news):
        if message.is_closing and message.incident:
            for fault in _inaccuracies(situation, message, situation.news[position:]):
                text = f"the closing of #{message.incident[:6]} at {message.destination} {fault}"
                yield Violation(4, text, message.subject, message.incident, message.destination)


def _inaccuracies(situation, closing, later):
    thread = situation.threads.get(closing.destination, closing.incident)
    if not thread.openings:
        yield "had no opening"
    # Nothing here is retired, or old enough to expire.
    if closing.service != WEBHOOK or closing.outcome == "recovered":
        return
    was_closed = closing.incident in situation.responders.closed
    if closing.outcome != "superseded" and not (was_closed and closing.outcome == "closed_by_hand"):
        yield f"has the outcome {closing.outcome}"
    if re.search(r"(?<!not )recovered", closing.text, re.IGNORECASE):
        yield f"speaks of recovery, but its outcome is {closing.outcome}"
    if closing.outcome == "closed_by_hand":
        return
    subjects = {alert.subject for alert in situation.members[closing.incident]}
    moved = [alert for alert in situation.alerts if alert.subject in subjects and alert.incident != closing.incident]
    if "in another" in closing.text and not moved:
        yield "speaks of another incident, but nothing of it is in one"
    elif not (moved or any(map(situation.truth.failed_or_breached, subjects))):
        yield "is superseded, but nothing of it has moved or is still wrong"
    ended = {(one.kind, one.subject, situation.ended_at.get(one.id)) for one in situation.members[closing.incident]}
    for alert in moved:
        successor = situation.threads.get(closing.destination, alert.incident)
        is_move = (alert.kind, alert.subject, situation.opened_at[alert.id]) in ended
        opening = successor.openings[0] if successor and successor.openings else None
        # The destination may not match what moved, and hear of that incident only through a later alert.
        if is_move and opening in later and situation.opened_at[opening.id] <= situation.opened_at[alert.id]:
            yield f"came before the opening of #{alert.incident[:6]}, which supersedes it"


def _may_stay_open(situation, thread):
    if is_summary(situation, thread):
        opened_by = thread.openings[-1].at + timedelta(minutes=5)
        early = {alert.incident for alert in situation.alerts if situation.opened_at[alert.id] <= opened_by}
        members = [alert for incident in early for alert in situation.members[incident]]
    else:
        members = situation.members[thread.incident]
    matching = [alert for alert in members if _has_matched(situation, thread.destination, alert)]
    is_lone_anomaly = {alert.kind for alert in matching} == {ANOMALY} and len({one.subject for one in matching}) == 1
    is_closed = thread.incident in situation.responders.closed
    return is_lone_anomaly or any(_lasts(situation, alert, is_closed) for alert in matching)


def _lasts(situation, alert, is_closed):
    if is_closed and not alert.is_recovered:
        return False
    if alert.is_open or situation.truth.failed_or_breached(alert.subject):
        return True
    is_recent = situation.now - situation.ended_at[alert.id] <= _LONGEST_SETTLING
    # A risk lasts as long as the breach that follows it.
    kinds = (RISK, BREACH) if alert.kind == RISK else (alert.kind,)
    return is_recent and any(situation.is_flapping(kind, alert.subject) for kind in kinds)


def _has_matched(situation, destination, alert):
    routes = situation.routes_ever[destination]
    if not (job := situation.layout.job.get(alert.subject)):
        return True
    labels = situation.truth.labels(alert.kind, alert.subject)
    if alert.kind == CHECK:  # It is not owed to the routes of its run's pipeline, but may go there.
        labels = replace(labels, pipeline=job.pipeline)
    return any(route.matches(labels) for route in routes)
