"""Time cut into periods, by cron or by a fixed length. A day is as long as its zone makes it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pipeledger.model.partitions import Partitions
from pipeledger.model.times import EPOCH, NEVER, as_utc
from pipeledger.rules.cron import SEARCH_DAYS, times_on_day
from pipeledger.rules.partitions.dagster_cron import dagster_times_on_day

_DAY = timedelta(days=1)
# People write the end of a day as 23:59:59, too.
_SLACK = timedelta(seconds=1)


class Period(NamedTuple):
    start: datetime
    end: datetime


class Periods:
    """Every period of a time dimension, expected or not."""

    def __init__(self, every: str, zone: str, anchor: datetime, is_dagster: bool = False) -> None:
        self._cron, self._anchor, self.zone = every, anchor, ZoneInfo(zone)
        self.times_on_day = dagster_times_on_day if is_dagster else times_on_day
        self._length = None if " " in every else timedelta(seconds=int(every.removesuffix("s")))
        self.of_write = lru_cache(maxsize=8_192)(self._of_write)

    def _of_write(self, period_end: datetime) -> Period:
        """Return the period that a reported `period_end` stands for: the last that had ended by then."""
        end = self.floor(period_end + _SLACK)
        return Period(self.floor(end - timedelta.resolution), end)

    def containing(self, moment: datetime) -> Period:
        """Return the period that ends at a moment, or else the one that it lies in."""
        start = self.floor(moment - timedelta.resolution)
        return Period(start, self.after(start))

    def between(self, after: datetime, until: datetime) -> Iterator[Period]:
        """Yield the periods that end after one moment and no later than another."""
        start = self.floor(after)
        while (end := self.after(start)) <= until:
            yield Period(start, end)
            start = end

    def moved(self, boundary: datetime, count: int) -> datetime:
        for _ in range(abs(count)):
            boundary = self.after(boundary) if count > 0 else self.floor(boundary - timedelta.resolution)
        return boundary

    def floor(self, moment: datetime) -> datetime:
        """Return the last boundary at or before a moment."""
        if self._length:
            return moment - (moment - self._anchor) % self._length
        day = moment.astimezone(self.zone).date()
        for _ in range(SEARCH_DAYS):
            times = self.times_on_day(self._cron, self.zone.key, day)
            if index := bisect_right(times, moment):
                return times[index - 1]
            day -= _DAY
        return EPOCH

    def after(self, moment: datetime) -> datetime:
        """Return the first boundary after a moment."""
        if self._length:
            return self.floor(moment) + self._length
        day = moment.astimezone(self.zone).date()
        for _ in range(SEARCH_DAYS):
            times = self.times_on_day(self._cron, self.zone.key, day)
            if (index := bisect_left(times, moment + timedelta.resolution)) < len(times):
                return times[index]
            day += _DAY
        return NEVER


def periods_of(partitions: Partitions) -> Periods | None:
    if partitions.every is None:
        return None
    is_fixed = " " not in partitions.every and partitions.starts_at
    anchor = as_utc(datetime.fromisoformat(partitions.starts_at or "")) if is_fixed else EPOCH
    return periods_every(partitions.every, partitions.timezone or "UTC", anchor, partitions.style == "dagster")


#: Thousands of datasets share a few of these, and so their caches.
periods_every = lru_cache(maxsize=256)(Periods)
