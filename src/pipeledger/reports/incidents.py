"""Incidents, and all that has happened in one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields
from datetime import datetime
from typing import Any

from sqlalchemy import case, exists, select
from sqlalchemy.engine import Connection

from pipeledger.model.owners import split_owners
from pipeledger.model.responses import IncidentFilter
from pipeledger.model.results import IncidentAlert, IncidentDetail, IncidentSummary
from pipeledger.monitoring.troubles import current_troubles
from pipeledger.reports.selection import Selection
from pipeledger.reports.timelines import timeline_of
from pipeledger.rules.incidents.model import SUPERSEDED, Alert, Incident
from pipeledger.rules.incidents.repairs import subjects_of
from pipeledger.rules.incidents.routing import matches_owner
from pipeledger.rules.incidents.threads import leading_first
from pipeledger.store import tables
from pipeledger.store.incidents.board import alerts_of, find_incident
from pipeledger.store.records import Slice, read_records, select_for

_INCIDENT, _ALERT = tables.incidents.c, tables.alerts.c


def list_incidents(connection: Connection, wanted: IncidentFilter, now: datetime) -> list[IncidentSummary]:
    """Return incidents: the open ones first, then newest first."""
    of_alert = Selection(wanted.project, wanted.environment).conditions(tables.alerts)
    if wanted.owner:
        owners = connection.execute(select(_ALERT.owner).distinct()).scalars()
        of_alert.append(_ALERT.owner.in_([one for one in owners if matches_owner(one, [wanted.owner.strip()])]))
    query = select_for(Incident, tables.incidents)
    query = query.where(exists().where(_ALERT.incident_id == _INCIDENT.incident_id, *of_alert))
    if wanted.is_open is not None:
        query = query.where(_INCIDENT.closed_at.is_(None) if wanted.is_open else _INCIDENT.closed_at.is_not(None))
    query = query.order_by(case((_INCIDENT.closed_at.is_(None), 0), else_=1), _INCIDENT.number.desc())
    incidents = read_records(connection, Incident, query, Slice(wanted.limit, wanted.offset))
    members: dict[str, list[Alert]] = defaultdict(list)
    for alert in alerts_of(connection, [one.incident_id for one in incidents]).values():
        members[alert.incident_id].append(alert)
    return [IncidentSummary(**_summary(one, members[one.incident_id], now)) for one in incidents]


def incident_detail(connection: Connection, number: int, now: datetime) -> IncidentDetail:
    incident = find_incident(connection, number)
    alerts = sorted(alerts_of(connection, [incident.incident_id]).values(), key=leading_first)
    surveyed = current_troubles(connection, now, subjects_of(incident, alerts), and_below=True)
    return IncidentDetail(
        **_summary(incident, alerts, now),
        url=next(filter(None, (one.url for one in alerts)), None),
        runbook=next(filter(None, (one.runbook for one in alerts)), None),
        alerts=[IncidentAlert(*(getattr(one, field.name) for field in fields(IncidentAlert))) for one in alerts],
        timeline=timeline_of(connection, incident, alerts),
        troubles=surveyed.found,
        unsurveyed=surveyed.unsurveyed,
    )


def _summary(incident: Incident, alerts: Sequence[Alert], now: datetime) -> dict[str, Any]:
    # Cleanup keeps the newest incident, for its number, even once its alerts are gone.
    lead = min(alerts, key=leading_first, default=None)
    owners = {
        owner for one in alerts if one.outcome != SUPERSEDED or incident.closed_at for owner in split_owners(one.owner)
    }
    return {field.name: getattr(incident, field.name, None) for field in fields(IncidentSummary)} | {
        "state": _state(incident, now),
        "kind": lead.kind if lead else incident.cause_kind or "",
        "subject": lead.subject if lead else incident.cause_subject,
        "message": lead.message if lead else "",
        "owners": sorted(owners),
        "open_alerts": sum(one.outcome is None for one in alerts),
        "snoozed_until": incident.snoozed_until if incident.is_snoozed(now) and not incident.closed_at else None,
    }


def _state(incident: Incident, now: datetime) -> str:
    if incident.closed_at:
        return "closed"
    return "snoozed" if incident.is_snoozed(now) else "acknowledged" if incident.acknowledged_at else "open"
