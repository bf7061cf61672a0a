"""Incidents, with the delivery status of their messages."""

from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import case, null, or_, select
from sqlalchemy.engine import Connection

from pipeledger.reports.selection import Selection, is_among
from pipeledger.store import tables
from pipeledger.store.records import Slice, contains, read_records, select_for
from pipeledger.store.rows import fetch_in

_ALERTS, _DELIVERIES = tables.alerts, tables.deliveries
_WORST_FIRST = ("abandoned", "pending", "sent", "grouped")


@dataclass(frozen=True)
class AlertRecord:
    alert_id: str
    kind: str
    project: str
    environment: str
    subject: str
    subject_type: str
    subject_key: str
    owner: str | None
    severity: str
    opened_at: datetime
    resolved_at: datetime | None
    message: str
    cause: str | None
    cause_alert_id: str | None
    cause_key: str
    cause_subject: str
    group_id: str
    resolution: str | None
    url: str | None
    runbook: str | None
    #: The worst status among its messages, or why it has none.
    delivery: str
    delivery_error: str | None


@dataclass(frozen=True)
class AlertFilter:
    is_open: bool | None = None
    kind: str | None = None
    since: datetime | None = None
    subject_keys: tuple[str, ...] | None = None
    #: Part of the subject or the owner.
    search: str | None = None
    alert_ids: tuple[str, ...] | None = None


def list_alerts(connection: Connection, within: Selection, part: Slice, wanted: AlertFilter) -> list[AlertRecord]:
    """Return alerts: the open ones first, then newest first."""
    alert = _ALERTS.c
    query = select_for(AlertRecord, _ALERTS, delivery=alert.routing, delivery_error=null())
    query = query.where(*within.conditions(_ALERTS, "subject_key"))
    if wanted.is_open is not None:
        query = query.where(alert.resolved_at.is_(None) if wanted.is_open else alert.resolved_at.is_not(None))
    if wanted.kind:
        query = query.where(alert.kind == wanted.kind)
    if wanted.since:
        query = query.where(alert.opened_at >= wanted.since)
    if wanted.subject_keys is not None:
        query = query.where(is_among(alert.subject_key, wanted.subject_keys))
    if wanted.alert_ids is not None:
        query = query.where(alert.alert_id.in_(wanted.alert_ids))
    if wanted.search:
        query = query.where(or_(*(contains(column, wanted.search) for column in (alert.subject, alert.owner))))
    open_first = case((alert.resolved_at.is_(None), 0), else_=1)
    ordered = query.order_by(open_first, alert.opened_at.desc(), alert.subject, alert.alert_id)
    alerts = _with_deliveries(connection, read_records(connection, AlertRecord, ordered, part))
    return list(map(_without_others, alerts)) if within.is_limited else alerts


def _without_others(alert: AlertRecord) -> AlertRecord:
    """Remove an alert's mentions of other pipelines and datasets, which this user may not be allowed to see."""
    if alert.kind in ("volume_anomaly", "schema_change"):
        return replace(alert, message=alert.cause or "", owner=None, url=None, runbook=None)
    if alert.cause_key == alert.subject_key:
        return alert
    cause = "It waits for something upstream."
    message = f"{alert.message.removesuffix(alert.cause or '')}{cause}"
    return replace(
        alert,
        message=message,
        cause=cause,
        url=None,
        cause_alert_id=None,
        cause_key=alert.subject_key,
        cause_subject=alert.subject,
    )


def _with_deliveries(connection: Connection, alerts: list[AlertRecord]) -> list[AlertRecord]:
    by_id = {alert.alert_id: alert for alert in alerts}
    query = select(_DELIVERIES.c.alert_id, _DELIVERIES.c.status, _DELIVERIES.c.last_error)
    rows = fetch_in(connection, query, _DELIVERIES.c.alert_id, by_id)
    ranks = {status: rank for rank, status in enumerate(_WORST_FIRST)}
    for row in sorted(rows, key=lambda row: ranks.get(row["status"], len(ranks)), reverse=True):
        error = None if row["status"] == "sent" else row["last_error"]
        by_id[row["alert_id"]] = replace(by_id[row["alert_id"]], delivery=row["status"], delivery_error=error)
    return list(by_id.values())
