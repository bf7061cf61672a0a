"""The outbox as a sender sees it: what is due, the lease on a message, and how far each has come."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property

from sqlalchemy import or_, select, true
from sqlalchemy.engine import Connection

from pipeledger.model.times import utc_now
from pipeledger.rules.incidents.messages import Message, message_in
from pipeledger.rules.incidents.threads import OPENING, SUMMARY
from pipeledger.store import tables
from pipeledger.store.incidents.outbox import REFUSED, SENT, UNSENT
from pipeledger.store.records import read_records, select_for

_LEASE = timedelta(minutes=2)
_MAX_PER_ROUND = 2_000
_TABLE, _DELIVERY = tables.deliveries, tables.deliveries.c


@dataclass(frozen=True)
class Progress:
    """What each mailbox or channel of a destination has done with a message."""

    #: Those that accepted it, each with the service's id for it, if any.
    receipts: Mapping[str, str | None] = field(default_factory=dict)
    #: Those that never will, each with the reason.
    refusals: Mapping[str, str] = field(default_factory=dict)

    @property
    def settled(self) -> set[str]:
        return {*self.receipts, *self.refusals}


@dataclass(frozen=True)
class Delivery:
    delivery_id: str
    group_id: str
    destination_key: str
    recipient: str | None
    reason: str | None
    attempts: int
    next_attempt_at: datetime
    body_json: str
    progress_json: str | None

    @cached_property
    def message(self) -> Message:
        return message_in(self.body_json)

    @cached_property
    def progress(self) -> Progress:
        return progress_in(self.progress_json)

    @property
    def opens_thread(self) -> bool:
        return self.reason in (OPENING, SUMMARY) and not (self.message.is_update or self.message.is_reminder)


_DELIVERIES = select_for(Delivery, _TABLE)


def load_queues(keys: Collection[str], due_by: datetime, connection: Connection) -> dict[str, list[Delivery]]:
    """Return the oldest unsent messages of each of these destinations that is not waiting after a failure."""
    is_unsent = _DELIVERY.status.in_(UNSENT)
    destinations = select(_DELIVERY.destination_key).where(is_unsent).distinct()
    held = destinations.where(_DELIVERY.holds_destination == true(), _DELIVERY.next_attempt_at > due_by)
    waiting = set(connection.execute(destinations).scalars()).intersection(keys)
    oldest = _DELIVERIES.where(is_unsent).order_by(_DELIVERY.queued_at, _DELIVERY.position).limit(_MAX_PER_ROUND)
    ready = waiting - set(connection.execute(held).scalars()) if waiting else waiting
    return {key: read_records(connection, Delivery, oldest.where(_DELIVERY.destination_key == key)) for key in ready}


def opening_of(delivery: Delivery, connection: Connection) -> Delivery | None:
    """Return the message that a later one follows: the last opening of its incident that its destination took."""
    if delivery.opens_thread:
        return None
    query = _DELIVERIES.where(_DELIVERY.group_id == delivery.group_id, _DELIVERY.progress_json.is_not(None))
    query = query.where(_DELIVERY.destination_key == delivery.destination_key, _DELIVERY.body_json.is_not(None))
    query = query.where(_DELIVERY.reason.in_([OPENING, SUMMARY])).order_by(_DELIVERY.queued_at.desc())
    # One mailbox may still be owed a closing when the others have the incident's next opening.
    own = _TABLE.alias("own").c
    queued_at = select(own.queued_at).where(own.delivery_id == delivery.delivery_id).scalar_subquery()
    found = read_records(connection, Delivery, query.where(_DELIVERY.queued_at <= queued_at))
    return next((one for one in found if one.recipient == delivery.recipient and one.opens_thread), None)


def lease(delivery: Delivery, due_by: datetime, connection: Connection) -> Progress | None:
    """Take a message that is due and that no other sender has. Return its progress, which another may have added to."""
    now, is_it = utc_now(), _DELIVERY.delivery_id == delivery.delivery_id
    is_free = or_(_DELIVERY.leased_until.is_(None), _DELIVERY.leased_until < now)
    statement = _TABLE.update().where(is_it, _DELIVERY.status.in_(UNSENT), _DELIVERY.next_attempt_at <= due_by, is_free)
    if connection.execute(statement.values(leased_until=now + _LEASE)).rowcount != 1:
        return None
    return progress_in(connection.execute(select(_DELIVERY.progress_json).where(is_it)).scalar())


def finish(delivery: Delivery, progress: Progress, connection: Connection) -> None:
    """Note that every target has taken a message, or has refused it for good."""
    refusals = {"status": REFUSED, "last_error": " ".join(progress.refusals.values())} if progress.refusals else {}
    _save(connection, delivery, progress, {"status": SENT, "sent_at": utc_now(), "holds_destination": False} | refusals)


def postpone(
    delivery: Delivery,
    progress: Progress,
    wait: timedelta,
    error: str | None,
    holds_destination: bool,
    connection: Connection,
) -> None:
    values = {"last_error": error, "next_attempt_at": utc_now() + wait, "holds_destination": holds_destination}
    _save(connection, delivery, progress, values)


def progress_in(text: str | None) -> Progress:
    return Progress(**json.loads(text or "{}"))


def _save(connection: Connection, delivery: Delivery, progress: Progress, values: Mapping[str, object]) -> None:
    says_more = any(progress.settled) or any(progress.receipts.values())
    text = json.dumps(vars(progress)) if says_more else None
    statement = _TABLE.update().where(_DELIVERY.delivery_id == delivery.delivery_id)
    connection.execute(
        statement.values(attempts=_DELIVERY.attempts + 1, leased_until=None, progress_json=text, **values)
    )
