"""Alerts, with the delivery status of their messages."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, partial
from typing import Any, cast

from sqlalchemy import case, func, null, select
from sqlalchemy.engine import Connection

from pipeledger.model.ids import PipelineId
from pipeledger.monitoring.causes.dependencies import DependencyGraph, load_graph
from pipeledger.reports.held import HeldSubject, parse_held
from pipeledger.reports.recipients import SentMessage, Silences, first_to_each, in_sentences, messages_of
from pipeledger.reports.search import alerts_matching
from pipeledger.reports.selection import Selection, is_among
from pipeledger.rules.incidents.model import CHECK_FAILED, CLOSED_BY_HAND, LATENESS, OBSTACLES, SOURCE_SILENT
from pipeledger.store import tables
from pipeledger.store.incidents.outbox import UNSENT
from pipeledger.store.records import Slice, read_in_turn, read_records_in, read_tuples_in, select_for
from pipeledger.store.seeks import row_filter

_ALERTS = tables.alerts
_HIDDEN_CAUSES = {
    "location": "It waits for a DAG file that fails to load.",
    "queue": "It waits for a queue that does not move.",
    None: "It waits for something upstream that you may not see.",
}
_RANKS = {status: rank for rank, status in enumerate(("abandoned", "refused", "pending", "queued", "sent"))}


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
    #: Of the run that failed or checked a dataset.
    pipeline_name: str | None
    #: Sentences: who was told and when, or why not.
    delivery_notes: tuple[str, ...]


_RECORDS = select_for(
    AlertRecord,
    _ALERTS,
    # An alert that has no message of its own was told with the rest of its incident.
    delivery=case((_ALERTS.c.routing == "routed", "grouped"), else_=_ALERTS.c.routing),
    incident=tables.incidents.c.number,
    group_id=func.coalesce(_ALERTS.c.incident_id, _ALERTS.c.group_id),
    held=_ALERTS.c.held_json,
    **dict.fromkeys(("delivery_error", "cause_type", "delivery_notes"), null()),
).outerjoin_from(_ALERTS, tables.incidents, tables.incidents.c.incident_id == _ALERTS.c.incident_id)


@dataclass(frozen=True)
class AlertFilter:
    is_open: bool | None = None
    kind: str | None = None
    since: datetime | None = None
    subject_keys: tuple[str, ...] | None = None
    #: Words of the subject or the owner.
    search: str | None = None
    alert_ids: tuple[str, ...] | None = None
    incident: int | None = None


def list_alerts(connection: Connection, within: Selection, part: Slice, wanted: AlertFilter) -> list[AlertRecord]:
    """Return alerts: the open ones first, then newest first."""
    alert, query = _ALERTS.c, _RECORDS.where(*alert_conditions(connection, within, wanted))
    newest = query.order_by(alert.opened_at.desc(), alert.subject, alert.alert_id)
    still_open, closed = (
        newest.where(alert.resolved_at.is_(None)),
        newest.where(row_filter(alert.resolved_at.is_not(None))),
    )
    queries = {None: (still_open, closed), True: (still_open,), False: (closed,)}[wanted.is_open]
    return _with_deliveries(
        connection, _shown(connection, within, read_in_turn(connection, AlertRecord, queries, part)), within
    )


def alerts_by_id(
    connection: Connection, within: Selection, ids: Sequence[str], *, with_deliveries: bool = False
) -> list[AlertRecord]:
    """Return these alerts in this order. The caller has checked that the user may see their subjects."""
    found = {one.alert_id: one for one in read_records_in(connection, AlertRecord, _RECORDS, _ALERTS.c.alert_id, ids)}
    alerts = _shown(connection, within, [found[key] for key in ids if key in found])
    return _with_deliveries(connection, alerts, within) if with_deliveries else alerts


def alert_conditions(connection: Connection, within: Selection, wanted: AlertFilter) -> list[Any]:
    """Return the SQL of all but `is_open`."""
    alert, incident = _ALERTS.c, tables.incidents.c
    conditions = within.conditions(_ALERTS, "subject_key")
    if wanted.kind:
        conditions.append(alert.kind == wanted.kind)
    if wanted.since:
        conditions.append(alert.opened_at >= wanted.since)
    if wanted.subject_keys is not None:
        conditions.append(is_among(alert.subject_key, wanted.subject_keys))
    if wanted.alert_ids is not None:
        conditions.append(alert.alert_id.in_(wanted.alert_ids))
    if wanted.incident is not None:
        numbered = select(incident.incident_id).where(incident.number == wanted.incident).correlate(None)
        conditions.append(alert.incident_id.in_(numbered))
    if wanted.search:
        conditions.append(alerts_matching(connection, wanted.search, *conditions))
    return conditions


def _shown(connection: Connection, within: Selection, alerts: list[AlertRecord]) -> list[AlertRecord]:
    alerts = _with_platform(connection, alerts)
    if not within.is_limited:
        return alerts
    graph = cache(partial(load_graph, connection))
    return [_without_others(_without_writer(one, within), _shows_cause(one, within, graph)) for one in alerts]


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


def _without_writer(alert: AlertRecord, within: Selection) -> AlertRecord:
    """Remove the error and the log of a run that the user may not see, which failed a dataset that they may."""
    if alert.pipeline_name is None or within.has_pipeline(
        PipelineId(alert.pipeline_name, alert.project, alert.environment).key
    ):
        return alert
    what = "failed a check" if alert.kind == CHECK_FAILED else "failed"
    message = f"{alert.subject} {what} in a run that you may not see."
    return replace(
        alert, message=message, cause=None, resolution=None, owner=None, url=None, runbook=None, pipeline_name=None
    )


def _without_others(alert: AlertRecord, shows_cause: bool) -> AlertRecord:
    """Remove an alert's mentions of other pipelines and datasets, which this user may not be allowed to see."""
    if alert.kind in ("volume_anomaly", "schema_change"):
        alert = replace(alert, message=alert.cause or "", owner=None, url=None, runbook=None)
    elif alert.kind in LATENESS and not shows_cause:
        cause = _HIDDEN_CAUSES.get(alert.cause_type, _HIDDEN_CAUSES[None])
        alert = replace(alert, message=f"{alert.message.removesuffix(alert.cause or '')}{cause}", cause=cause, url=None)
    if alert.outcome == CLOSED_BY_HAND:  # The note was written for the whole incident.
        alert = replace(alert, resolution="It was closed by hand.")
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
    return [
        replace(one, held=parse_held(cast(str, one.held)), cause_type=types.get(one.cause_key), delivery_notes=())
        for one in alerts
    ]


def _with_deliveries(connection: Connection, alerts: list[AlertRecord], within: Selection) -> list[AlertRecord]:
    messages = messages_of(connection, {alert.group_id for alert in alerts})
    own: dict[tuple[str, str], list[SentMessage]] = defaultdict(list)
    for group_id, of_group in messages.items():
        for one in of_group:
            own[group_id, one.alert_id].append(one)
    silences = Silences(connection, alerts, within)

    @cache
    def with_incident(group_id: str) -> tuple[str, ...]:
        if not messages[group_id]:
            return ("It had no message of its own. A summary of many incidents may have covered it.",)
        # Who else was told says whose the other alerts are.
        others = () if within.is_limited else in_sentences(first_to_each(messages[group_id]))
        return "It is told as part of its incident, with no message of its own.", *others

    def completed(alert: AlertRecord) -> AlertRecord:
        if sent := own.get((alert.group_id, alert.alert_id)):
            worst = min(sent, key=lambda one: _RANKS.get(one.status, len(_RANKS)))
            status = "pending" if worst.status in UNSENT else worst.status
            error, notes = None if status == "sent" else worst.last_error, in_sentences(first_to_each(sent))
            return replace(alert, delivery=status, delivery_error=error, delivery_notes=tuple(notes))
        if reason := silences.reason(alert, alert.delivery):
            note = f"Nobody was told: {reason}{silences.advice(alert, alert.delivery)}"
            return replace(alert, delivery_notes=(note,))
        return replace(alert, delivery_notes=with_incident(alert.group_id))

    return list(map(completed, alerts))
