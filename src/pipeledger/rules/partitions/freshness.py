"""The SLA of a dataset that is written in parts, such as regions. It is only as fresh as its stalest part."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from pipeledger.model.formatting import listed
from pipeledger.rules.partitions.grid import Grid
from pipeledger.rules.partitions.keys import Part
from pipeledger.rules.partitions.ranges import spell_ranges
from pipeledger.rules.slas.freshness import Refresh

_MOST_NAMED = 5


class PartWrite(NamedTuple):
    at: datetime
    partition: str | None
    period_end: datetime | None
    run_id: str | None


class StalestPart(NamedTuple):
    due_at: datetime
    refreshed_at: datetime | None
    #: It, and the others that are overdue, in words.
    names: str


def counts_each_part(grid: Grid | None) -> bool:
    """Tell whether each part must meet the SLA. Dagster's may be written once, so they count only with `within`."""
    if grid is None or not grid.partitions.by:
        return False
    return grid.partitions.style == "named" or grid.expected.within_seconds is not None


def refreshes_by_part(grid: Grid, writes: Iterable[PartWrite]) -> dict[Part, list[Refresh]]:
    """Return each part's refreshes, oldest first. As for a whole dataset, a write of an older period is none."""
    found: dict[Part, list[Refresh]] = {part: [] for part in grid.parts}
    newest: dict[Part, PartWrite] = {}
    for write in sorted(writes, key=lambda write: (write.at, write.period_end or write.at, write.run_id or "")):
        for part in parts_written(grid, write):
            first = newest.get(part)
            if part not in found or (first and write.period_end and write.period_end < (first.period_end or write.at)):
                continue
            is_same_period = first is not None and first.period_end == write.period_end
            found[part].append(
                Refresh(write.at, is_rerun=bool(first and is_same_period and first.run_id != write.run_id))
            )
            if write.period_end and not is_same_period:
                newest[part] = write
    return found


def parts_written(grid: Grid, write: PartWrite) -> list[Part]:
    return grid.parts_in(grid.part_of(write.partition, has_period=bool(grid.periods or write.period_end)))


def stalest_part(
    grid: Grid, standings: Mapping[Part, tuple[datetime, datetime | None]], due_at: datetime, now: datetime
) -> StalestPart | None:
    """Return the part that falls due first, given each one's due time and refresh, if that is before `due_at`."""
    behind = {part: standing for part, standing in standings.items() if standing[0] < due_at}
    if not behind:
        return None
    first = min(behind.values(), key=lambda standing: (standing[0], standing[1] or standing[0]))
    late = [(None, part) for part, (due, _) in behind.items() if due == first[0] or due < now]
    return StalestPart(*first, listed(spell_ranges(grid, late), _MOST_NAMED))
