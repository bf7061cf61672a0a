"""Tells the routine next load, which can make nothing outdated or missing, from a write that needs a survey.

When in doubt a write is not routine, since that costs only time.
"""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from pipeledger.rules.partitions.grid import Grid
from pipeledger.rules.partitions.keys import read_part
from pipeledger.rules.partitions.periods import Period

# Comparing each new write with each around it is quadratic, and a survey is not.
_MOST_PAIRS = 100_000
_MOST_SKIPPED = 400


class Sighting(NamedTuple):
    at: datetime
    started_at: datetime
    period_end: datetime | None
    partition: str | None
    run_id: str | None
    run_type: str | None
    pipeline_key: str | None


class NewWrites(NamedTuple):
    key: str
    #: Oldest first. With none, a write was withdrawn, or the dataset was observed or dropped.
    writes: Sequence[Sighting]
    grid: Grid | None
    writers_grid: Grid | None
    is_of_airflow: bool
    #: It, or its pipeline, has failed since the write before these.
    follows_failure: bool
    inputs: Collection[str]
    readers: Collection[str]
    #: Its own and its readers' writes from `oldest_period_needed` on, and its inputs' since it began to read them.
    own: Sequence[Sighting] = ()
    of_readers: Sequence[Sighting] = ()
    of_inputs: Sequence[Sighting] = ()


def oldest_period_needed(new: NewWrites) -> datetime | None:
    oldest = min((one.period_end for one in new.writes if one.period_end), default=None)
    grid = new.grid or new.writers_grid
    before = oldest and grid and _periods_at(grid, oldest)[1]
    return before.start + timedelta.resolution if before else oldest


def is_routine(new: NewWrites) -> bool:
    grid = new.grid or new.writers_grid
    if new.follows_failure and new.readers:
        return False
    dated = [one for one in new.writes if one.period_end]
    if len(dated) * (len(new.own) + len(new.of_readers) + len(new.of_inputs)) > _MOST_PAIRS:
        return False
    if (grid or new.readers) and any(one.partition for one in new.writes if not one.period_end):
        return False
    # The data interval of a DAG that declares no partitions does not tie it to other writes of that period.
    is_loose = new.is_of_airflow and not grid and not any(one.partition for one in dated)
    for write in dated:
        if write.run_type == "backfill" or any(_is_out_of_turn(write, other) for other in new.own):
            return False
        if grid and grid.periods and not _continues(write, new, grid):
            return False
        has_missed = any(_was_missed(other, write) for other in new.of_inputs)
        if not is_loose and (has_missed or any(_was_missed(write, other) for other in new.of_readers)):
            return False
    return True


def has_stopped(grid: Grid, newest_end: datetime, written_at: datetime, now: datetime) -> bool:
    """Tell whether a period after the newest one written is overdue, or has missed a whole turn."""
    if not (waiting := grid.expected_between(max(newest_end, now - grid.look_back), now)):
        return False
    first, length = waiting[0], waiting[0].end - waiting[0].start
    # Loads that always come some periods late are still keeping their pace.
    return (grid.due_at(first) or max(grid.exists_from(first) + length, written_at + 1.5 * length)) < now


def _is_out_of_turn(write: Sighting, other: Sighting) -> bool:
    """Tell whether a write fills an older period than another, or repeats one that was complete. Or the reverse."""
    if other == write or not (write.period_end and other.period_end and _may_overlap(write, other)):
        return False
    first, second = (other, write) if other.at <= write.at else (write, other)
    if first.period_end == second.period_end:
        return first.at >= write.period_end and (first.run_id is None or first.run_id != second.run_id)
    return (first is other) == (other.period_end > write.period_end)


def _continues(write: Sighting, new: NewWrites, grid: Grid) -> bool:
    """Tell whether the period before a write's is whole, and the write about as prompt as that one's were."""
    assert write.period_end is not None
    period, before = _periods_at(grid, write.period_end)
    if not (period and before):
        return False
    earlier = [one for one in new.own if one.period_end and before.start < one.period_end <= before.end]
    if not earlier:
        return False
    if new.grid and grid.partitions.by:
        parts = {part for one in earlier for part in grid.parts_in(grid.part_of(one.partition))}
        if not parts.issuperset(grid.parts):
            return False
    usual = period.end + max(earlier[-1].at - before.end, timedelta()) + (period.end - period.start) / 2
    return write.at <= (grid.due_at(period) or usual)


@lru_cache(maxsize=4_096)
def _periods_at(grid: Grid, period_end: datetime) -> tuple[Period | None, Period | None]:
    """Return a write's period, and the expected one before it."""
    if grid.periods is None:
        return None, None
    period = before = grid.periods.of_write(period_end)
    for _ in range(_MOST_SKIPPED):
        before = Period(grid.periods.moved(before.start, -1), before.start)
        if grid.is_expected(before):
            return period, before
    return period, None


def _was_missed(write: Sighting, reader: Sighting) -> bool:
    """Tell whether a reader that may cover a write's period had begun before that write."""
    is_covered = bool(write.period_end and reader.period_end and write.period_end <= reader.period_end)
    is_same_run = write.run_id is not None and write.run_id == reader.run_id
    return is_covered and write.at > reader.started_at and not is_same_run and _may_overlap(write, reader)


def _may_overlap(first: Sighting, second: Sighting) -> bool:
    """Two writes are of different regions, say, if each has a value that the other lacks."""
    ours, theirs = _values_in(first.partition), _values_in(second.partition)
    return ours <= theirs or theirs <= ours


@lru_cache(maxsize=65_536)
def _values_in(partition: str | None) -> frozenset[str]:
    return frozenset(value for _, value in read_part(partition, (), None, True)) if partition else frozenset()
