"""Delays new breaches after a store outage, since a run that met its SLA may not have been delivered yet."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

LONGEST_WAIT = timedelta(minutes=5)
#: A ticker with no disk of its own cannot remember an outage; a gap this long between ticks counts as one.
SUSPICIOUS_GAP = timedelta(minutes=3)
#: A source that last reported this long before the outage was already silent, and is not waited for.
_ALREADY_SILENT = timedelta(minutes=2)


@dataclass(frozen=True)
class Outage:
    began_at: datetime
    ended_at: datetime


def breaches_wait(
    outage: Outage | None, spool_is_behind: bool, sources_seen_at: Iterable[datetime], now: datetime
) -> bool:
    if outage is None or now - outage.ended_at >= LONGEST_WAIT:
        return False
    return spool_is_behind or any(
        outage.began_at - _ALREADY_SILENT <= seen_at < outage.ended_at for seen_at in sources_seen_at
    )
