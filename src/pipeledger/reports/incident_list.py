"""Lists incidents. SQL counts their alerts, of which one incident may have thousands."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import case, func, or_, select, true
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model.errors import UnknownNameError
from pipeledger.model.formatting import shortened
from pipeledger.model.owners import split_owners
from pipeledger.model.results import IncidentSummary
from pipeledger.model.search import alphabetical
from pipeledger.reports.alerts import AlertFilter, AlertRecord, alert_conditions, alerts_by_id
from pipeledger.reports.incident_causes import (
    IncidentCause,
    cause_title,
    causes_of,
    has_alert_within,
    has_matching_cause,
    has_selected_cause,
    unfixed_causes,
)
from pipeledger.reports.namesakes import Namesake, dataset_namesakes, pipeline_namesakes
from pipeledger.reports.owners import current_owners
from pipeledger.reports.selection import Selection
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.model import HEADINGS, SUPERSEDED, Incident, severity_rank
from pipeledger.rules.incidents.routing import SEVERITIES, matches_owner
from pipeledger.store import tables
from pipeledger.store.records import Slice, count_rows, read_in_turn, read_records, read_tuples_in, select_for
from pipeledger.store.seeks import row_filter

_INCIDENT, _ALERT = tables.incidents.c, tables.alerts.c
#: The order of `leading_first`: causes before what they broke, then breaches, then risks.
LEADING_FIRST = (
    case((_ALERT.outcome.is_(None), 0), else_=1),
    case((_ALERT.kind == model.SLA_AT_RISK, 2), (_ALERT.kind.in_(model.LATENESS), 1), else_=0),
    case((_ALERT.cause_key == _ALERT.subject_key, 0), else_=1),
    case((_ALERT.is_warning == true(), 1), else_=0),
    func.coalesce(_ALERT.began_at, _ALERT.due_at, _ALERT.opened_at),
    _ALERT.kind,
    _ALERT.subject,
    func.coalesce(_ALERT.partition, ""),
    _ALERT.alert_id,
)
_LONGEST_NAME = 300
_WORST_FIRST = case({name: -rank for rank, name in enumerate(SEVERITIES)}, value=_INCIDENT.severity, else_=0)


@dataclass(frozen=True)
class IncidentRow:
    """An incident, as far as the user may see it."""

    summary: IncidentSummary
    #: None once cleanup has deleted its alerts.
    lead: AlertRecord | None
    #: How many of its alerts are open, by kind.
    open_kinds: dict[str, int]
    #: How many alerts each owner has, and how many of those are open. None stands for no owner.
    by_owner: dict[str | None, tuple[int, int]]
    alerts: int
    #: How many of its open alerts nobody has been told of.
    untold: int
    #: None if the user may not see it.
    cause: IncidentCause | None

    @property
    def story(self) -> str:
        """What went wrong. A cause that has no alert is described in the alerts of what waits for it."""
        if self.lead is None:
            return ""
        if self.cause is None or self.cause.has_alert:
            return self.lead.cause or self.lead.message
        _, found, rest = (self.lead.cause or "").partition(f". {self.cause.name} ")
        return f"{self.cause.name} {rest}" if found else self.lead.message


@dataclass(frozen=True)
class IncidentSearch:
    is_open: bool | None = None
    #: Part of the subject or the owner of its cause or of any of its alerts, or its number.
    search: str = ""
    #: An owner of its cause or of any of its alerts, or a pattern.
    owner: str | None = None
    #: Puts the open ones in the order of their severity, in place of newest first.
    worst_first: bool = False


@dataclass(frozen=True)
class OpenIncidents:
    """The first of the open incidents, for the macro `open_card` of parts/incidents.html."""

    rows: list[IncidentRow]
    total: int


@dataclass
class _Tally:
    kinds: Counter[str] = field(default_factory=Counter)
    owned: Counter[str | None] = field(default_factory=Counter)
    owned_open: Counter[str | None] = field(default_factory=Counter)
    severities: set[str] = field(default_factory=set)
    alerts: int = 0
    untold: int = 0


def open_incidents(connection: Connection, within: Selection, now: datetime, limit: int = 8) -> OpenIncidents:
    rows = incident_rows(connection, within, IncidentSearch(is_open=True, worst_first=True), Slice(limit), now)
    return OpenIncidents(rows, count_open_incidents(connection, within) if len(rows) == limit else len(rows))


def count_open_incidents(connection: Connection, within: Selection, wanted: IncidentSearch | None = None) -> int:
    matching = _conditions(connection, within, wanted or IncidentSearch())
    return count_rows(connection, tables.incidents, _INCIDENT.closed_at.is_(None), *matching)


def incident_rows(
    connection: Connection, within: Selection, wanted: IncidentSearch, part: Slice, now: datetime
) -> list[IncidentRow]:
    """Return the incidents that have a selected alert or cause: the open ones first, then newest first."""
    query = select_for(Incident, tables.incidents).where(*_conditions(connection, within, wanted))
    urgency = [_WORST_FIRST] if wanted.worst_first else []
    still_open = query.where(_INCIDENT.closed_at.is_(None)).order_by(*urgency, _INCIDENT.number.desc())
    closed = query.where(row_filter(_INCIDENT.closed_at.is_not(None))).order_by(_INCIDENT.number.desc())
    queries = {None: (still_open, closed), True: (still_open,), False: (closed,)}[wanted.is_open]
    return rows_of(connection, within, read_in_turn(connection, Incident, queries, part), now)


def find_visible(connection: Connection, allowed: Selection, number: int) -> Incident:
    """Raise UnknownNameError, in the same words, if there is no such incident or the user may see none of it."""
    seen = _conditions(connection, allowed, IncidentSearch()) if allowed.is_limited else []
    query = select_for(Incident, tables.incidents).where(_INCIDENT.number == number, *seen)
    if not (0 < number < 2**31 and (found := read_records(connection, Incident, query))):
        raise UnknownNameError(f"There is no incident {number}.")
    return found[0]


def incident_row(connection: Connection, allowed: Selection, number: int, now: datetime) -> IncidentRow:
    return rows_of(connection, allowed, [find_visible(connection, allowed, number)], now)[0]


def rows_of(
    connection: Connection, within: Selection, incidents: Sequence[Incident], now: datetime
) -> list[IncidentRow]:
    """Describe incidents by all their alerts that the user may see, whichever project or owner was chosen."""
    if not incidents:
        return []
    allowed = within.permitted()
    by_id, visible = {one.incident_id: one for one in incidents}, allowed.conditions(tables.alerts, "subject_key")
    tallies = _tallies(connection, by_id, visible)
    place = func.row_number().over(partition_by=_ALERT.incident_id, order_by=LEADING_FIRST)
    lead_ids: list[str] = []
    for keys in chunks(by_id, 500):
        ranked = select(_ALERT.alert_id, place.label("place")).where(_ALERT.incident_id.in_(keys), *visible).subquery()
        lead_ids += connection.execute(select(ranked.c.alert_id).where(ranked.c.place == 1)).scalars()
    leads = {one.group_id: one for one in alerts_by_id(connection, allowed, lead_ids)}
    causes, namesakes = causes_of(connection, allowed, incidents), dataset_namesakes(connection, allowed)
    # An incident's own project is that of an alert, so it does not tell which pipeline is the cause.
    if unalerted := {one.key for one in causes.values() if one.type == model.PIPELINE}:
        namesakes |= {key: one for key, one in pipeline_namesakes(connection, allowed).items() if key in unalerted}
    return [
        _row(one, leads.get(key), causes.get(key), tallies[key], allowed, namesakes, now) for key, one in by_id.items()
    ]


def _conditions(connection: Connection, within: Selection, wanted: IncidentSearch) -> list[Any]:
    allowed, owned = within.permitted(), []
    if wanted.owner:
        owners = connection.execute(select(_ALERT.owner).distinct()).scalars()
        owned.append(_ALERT.owner.in_([one for one in owners if matches_owner(one, [wanted.owner.strip()])]))
    selected = has_alert_within(within, *owned)
    if wanted.owner or within != allowed:
        selected |= has_selected_cause(connection, within, wanted.owner) & has_alert_within(allowed)
    if not wanted.search:
        return [selected]
    digits = wanted.search.removeprefix("#")
    numbered = [_INCIDENT.number == int(digits)] if digits.isdecimal() and len(digits) < 10 else []
    matches = alert_conditions(connection, within, AlertFilter(search=wanted.search))
    of_cause = has_matching_cause(connection, allowed, wanted.search)
    return [selected, or_(has_alert_within(Selection(), *matches), of_cause, *numbered)]


def _tallies(connection: Connection, incidents: dict[str, Incident], visible: Sequence[Any]) -> dict[str, _Tally]:
    columns = _ALERT.incident_id, _ALERT.kind, _ALERT.owner, _ALERT.outcome, _ALERT.severity, _ALERT.routing
    query = select(*columns, func.count()).where(*visible).group_by(*columns)
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    for key, kind, owner, outcome, severity, routing, count in read_tuples_in(
        connection, query, _ALERT.incident_id, incidents
    ):
        tally = tallies[key]
        owners: dict[str | None, int] = dict.fromkeys(split_owners(owner), count) or {None: count}
        tally.alerts += count
        tally.severities.add(severity)
        # What has moved to another incident is no longer its owner's concern here.
        if outcome != SUPERSEDED or incidents[key].closed_at:
            tally.owned.update(owners)
        if outcome is None:
            tally.kinds[kind] += count
            tally.owned_open.update(owners)
            tally.untold += count * (routing != model.ROUTED)
    return tallies


def _row(
    incident: Incident,
    lead: AlertRecord | None,
    cause: IncidentCause | None,
    tally: _Tally,
    allowed: Selection,
    namesakes: dict[str, Namesake],
    now: datetime,
) -> IncidentRow:
    cause_name, severity = incident.cause_subject, incident.severity
    if allowed.is_limited and lead:
        cause_name, severity = (cause.name if cause else lead.cause_subject), max(tally.severities, key=severity_rank)
    cause_owners = cause.owners if cause else []
    summary = IncidentSummary(
        incident.number,
        incident.incident_id,
        *(
            (lead.project, lead.environment)
            if allowed.is_limited and lead
            else (incident.project, incident.environment)
        ),
        state=_state(incident, now),
        severity=severity,
        kind=lead.kind if lead else incident.cause_kind or "",
        subject=lead.subject if lead else cause_name,
        message=lead.message if lead else "",
        cause_subject=cause_name,
        owners=sorted({*filter(None, tally.owned), *cause_owners}),
        open_alerts=tally.kinds.total(),
        opened_at=incident.opened_at,
        closed_at=incident.closed_at,
        outcome=incident.outcome,
        acknowledged_by=incident.acknowledged_by,
        acknowledged_at=incident.acknowledged_at,
        assignee=incident.assignee,
        snoozed_until=incident.snoozed_until if incident.is_snoozed(now) and not incident.closed_at else None,
        title=_title(incident, lead, cause, namesakes),
        cause_owners=cause_owners,
    )
    owners = sorted(tally.owned, key=lambda owner: (-tally.owned_open[owner], owner is None, owner))
    by_owner = {owner: (tally.owned[owner], tally.owned_open[owner]) for owner in owners}
    return IncidentRow(summary, lead, dict(tally.kinds.most_common()), by_owner, tally.alerts, tally.untold, cause)


def _title(
    incident: Incident, lead: AlertRecord | None, cause: IncidentCause | None, namesakes: dict[str, Namesake]
) -> str:
    def name(key: str, short: str) -> str:
        return shortened(namesakes[key].label if key in namesakes else short, _LONGEST_NAME)

    # Once the cause is fixed, what is still open comes first, as it does among alerts.
    is_led_by_cause = cause and not cause.has_alert and (incident.closed_at or not incident.fixed_at)
    if is_led_by_cause or lead is None:
        return cause_title(incident, name(incident.cause_key, incident.cause_subject))
    return f"{HEADINGS.get(lead.kind, lead.kind)}: {name(lead.subject_key, lead.subject)}"


def _state(incident: Incident, now: datetime) -> str:
    if incident.closed_at:
        return "closed"
    return "snoozed" if incident.is_snoozed(now) else "acknowledged" if incident.acknowledged_at else "open"


def owners_of_incidents(connection: Connection, within: Selection) -> list[str]:
    """Return the owners of the newest alerts, of the open ones and of their causes, to choose from."""
    query = select(_ALERT.owner).where(*within.conditions(tables.alerts, "subject_key"))
    queries = query.where(_ALERT.resolved_at.is_(None)).distinct(), query.order_by(_ALERT.opened_at.desc()).limit(1_000)
    texts = {text for one in queries for text in connection.execute(one).scalars()}
    texts.update(current_owners(connection, {key for _, key, _ in unfixed_causes(connection, within)}).values())
    return sorted({owner for text in texts for owner in split_owners(text)}, key=alphabetical)
