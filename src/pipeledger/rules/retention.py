"""Where each retention ends, counted in days that the store has seen pass.

A clock that jumps ahead and a store that was left alone look the same: a gap between two days of use. So a long gap
does not age anything until somebody confirms the clock.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from datetime import date, timedelta
from itertools import pairwise

from pipeledger.model.declarations import Retention

#: A store that is used weekly has no gap.
LONGEST_PAUSE = timedelta(days=7)
# The first of each pair is of no use once the second is gone.
_FOLLOWS = (("nodes", "runs"), ("checks", "metrics"), ("deliveries", "alerts"))


@dataclass(frozen=True)
class StoreAge:
    today: date
    #: The last day of use before each gap and the first after it, newest first.
    gaps: tuple[tuple[date, date], ...]
    #: The latest date that any clock has shown.
    latest_day: date

    def days_ago(self, days: int) -> date:
        day = self.today
        for before, after in self.gaps:
            if (day - after).days > days:
                break
            day, days = before, days - (day - after).days
        return day - timedelta(days)


def store_age(clocks: Collection[date], active_days: Mapping[date, bool], *, trust_clock: bool) -> StoreAge:
    """Go by the earliest clock. `active_days` has True for a day on which the clock was confirmed."""
    today = min(clocks)
    past = {day: is_confirmed for day, is_confirmed in active_days.items() if day <= today}
    confirmed = today if trust_clock else max((day for day in past if past[day]), default=date.min)
    days = sorted(day for day in {*past, today} if day >= confirmed)
    gaps = [(before, after) for before, after in pairwise(days) if after - before > LONGEST_PAUSE]
    return StoreAge(today, tuple(reversed(gaps)), max([*clocks, *active_days]))


def horizons_of(retention: Retention, age: StoreAge) -> dict[str, date]:
    """Return the first day to keep of each kind that has a retention."""
    horizons = {kind: age.days_ago(days) for kind, days in asdict(retention).items() if days}
    for kind, leader in _FOLLOWS:
        if leader in horizons:
            horizons[kind] = max(horizons[leader], horizons.get(kind, date.min))
    return horizons


def longest(retentions: Iterable[Retention]) -> Retention:
    """Return the retention of rows that belong to no one project."""
    given = list(retentions) or [Retention()]
    days = {field.name: [getattr(one, field.name) for one in given] for field in fields(Retention)}
    return Retention(**{kind: None if None in values else max(values) for kind, values in days.items()})
