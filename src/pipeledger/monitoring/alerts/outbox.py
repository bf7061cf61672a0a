"""meta_alert_deliveries: the messages queued for each destination and incident.

A destination gets one message for each kind of incident in a group. The other incidents get a row too, as
`grouped`, so that the group's one recovery can wait for all of them.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property

from sqlalchemy import or_, select, true
from sqlalchemy.engine import Connection

from pipeledger.model.ids import DEFAULT, stable_id
from pipeledger.model.times import utc_now
from pipeledger.monitoring.alerts import messages
from pipeledger.monitoring.alerts.destinations import Routes
from pipeledger.monitoring.incidents.lifecycle import (
    CAUSING_KINDS,
    EXPIRED,
    MUTED,
    ROUTED,
    SHADOW,
    UNROUTED,
    has_settled,
)
from pipeledger.rules.incidents.routing import AlertLabels
from pipeledger.store import tables
from pipeledger.store.mutes import Mute, load_mutes
from pipeledger.store.projects import ProjectId, load_projects
from pipeledger.store.rows import Row, fetch, fetch_by, insert, save

PENDING, SENT, ABANDONED, GROUPED = "pending", "sent", "abandoned", "grouped"

# An incident that opened and closed while no process had routes is still sent, unless it closed this long ago.
_EXPIRES_AFTER = timedelta(days=1)
_GIVE_UP_AFTER = timedelta(days=7)
_ALERT, _TABLE = tables.alerts.c, tables.deliveries
_ADDRESS = ("destination_key", "destination", "recipient", "remind_seconds")

#: A group, a destination and a recipient.
_Thread = tuple[str, str, str | None]


def queue_messages(connection: Connection, routes: Routes, own: ProjectId, now: datetime) -> None:
    """Queue the opening messages that match these routes, and every recovery and reminder that is due."""
    outbox = _Outbox(connection, now)
    outbox.queue_openings(routes, own)
    outbox.queue_recoveries_and_reminders()
    outbox.save()
    overdue = _TABLE.update().where(_TABLE.c.status == PENDING, _TABLE.c.queued_at < utc_now() - _GIVE_UP_AFTER)
    connection.execute(overdue.values(status=ABANDONED))


class _Outbox:
    def __init__(self, connection: Connection, now: datetime) -> None:
        self._connection = connection
        self._now = now
        is_open = _ALERT.resolved_at.is_(None)
        live = fetch(connection, select(tables.alerts).where(or_(is_open, _ALERT.routing == UNROUTED)))
        self._stored = {
            row["delivery_id"]: row
            for row in fetch(connection, select(_TABLE).where(_TABLE.c.awaits_recovery == true()))
        }
        self._alerts = {row["alert_id"]: row for row in live}
        self._alerts |= fetch_by(
            connection, _ALERT.alert_id, {row["alert_id"] for row in self._stored.values()} - self._alerts.keys()
        )
        self._threads: dict[_Thread, list[Row]] = defaultdict(list)
        for row in sorted(self._stored.values(), key=lambda row: (row["queued_at"], row["position"])):
            self._threads[row["group_id"], row["destination_key"], row["recipient"]].append(dict(row))
        self._groups: dict[str, list[Row]] = defaultdict(list)
        for row in live:
            if row["resolved_at"] is None:
                self._groups[row["group_id"]].append(row)
        self._mutes = load_mutes(connection, now) if live else []
        self._new: list[Row] = []
        self._routings: list[Row] = []

    def queue_openings(self, routes: Routes, own: ProjectId) -> None:
        waiting = [
            row
            for row in self._alerts.values()
            if row["routing"] == UNROUTED or (row["routing"] in (MUTED, SHADOW) and row["resolved_at"] is None)
        ]
        projects = load_projects(self._connection, [(row["project"], row["environment"]) for row in waiting])
        for alert in sorted(waiting, key=_sending_order):
            project = (alert["project"], alert["environment"])
            # A project with routes of its own keeps its incidents, and staging never pages production.
            is_ours = project == own or (not projects[project].config.has_routes and own[1] in (DEFAULT, project[1]))
            labels = AlertLabels(
                *(alert[name] for name in ("kind", "subject_type", "subject", "owner", "business_criticality"))
            )
            routing = UNROUTED
            if projects[project].config.alerts.shadow:
                routing = SHADOW
            elif _is_muted(alert, self._mutes, self._now):
                routing = MUTED
            elif alert["resolved_at"] and self._now - alert["resolved_at"] > _EXPIRES_AFTER:
                routing = EXPIRED
            elif routes and is_ours and (destinations := routes.destinations_for(labels)):
                routing = ROUTED
                for target in destinations:
                    address = target.key, target.label, target.recipient, target.remind_seconds
                    self._open(alert, dict(zip(_ADDRESS, address, strict=True)))
            self._routings.append({"alert_id": alert["alert_id"], "routing": routing})

    def queue_recoveries_and_reminders(self) -> None:
        """Queue the recoveries and reminders that are due. They go where the opening went, so they need no routes."""
        breached = {row["subject_key"] for rows in self._groups.values() for row in rows if row["kind"] == "sla_breach"}
        unrouted = {
            row["group_id"] for row in self._alerts.values() if row["routing"] == UNROUTED and not row["resolved_at"]
        }
        unrouted -= {self._alerts[row["alert_id"]]["group_id"] for row in self._routings}
        for (group_id, *_), rows in self._threads.items():
            members = [alert for row in rows if (alert := self._alerts[row["alert_id"]])["group_id"] == group_id]
            # A warning lasts as long as the breach that followed it, unless that was split off from the group.
            late = breached - {
                alert["subject_key"] for row in rows if (alert := self._alerts[row["alert_id"]])["group_id"] != group_id
            }
            lasting = [
                alert
                for alert in members
                if not has_settled(alert, self._now)
                or (alert["kind"] == "sla_at_risk" and alert["subject_key"] in late)
            ]
            if lasting:
                self._remind(rows, [alert for alert in lasting if not alert["resolved_at"]])
            elif rows and group_id not in unrouted:
                self._recover(rows, members)

    def save(self) -> None:
        kept = [row for rows in self._threads.values() for row in rows if row["delivery_id"] in self._stored]
        save(self._connection, _TABLE, kept, self._stored)
        insert(self._connection, _TABLE, self._new)
        save(self._connection, tables.alerts, self._routings, self._alerts)

    def _open(self, alert: Row, address: Row) -> None:
        thread = self._threads[alert["group_id"], address["destination_key"], address["recipient"]]
        alerted = {self._alerts[row["alert_id"]]["kind"] for row in thread if row["status"] != GROUPED}
        is_new = alert["kind"] not in alerted and not (alerted and alert["kind"] == "sla_at_risk")
        message = messages.opening(alert, self._groups[alert["group_id"]]) if is_new else None
        row = self._add(alert["alert_id"], alert["group_id"], address, message)
        # An anomaly is closed as it opens, and has no recovery.
        if alert["resolution"] or not alert["resolved_at"]:
            row["awaits_recovery"] = True
            thread.append(row)
            if is_new:
                self._set_reminder(thread)

    def _recover(self, rows: Sequence[Row], members: Sequence[Row]) -> None:
        group_id, alerted = (rows[0]["group_id"], [row for row in rows if row["status"] not in (GROUPED, ABANDONED)])
        alerts = [self._alerts[row["alert_id"]] | {"group_id": group_id} for row in alerted]
        split_count = len({row["alert_id"] for row in rows}) - len({alert["alert_id"] for alert in members})
        ids = [alert["alert_id"] for alert in alerts]
        if split_count or len({alert["subject_key"] for alert in members}) > 1:
            cause = messages.message_in(alerted[0]["body_json"]).cause_subject if alerted else None
            lead = alerts[0] | {"cause_subject": cause} if alerted else None
            recoveries = [messages.recovery(lead, members, split_count, ids, self._now)] if lead else []
        else:
            # With one subject, each alerted incident gets its own recovery. A breach's replaces a warning's.
            latest = {alert["kind"]: alert for alert in sorted(members, key=lambda alert: alert["resolved_at"])}
            closing = [alert for alert in alerts if alert["kind"] != "sla_at_risk"] or alerts
            recoveries = [
                messages.recovery(
                    alert | {"resolution": self._resolution(latest[alert["kind"]])},
                    members,
                    0,
                    ids if alert is closing[-1] else [alert["alert_id"]],
                    self._now,
                )
                for alert in closing
            ]
        for message in recoveries:
            self._add(message.id, group_id, rows[0], message)
        for row in rows:
            row |= {"awaits_recovery": False, "remind_at": None}

    def _resolution(self, alert: Row) -> str:
        """Return the text of a recovery. A warning that ended in a breach has only now recovered."""
        breaches = self._breaches.get(alert["subject_key"], ()) if alert["kind"] == "sla_at_risk" else ()
        if any(opened_at <= alert["resolved_at"] <= (ended_at or self._now) for opened_at, ended_at in breaches):
            return f"{alert['subject']} is no longer late."
        return str(alert["resolution"])

    @cached_property
    def _breaches(self) -> dict[str, list[tuple[datetime, datetime | None]]]:
        """When each subject's breaches opened and closed, as far back as the warnings that await a recovery."""
        since = min(alert["resolved_at"] for alert in self._alerts.values() if alert["resolved_at"])
        query = select(_ALERT.subject_key, _ALERT.opened_at, _ALERT.resolved_at).where(_ALERT.kind == "sla_breach")
        is_recent = or_(_ALERT.resolved_at.is_(None), _ALERT.resolved_at >= since)
        found = defaultdict(list)
        for key, opened_at, ended_at in self._connection.execute(query.where(is_recent)):
            found[key].append((opened_at, ended_at))
        return found

    def _remind(self, rows: Sequence[Row], still_open: Sequence[Row]) -> None:
        unmuted = [alert for alert in still_open if not _is_muted(alert, self._mutes, self._now)]
        if unmuted and any(row["remind_at"] and row["remind_at"] <= self._now for row in rows):
            alert = min(unmuted, key=_sending_order)
            self._add(alert["alert_id"], alert["group_id"], rows[0], messages.reminder(alert, still_open))
            self._set_reminder(rows)

    def _set_reminder(self, rows: Sequence[Row]) -> None:
        for row in rows:
            row["remind_at"] = None
        if seconds := rows[0]["remind_seconds"]:
            rows[0]["remind_at"] = self._now + timedelta(seconds=seconds)

    def _add(
        self, alert_id: str, group_id: str, address: Mapping[str, object], message: messages.Message | None
    ) -> Row:
        queued_at, event = utc_now(), message.event if message else messages.OPENED
        delivery_id = stable_id(
            "delivery", alert_id, event, *(address[name] for name in _ADDRESS), queued_at, len(self._new)
        )
        row = {name: address[name] for name in _ADDRESS} | {
            "delivery_id": delivery_id,
            "alert_id": alert_id,
            "group_id": group_id,
            "event": event,
            "status": PENDING if message else GROUPED,
            "body_json": message and replace(message, delivery_id=delivery_id).as_json(),
            "attempts": 0,
            "holds_destination": False,
            "awaits_recovery": False,
            "remind_at": None,
            "position": len(self._new),
            "queued_at": queued_at,
            "next_attempt_at": queued_at,
        }
        self._new.append(row)
        return row


def _sending_order(alert: Row) -> tuple[object, ...]:
    """Sort causes before their breaches, and breaches before the warnings that they make redundant."""
    rank = 0 if alert["kind"] in CAUSING_KINDS else 2 if alert["kind"] == "sla_at_risk" else 1
    is_root = alert["cause_key"] == alert["subject_key"]
    return alert["opened_at"], rank, not is_root, alert["due_at"] or alert["opened_at"], alert["subject"]


def _is_muted(alert: Row, mutes: Iterable[Mute], now: datetime) -> bool:
    return any(
        mute.starts_at <= now and mute.covers(alert["subject"], alert["project"], alert["environment"])
        for mute in mutes
    )
