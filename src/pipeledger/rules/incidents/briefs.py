"""The parts of a message that people are shown apart: what is wrong, its error, its cause and what it puts at risk."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from pipeledger.model.formatting import as_sentence, listed, shortened
from pipeledger.model.times import NEVER, format_time
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.model import Alert, Incident
from pipeledger.rules.incidents.named_partitions import named_in

AT_RISK = "At risk"
FLAPPING = "This keeps happening, so it is closed only once it has stayed healthy for a while."
_OTHERS = (
    ("Also failed", (model.RUN_FAILURE, model.CHECK_FAILED)),
    ("Also failing to load", (model.LOAD_ERROR,)),
    ("Also stuck", (model.QUEUE_STUCK,)),
    ("Also running too long", (model.RUN_TOO_LONG,)),
    ("Also unusual", (model.VOLUME_ANOMALY,)),
    ("Also late", (model.SLA_BREACH,)),
    ("Also missing partitions", (model.PARTITION_MISSING,)),
    (AT_RISK, (model.SLA_AT_RISK,)),
)
_WITH_ERROR = (model.RUN_FAILURE, model.LOAD_ERROR)
# A phone shows about this much without scrolling.
_MAX_NAMED, _MAX_DUE_TIMES, _NAME_ROOM = 5, 3, 80


@dataclass(frozen=True)
class Brief:
    lead: str
    error: str | None = None
    #: (label, text)
    rows: Sequence[tuple[str, str]] = ()
    #: Who has the incident, in words.
    response: str | None = None
    timezone: str = "UTC"


def brief_of(lead: Alert, members: Sequence[Alert], lead_in: str = "") -> Brief:
    """Tell of one alert, and of the incident's other open `members`."""
    root = cause_of(lead, members)
    source = root if lead.kind in model.LATENESS else lead
    text, error = _without_error(lead.message, source.cause if source and source.kind in _WITH_ERROR else None)
    rows = {}
    if lead.kind not in model.LATENESS and not lead.is_root:
        rows["Cause"] = root.message if root else f"It comes from {lead.cause_subject}."
    rows["Owner"] = lead.owner or "Nobody"
    if root and root.owner and root.owner != lead.owner:
        rows["Owner of the cause"] = root.owner
    others = others_of(lead, members)
    for heading in sorted(others, key=lambda heading: heading != AT_RISK):
        is_risk = heading == AT_RISK
        rows[heading] = by_due_time(others[heading], _due_times(lead, members)) if is_risk else named(others[heading])
    return Brief(f"{lead_in} {text} {FLAPPING if lead.settle_seconds else ''}".strip(), error, list(rows.items()))


def cause_of(lead: Alert, members: Iterable[Alert]) -> Alert | None:
    """Return the open alert of another's cause."""
    roots = (one for one in members if one.subject_key == lead.cause_key and one.kind not in model.LATENESS)
    return None if lead.kind not in model.LATENESS and lead.is_root else next(roots, None)


def others_of(lead: Alert, members: Sequence[Alert]) -> dict[str, list[str]]:
    """Return, under its heading, all else that a message about an alert names. No subject is there twice."""
    of_others = sorted(one.name for alert in (members if lead.held_json else ()) for one in alert.held)
    checks = {one.check_name for one in members if one.subject_key == lead.subject_key} - {lead.check_name}
    partitions = () if lead.kind == model.PARTITION_MISSING else partitions_of(lead, members)
    found = {
        "Held back": list(dict.fromkeys([*(one.name for one in lead.held), *of_others])),
        "Other partitions": [partition for partition in partitions if partition != lead.partition],
        "Other failed checks": sorted(filter(None, checks)),
    }
    seen = {lead.subject, lead.cause_subject}
    for heading, names in subjects_of(lead, members).items():
        found[heading] = sorted(names - seen)
        seen |= names
    return {heading: names for heading, names in found.items() if names}


def subjects_of(lead: Alert, members: Sequence[Alert]) -> dict[str, set[str]]:
    below = set(json.loads(lead.affected_json or "[]"))
    lists = {heading: {one.subject for one in members if one.kind in kinds} for heading, kinds in _OTHERS}
    if lead.kind in (model.VOLUME_ANOMALY, model.SCHEMA_CHANGE):
        lists["Downstream"] = below
    elif lead.outcome is None:
        lists[AT_RISK] |= below
    lists["Dashboards below"] = {name for one in (lead, *members) for name in json.loads(one.dashboards_json or "[]")}
    return lists


def partitions_of(lead: Alert, members: Iterable[Alert]) -> list[str]:
    if lead.kind == model.PARTITION_MISSING:
        return list(named_in(lead.partitions_json).keys)
    own = (one for one in (lead, *members) if (one.subject_key, one.kind) == (lead.subject_key, lead.kind))
    return sorted({one.partition for one in own if one.partition})


def response_to(incident: Incident, now: datetime) -> str:
    """Say who has an incident, or how to take it."""
    parts = [
        incident.acknowledged_at and f"acknowledged by {incident.acknowledged_by}",
        incident.assignee and f"assigned to {incident.assignee}",
        incident.is_snoozed(now) and incident.snoozed_until and f"snoozed until {format_time(incident.snoozed_until)}",
        incident.needs_somebody(now) and f"to take it: pipeledger incident ack {incident.number}",
    ]
    return " · ".join(str(part) for part in parts if part)


def named(names: Sequence[str], limit: int = _MAX_NAMED) -> str:
    return listed([*(shortened(name, _NAME_ROOM) for name in names[:limit]), *names[limit:]], limit)


def by_due_time(names: Collection[str], due_times: Mapping[str, datetime]) -> str:
    """Return a line for each of the first few due times, and one for all that is due later."""
    groups: dict[datetime, list[str]] = defaultdict(list)
    for name in names:
        groups[due_times.get(name, NEVER).replace(second=0, microsecond=0)].append(name)
    times = sorted(groups)
    lines = [
        named(groups[at]) + ("" if at == NEVER else f", due at {format_time(at)}") for at in times[:_MAX_DUE_TIMES]
    ]
    if later := [name for at in times[_MAX_DUE_TIMES:] for name in groups[at]]:
        lines.append(f"{named(later, _MAX_DUE_TIMES)}, due later")
    return "\n".join(lines)


def _due_times(lead: Alert, members: Iterable[Alert]) -> dict[str, datetime]:
    at_opening = {name: datetime.fromisoformat(at) for name, at in json.loads(lead.at_risk_json or "{}").items()}
    return at_opening | {one.subject: one.due_at for one in members if one.kind == model.SLA_AT_RISK and one.due_at}


def _without_error(text: str, error: str | None) -> tuple[str, str | None]:
    if not error or error not in text:
        return as_sentence(text), None
    before, _, after = text.rpartition(error)
    return f"{as_sentence(before.rstrip(': '))} {after.lstrip('. ')}".strip(), error
