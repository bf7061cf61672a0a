"""A subject's misses, and its lateness day by day."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import NamedTuple

from pipeledger.model.times import start_of
from pipeledger.rules.slas.freshness import Breach, Refresh, arrival, to_the_second

#: (start, end)
Span = tuple[datetime, datetime]
_DAY = timedelta(days=1)
_MINUTE = timedelta(minutes=1)
#: How long before its declaration an SLA is measured.
_LOOK_BACK = timedelta(days=366)


class Miss(NamedTuple):
    """A span of time in which an SLA was breached."""

    began_at: datetime
    #: When a refresh came, or the SLA was changed or removed. None while it lasts.
    ended_at: datetime | None
    #: The last refresh before it.
    refreshed_at: datetime | None = None


@dataclass(frozen=True)
class Lateness:
    breaches: int = 0
    minutes_late: float = 0.0
    excused_minutes: float = 0.0

    def __add__(self, other: "Lateness") -> "Lateness":
        return Lateness(
            self.breaches + other.breaches,
            self.minutes_late + other.minutes_late,
            self.excused_minutes + other.excused_minutes,
        )


def measured_from(declared_at: datetime, first_fact_at: datetime | None, kept_from: datetime) -> datetime:
    """Return where an SLA's history begins: at its subject's first fact, if that is older than its declaration."""
    earliest = start_of((declared_at - _LOOK_BACK).date())
    return to_the_second(max(min(declared_at, first_fact_at or declared_at), earliest, kept_from))


def misses_within(
    breaches: Iterable[Breach], refreshes: Sequence[Refresh], start: datetime, end: datetime | None
) -> list[Miss]:
    """Return the parts of the breaches that lie between two times. With no `end`, one that is open stays open."""
    found = []
    for breach in breaches:
        began_at, ended_at = max(breach.due_at, start), min(filter(None, (breach.ended_at, end)), default=None)
        if ended_at is None or began_at < ended_at:
            before = bisect_right(refreshes, began_at, key=arrival)
            found.append(Miss(began_at, ended_at, refreshes[before - 1].at if before else None))
    return found


def join_misses(pieces: Iterable[Miss]) -> list[Miss]:
    """Join the pieces of each miss that was cut at a change of SLA or owner, or by a tally. They come oldest first."""
    joined: list[Miss] = []
    for piece in pieces:
        if joined and joined[-1].ended_at == piece.began_at:
            joined[-1] = joined[-1]._replace(ended_at=piece.ended_at)
        else:
            joined.append(piece)
    return joined


def excused_minutes(span: Span, excuses: Sequence[Span]) -> float:
    return sum(_minutes((max(span[0], start), min(span[1], end))) for start, end in _merged(excuses))


def lateness_by_day(misses: Iterable[Miss], within: Span, excuses: Sequence[Span]) -> dict[date, Lateness]:
    """Return the lateness of every UTC day that `within` touches. A miss counts on the day it began."""
    days = {day: Lateness() for day, _ in _by_day(within)}
    for miss in misses:
        late = (max(miss.began_at, within[0]), min(miss.ended_at or within[1], within[1]))
        if late[0] < late[1] or miss.began_at == within[1]:
            for day, part in _by_day(late):
                days[day] += Lateness(int(part[0] == miss.began_at), _minutes(part), excused_minutes(part, excuses))
    return days


def _by_day(span: Span) -> Iterator[tuple[date, Span]]:
    day = span[0].date()
    while start_of(day) <= span[1]:
        yield day, (max(span[0], start_of(day)), min(span[1], start_of(day + _DAY)))
        day += _DAY


def _merged(spans: Sequence[Span]) -> Iterator[Span]:
    covered_to: datetime | None = None
    for start, end in sorted(spans):
        yield max(start, covered_to or start), end
        covered_to = max(end, covered_to or end)


def _minutes(span: Span) -> float:
    return max(0.0, (span[1] - span[0]) / _MINUTE)
