"""Alerts, with the delivery status of their messages."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, partial
from typing import cast

from sqlalchemy import case, func, null, or_, select
from sqlalchemy.engine import Connection

from pipeledger.monitoring.causes.dependencies import DependencyGraph, load_graph
from pipeledger.reports.held import HeldSubject, parse_held
from pipeledger.reports.selection import Selection, is_among
from pipeledger.rules.incidents.model import LATENESS, OBSTACLES, SOURCE_SILENT
from pipeledger.store import tables
from pipeledger.store.incidents.outbox import UNSENT
from pipeledger.store.records import Slice, contains, read_records, read_tuples_in, select_for
from pipeledger.store.rows import fetch_in

_ALERTS, _DELIVERIES = tables.alerts, tables.deliveries
_HIDDEN_CAUSES = {
    "location": "It waits for a DAG file that fails to load.",
    "queue": "It waits for a queue that does not move.",
    None: "It waits for something upstream that you may not see.",
}
_WORST_FIRST = ("abandoned", "refused", "pending", "queued", "sent", "grouped")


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
    #: The number of its incident.
    incident: int | None
    partition: str | None
    #: How it ended.
    outcome: str | None
    #: What a DAG file or a queue holds back.
    held: tuple[HeldSubject, ...]
    #: The type of `cause_subject`, if it is a DAG file, a queue or a source that has an alert.
    cause_type: str | None


@dataclass(frozen=True)
class AlertFilter:
    is_open: bool | None = None
    kind: str | None = None
    since: datetime | None = None
    subject_keys: tuple[str, ...] | None = None
    #: Part of the subject or the owner.
    search: str | None = None
    alert_ids: tuple[str, ...] | None = None
    incident: int | None = None
    kinds: tuple[str, ...] | None = None


def list_alerts(connection: Connection, within: Selection, part: Slice, wanted: AlertFilter) -> list[AlertRecord]:
    """Return alerts: the open ones first, then newest first."""
    alert = _ALERTS.c
    # An alert that has no message of its own was told with the rest of its incident.
    delivery = case((alert.routing == "routed", "grouped"), else_=alert.routing)
    incident, group_id = tables.incidents.c, func.coalesce(alert.incident_id, alert.group_id)
    filled_later = {"delivery_error": null(), "held": alert.held_json, "cause_type": null()}
    query = select_for(
        AlertRecord, _ALERTS, delivery=delivery, incident=incident.number, group_id=group_id, **filled_later
    ).outerjoin_from(_ALERTS, tables.incidents, incident.incident_id == alert.incident_id)
    query = query.where(*within.conditions(_ALERTS, "subject_key"))
    if wanted.is_open is not None:
        query = query.where(alert.resolved_at.is_(None) if wanted.is_open else alert.resolved_at.is_not(None))
    if wanted.kind:
        query = query.where(alert.kind == wanted.kind)
    if wanted.kinds is not None:
        query = query.where(alert.kind.in_(wanted.kinds))
    if wanted.since:
        query = query.where(alert.opened_at >= wanted.since)
    if wanted.subject_keys is not None:
        query = query.where(is_among(alert.subject_key, wanted.subject_keys))
    if wanted.alert_ids is not None:
        query = query.where(alert.alert_id.in_(wanted.alert_ids))
    if wanted.incident is not None:
        query = query.where(incident.number == wanted.incident)
    if wanted.search:
        query = query.where(or_(*(contains(column, wanted.search) for column in (alert.subject, alert.owner))))
    open_first = case((alert.resolved_at.is_(None), 0), else_=1)
    ordered = query.order_by(open_first, alert.opened_at.desc(), alert.subject, alert.alert_id)
    alerts = _with_deliveries(
        connection, _with_platform(connection, read_records(connection, AlertRecord, ordered, part))
    )
    if not within.is_limited:
        return alerts
    graph = cache(partial(load_graph, connection))
    return [_without_others(alert, _shows_cause(alert, within, graph)) for alert in alerts]


def _shows_cause(alert: AlertRecord, within: Selection, graph: Callable[[], DependencyGraph]) -> bool:
    """Tell whether the user may see the cause, and all that lies between it and the subject, which its text names."""
    if alert.cause_key == alert.subject_key:
        return True
    if not within.has_subject(alert.cause_key):
        return False
    above = graph().ancestors([alert.subject_key])
    # Of a cause that is not in the lineage, such as a queue, it is not known through what it acts.
    between = above & graph().descendants([alert.cause_key]) if alert.cause_key in above else above
    return all(map(within.has_subject, between))


def _without_others(alert: AlertRecord, shows_cause: bool) -> AlertRecord:
    """Remove an alert's mentions of other pipelines and datasets, which this user may not be allowed to see."""
    if alert.kind in ("volume_anomaly", "schema_change"):
        alert = replace(alert, message=alert.cause or "", owner=None, url=None, runbook=None)
    elif alert.kind in LATENESS and not shows_cause:
        cause = _HIDDEN_CAUSES.get(alert.cause_type, _HIDDEN_CAUSES[None])
        alert = replace(alert, message=f"{alert.message.removesuffix(alert.cause or '')}{cause}", cause=cause, url=None)
    if shows_cause:
        return alert
    return replace(
        alert, cause_alert_id=None, cause_key=alert.subject_key, cause_subject=alert.subject, cause_type=None
    )


def _with_platform(connection: Connection, alerts: list[AlertRecord]) -> list[AlertRecord]:
    alert = _ALERTS.c
    query = select(alert.subject_key, alert.subject_type).where(alert.kind.in_([*OBSTACLES, SOURCE_SILENT]))
    causes = {one.cause_key for one in alerts}
    types = dict(read_tuples_in(connection, query.distinct(), alert.subject_key, causes))
    # Until now `held` has been the column's text.
    return [replace(one, held=parse_held(cast(str, one.held)), cause_type=types.get(one.cause_key)) for one in alerts]


def _with_deliveries(connection: Connection, alerts: list[AlertRecord]) -> list[AlertRecord]:
    by_id = {alert.alert_id: alert for alert in alerts}
    query = select(_DELIVERIES.c.alert_id, _DELIVERIES.c.status, _DELIVERIES.c.last_error)
    rows = fetch_in(connection, query, _DELIVERIES.c.alert_id, by_id)
    ranks = {status: rank for rank, status in enumerate(_WORST_FIRST)}
    for row in sorted(rows, key=lambda row: ranks.get(row["status"], len(ranks)), reverse=True):
        error = None if row["status"] == "sent" else row["last_error"]
        status = "pending" if row["status"] in UNSENT else row["status"]
        by_id[row["alert_id"]] = replace(by_id[row["alert_id"]], delivery=status, delivery_error=error)
    return list(by_id.values())
