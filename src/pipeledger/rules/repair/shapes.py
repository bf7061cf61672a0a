"""How a dataset's writes divide into partitions: as it declares, or else as its writes show."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, time, timedelta, tzinfo
from functools import lru_cache
from itertools import pairwise, zip_longest
from statistics import median_low

from pipeledger.model.declarations import ExpectedPartitions
from pipeledger.model.partitions import Partitions
from pipeledger.rules.partitions.grid import Grid
from pipeledger.rules.partitions.keys import Part, read_part
from pipeledger.rules.partitions.periods import Period
from pipeledger.rules.repair.facts import History, Write

SHORTEST_DAY = timedelta(hours=23)
_HOUR, _DAY, _WEEK = timedelta(hours=1), timedelta(days=1), timedelta(days=7)
_SHORTEST_MONTH = timedelta(days=27)
_MOST_GUESSED, _SAMPLE, _FEWEST_PARTS = 5_000, 200, 4


class Shape:
    def __init__(self, history: History) -> None:
        writer, reports = history.writer, history.attempts
        is_asset = history.is_asset
        inherited = writer.grid if writer and not (is_asset or history.is_whole) else None
        self.grid: Grid | None = history.grid or inherited
        #: Its pipeline's runs say which of its partitions are missing.
        self.is_inherited = inherited is not None and history.grid is None
        self.zone: tzinfo = self.grid.zone if self.grid else UTC
        self._known: dict[datetime, Period] = {}
        # An asset with no partitions is written whole, even in the run of one.
        dated = [one for one in reports if one.period_end and (one.partition or not is_asset)]
        # One run without a period changes nothing. Two in a row show that it is now rebuilt whole.
        has_stopped = len(history.writes) > 2 and not any(one.period_end for one in history.writes[-2:])
        self.has_periods = bool(self.grid.periods if self.grid else dated and not (history.is_whole or has_stopped))
        self._is_appended_to = bool(self.grid and _is_appended_to(self.grid, history.writes))
        #: Its periods are only the data intervals that Airflow gives every run. It may well be rebuilt whole.
        self.is_loose = (
            self.has_periods
            and not self.grid
            and bool(writer and writer.orchestrator == "airflow")
            and not _is_dated(reports[-1].partition)
        )
        #: The usual length of a period, if none is declared.
        self.length = _DAY
        if self.has_periods and not self.grid:
            on_time = [one for one in dated if getattr(one, "run_type", None) in ("scheduled", "backfill")]
            ends = sorted({one.period_end for one in (on_time if self.is_loose else ()) or dated if one.period_end})
            self.length = _usual_length(ends, is_loose=self.is_loose)
            # A clock change, or a long month, is no gap.
            self._known = {b: Period(a, b) for a, b in pairwise(ends) if abs(b - a - self.length) <= self.length / 8}
        self._is_whole = history.is_whole
        #: Equal where two tables' periods are as long.
        self.cadence: object = self.grid.periods if self.grid else self.length

    def period_of(self, period_end: datetime | None) -> Period | None:
        if period_end is None or not self.has_periods:
            return None
        if self.grid and (periods := self.grid.periods):
            return periods.containing(period_end) if self._is_appended_to else periods.of_write(period_end)
        return self._known.get(period_end) or Period(period_end - self.length, period_end)

    def parts_of(self, partition: str | None) -> Sequence[Part]:
        """Return the parts that a write with this key fills."""
        if self.grid and not self.is_inherited:
            return self.grid.parts_in(self.grid.part_of(partition, has_period=self.has_periods))
        if not partition or self._is_whole:
            return ((),)
        declared = self.grid.part_of(partition, has_period=self.has_periods) if self.grid else ()
        return (declared or read_part(partition, (), None, self.has_periods),)

    @property
    def spelling(self) -> Grid:
        """The grid by which its partitions are named."""
        return self.grid or _grid_every(self.length, is_named_by_end=self.is_loose)

    def key(self, period: Period | None, part: Part) -> str | None:
        return _key(self.spelling, period, part) if period or part else None

    def moved(self, boundary: datetime, count: int) -> datetime:
        return self.grid.moved(boundary, count) if self.grid and self.grid.periods else boundary + count * self.length

    def gaps(self, ends: Sequence[datetime], now: datetime) -> Iterator[Period]:
        """Guess the periods that an undeclared dataset has skipped, between its own and since its last."""
        for end, following in zip_longest(ends, ends[1:]):
            room = (following - self.length / 2 if following else now) - end
            for count in range(min(room // self.length, _MOST_GUESSED)):
                yield Period(end + count * self.length, end + (count + 1) * self.length)


@lru_cache(maxsize=16_384)
def _key(grid: Grid, period: Period | None, part: Part) -> str:
    return grid.key(period, part)


@lru_cache(maxsize=256)
def _grid_every(length: timedelta, *, is_named_by_end: bool) -> Grid:
    every = f"{max(1, round(length.total_seconds()))}s"
    return Grid(ExpectedPartitions(Partitions(every, "UTC", is_named_by_end=is_named_by_end)))


def _is_appended_to(grid: Grid, writes: Sequence[Write]) -> bool:
    """Tell whether each run loads only a part of a declared period, as an hourly job does of a day."""
    if grid.periods is None or grid.partitions.style != "named":
        return False
    ends = sorted({one.period_end for one in writes[-_SAMPLE:] if one.period_end})
    if len(ends) < _FEWEST_PARTS:
        return False
    period = grid.periods.of_write(ends[-1])
    return median_low(later - earlier for earlier, later in pairwise(ends)) <= (period.end - period.start) / 2


def _is_dated(partition: str | None) -> bool:
    return bool(partition) and read_part(partition, (), None, True) != read_part(partition, (), None, False)


def _usual_length(ends: Sequence[datetime], *, is_loose: bool) -> timedelta:
    gaps = [later - earlier for earlier, later in pairwise(ends)]
    if not gaps:
        return _DAY if is_loose or ends[0].time() == time.min else _HOUR
    gap = median_low(gaps) if is_loose else min(gaps)
    if gap < SHORTEST_DAY or gap >= _SHORTEST_MONTH:
        return gap
    return _WEEK if all(round(one / _DAY) % 7 == 0 for one in gaps) else _DAY
