"""meta_alert_threads, and meta_alert_deliveries: the messages that are queued for each destination, or were sent."""

import json
from collections import Counter
from dataclasses import fields, replace
from datetime import datetime
from uuid import uuid4

from sqlalchemy import case, or_, select
from sqlalchemy.engine import Connection

from pipeledger.model.ids import stable_id
from pipeledger.rules.incidents.notification import Outbox, Outgoing, Unsent
from pipeledger.rules.incidents.summaries import FLOOD_WINDOW
from pipeledger.rules.incidents.threads import CLOSING, OPENING, Address, Thread
from pipeledger.store import tables
from pipeledger.store.records import read_records, select_for
from pipeledger.store.rows import Row, fetch

SENT, ABANDONED = "sent", "abandoned"
#: A mailbox or channel has refused it for good. The destination's others have it.
REFUSED = "refused"
#: The first release's tickers send what is `pending`, and would call every closing a recovery. Ours are `queued`.
QUEUED, PENDING = "queued", "pending"
UNSENT = (QUEUED, PENDING)
_DELIVERY = tables.deliveries.c
_THREAD_FIELDS = [field.name for field in fields(Thread) if field.name != "sent_ids"]


def load_outbox(connection: Connection, clock: datetime) -> Outbox:
    closing = case((_DELIVERY.reason == CLOSING, _DELIVERY.body_json))
    was_tried = case((or_(_DELIVERY.attempts > 0, _DELIVERY.leased_until.is_not(None)), 1), else_=0)
    unsent = select_for(Unsent, tables.deliveries, body_json=closing, was_tried=was_tried).where(
        _DELIVERY.status.in_(UNSENT)
    )
    opened = select(_DELIVERY.destination_key, _DELIVERY.recipient).where(
        _DELIVERY.sent_at > clock - FLOOD_WINDOW, _DELIVERY.reason == OPENING
    )
    return Outbox(
        load_threads(connection),
        read_records(connection, Unsent, unsent.order_by(_DELIVERY.queued_at, _DELIVERY.position)),
        Counter(Address(*row) for row in connection.execute(opened)),
    )


def load_threads(connection: Connection) -> list[Thread]:
    return [
        Thread(sent_ids=tuple(json.loads(row["sent_ids_json"])), **{name: row[name] for name in _THREAD_FIELDS})
        for row in fetch(connection, select(tables.threads))
    ]


def thread_id(thread: Thread) -> str:
    return stable_id("thread", thread.group_id, *thread.address)


def thread_row(thread: Thread) -> Row:
    row = {name: getattr(thread, name) for name in _THREAD_FIELDS}
    return row | {"thread_id": thread_id(thread), "sent_ids_json": json.dumps(thread.sent_ids)}


def delivery_row(outgoing: Outgoing, position: int, clock: datetime, page_url: str | None) -> Row:
    delivery_id, destination = str(uuid4()), outgoing.destination
    message = replace(outgoing.message, delivery_id=delivery_id, page_url=page_url)
    return {
        "delivery_id": delivery_id,
        "alert_id": outgoing.alert_id,
        "group_id": message.group_id,
        "event": message.event,
        "reason": outgoing.reason,
        "destination_key": destination.key,
        "destination": destination.label,
        "recipient": destination.recipient,
        "status": QUEUED,
        "body_json": message.as_json(),
        "attempts": 0,
        "holds_destination": False,
        "awaits_recovery": False,
        "position": position,
        "queued_at": clock,
        "next_attempt_at": clock,
    }
