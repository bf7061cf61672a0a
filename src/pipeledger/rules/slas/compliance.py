"""A subject's lateness, day by day."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from pipeledger.model.times import start_of
from pipeledger.rules.slas.freshness import Breach

#: (start, end)
Span = tuple[datetime, datetime]
_DAY = timedelta(days=1)
_MINUTE = timedelta(minutes=1)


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


def lateness_by_day(
    breaches: Iterable[Breach], within: Span, first_seen_at: datetime, excuses: Sequence[Span]
) -> dict[date, Lateness]:
    """Return the lateness of every UTC day that `within` touches. A breach counts on the day it began."""
    days = {day: Lateness() for day, _ in _by_day(within)}
    excused = list(_merged(excuses))
    for breach in breaches:
        began_at = max(breach.due_at, first_seen_at)
        late = (max(began_at, within[0]), min(breach.ended_at or within[1], within[1]))
        if late[0] < late[1]:
            for day, part in _by_day(late):
                covered = sum(_minutes((max(part[0], start), min(part[1], end))) for start, end in excused)
                days[day] += Lateness(int(part[0] == began_at), _minutes(part), covered)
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
