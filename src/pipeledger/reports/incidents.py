"""Incidents as the commands, `Ledger` and the API return them."""

from dataclasses import fields
from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.model.responses import IncidentFilter
from pipeledger.model.results import IncidentAlert, IncidentDetail, IncidentSummary
from pipeledger.monitoring.troubles import current_troubles
from pipeledger.reports.incident_list import IncidentSearch, incident_rows, rows_of
from pipeledger.reports.recipients import untold_of
from pipeledger.reports.selection import Selection
from pipeledger.reports.timelines import timeline_of
from pipeledger.rules.incidents.repairs import subjects_of
from pipeledger.rules.incidents.threads import leading_first
from pipeledger.store.incidents.board import alerts_of, find_incident
from pipeledger.store.records import Slice


def list_incidents(connection: Connection, wanted: IncidentFilter, now: datetime) -> list[IncidentSummary]:
    """Return incidents: the open ones first, then newest first."""
    within, search = Selection(wanted.project, wanted.environment), IncidentSearch(wanted.is_open, owner=wanted.owner)
    return [row.summary for row in incident_rows(connection, within, search, Slice(wanted.limit, wanted.offset), now)]


def incident_detail(connection: Connection, number: int, now: datetime) -> IncidentDetail:
    incident = find_incident(connection, number)
    alerts = sorted(alerts_of(connection, [incident.incident_id]).values(), key=leading_first)
    surveyed = current_troubles(connection, now, subjects_of(incident, alerts), and_below=True)
    [row] = rows_of(connection, Selection(), [incident], now)
    return IncidentDetail(
        **vars(row.summary),
        url=next(filter(None, (one.url for one in alerts)), None),
        runbook=next(filter(None, (one.runbook for one in alerts)), None),
        alerts=[IncidentAlert(*(getattr(one, field.name) for field in fields(IncidentAlert))) for one in alerts],
        timeline=timeline_of(connection, incident, alerts),
        troubles=surveyed.found,
        unsurveyed=surveyed.unsurveyed,
        untold=untold_of(connection, alerts),
    )
