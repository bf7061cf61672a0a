"""Resets the stored times that a clock which was ahead has left, and that would hold something up until their date."""

from datetime import datetime
from functools import cache, partial
from typing import Any

from sqlalchemy import Date, bindparam, case, exists, or_, select
from sqlalchemy.engine import Connection

from pipeledger.model.future import MAX_AHEAD
from pipeledger.store import tables
from pipeledger.store.clock import server_time
from pipeledger.store.database import Store
from pipeledger.store.incidents.outbox import UNSENT
from pipeledger.store.types import Timestamp

_LIMIT, _LAST_DAY = bindparam("limit_at", type_=Timestamp), bindparam("limit_on", type_=Date)
_DELIVERY = tables.deliveries.c
_MESSAGE_TIMES = (_DELIVERY.queued_at, _DELIVERY.next_attempt_at, _DELIVERY.leased_until)
_TIMES = (
    # Every later declaration would lose to these.
    tables.pipelines.c.declared_at,
    tables.dataset_declarations.c.declared_at,
    tables.dataset_listings.c.listed_at,
    # A dead process would keep its lease, a dead source would look alive, and breaches would wait.
    tables.providers.c.leased_until,
    tables.sources.c.seen_at,
    tables.ticks.c.outage_began_at,
    tables.ticks.c.outage_ended_at,
)
_CONDITIONS = [
    *((column, column > _LIMIT) for column in _TIMES),
    *((column, _DELIVERY.status.in_(UNSENT) & (column > _LIMIT)) for column in _MESSAGE_TIMES),
    (tables.sla_terms.c.tally_from, tables.sla_terms.c.tally_from > _LAST_DAY),
]


def reset_future_times(store: Store, clock: datetime) -> None:
    if not store.read(partial(_has_any, clock)):
        return
    # It may be this host that is behind.
    now = max(clock, store.read(server_time) or clock)
    if now == clock or store.read(partial(_has_any, now)):
        store.write(partial(_reset, now))


def _has_any(now: datetime, connection: Connection) -> bool:
    return bool(connection.execute(_any_query(), _limits(now)).scalar())


def _reset(now: datetime, connection: Connection) -> None:
    for column, is_ahead in _CONDITIONS:
        value = now.date() if isinstance(column.type, Date) else now
        connection.execute(column.table.update().where(is_ahead).values({column: value}), _limits(now))


def _limits(now: datetime) -> dict[str, Any]:
    return {"limit_at": now + MAX_AHEAD, "limit_on": (now + MAX_AHEAD).date()}


@cache
def _any_query() -> Any:
    return select(case((or_(*(exists().where(is_ahead) for _, is_ahead in _CONDITIONS)), 1), else_=0))
