"""Resets the stored times that a clock which was ahead has left, and that would hold something up until their date."""

from datetime import datetime
from functools import cache, partial
from typing import Any

from sqlalchemy import Date, bindparam, case, exists, or_, select
from sqlalchemy.engine import Connection

from pipeledger.model.future import MAX_AHEAD
from pipeledger.model.times import EPOCH
from pipeledger.store import tables
from pipeledger.store.clock import server_time
from pipeledger.store.database import Store
from pipeledger.store.incidents.outbox import UNSENT
from pipeledger.store.types import Timestamp

_LIMIT, _LAST_DAY = bindparam("limit_at", type_=Timestamp), bindparam("limit_on", type_=Date)
_DELIVERY, _ALERT, _INCIDENT, _TERM = tables.deliveries.c, tables.alerts.c, tables.incidents.c, tables.sla_terms.c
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
    # What is over would stay at the top of every list, and outlast its retention.
    _ALERT.resolved_at,
    _INCIDENT.closed_at,
)
_CONDITIONS = [
    *((column, column > _LIMIT) for column in _TIMES),
    *((column, _DELIVERY.status.in_(UNSENT) & (column > _LIMIT)) for column in _MESSAGE_TIMES),
    (_ALERT.opened_at, (_ALERT.opened_at > _LIMIT) & _ALERT.resolved_at.is_not(None)),
]
_IS_TALLIED_AHEAD = _TERM.tally_from > _LAST_DAY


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
    # No index serves this one, so it is not looked for at every tick.
    opened_ahead = _INCIDENT.opened_at, (_INCIDENT.opened_at > _LIMIT) & _INCIDENT.closed_at.is_not(None)
    for column, is_ahead in (*_CONDITIONS, opened_ahead):
        connection.execute(column.table.update().where(is_ahead).values({column: now}), _limits(now))
    # Nothing says on which day the clock jumped, so all that is kept is tallied again.
    tally_again = tables.sla_terms.update().where(_IS_TALLIED_AHEAD).values(tally_from=EPOCH.date(), tallied_at=now)
    if connection.execute(tally_again, _limits(now)).rowcount:
        connection.execute(tables.sla_history.delete().where(tables.sla_history.c.date > now.date()))


def _limits(now: datetime) -> dict[str, Any]:
    return {"limit_at": now + MAX_AHEAD, "limit_on": (now + MAX_AHEAD).date()}


@cache
def _any_query() -> Any:
    conditions = [_IS_TALLIED_AHEAD, *(is_ahead for _, is_ahead in _CONDITIONS)]
    return select(case((or_(*(exists().where(is_ahead) for is_ahead in conditions)), 1), else_=0))
