"""Rule 3: a destination gets at most four messages for an incident."""

from tests.simulator.routes import WEBHOOK
from tests.simulator.rules.floods import is_summary
from tests.simulator.situation import Violation

_SEVERITIES = ("info", "warning", "error", "critical")


def nothing_is_sent_twice(situation):
    for message in situation.news:
        same = (one for one in situation.messages if one.delivery == message.delivery)
        if message.service == WEBHOOK and next(same) is not message:
            text = f"{message.destination} got one delivery twice, and no kill explains it"
            yield Violation(3, text, message.subject, message.incident, message.destination)


def threads_are_short(situation):
    for thread in situation.changed_threads:
        for fault in _excesses(situation, thread) if thread.openings else ():
            yield Violation(3, f"{thread} {fault}", thread.openings[0].subject, thread.incident, thread.destination)


def _excesses(situation, thread):
    routes = situation.routes_ever[thread.destination]
    counted = list(_without_rises(message for message in thread.openings if not message.is_reminder))
    # A pager's events do not say which are reminders, and a summary is reminded for any of its incidents.
    of_all = situation.responders.wakings
    wakings = of_all.total() if is_summary(situation, thread) else of_all[thread.incident]
    if len(counted) > 3 + wakings * (thread.openings[0].service != WEBHOOK):
        yield f"got {len(counted)} messages before its closing"
    elif thread.openings[0].service == WEBHOOK:
        if any(not one.is_update and one.kind != "sla_breach" for one in counted[1:]):
            yield "got a second opening that is not a breach"
        if sum(not one.is_update and one.kind == "sla_breach" for one in counted) > 1:
            yield "was told of a second breach"
        if sum(one.is_update for one in counted) > 1:
            yield "got a second update with no rise in severity"
    # A webhook gets a closing for each id of a single subject.
    firsts = [one for one in thread.openings if not (one.is_update or one.is_reminder)]
    ids, subjects = ({getattr(one, name) for one in firsts} for name in ("id", "subject"))
    if len(thread.closings) > (len(ids) if len(subjects) == 1 else 1):
        yield f"got {len(thread.closings)} closings"
    asked_for = any(route.remind_every for route in routes) or wakings
    if any(one.is_reminder for one in thread.openings) and not asked_for:
        yield "got a reminder that no route or snooze asked for"
    if thread.earlier and thread.earlier.openings and len(routes) == 1:
        # A receiver that was down gets an opening long after its alert opened.
        first = thread.earlier.openings[0]
        since = situation.opened_at.get(first.id, first.at)
        if not any(situation.opened_at[alert.id] > since for alert in situation.members[thread.incident]):
            yield "was opened again with no new alert"


def _without_rises(messages):
    highest = None
    for message in messages:
        level = _SEVERITIES.index(message.severity)
        if highest is None or level <= highest:
            yield message
        highest = max(level, highest or 0)
