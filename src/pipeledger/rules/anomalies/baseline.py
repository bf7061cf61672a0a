"""The earlier counts of one series, in pages, so that judging a load takes a few pages however long the series is.

A load is compared with the last loads of its series, and with the one at its time on each earlier day. So there is a
page of recent loads, and a page for each five minutes of the day.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from pipeledger.model.times import EARLIEST
from pipeledger.rules.anomalies.loads import Write
from pipeledger.rules.anomalies.volume.series import (
    LOOKBACK,
    SENSITIVITIES,
    Band,
    Series,
    daily_samples,
    days_to_sample,
    memory_before,
)

_SLOT = timedelta(minutes=5)
_SLOTS = timedelta(days=1) // _SLOT
#: The number of the page of recent loads. The others are numbered by their time of day.
RECENT = _SLOTS
# More than a judgement needs, so that enough are left when a late write takes some back.
_RECENT_PLACES = 2 * LOOKBACK


class Point(NamedTuple):
    """What a baseline keeps of a load."""

    place: datetime
    observed_at: datetime
    first_at: datetime
    #: None if it is compared with no other.
    rows: int | None


@dataclass(frozen=True)
class Page:
    #: In the order in which they were written.
    points: Sequence[Point] = ()
    #: On the recent page: it has every point of the series from this place on.
    complete_from: datetime = EARLIEST
    #: On the recent page: no point of the series is placed before this.
    earliest: datetime | None = None

    def before(self, moment: datetime) -> "Page":
        return replace(self, points=[point for point in self.points if point.observed_at < moment])

    def compacted(self, kept_from: datetime, settled_before: datetime) -> "Page":
        """Drop the points that are too old, and those whose period has a later count that is settled."""
        last = {point.place: point for point in self.before(settled_before).points if point.rows is not None}
        points = [
            point
            for point in self.points
            if point.observed_at >= kept_from and point.observed_at >= last.get(point.place, point).observed_at
        ]
        return replace(self, points=points)


#: Returns those of a series' stored pages that exist, by number.
ReadPages = Callable[[Collection[int]], Mapping[int, Page]]


class Baseline:
    """The latest count of each period of one series: the stored pages, and the loads added since."""

    def __init__(self, read_pages: ReadPages = lambda _: {}) -> None:
        self._read_pages = read_pages
        self._stored: dict[int, Page] = {}
        self._added: dict[int, list[Point]] = defaultdict(list)
        #: The added points that have a count, by place and then in the order written.
        self._by_place: list[Point] = []

    def add(self, load: Write) -> None:
        point = Point(load.place_in_time, load.observed_at, load.first_at or load.observed_at, load.comparable_rows)
        # Without a count, it only shows where to read again from if its last write is withdrawn.
        if point.rows is not None or point.first_at < point.observed_at:
            self._added[_slot_of(point.place)].append(point)
        if point.rows is not None:
            insort(self._by_place, point, key=_place)

    def band(self, load: Write, rows: int, sensitivity: str) -> Band | None:
        at, since = load.place_in_time, memory_before(load.observed_at)
        times, counts = self._last_before(at, since)
        sampler = partial(self._samples, since)
        return Series([*times, at], [*counts, rows], SENSITIVITIES[sensitivity], sampler).band(len(times))

    def band_before(self, load: Write, rows: int, sensitivity: str, moment: datetime) -> Band | None:
        """Return the range that would be expected of a load if nothing had been written since a time."""
        at, since = load.place_in_time, memory_before(load.observed_at)
        gap = load.observed_at - moment
        times, counts = self._last_before(max(at, EARLIEST + gap) - gap, since)

        def sampler(now: datetime, interval: timedelta, reach: timedelta) -> dict[int, int]:
            samples = self._samples(since, now, interval, reach)
            return {day: count for day, count in samples.items() if at - now - timedelta(days=day) > gap + reach}

        return Series([*times, at], [*counts, rows], SENSITIVITIES[sensitivity], sampler).band(len(times))

    def has_later_than(self, load: Write) -> bool:
        at, since, recent = load.place_in_time, memory_before(load.observed_at), self._recent()

        def is_later(point: Point) -> bool:
            return point.place > at and point.observed_at >= since and point.rows is not None

        if any(map(is_later, [*self._by_place[-1:], *recent.points])):
            return True
        return recent.complete_from > at and any(map(is_later, self._points(range(_SLOTS))))

    def numbers_added(self, before: datetime) -> set[int]:
        """Return the numbers of the pages that the loads added before a time change."""
        slots = {slot for slot, points in self._added.items() if points[0].observed_at < before}
        return slots and slots | {RECENT}

    def with_added(self, number: int, stored: Page, before: datetime) -> Page:
        """Return a stored page with the loads that were added before a time."""
        if number != RECENT:
            return Page([*stored.points, *self._added.get(number, ())]).before(before)
        points = Page([*stored.points, *self._by_place]).before(before).points
        places = sorted({point.place for point in points if point.place >= stored.complete_from})
        complete_from = places[-_RECENT_PLACES] if len(places) > _RECENT_PLACES else stored.complete_from
        earliest = min(filter(None, [stored.earliest, *(point.place for point in points)]), default=None)
        kept = sorted((point for point in points if point.place >= complete_from), key=_order)
        return Page(kept, complete_from, earliest)

    def _last_before(self, at: datetime, since: datetime) -> tuple[list[datetime], list[int]]:
        recent, added, places = self._recent(), [], set()
        for index in reversed(range(bisect_left(self._by_place, at, key=_place))):
            if (point := self._by_place[index]).observed_at >= since:
                places.add(point.place)
                if len(places) > LOOKBACK:
                    break
                added.append(point)
        times, counts = _latest_counts([*recent.points, *reversed(added)], at, since)
        if recent.complete_from > EARLIEST and (len(times) < LOOKBACK or times[-LOOKBACK] < recent.complete_from):
            times, counts = _latest_counts(self._points(range(_SLOTS)), at, since)
        return times[-LOOKBACK:], counts[-LOOKBACK:]

    def _samples(self, since: datetime, now: datetime, interval: timedelta, reach: timedelta) -> dict[int, int]:
        """Return each earlier day's nearest count. Most days have one within an interval, which takes fewer pages."""
        earliest = min(filter(None, [self._recent().earliest, *map(_place, self._by_place[:1])]), default=now)
        if interval < reach:
            samples = daily_samples(*self._around(now, interval, since), now, interval)
            if len(samples) == days_to_sample(now - earliest + reach):
                return samples
        return daily_samples(*self._around(now, reach, since), now, reach)

    def _around(self, now: datetime, reach: timedelta, since: datetime) -> tuple[list[datetime], list[int]]:
        first, last = ((now - EARLIEST + by) // _SLOT for by in (-reach, reach))
        return _latest_counts(self._points({slot % _SLOTS for slot in range(first, last + 1)}), now, since)

    def _recent(self) -> Page:
        self._load([RECENT])
        return self._stored[RECENT]

    def _points(self, slots: Collection[int]) -> list[Point]:
        # Every stored count is on the recent page, until it first overflows.
        if self._recent().complete_from == EARLIEST:
            stored = [point for point in self._recent().points if _slot_of(point.place) in slots]
        else:
            self._load(slots)
            stored = [point for slot in slots for point in self._stored[slot].points]
        return stored + [point for slot in self._added.keys() & slots for point in self._added[slot]]

    def _load(self, numbers: Iterable[int]) -> None:
        if missing := [number for number in numbers if number not in self._stored]:
            self._stored |= dict.fromkeys(missing, Page()) | dict(self._read_pages(missing))


def _latest_counts(points: Iterable[Point], before: datetime, since: datetime) -> tuple[list[datetime], list[int]]:
    """Return the places before one, and the last count of each that was written since a time."""
    counts = {place: rows for place, at, _, rows in points if rows is not None and place < before and at >= since}
    times = sorted(counts)
    return times, [counts[time] for time in times]


def _slot_of(place: datetime) -> int:
    return (place - EARLIEST) // _SLOT % _SLOTS


def _place(point: Point) -> datetime:
    return point.place


def _order(point: Point) -> tuple[datetime, datetime]:
    return point.observed_at, point.place
