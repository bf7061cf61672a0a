"""The partitions that a declaration expects: its periods, times the values of its other dimensions."""

from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from itertools import product

from pipeledger.model.declarations import ExpectedPartitions
from pipeledger.model.times import EPOCH, NEVER, as_utc
from pipeledger.rules.cron import times_on_day
from pipeledger.rules.partitions.keys import Part, read_part, spell_key
from pipeledger.rules.partitions.periods import Period, periods_of
from pipeledger.rules.slas.calendars import is_working_day


class Grid:
    def __init__(self, expected: ExpectedPartitions) -> None:
        self.expected, self.partitions = expected, expected.partitions
        #: None if there is no time dimension.
        self.periods = periods_of(self.partitions)
        self.zone = self.periods.zone if self.periods else UTC
        self.look_back = timedelta(seconds=expected.look_back_seconds)
        self._names = tuple(name for name, _ in self.partitions.by)
        self._starts_at = _time(self.partitions.starts_at) or EPOCH
        self._ends_at = _time(self.partitions.ends_at) or NEVER
        self.expected_between = lru_cache(maxsize=64)(self._expected_between)

    @cached_property
    def parts(self) -> list[Part]:
        """Every combination of the other dimensions. With none, that is one empty part."""
        return list(product(*([(name, value) for value in values] for name, values in self.partitions.by)))

    def part_of(self, key: str | None, *, has_period: bool = True) -> Part:
        """Return what a write's key says of the declared dimensions. One that it leaves out, it has all of."""
        if not (key and self._names):
            return ()
        is_dagster, at = self.partitions.style == "dagster", self.partitions.time_position if self.periods else -1
        values = dict(read_part(key, self._names, at if is_dagster else None, has_period))
        return tuple((name, values[name]) for name in self._names if name in values)

    def parts_in(self, part: Part) -> list[Part]:
        """Return the whole parts that a write of this one fills."""
        return [part] if len(part) == len(self._names) else [one for one in self.parts if set(part) <= set(one)]

    def key(self, period: Period | None, part: Part) -> str:
        return spell_key(self.partitions, self.zone, period, part)

    def due_at(self, period: Period) -> datetime | None:
        """Return when a period becomes overdue, or None if it never does."""
        within = self.expected.within_seconds
        return None if within is None else self.exists_from(period) + timedelta(seconds=within)

    def exists_from(self, period: Period) -> datetime:
        """Return the time from which a period can be missing: its end, unless the definition lags behind."""
        return self.periods.moved(period.end, max(0, -self.partitions.end_offset)) if self.periods else period.end

    def is_expected(self, period: Period) -> bool:
        named_at = period.end if self.partitions.is_named_by_end else period.start
        if named_at < self._starts_at or period.end > self._ends_at:
            return False
        day = named_at.astimezone(self.zone).date()
        # A week or a month is expected whichever day it starts on.
        is_short = period.end - period.start <= timedelta(hours=25) or self.partitions.is_named_by_end
        if is_short and not is_working_day(self.expected.calendar, day):
            return False
        return not any(
            named_at in times_on_day(one, str(self.zone), day) if " " in one else named_at == _time(one)
            for one in self.partitions.excluded
        )

    def _expected_between(self, after: datetime, until: datetime) -> list[Period]:
        """Return the expected periods that end after one moment and no later than another."""
        return list(filter(self.is_expected, self.periods.between(after, until))) if self.periods else []


grid_of = lru_cache(maxsize=4_096)(Grid)


def _time(text: str | None) -> datetime | None:
    return as_utc(datetime.fromisoformat(text)) if text else None
