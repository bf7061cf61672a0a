"""The part of a tick that runs in the store: slide the windows, judge, and open and close incidents."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.model.times import utc_now
from pipeledger.monitoring.causes.diagnosis import Diagnosis
from pipeledger.monitoring.incidents.breaches import review_slas
from pipeledger.monitoring.incidents.early_warning import review_risks
from pipeledger.monitoring.incidents.failures import review_failures, review_sources
from pipeledger.monitoring.incidents.lifecycle import AlertCounts
from pipeledger.monitoring.slas import status as sla
from pipeledger.rules.slas.freshness import BREACHED
from pipeledger.rules.slas.outage_grace import LONGEST_WAIT, SUSPICIOUS_GAP, Outage, breaches_wait
from pipeledger.store import heartbeats
from pipeledger.summaries.health import slide_windows


@dataclass(frozen=True)
class Backlog:
    """What this host's spool knows of events that have not arrived."""

    saw_outage: bool
    is_behind: bool


@dataclass(frozen=True)
class Judged:
    at: datetime
    slas: int
    breached: int
    counts: AlertCounts
    #: New breaches were held back for events that are still on their way.
    is_waiting: bool


def judge_everything(connection: Connection, backlog: Backlog, now: datetime | None) -> Judged:
    # The clock is read under the lock, so that ticks take effect in the order of their times.
    clock = utc_now()
    now = now or clock
    outage = _current_outage(connection, backlog, clock)
    heartbeats.save_tick(connection, heartbeats.LastTick(clock, outage))
    seen = heartbeats.sources_seen(connection).values()
    is_waiting = breaches_wait(outage, backlog.is_behind, seen, max(now, clock))

    slide_windows(connection, now)
    judged = sla.judge_all(connection, now)
    counts = review_sources(connection, now, hold_new=is_waiting)
    diagnosis = Diagnosis(connection, now)
    counts += review_failures(connection, diagnosis, now)
    risks = review_risks(connection, diagnosis, now)
    counts += review_slas(connection, diagnosis, judged, risks, now, hold_new=is_waiting)
    breached = len(sla.verdicts_where(connection, [BREACHED]))
    return Judged(now, sla.count_slas(connection), breached, counts, is_waiting)


def _current_outage(connection: Connection, backlog: Backlog, clock: datetime) -> Outage | None:
    last = heartbeats.last_tick(connection)
    if last is None:
        return Outage(clock, clock) if backlog.saw_outage or backlog.is_behind else None
    # One wait at a time, and a spool that never empties earns only one: neither may hold a breach for ever.
    if last.outage and (backlog.is_behind or clock - last.outage.ended_at < LONGEST_WAIT):
        return last.outage
    # Nor does one wait follow straight on another, as it would with ticks that are always far apart.
    just_waited = last.outage is not None and last.at - last.outage.ended_at < LONGEST_WAIT
    is_suspect = backlog.saw_outage or backlog.is_behind or clock - last.at > SUSPICIOUS_GAP
    return Outage(last.at, clock) if is_suspect and not just_waited else None
