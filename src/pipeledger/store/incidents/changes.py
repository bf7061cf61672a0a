"""Turns a review's result into batches of writes. The store is consistent after each, so a tick may die between two."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from itertools import count
from typing import Any

from sqlalchemy import Table
from sqlalchemy.engine import Connection

from pipeledger.rules.incidents.dismissals import Dismissal
from pipeledger.rules.incidents.grouping import Board
from pipeledger.rules.incidents.messages import Message
from pipeledger.rules.incidents.model import LATENESS, ROUTED, Alert, Incident
from pipeledger.rules.incidents.notification import Notifications, Step
from pipeledger.store import tables
from pipeledger.store.incidents import outbox
from pipeledger.store.incidents.actions import RISE, StoredAction, action_row
from pipeledger.store.incidents.board import alert_changes, alert_row, incident_changes, incident_row, open_key
from pipeledger.store.rows import Row, delete_in, insert, update

_ROWS_AT_ONCE = 200
# Past the next tick, which decides again.
_POSTPONEMENT = timedelta(minutes=2)


@dataclass
class Batch:
    deleted: dict[Any, list[str]] = field(default_factory=lambda: defaultdict(list))
    #: By table and the columns that they set.
    updated: dict[tuple[Table, tuple[str, ...]], list[Row]] = field(default_factory=lambda: defaultdict(list))
    inserted: dict[Table, list[Row]] = field(default_factory=lambda: defaultdict(list))
    size: int = 0

    def delete(self, column: Any, key: str) -> None:
        self.deleted[column].append(key)
        self.size += 1

    def update(self, table: Table, row: Row) -> None:
        self.updated[table, tuple(row)].append(row)
        self.size += 1

    def insert(self, table: Table, row: Row) -> None:
        self.inserted[table].append(row)
        self.size += 1

    def write(self, connection: Connection) -> None:
        # In this order, an alert gives up its open key before its successor takes that.
        for column, keys in self.deleted.items():
            delete_in(connection, column, keys)
        for (table, _), rows in self.updated.items():
            update(connection, table, rows)
        for table, rows in self.inserted.items():
            insert(connection, table, rows)


#: Adds writes that must be stored together.
Change = Callable[[Batch], None]


def batches_of(changes: Iterator[Change]) -> Iterator[Batch]:
    batch = Batch()
    for change in changes:
        change(batch)
        if batch.size >= _ROWS_AT_ONCE:
            yield batch
            batch = Batch()
    if batch.size:
        yield batch


def review_changes(
    before: Board,
    after: Board,
    spent: Iterable[Dismissal],
    told: Notifications,
    clock: datetime,
    page_url: Callable[[Message], str | None],
) -> Iterator[Change]:
    """Yield the changes to the alerts, then to the incidents, and last the messages about them."""
    with_steps = {alert_id for step in told.steps for alert_id in step.routed}
    routings = {key: routing for key, routing in told.routings.items() if key not in with_steps}
    yield from _alert_changes(before, after, routings)
    for key, incident in after.incidents.items():
        if key in before.incidents and incident != before.incidents[key]:
            yield partial(_update_incident, before.incidents[key], incident, clock)
    yield from (partial(_delete_dismissal, one) for one in spent)
    positions = count()

    def take(step: Step) -> Change:
        def change(batch: Batch) -> None:
            for thread in (*step.saved, *step.ended):
                row = outbox.thread_row(thread)
                batch.delete(tables.threads.c.thread_id, row["thread_id"])
                # One review may save a thread twice, or save and end it.
                if unsaved := batch.inserted.get(tables.threads):
                    unsaved[:] = [other for other in unsaved if other["thread_id"] != row["thread_id"]]
                if not step.ended:
                    batch.insert(tables.threads, row)
            for delivery_id in step.dropped:
                batch.delete(tables.deliveries.c.delivery_id, delivery_id)
            for delivery_id in step.abandoned:
                batch.update(tables.deliveries, {"delivery_id": delivery_id, "status": outbox.ABANDONED})
            for delivery_id in step.postponed:
                later = {"next_attempt_at": clock + _POSTPONEMENT, "holds_destination": False}
                batch.update(tables.deliveries, {"delivery_id": delivery_id} | later)
            for message in step.reworded:
                batch.update(tables.deliveries, {"delivery_id": message.delivery_id, "body_json": message.as_json()})
            for alert_id in step.routed:
                batch.update(tables.alerts, {"alert_id": alert_id, "routing": ROUTED})
            for one in step.outgoing:
                batch.insert(tables.deliveries, outbox.delivery_row(one, next(positions), clock, page_url(one.message)))

        return change

    yield from map(take, told.steps)


def _update_incident(before: Incident, after: Incident, clock: datetime, batch: Batch) -> None:
    batch.update(tables.incidents, incident_changes(before, after))
    if after.needs_somebody(clock) and (before.acknowledged_at or before.is_snoozed(clock)):
        was = "acknowledged" if before.acknowledged_at else "snoozed"
        text = f"Its severity has risen to {after.fault_severity}, so it is no longer {was}."
        batch.insert(tables.actions, action_row(StoredAction(after.incident_id, RISE, clock, "pipeledger", text)))


def _delete_dismissal(dismissal: Dismissal, batch: Batch) -> None:
    batch.delete(tables.dismissals.c.dismissal_key, open_key(dismissal.key))


def _alert_changes(before: Board, after: Board, routings: Mapping[str, str]) -> Iterator[Change]:
    new, changed, unsaved = [], {}, after.incidents.keys() - before.incidents.keys()
    for key, alert in after.alerts.items():
        routed = alert._replace(routing=routings[key]) if key in routings else alert
        if key not in before.alerts:
            new.append(routed)
        elif routed != before.alerts[key]:
            changed[key] = routed
    ending = {alert.key: key for key, alert in changed.items() if alert.outcome and not before.alerts[key].outcome}

    def save(key: str | None, batch: Batch) -> None:
        if key and (alert := changed.pop(key, None)):
            batch.update(tables.alerts, alert_changes(before.alerts[key], alert))

    def add(alert: Alert) -> Change:
        def change(batch: Batch) -> None:
            if alert.incident_id in unsaved:
                unsaved.remove(alert.incident_id)
                batch.insert(tables.incidents, incident_row(after.incidents[alert.incident_id]))
            save(ending.get(alert.key), batch)
            save(alert.replaces_id if alert.kind in LATENESS else None, batch)
            batch.insert(tables.alerts, alert_row(alert))

        return change

    yield from map(add, new)
    for key in list(changed):
        yield lambda batch, key=key: save(key, batch)  # type: ignore[misc]
