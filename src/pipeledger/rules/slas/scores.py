"""How an SLA was kept over some days. A set of days is an integer, whose lowest bit is the first day."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from typing import NamedTuple

from pipeledger.model.times import start_of
from pipeledger.rules.slas.compliance import Miss, Span
from pipeledger.rules.slas.freshness import to_the_second

_INSTANT = timedelta.resolution


class Window(NamedTuple):
    #: A midnight.
    start: datetime
    #: The first moment that is not in it.
    end: datetime

    @property
    def last_moment(self) -> datetime:
        return self.end - _INSTANT


class Tenure(NamedTuple):
    """The part of a window in which a subject had one SLA and one owner."""

    term_id: str
    owner: str | None
    start: datetime
    end: datetime
    #: After `start` if the SLA is measured from before its declaration.
    declared_at: datetime


class Charge(NamedTuple):
    """The part of a miss that falls in some tenures."""

    miss: Miss
    tenures: Sequence[Tenure]
    seconds: float
    excused_seconds: float

    @property
    def is_excused(self) -> bool:
        return 0 < self.seconds <= self.excused_seconds


class Score(NamedTuple):
    days: int
    days_before_declared: int
    #: Those with lateness that was not excused.
    days_missed: int
    charges: Sequence[Charge]


def window_until(first_day: date, last_day: date, now: datetime) -> Window:
    """Return these days, as far as they have come. The present second is in it."""
    return Window(start_of(first_day), min(start_of(last_day + timedelta(days=1)), to_the_second(now) + _INSTANT))


def score(window: Window, tenures: Sequence[Tenure], misses: Sequence[Miss], excuses: Sequence[Span]) -> Score:
    origin, last = window.start, window.last_moment
    days = early = missed = 0
    for _, _, start, end, declared_at in tenures:
        first = (start - origin).days
        days |= _days(first, (min(end, last) - origin).days)
        if start < declared_at:
            early |= _days(first, (declared_at - origin).days - 1) & days
    charges = []
    for miss in misses:
        late, excused, touched = 0.0, 0.0, []
        for tenure in tenures:
            start, end = max(miss.began_at, tenure.start), min(miss.ended_at or tenure.end, tenure.end)
            if start < end:
                touched.append(tenure)
                late += (length := (end - start).total_seconds())
                for left_from, left_to in _without((start, end), excuses) if excuses else [(start, end)]:
                    missed |= _days((left_from - origin).days, (left_to - _INSTANT - origin).days)
                    length -= (left_to - left_from).total_seconds()
                excused += length
        if touched:
            charges.append(Charge(miss, touched, late, excused))
    return Score(days, early, missed, charges)


def _days(first: int, last: int) -> int:
    return (2 << last) - (1 << first) if first <= last else 0


def _without(span: Span, holes: Sequence[Span]) -> Iterator[Span]:
    start, end = span
    for hole_start, hole_end in sorted(holes):
        if start < min(hole_start, end):
            yield start, min(hole_start, end)
        start = max(start, hole_end)
    if start < end:
        yield start, end
