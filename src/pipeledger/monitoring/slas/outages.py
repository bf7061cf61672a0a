"""Detects an outage of the store, after which new breaches wait for the events that it delayed."""

from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.model.ticks import Backlog
from pipeledger.rules.slas.outage_grace import LONGEST_WAIT, SUSPICIOUS_GAP, Outage, breaches_wait
from pipeledger.store import heartbeats


def record_tick(connection: Connection, backlog: Backlog, clock: datetime, now: datetime) -> bool:
    """Store the time of this tick, and return whether new breaches must wait."""
    outage = _current_outage(connection, backlog, clock)
    heartbeats.save_tick(connection, heartbeats.LastTick(clock, outage))
    return breaches_wait(outage, backlog.is_behind, heartbeats.sources_seen(connection).values(), max(now, clock))


def _current_outage(connection: Connection, backlog: Backlog, clock: datetime) -> Outage | None:
    last = heartbeats.last_tick(connection)
    if last is None:
        return Outage(clock, clock) if backlog.saw_outage or backlog.is_behind else None
    # One grace period at a time, and only one for a spool that never empties, so that no breach waits forever.
    if last.outage and (backlog.is_behind or clock - last.outage.ended_at < LONGEST_WAIT):
        return last.outage
    # Nor may one directly follow another, as it would if ticks were always far apart.
    just_waited = last.outage is not None and last.at - last.outage.ended_at < LONGEST_WAIT
    is_suspect = backlog.saw_outage or backlog.is_behind or clock - last.at > SUSPICIOUS_GAP
    return Outage(last.at, clock) if is_suspect and not just_waited else None
