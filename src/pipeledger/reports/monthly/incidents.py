"""How soon the month's incidents were acknowledged, and how soon they recovered."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from functools import cache
from statistics import median
from typing import NamedTuple

from sqlalchemy import case, exists, func, select

from pipeledger.reports.monthly.model import TeamIncidents
from pipeledger.reports.monthly.scope import ReportScope, by_name
from pipeledger.reports.owners import current_owners
from pipeledger.rules.incidents.model import RECOVERED, SLA_AT_RISK
from pipeledger.store import tables

_INCIDENT, _ALERT, _ACTION = tables.incidents.c, tables.alerts.c, tables.actions.c


class _Response(NamedTuple):
    minutes_to_acknowledge: float | None
    minutes_to_recover: float | None
    is_open: bool


_UNANSWERED = _Response(None, None, True)


def read_incidents(scope: ReportScope) -> tuple[TeamIncidents, list[TeamIncidents]]:
    """Return the figures of all incidents that opened in the month, and those of each team that had an alert in one."""
    opened = scope.during(_INCIDENT.opened_at)
    alerts = select(_ALERT.incident_id, _ALERT.subject_key, _ALERT.owner).where(
        _ALERT.incident_id.in_(select(_INCIDENT.incident_id).where(*opened)),
        *scope.conditions(tables.alerts, "subject_key"),
    )
    rows = scope.connection.execute(alerts).all()
    owners, teams_of = (
        current_owners(scope.connection, {key for _, key, owner in rows if not owner}),
        cache(scope.teams),
    )
    by_team: dict[str | None, set[str]] = defaultdict(set)
    for incident_id, key, recorded in rows:
        if scope.is_selected(owner := recorded or owners.get(key)):
            for team in teams_of(owner):
                by_team[team].add(incident_id)

    # A rise in severity clears the incident's own acknowledgement, so the first is read from its actions.
    first = select(func.min(_ACTION.acted_at)).where(
        _ACTION.incident_id == _INCIDENT.incident_id, _ACTION.action == "ack"
    )
    times = _INCIDENT.opened_at, first.scalar_subquery(), _INCIDENT.closed_at
    is_answered = _INCIDENT.closed_at.is_not(None) | _INCIDENT.incident_id.in_(select(_ACTION.incident_id))
    # A warning that came to nothing would pass for a quick recovery.
    was_wrong = exists().where(_ALERT.incident_id == _INCIDENT.incident_id, _ALERT.kind != SLA_AT_RISK)
    recovered_at = case(((_INCIDENT.outcome == RECOVERED) & was_wrong, _INCIDENT.closed_at))
    query = select(_INCIDENT.incident_id, *times, recovered_at).where(*opened, is_answered)
    responses = {
        key: _Response(_minutes(start, seen_at), _minutes(start, mended_at), end is None)
        for key, start, seen_at, end, mended_at in scope.connection.execute(query)
    }

    def figures(owner: str | None, ids: Collection[str]) -> TeamIncidents:
        return _figures(owner, [responses.get(key, _UNANSWERED) for key in ids])

    teams = [figures(team, ids) for team, ids in by_team.items()]
    teams.sort(key=lambda one: (-one.incidents, by_name(one.owner)))
    return figures(None, set[str]().union(*by_team.values())), scope.cut("incidents_by_team", teams)


def _minutes(start: datetime, end: datetime | None) -> float | None:
    return None if end is None else max(0, round((end - start).total_seconds())) / 60


def _figures(owner: str | None, responses: Collection[_Response]) -> TeamIncidents:
    seen = [minutes for minutes, _, _ in responses if minutes is not None]
    mended = [minutes for _, minutes, _ in responses if minutes is not None]
    still_open = sum(one.is_open for one in responses)
    return TeamIncidents(
        owner,
        incidents=len(responses),
        acknowledged=len(seen),
        never_acknowledged=len(responses) - len(seen),
        median_minutes_to_acknowledge=median(seen) if seen else None,
        max_minutes_to_acknowledge=max(seen, default=None),
        recovered=len(mended),
        still_open=still_open,
        ended_otherwise=len(responses) - len(mended) - still_open,
        median_minutes_to_recover=median(mended) if mended else None,
        max_minutes_to_recover=max(mended, default=None),
    )
