"""Partitions in few words: those of adjacent periods as one range."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from pipeledger.rules.partitions.grid import Grid
from pipeledger.rules.partitions.keys import Part
from pipeledger.rules.partitions.periods import Period

_Range = tuple[Period, Period]


def spell_ranges(grid: Grid, partitions: Iterable[tuple[Period | None, Part]]) -> list[str]:
    """Return texts such as "2026-12-20 to 2026-12-22" and "region=eu 2026-12-23", the oldest first.

    A period of which every part is given is named alone. A range runs on over the periods that are not expected.
    """
    parts: dict[Period | None, set[Part]] = defaultdict(set)
    for period, part in partitions:
        parts[period].add(part)
    timeless = [_spell_part(part) for part in sorted(parts.pop(None, ())) if part]
    periods: dict[Part, list[Period]] = defaultdict(list)
    for period in sorted(filter(None, parts)):
        is_whole = () in parts[period] or (len(grid.parts) > 1 and parts[period].issuperset(grid.parts))
        for part in [()] if is_whole else parts[period]:
            periods[part].append(period)
    ranges = sorted((first, part, last) for part, own in periods.items() for first, last in joined(grid, own))
    return [*timeless, *(f"{_spell_part(part)} {_spell(grid, first, last)}".lstrip() for first, part, last in ranges)]


def joined(grid: Grid, periods: Iterable[Period]) -> Iterator[_Range]:
    """Yield the first and the last of each run of periods, which must be in order, with no expected one between."""
    current: _Range | None = None
    for period in periods:
        if current and not _is_adjacent(grid, current[1], period):
            yield current
            current = None
        current = current[0] if current else period, period
    if current:
        yield current


def _is_adjacent(grid: Grid, earlier: Period, later: Period) -> bool:
    if earlier.end >= later.start or grid.periods is None:
        return earlier.end >= later.start
    return not any(map(grid.is_expected, grid.periods.between(earlier.end, later.start)))


def _spell(grid: Grid, first: Period, last: Period) -> str:
    return " to ".join(grid.key(period, ()) for period in dict.fromkeys((first, last)))


def _spell_part(part: Part) -> str:
    return "/".join(f"{name}={value}" if name else value for name, value in part)
