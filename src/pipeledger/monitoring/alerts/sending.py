"""Sends the outbox. A lease on each message keeps two senders from both sending it."""

import time
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import or_, select, true
from sqlalchemy.engine import Connection

from pipeledger.common.threads import BackgroundCall
from pipeledger.model.errors import PipeledgerError
from pipeledger.model.ticks import SendCounts
from pipeledger.model.times import utc_now
from pipeledger.monitoring.alerts.apprise_services import SENDER_THREAD
from pipeledger.monitoring.alerts.destinations import Routes
from pipeledger.monitoring.alerts.transports import SendFailure, send
from pipeledger.recorder.recorder import logger
from pipeledger.rules.incidents.messages import message_in
from pipeledger.rules.incidents.model import SUPERSEDED
from pipeledger.store import tables
from pipeledger.store.database import Store
from pipeledger.store.incidents.outbox import SENT, UNSENT
from pipeledger.store.rows import Row, fetch

# A round starts no message after this long, and is not waited for much longer; the rest go next round.
_ROUND_SECONDS = 15
_LEASE = timedelta(minutes=2)
_FIRST_RETRY_DELAY = timedelta(seconds=5)
_MAX_RETRY_DELAY = timedelta(minutes=10)
_MAX_PER_ROUND = 2_000
_TABLE = tables.deliveries


def send_outbox(store: Store, routes: Routes, now: datetime | None = None) -> SendCounts:
    """Send the pending messages. Each destination has its own thread, so one that hangs delays no other."""
    if not routes:
        return SendCounts()
    due_by = max(now or utc_now(), utc_now())
    queues = store.read(partial(_queues, [key for key, one in routes.destinations.items() if one.url], due_by))
    results: list[bool] = []
    stop_at = time.monotonic() + _ROUND_SECONDS
    calls = [
        BackgroundCall(partial(_send_all, store, key, target.url, queues[key], due_by, stop_at, results), SENDER_THREAD)
        for key, target in routes.destinations.items()
        if key in queues and target.url
    ]
    for call in calls:
        if call.wait(stop_at + _ROUND_SECONDS - time.monotonic()) and (error := call.exception()):
            logger.warning("pipeledger: sending alerts failed with %s", type(error).__name__)
    return SendCounts(results.count(True), results.count(False))


def _queues(keys: Collection[str], due_by: datetime, connection: Connection) -> dict[str, list[Row]]:
    """Return the oldest unsent messages of each of these destinations that is not waiting after a failure."""
    column, is_unsent = _TABLE.c, _TABLE.c.status.in_(UNSENT)
    destinations = select(column.destination_key).where(is_unsent).distinct()
    held = destinations.where(column.holds_destination == true(), column.next_attempt_at > due_by)
    waiting = set(connection.execute(destinations).scalars()).intersection(keys)
    oldest = select(_TABLE).where(is_unsent).order_by(column.queued_at, column.position).limit(_MAX_PER_ROUND)
    ready = waiting - set(connection.execute(held).scalars()) if waiting else waiting
    return {key: fetch(connection, oldest.where(column.destination_key == key)) for key in ready}


def _send_all(
    store: Store, key: str, url: str, queue: list[Row], due_by: datetime, stop_at: float, results: list[bool]
) -> None:
    """Send a destination's queue, and then what another sender has left because it had to follow one of ours."""
    try:
        while queue:
            outcomes = set()
            for is_sent in _send_queue(store, url, queue, due_by, stop_at):
                results.append(is_sent)
                outcomes.add(is_sent)
            queue = store.read(partial(_queues, [key], due_by)).get(key, []) if outcomes == {True} else []
    except PipeledgerError:
        results.append(False)  # the store is down; the lease expires, and a later round retries


def _send_queue(store: Store, url: str, queue: list[Row], due_by: datetime, stop_at: float) -> Iterator[bool]:
    # A subject's messages keep their order: a recovery never overtakes its incident.
    blocked: set[tuple[str, str | None]] = set()
    is_shared = False
    for row in queue:
        message = message_in(row["body_json"])
        order = {(name, row["recipient"]) for name in (row["group_id"], message.subject)}
        if time.monotonic() > stop_at:
            return
        if order & blocked or (is_shared and message.outcome == SUPERSEDED):
            blocked |= order
            continue
        if not store.write(partial(_lease, row, due_by), ()):
            # Another sender may hold the opening that a superseded incident's closing has to follow.
            is_shared |= row["next_attempt_at"] <= due_by
            blocked |= order
            continue
        failure = send(url, message, row["recipient"])
        store.write(partial(_save_result, row, failure), ())
        yield failure is None
        if failure and failure.holds_destination:
            return
        blocked |= order if failure else set()


def _lease(row: Row, due_by: datetime, connection: Connection) -> bool:
    now = utc_now()
    statement = _TABLE.update().where(
        _TABLE.c.delivery_id == row["delivery_id"],
        _TABLE.c.status.in_(UNSENT),
        _TABLE.c.next_attempt_at <= due_by,
        or_(_TABLE.c.leased_until.is_(None), _TABLE.c.leased_until < now),
    )
    return connection.execute(statement.values(leased_until=now + _LEASE)).rowcount == 1


def _save_result(row: Row, failure: SendFailure | None, connection: Connection) -> None:
    now = utc_now()
    outcome: Row = {"status": SENT, "sent_at": now, "holds_destination": False}
    if failure:
        wait = max(min(_FIRST_RETRY_DELAY * 2 ** min(row["attempts"], 20), _MAX_RETRY_DELAY), failure.retry_after)
        outcome = {
            "last_error": failure.reason,
            "next_attempt_at": now + wait,
            "holds_destination": failure.holds_destination,
        }
    statement = _TABLE.update().where(_TABLE.c.delivery_id == row["delivery_id"])
    connection.execute(statement.values(attempts=_TABLE.c.attempts + 1, leased_until=None, **outcome))
