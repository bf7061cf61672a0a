"""The daily digest of a route: what is open, what was late, and what is at risk before the next one."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from pipeledger.model.declarations import Calendar, Sla
from pipeledger.model.durations import format_duration
from pipeledger.model.formatting import shortened
from pipeledger.model.times import format_time
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.briefs import Brief, by_due_time, named
from pipeledger.rules.incidents.messages import DIGEST, Message, standalone
from pipeledger.rules.incidents.model import Alert, AlertSubject, Incident, severity_rank
from pipeledger.rules.incidents.routing import Route
from pipeledger.rules.incidents.threads import leading_first
from pipeledger.rules.slas.deadlines import deadlines_before, deadlines_from

#: A digest that no tick has sent by then is skipped.
LATEST_DELAY = timedelta(hours=12)
_OF_SLAS = (model.SLA_BREACH, model.SLA_AT_RISK)
_MAX_LINES, _NAME_ROOM = 8, 60


@dataclass(frozen=True)
class Period:
    """The time of a digest, and those of the one before it and the one after."""

    since: datetime
    at: datetime
    until: datetime


@dataclass(frozen=True)
class Day:
    """All that a digest may tell of."""

    #: The open ones, by id.
    incidents: Mapping[str, Incident]
    #: Those that are open or dismissed, and the breaches that have ended and the alerts that have expired lately.
    alerts: Sequence[Alert]
    #: The ids of the alerts that were closed by hand and are still wrong.
    dismissed: Collection[str]


def due_period(route: Route, calendar: Calendar | None, now: datetime) -> Period | None:
    if route.digest is None:
        return None
    schedule, just_after = (
        Sla(due_by=route.digest, timezone=route.timezone, calendar=calendar),
        now + timedelta.resolution,
    )
    earlier = deadlines_before(schedule, just_after)
    at, since = next(earlier, None), next(earlier, None)
    if at is None or since is None or now - at > LATEST_DELAY:
        return None
    return Period(since, at, next(deadlines_from(schedule, just_after), at))


def digest(about: AlertSubject, day: Day, period: Period, now: datetime) -> Message:
    """Tell of a day that has only the alerts that match the route. Its text has names, and no error."""
    lasting = [one for one in day.alerts if one.outcome is None or one.alert_id in day.dismissed]
    incidents = _open_incidents(day, now)
    late = _lateness(day, period, now)
    risks = {one.subject: one.due_at for one in lasting if one.kind == model.SLA_AT_RISK and one.due_at}
    risks = {name: due_at for name, due_at in risks.items() if due_at <= period.until}
    dismissed = sorted({one.subject for one in lasting if one.outcome and one.kind not in _OF_SLAS})
    rows = {
        "Open": _lines(incidents),
        "Late": _lines(list(late.values())),
        "At risk": by_due_time(sorted(risks), risks),
        "Closed by hand, and not fixed": named(dismissed),
        "Expired, and not fixed": named(sorted({one.subject for one in day.alerts if _has_expired(one, period)})),
    }
    subject = f"{len(incidents):,} open, {len(late):,} late, {len(risks):,} at risk"
    lead = f"Since {format_time(period.since)}: {subject}."
    if not any(rows.values()):
        lead = f"No incident is open, nothing is at risk, and no SLA was missed since {format_time(period.since)}."
    brief = Brief(lead, rows=[(label, text) for label, text in rows.items() if text])
    text = "\n".join([lead, *(f"{label}:\n{lines}" for label, lines in brief.rows)])
    affected = sorted({*(one.subject for one in lasting), *late})
    return replace(standalone(replace(about, name=subject), DIGEST, text, period.at, affected), brief=brief)


def _has_expired(alert: Alert, period: Period) -> bool:
    return alert.outcome == model.EXPIRED and bool(
        alert.resolution and (alert.resolved_at or period.since) > period.since
    )


def _open_incidents(day: Day, now: datetime) -> list[str]:
    members: dict[str, list[Alert]] = defaultdict(list)
    for alert in day.alerts:
        if alert.outcome is None and alert.incident_id in day.incidents:
            members[alert.incident_id].append(alert)
    lines = []
    for one in sorted(
        map(day.incidents.__getitem__, members), key=lambda one: (-severity_rank(one.severity), one.number)
    ):
        lead, who = min(members[one.incident_id], key=leading_first), one.assignee or one.acknowledged_by
        state = f"{shortened(who, _NAME_ROOM)} has it" if who else "snoozed" if one.is_snoozed(now) else "nobody has it"
        what = f"{shortened(lead.subject, _NAME_ROOM)}: {model.HEADINGS[lead.kind]}"
        lines.append(f"#{one.number} {what}, {one.severity}, open for {_span(now - one.opened_at)}, {state}")
    return lines


def _lateness(day: Day, period: Period, now: datetime) -> dict[str, str]:
    """Return a line for each subject's worst breach, with those that last first."""
    found = []
    for one in (one for one in day.alerts if one.kind == model.SLA_BREACH and one.outcome != model.SUPERSEDED):
        lasts = one.outcome is None or one.alert_id in day.dismissed
        if one.due_at and (lasts or (one.resolved_at or now) > period.since):
            found.append((lasts, (now if lasts else one.resolved_at or now) - one.due_at, one.subject, one.outcome))
    lines: dict[str, str] = {}
    for lasts, span, name, outcome in sorted(found, key=lambda one: (not one[0], -one[1], one[2])):
        ended = "was late for" if outcome == model.RECOVERED else "was late for at least"
        lines.setdefault(name, f"{shortened(name, _NAME_ROOM)}: {'still late, by' if lasts else ended} {_span(span)}")
    return lines


def _lines(lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - _MAX_LINES:,} more"] if len(lines) > _MAX_LINES else []
    return "\n".join(" ".join(line.split()) for line in (*lines[:_MAX_LINES], *more))


def _span(duration: timedelta) -> str:
    return format_duration(timedelta(minutes=max(1, duration // timedelta(minutes=1))))
