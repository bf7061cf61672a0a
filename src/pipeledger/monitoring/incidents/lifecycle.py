"""meta_alerts: at most one open incident for each kind and subject. Those with one cause form a group."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import uuid4

from sqlalchemy import or_, select
from sqlalchemy.engine import Connection

from pipeledger.model.ids import stable_id
from pipeledger.rules.incidents import flapping
from pipeledger.rules.incidents.routing import AlertLabels, severity
from pipeledger.store import tables
from pipeledger.store.rows import Row, fetch, fetch_by, insert, save, update
from pipeledger.store.slas.subjects import Subject

#: The routing states of an incident.
UNROUTED, ROUTED, MUTED, SHADOW, EXPIRED = "unrouted", "routed", "muted", "shadow", "expired"
#: The kinds that can be the cause of others.
CAUSING_KINDS = ("run_failure", "source_silent")
_GROUPED_KINDS = (*CAUSING_KINDS, "sla_breach", "sla_at_risk")
_TABLE = tables.alerts
_ALERT = _TABLE.c


@dataclass(frozen=True)
class NewAlert:
    """A problem to open an incident for."""

    labels: AlertLabels
    subject_key: str
    project: str
    environment: str
    message: str
    cause: str | None = None
    url: str | None = None
    runbook: str | None = None
    due_at: datetime | None = None
    expected_at: datetime | None = None
    #: The names of other affected subjects, such as the datasets downstream.
    affected: tuple[str, ...] = ()
    #: The key and name of the root cause, if that is not the subject itself.
    root: tuple[str, str] | None = None


@dataclass(frozen=True)
class AlertCounts:
    opened: int = 0
    resolved: int = 0

    def __add__(self, other: "AlertCounts") -> "AlertCounts":
        return AlertCounts(self.opened + other.opened, self.resolved + other.resolved)


def new_alert(subject: Subject, kind: str, message: str) -> NewAlert:
    labels = AlertLabels(kind, subject.type, subject.name, subject.owner, subject.criticality)
    return NewAlert(labels, subject.key, subject.project, subject.environment, message, runbook=subject.runbook)


def open_key(kind: str, subject_key: str) -> str:
    return stable_id("incident", kind, subject_key)


def open_incidents(connection: Connection, kind: str) -> dict[str, Row]:
    """Return the open incidents by subject key."""
    query = select(_TABLE).where(_ALERT.resolved_at.is_(None), _ALERT.kind == kind)
    return {row["subject_key"]: row for row in fetch(connection, query)}


def open_new(connection: Connection, alerts: Sequence[NewAlert], now: datetime) -> int:
    """Open an incident for each alert. Leave out the subjects in `open_incidents`: a unique index refuses them."""
    if alerts:
        groups, rows = _Groups(connection, now), (_row(alert, now) for alert in alerts)
        insert(connection, _TABLE, [row | groups.join(row) | groups.settling(row) for row in rows])
    return len(alerts)


def open_one_offs(connection: Connection, alerts: Mapping[str, NewAlert], now: datetime) -> int:
    """Record incidents that have no recovery, by alert id. An id that is already there changes nothing."""
    known = fetch_by(connection, _ALERT.alert_id, alerts)
    rows = [
        _row(alert, now) | {"alert_id": alert_id, "open_key": alert_id, "resolved_at": now}
        for alert_id, alert in alerts.items()
        if alert_id not in known
    ]
    insert(connection, _TABLE, rows)
    return len(rows)


def resolve(connection: Connection, incidents: Mapping[str, Row], resolutions: Mapping[str, str], now: datetime) -> int:
    """Close incidents. `resolutions` has the text of each one's recovery, by subject key."""
    stored = {incidents[key]["alert_id"]: incidents[key] for key in resolutions}
    rows = [
        {
            "alert_id": alert_id,
            "open_key": alert_id,
            "resolved_at": max(now, incident["opened_at"]),
            "resolution": resolutions[incident["subject_key"]],
        }
        for alert_id, incident in stored.items()
    ]
    save(connection, _TABLE, rows, stored)
    return len(rows)


def mark_cause_ended(connection: Connection, incidents: Collection[Row]) -> None:
    """Store the `cause_ended_at` of these rows. From then on, nothing new joins their group through them."""
    rows = [{name: row[name] for name in ("alert_id", "cause_ended_at")} for row in incidents]
    update(connection, _TABLE, rows)


def split_off(connection: Connection, incidents: Iterable[tuple[Row, NewAlert]], now: datetime) -> None:
    """Take incidents out of their group, so that each is alerted again with its current cause."""
    stored, rows, groups = {}, [], None
    for incident, alert in incidents:
        groups = groups or _Groups(connection, now)
        stored[incident["alert_id"]] = incident | {"cause_ended_at": now}
        fresh = _row(alert, now) | {"alert_id": incident["alert_id"]}
        renewed = ("alert_id", "message", "cause", "url", "routing", "cause_key", "cause_subject", "cause_ended_at")
        rows.append({name: fresh[name] for name in renewed} | groups.join(fresh))
    save(connection, _TABLE, rows, stored)


class _Groups:
    """The groups that a new incident may join: those that are open, and those of flapping subjects."""

    def __init__(self, connection: Connection, now: datetime) -> None:
        self._now = now
        self._by_cause: dict[str, tuple[str, str | None]] = {}
        self._openings: dict[tuple[str, str], list[datetime]] = defaultdict(list)
        identity = _ALERT.alert_id, _ALERT.kind, _ALERT.subject_key, _ALERT.group_id, _ALERT.cause_key
        times = _ALERT.opened_at, _ALERT.resolved_at, _ALERT.cause_ended_at, _ALERT.settle_seconds
        recent = or_(_ALERT.resolved_at.is_(None), _ALERT.resolved_at > now - flapping.WINDOW)
        query = select(*identity, *times).where(recent, _ALERT.kind.in_(_GROUPED_KINDS))
        for row in fetch(connection, query.order_by(_ALERT.opened_at)):
            if now - flapping.WINDOW < row["opened_at"] <= now:
                self._openings[row["kind"], row["subject_key"]].append(row["opened_at"])
            if not (row["cause_ended_at"] or has_settled(row, now)):
                self._note(row)

    def join(self, row: Row) -> Row:
        if row["kind"] not in _GROUPED_KINDS:
            return {"group_id": row["group_id"], "cause_alert_id": None}
        group_id, cause_alert_id = self._by_cause.get(row["cause_key"], (row["group_id"], None))
        self._note(row | {"group_id": group_id})
        return {"group_id": group_id, "cause_alert_id": None if row["kind"] in CAUSING_KINDS else cause_alert_id}

    def settling(self, row: Row) -> Row:
        wait = flapping.settling_time(self._openings[row["kind"], row["subject_key"]], self._now)
        return {"settle_seconds": wait and int(wait.total_seconds())}

    def _note(self, row: Row) -> None:
        group_id, cause_alert_id = self._by_cause.get(row["cause_key"], (row["group_id"], None))
        is_cause = row["kind"] in CAUSING_KINDS or (cause_alert_id is None and row["subject_key"] == row["cause_key"])
        self._by_cause[row["cause_key"]] = (
            group_id,
            row["alert_id"] if is_cause and row["kind"] != "sla_at_risk" else cause_alert_id,
        )


def has_settled(incident: Row, now: datetime) -> bool:
    """Return whether an incident is closed, and for long enough if its subject flaps."""
    resolved_at, seconds = incident["resolved_at"], incident["settle_seconds"]
    return resolved_at is not None and (not seconds or now >= resolved_at + timedelta(seconds=seconds))


def _row(alert: NewAlert, now: datetime) -> Row:
    labels = alert.labels
    cause_key, cause_subject = alert.root or (alert.subject_key, labels.subject)
    return {
        "alert_id": str(uuid4()),
        "kind": labels.kind,
        "project": alert.project,
        "environment": alert.environment,
        "subject": labels.subject,
        "subject_type": labels.subject_type,
        "owner": labels.owner,
        "severity": severity(labels.kind, labels.criticality),
        "business_criticality": labels.criticality,
        "opened_at": now,
        "resolved_at": None,
        "message": alert.message,
        "cause": alert.cause,
        "url": alert.url,
        "runbook": alert.runbook,
        "affected_json": json.dumps(alert.affected) if alert.affected else None,
        "due_at": alert.due_at,
        "expected_at": alert.expected_at,
        "subject_key": alert.subject_key,
        "open_key": open_key(labels.kind, alert.subject_key),
        "routing": UNROUTED,
        "group_id": str(uuid4()),
        "cause_key": cause_key,
        "cause_subject": cause_subject,
        "cause_ended_at": None,
    }
