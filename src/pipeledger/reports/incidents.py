"""Incidents as the commands, `Ledger` and the API return them."""

from dataclasses import fields
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.responses import IncidentFilter
from pipeledger.model.results import IncidentAlert, IncidentDetail, IncidentSummary
from pipeledger.monitoring.troubles import current_troubles
from pipeledger.reports.incident_list import IncidentSearch, incident_rows, rows_of
from pipeledger.reports.incident_view import root_of, run_of
from pipeledger.reports.recipients import untold_of
from pipeledger.reports.selection import Selection
from pipeledger.reports.timelines import timeline_of
from pipeledger.rules.incidents.repairs import subjects_of
from pipeledger.rules.incidents.threads import leading_first
from pipeledger.store import tables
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
    runbooks = [row.cause.runbook] if row.cause and not row.cause.has_alert else [one.runbook for one in alerts]
    run_id = run_of(connection, incident, root_of(incident, alerts), Selection(), now)
    return IncidentDetail(
        **vars(row.summary),
        url=next(filter(None, (one.url for one in alerts)), None),
        runbook=next(filter(None, runbooks), None),
        alerts=[IncidentAlert(*(getattr(one, field.name) for field in fields(IncidentAlert))) for one in alerts],
        timeline=timeline_of(connection, incident, alerts),
        troubles=surveyed.found,
        unsurveyed=surveyed.unsurveyed,
        untold=untold_of(connection, alerts, Selection()),
        run_id=run_id,
        native_run_id=_native_id(connection, run_id) if run_id else None,
    )


def _native_id(connection: Connection, run_id: str) -> str | None:
    queries = (select(one.c.native_run_id).where(one.c.run_id == run_id) for one in (tables.runs, tables.active_runs))
    return next((native_id for query in queries for native_id in connection.execute(query).scalars().all()), None)
