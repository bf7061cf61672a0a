"""Which of a table's partitions should exist, and from when one that does not is late."""

from bisect import bisect_right
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_low

from pipeledger.rules.partitions.periods import Period
from pipeledger.rules.repair.tables import Build, Slot, Table

_RECENT_PERIODS, _FEWEST_PERIODS, _RECENT_BUILDS = 7, 3, 30
_DAY, _MOST_SLACK = timedelta(days=1), timedelta(minutes=15)


def add_expected(table: Table, runs: Table | None, now: datetime) -> None:
    """Give a table a slot for each partition that it should have. `runs` are those of the pipeline that writes it."""
    shape, grid = table.shape, table.shape.grid
    if grid is None:
        return
    if grid.expected.within_seconds is None:
        table.usual_delay = _usual_delay(table)
    first = min((end for end in table.slots if end), default=None)
    if shape.is_inherited:
        # A run that succeeded without writing it had no need to.
        parts = {slot.part for slot in table.all_slots()}
        for lacking in (slot for slot in (runs.all_slots() if runs and first else ()) if not slot.builds):
            own = [lacking.part] if lacking.part in parts else [part for part in parts if not (part and lacking.part)]
            for part in own if first and lacking.is_expected and lacking.end >= first else ():
                table.slot(lacking.period, part).is_expected = True
        return
    if not grid.periods:
        periods: list[Period | None] = [None]
    else:
        periods = [period for period in declared_periods(table, now) if first and period.end >= first]
    for period in periods:
        for part in grid.parts:
            table.slot(period, part).is_expected = True


def declared_periods(table: Table, now: datetime) -> list[Period]:
    """Return the periods of the look-back that exist by now."""
    grid = table.shape.grid
    if grid is None or grid.periods is None:
        return []
    until = grid.moved(grid.periods.floor(now), grid.partitions.end_offset)
    return grid.expected_between(table.history.since, until)


def due_at(slot: Slot) -> datetime | None:
    grid = slot.table.shape.grid
    return grid.due_at(slot.period) if grid and slot.period else None


def _usual_delay(table: Table) -> timedelta | None:
    written = (slot for slot in table.all_slots() if slot.period and slot.builds)
    firsts = sorted({slot.period: slot.builds[0].at for slot in written if slot.period}.items())[-_RECENT_PERIODS:]
    if not firsts:
        return None
    length = firsts[-1][0].end - firsts[-1][0].start
    delays = [at - period.end for period, at in firsts]
    is_spaced = sum(b - a >= length / 2 for (_, a), (_, b) in pairwise(firsts)) >= _FEWEST_PERIODS - 1
    if is_spaced:
        return max(median_low(delays), timedelta()) + length / 2
    return length if delays[-1] < length else None


def missed_turn(build: Build, now: datetime) -> datetime | None:
    """Return when the next build of a table would usually have come after this one, if none had by then."""
    builds = build.slot.table.builds
    position = bisect_right(builds, build.first_at, key=lambda one: one.first_at)
    recent = list(
        {one.run_id or one.at: one.first_at for one in builds[max(0, position - _RECENT_BUILDS) : position]}.values()
    )
    interval = median_low([later - earlier for earlier, later in pairwise(recent)] or [_DAY])
    turn = build.first_at + interval + min(interval / 10, _MOST_SLACK)
    return turn if turn < (builds[position].first_at if position < len(builds) else now) else None
