"""The partitions that a declaration expects: its periods, times the values of its other dimensions."""

from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from itertools import product

from pipeledger.model.declarations import ExpectedPartitions
from pipeledger.model.times import EPOCH, NEVER, as_utc
from pipeledger.rules.cron import SEARCH_DAYS
from pipeledger.rules.partitions.keys import Part, read_part, read_time, spell_key
from pipeledger.rules.partitions.periods import Period, Periods, periods_of
from pipeledger.rules.slas.calendars import is_working_day

# A definition may exclude every period.
_MOST_EXCLUDED = 10_000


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
        self._excluded_crons = [one for one in self.partitions.excluded if " " in one]
        self._excluded = {_time(one) for one in self.partitions.excluded if " " not in one}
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

    def period_of(self, key: str | None, period_end: datetime | None) -> Period | None:
        """Return the period of a write or a run. Dagster's key outranks an end that another location had to guess."""
        end = self.end_named(key) or period_end
        return self.periods.of_write(end) if self.periods and end else None

    def end_named(self, key: str | None) -> datetime | None:
        """Return the end of the period in one of Dagster's keys, or None if it names none."""
        if not (key and self.periods and self.partitions.key_format and self.partitions.style == "dagster"):
            return None
        if self._names:
            values = key.split("|")
            key = values[self.partitions.time_position] if len(values) == len(self._names) + 1 else ""
        return _end_named(self.periods, self.partitions.key_format, key)

    def moved(self, boundary: datetime, count: int) -> datetime:
        """Move a boundary by a number of periods, not counting those that the definition excludes."""
        if self.periods is None or not self.partitions.excluded:
            return self.periods.moved(boundary, count) if self.periods else boundary
        left, step = abs(count), 1 if count > 0 else -1
        for _ in range(left + _MOST_EXCLUDED):
            if not left:
                break
            beyond = self.periods.moved(boundary, step)
            left -= not self._is_excluded(min(boundary, beyond))
            boundary = beyond
        return boundary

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
        return self.moved(period.end, max(0, -self.partitions.end_offset))

    def newest_end(self, moment: datetime) -> datetime:
        """Return the end of the newest period that exists at a moment."""
        assert self.periods is not None
        end = min(
            self.moved(self.periods.floor(moment), self.partitions.end_offset),
            self.periods.floor(self._ends_at) if self.partitions.ends_at else NEVER,
        )
        return self.moved(self.moved(end, -1), 1) if self.partitions.excluded else end

    def is_expected(self, period: Period) -> bool:
        named_at = period.end if self.partitions.is_named_by_end else period.start
        if named_at < self._starts_at or period.end > self._ends_at:
            return False
        day = named_at.astimezone(self.zone).date()
        # A week or a month is expected whichever day it starts on.
        is_short = period.end - period.start <= timedelta(hours=25) or self.partitions.is_named_by_end
        if is_short and not is_working_day(self.expected.calendar, day):
            return False
        return not (self.partitions.excluded and self._is_excluded(named_at))

    def _is_excluded(self, named_at: datetime) -> bool:
        assert self.periods is not None
        zone, day, times_on_day = str(self.zone), named_at.astimezone(self.zone).date(), self.periods.times_on_day
        return named_at in self._excluded or any(
            named_at in times_on_day(one, zone, day) for one in self._excluded_crons
        )

    def _expected_between(self, after: datetime, until: datetime) -> list[Period]:
        """Return the expected periods that end after one moment and no later than another."""
        return list(filter(self.is_expected, self.periods.between(after, until))) if self.periods else []


grid_of = lru_cache(maxsize=4_096)(Grid)


@lru_cache(maxsize=65_536)
def _end_named(periods: Periods, key_format: str, text: str) -> datetime | None:
    """As for Dagster, a key stands for the first period that starts at its time or later."""
    moment = read_time(text, key_format, periods.zone)
    if moment is None or not EPOCH < moment < NEVER - timedelta(days=SEARCH_DAYS):
        return None
    start = periods.after(moment - timedelta.resolution)
    # Where the clocks go back, only the second pass through that time may start a period.
    if start != moment and periods.floor(again := as_utc(moment.astimezone(periods.zone).replace(fold=1))) == again:
        start = again
    return periods.after(start)


def _time(text: str | None) -> datetime | None:
    return as_utc(datetime.fromisoformat(text)) if text else None
