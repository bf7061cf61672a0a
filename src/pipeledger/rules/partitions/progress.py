"""Which periods must be read to know a subject's overdue partitions, given how far an earlier check had got."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from pipeledger.model.future import MAX_AHEAD
from pipeledger.model.times import NEVER
from pipeledger.rules.partitions.grid import Grid
from pipeledger.rules.partitions.keys import Part
from pipeledger.rules.partitions.periods import Period

#: One partition of something that has a time dimension.
Slot = tuple[Period, Part]


class Progress(NamedTuple):
    """Every expected period from the first on record to `checked_until` was wholly written, but for `unwritten`."""

    first_end: datetime | None
    checked_until: datetime
    unwritten: Sequence[Period] = ()


def can_fall_due(grid: Grid | None) -> bool:
    return bool(grid and grid.periods and grid.expected.within_seconds is not None)


@lru_cache(maxsize=4_096)
def last_due_end(grid: Grid, now: datetime) -> datetime:
    """Return the end of the last period that is overdue by now, whether or not it is expected."""
    assert grid.periods is not None
    ended = grid.periods.floor(now - timedelta(seconds=grid.expected.within_seconds or 0) - timedelta.resolution)
    return grid.moved(ended, min(0, grid.partitions.end_offset))


@lru_cache(maxsize=4_096)
def next_due_at(grid: Grid, checked_until: datetime) -> datetime | None:
    assert grid.periods is not None
    end = grid.periods.after(checked_until)
    return None if end == NEVER else grid.due_at(Period(checked_until, end))


def periods_to_read(
    grid: Grid, before: Progress | None, first_end: datetime | None, changed: Iterable[Period], now: datetime
) -> tuple[list[Period], datetime]:
    """Return the expected periods that may be unwritten, oldest first, and the end up to which that is all of them."""
    until = last_due_end(grid, now)
    # A clock that was far ahead has dropped the unwritten periods that it took for old.
    if before and before.checked_until > now + MAX_AHEAD:
        before = None
    until = max(until, before.checked_until) if before else until
    if first_end is None:
        return [], until
    after = max(now - grid.look_back, first_end - timedelta.resolution)
    if before is None or before.first_end is None:
        spans = [Period(after, until)]
    else:
        earlier = Period(after, before.first_end - timedelta.resolution)
        spans = [earlier, *before.unwritten, *changed, Period(before.checked_until, until)]
    clipped = merged(Period(max(after, start), min(until, end)) for start, end in spans)
    return [period for span in clipped for period in grid.expected_between(*span)], until


def merged(spans: Iterable[Period]) -> list[Period]:
    """Join the spans of time that touch, and leave out the empty ones."""
    found: list[Period] = []
    for span in sorted(span for span in spans if span.start < span.end):
        if found and span.start <= found[-1].end:
            found[-1] = Period(found[-1].start, max(found[-1].end, span.end))
        else:
            found.append(span)
    return found
