"""Gives an incident to the alerts that were stored without one: one-offs, and those of the first release.

A ticker of that release may still be running. A hidden mute keeps it from telling anybody, and what it changes in
our alerts is put back.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import func, select, true
from sqlalchemy.engine import Connection

from pipeledger.model.ids import stable_id
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.audiences import UNSENT_LIFE, Router
from pipeledger.rules.incidents.messages import message_in, outcome_in
from pipeledger.rules.incidents.model import Alert, Incident, highest_severity, severity_rank
from pipeledger.rules.incidents.threads import Thread, leading_first
from pipeledger.store import tables
from pipeledger.store.incidents import outbox
from pipeledger.store.incidents.board import ALERTS, incident_row, load_incidents, open_key
from pipeledger.store.incidents.changes import Batch, Change
from pipeledger.store.mutes import EVERYTHING
from pipeledger.store.projects import ProjectId, load_projects
from pipeledger.store.records import read_records, read_tuples_in
from pipeledger.store.rows import Row, fetch

# If every newer ticker stops, the first release's speaks again after this long.
_HANDOVER_LEASE = timedelta(minutes=30)
_HANDOVER_REASON = "A newer pipeledger ticks this store, and sends the alerts."
_ALERT, _DELIVERY, _MUTE = tables.alerts.c, tables.deliveries.c, tables.mutes.c


def adoption_changes(connection: Connection, router: Router, now: datetime) -> list[Change]:
    """Return the changes that this process can make. Mostly there are none."""
    mutes = {(row["project"], row["environment"]): row for row in fetch(connection, _HANDOVERS)}
    awaiting = fetch(connection, select(tables.deliveries).where(_DELIVERY.awaits_recovery == true()))
    awaited = {row["alert_id"] for row in awaiting}
    orphans = _orphans(connection, awaited, now)
    projects = load_projects(connection, {_scope(alert) for alert, _ in orphans})
    adopted, changes = defaultdict(list), list[Change]()
    for alert, group_id in orphans:
        handover = mutes.get(_scope(alert))
        was_silenced = bool(
            handover and alert.routing == model.MUTED and (alert.opened_at or now) >= handover["starts_at"]
        )
        is_one_off = alert.resolved_at is not None and alert.resolution is None
        if projects[_scope(alert)].config.has_routes and _scope(alert) not in router.served and not is_one_off:
            continue  # It waits for its own project's ticker, which may still be of the first release.
        if was_silenced and not is_one_off and alert.alert_id not in awaited:
            changes.append(partial(_delete, alert.alert_id))
        elif was_silenced or alert.alert_id in awaited or not alert.resolved_at or alert.routing == model.UNROUTED:
            adopted[group_id].append(alert._replace(routing=model.UNROUTED) if was_silenced else alert)
    ours: dict[str, list[Row]] = defaultdict(list)
    for row in sorted(awaiting, key=lambda row: (row["queued_at"], row["position"])):
        if row["destination_key"] in router.destinations:
            ours[row["group_id"]].append(row)
    changes += _incident_changes(connection, adopted, ours, router, now)
    return [*changes, *_repairs(connection, now), *_handovers(mutes, router.served, now)]


_HANDOVERS = select(tables.mutes).where(_MUTE.is_handover == true())


def _orphans(connection: Connection, awaited: Collection[str], now: datetime) -> list[tuple[Alert, str]]:
    query = ALERTS.add_columns(_ALERT.group_id).where(_ALERT.incident_id.is_(None))
    is_untold = _ALERT.routing.in_([model.UNROUTED, model.MUTED])
    rows = {
        *map(tuple, connection.execute(query.where(_ALERT.resolved_at.is_(None)))),
        *map(tuple, connection.execute(query.where(_ALERT.resolved_at > now - UNSENT_LIFE, is_untold))),
        *read_tuples_in(connection, query, _ALERT.alert_id, awaited),
    }
    return sorted(((Alert(*row[:-1]), row[-1]) for row in rows), key=lambda pair: (pair[0].opened_at, pair[0].alert_id))


def _incident_changes(
    connection: Connection,
    adopted: Mapping[str, Sequence[Alert]],
    deliveries: Mapping[str, Sequence[Row]],
    router: Router,
    now: datetime,
) -> Iterator[Change]:
    if not (keys := list(dict.fromkeys([*adopted, *deliveries]))):
        return
    known = load_incidents(connection, keys)
    threads = {outbox.thread_id(thread): thread for thread in outbox.load_threads(connection)}
    risks = select(_ALERT.group_id, _ALERT.subject_key, _ALERT.alert_id).where(_ALERT.kind == model.SLA_AT_RISK)
    warnings = {
        (key, subject): one for key, subject, one in read_tuples_in(connection, risks, _ALERT.group_id, adopted)
    }
    told_ids = {row["alert_id"] for rows in deliveries.values() for row in rows}
    told = {
        one.alert_id: one for one in map(Alert._make, read_tuples_in(connection, ALERTS, _ALERT.alert_id, told_ids))
    }
    number = connection.execute(select(func.max(tables.incidents.c.number))).scalar() or 0
    for key in keys:
        alerts, rows = adopted.get(key, ()), deliveries.get(key, ())
        incident = None
        if key not in known:
            number += 1
            incident = _incident(key, number, alerts or [told[row["alert_id"]] for row in rows])
        new = [_joined(threads.get(outbox.thread_id(thread)), thread) for thread in _threads(rows, told, router)]
        breaches = {one.alert_id: (key, one.subject_key) for one in alerts if one.kind == model.SLA_BREACH}
        alerts = [one._replace(replaces_id=warnings.get(breaches.get(one.alert_id, (key, None)))) for one in alerts]
        yield partial(_adopt, key, incident, alerts, new, rows)


def _adopt(
    key: str,
    incident: Incident | None,
    alerts: Sequence[Alert],
    threads: Sequence[Thread],
    rows: Sequence[Row],
    batch: Batch,
) -> None:
    if incident:
        batch.insert(tables.incidents, incident_row(incident))
    elif alerts:
        batch.update(tables.incidents, {"incident_id": key, "closed_at": None, "outcome": None})
    for alert in alerts:
        ending = {"outcome": _outcome(alert), "routing": alert.routing, "replaces_id": alert.replaces_id}
        batch.update(tables.alerts, {"alert_id": alert.alert_id, "incident_id": key} | ending)
    for thread in threads:
        batch.delete(tables.threads.c.thread_id, outbox.thread_id(thread))
        batch.insert(tables.threads, outbox.thread_row(thread))
    for row in rows:
        batch.update(tables.deliveries, {"delivery_id": row["delivery_id"], "awaits_recovery": False})


def _incident(key: str, number: int, alerts: Sequence[Alert]) -> Incident:
    first = min(alerts, key=leading_first)
    kind = None if first.kind in model.LATENESS else first.kind
    opened_at = min(filter(None, (alert.opened_at for alert in alerts)))
    about = first.project, first.environment, first.cause_key, first.cause_subject, kind
    return Incident(key, number, *about, highest_severity(alerts), opened_at, opened_at)


def _threads(rows: Sequence[Row], alerts: Mapping[str, Alert], router: Router) -> Iterator[Thread]:
    """Yield a thread for each destination that was sent something, or is about to be."""
    by_address: dict[tuple[str, str | None], list[Row]] = defaultdict(list)
    for row in rows:
        by_address[row["destination_key"], row["recipient"]].append(row)
    for address, own in by_address.items():
        if sent := [row for row in own if row["status"] in (outbox.SENT, outbox.PENDING)]:
            yield Thread(
                sent[0]["group_id"],
                *address,
                router.key,
                min(filter(None, (alerts[row["alert_id"]].opened_at for row in own))) - timedelta.resolution,
                tuple(dict.fromkeys(row["alert_id"] for row in sent)),
                highest_severity(alerts[row["alert_id"]] for row in own),
                has_breach=any(message_in(row["body_json"]).kind == model.SLA_BREACH for row in sent),
                has_fix=True,
                remind_at=next(filter(None, (row["remind_at"] for row in own)), None),
            )


def _joined(stored: Thread | None, told: Thread) -> Thread:
    """Add what the first release has sent since a thread was adopted, as it may while no newer ticker runs."""
    if stored is None:
        return told
    return replace(
        stored,
        sent_ids=tuple(dict.fromkeys([*stored.sent_ids, *told.sent_ids])),
        severity=max(stored.severity, told.severity, key=severity_rank),
        has_breach=stored.has_breach or told.has_breach,
    )


def _outcome(alert: Alert) -> str | None:
    if alert.resolved_at is None:
        return None
    return model.EXPIRED if alert.resolution is None else outcome_in(alert.resolution)


def _repairs(connection: Connection, now: datetime) -> Iterator[Change]:
    """Reopen the alerts that the first release's ticker has closed, in place of any that it opened after that."""
    live = select(tables.incidents.c.incident_id).where(tables.incidents.c.closed_at.is_(None))
    closed = _ALERT.incident_id.in_(live), _ALERT.resolved_at.is_not(None), _ALERT.outcome.is_(None)
    for alert in read_records(connection, Alert, ALERTS.where(*closed)):
        yield partial(_reopen, alert)


def _reopen(alert: Alert, batch: Batch) -> None:
    key = open_key(alert.key)
    batch.delete(_ALERT.open_key, key)
    batch.update(tables.alerts, {"alert_id": alert.alert_id, "open_key": key, "resolved_at": None, "resolution": None})


def _handovers(mutes: Mapping[ProjectId, Row], served: Collection[ProjectId], now: datetime) -> Iterator[Change]:
    for scope in served:
        stored = mutes.get(scope)
        if stored is None or stored["ends_at"] - now < _HANDOVER_LEASE / 2:
            row = {"mute_id": stable_id("handover", *scope), "ends_at": now + _HANDOVER_LEASE}
            about = {"pattern": EVERYTHING, "project": scope[0], "environment": scope[1], "reason": _HANDOVER_REASON}
            more = {"starts_at": now, "created_at": now, "is_excused": False, "is_handover": True}
            yield partial(_save_mute, row if stored else row | about | more, is_new=stored is None)


def _save_mute(row: Row, batch: Batch, *, is_new: bool) -> None:
    (batch.insert if is_new else batch.update)(tables.mutes, row)


def _delete(alert_id: str, batch: Batch) -> None:
    batch.delete(_ALERT.alert_id, alert_id)


def _scope(alert: Alert) -> ProjectId:
    return alert.project, alert.environment
