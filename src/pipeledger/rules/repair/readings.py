"""Which partitions of an input each partition of its reader is built from."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta, tzinfo
from functools import cached_property, lru_cache

from pipeledger.rules.partitions.keys import Part
from pipeledger.rules.partitions.periods import Period
from pipeledger.rules.repair.facts import Input, Write
from pipeledger.rules.repair.shapes import SHORTEST_DAY
from pipeledger.rules.repair.tables import Slot, Table

_Pairs = Sequence[tuple[str, str, tuple[tuple[str, str], ...] | None]]
_SECOND = timedelta(seconds=1)


class Reading:
    """One edge, from an input's table to its reader's."""

    def __init__(self, reader: Table, edge: Input, source: Table, now: datetime) -> None:
        self.reader, self.edge, self.source, self.now = reader, edge, source, now
        own, other = reader.shape, source.shape
        self.kind = edge.mapping.periods if edge.mapping else "same"
        self.is_loose = own.is_loose or other.is_loose
        self.is_by_period = self.kind == "same" and own.has_periods and other.has_periods
        #: Each partition is built from some of the input's: those of its period, or with no periods, of its part.
        self.is_by_slot = self.is_by_period or bool(
            self.kind == "same" and not (own.has_periods or other.has_periods) and reader.has_parts and self._dimensions
        )
        #: Their periods are the same ones, as they nearly always are.
        self._is_in_step = self.is_by_period and not edge.mapping and own.cadence == other.cadence
        self._parts: dict[tuple[Part, Part], bool] = {}

    def holds_for(self, write: Write) -> bool:
        return self.edge.readers is None or (write.pipeline_key, write.node_name) in self.edge.readers

    @cached_property
    def read_slots(self) -> set[Slot]:
        """The input's partitions for whose period the reader has a build."""
        built = (slot for slot in self.reader.all_slots() if slot.builds)
        return {other for slot in built for other in self.same_slots(slot.period, slot.part)}

    def same_slots(self, period: Period | None, part: Part) -> Collection[Slot]:
        """Return the input's partitions of the same period and part."""
        by_end = self.source.slots
        if period is None or (self._is_in_step and period.end in by_end):
            slots: Collection[Slot] = by_end.get(period and period.end, {}).values()
        else:
            slots = [slot for end in self._ends_within(period) for slot in by_end[end].values()]
        return [slot for slot in slots if self.takes_part(part, slot.part)] if part else slots

    def takes(self, part: Part, slot: Slot, moment: datetime) -> bool:
        """Tell whether a reader of more than its own period, at a moment, reads this partition of the input."""
        if self.kind == "listed":
            return self.edge.mapping is not None and slot.key in self.edge.mapping.keys
        if self.kind == "last" and slot.period and not self._is_last(slot.period, moment):
            return False
        return not part or (self.kind == "all" and not self._has_dimensions) or self.takes_part(part, slot.part)

    def _is_last(self, period: Period, moment: datetime) -> bool:
        grid = self.source.shape.grid
        if grid and grid.periods:
            return period.end >= grid.newest_end(moment)
        return period.end + (period.end - period.start) > moment

    def takes_part(self, own: Part, other: Part) -> bool:
        if (own, other) not in self._parts:
            mine, theirs = dict(own), dict(other)
            self._parts[own, other] = all(
                (mine[a], theirs[b]) in pairs if pairs is not None else mine[a] == theirs[b]
                for a, b, pairs in self._dimensions
                if a in mine and b in theirs
            )
        return self._parts[own, other]

    @property
    def _has_dimensions(self) -> bool:
        return self.edge.mapping is not None and self.edge.mapping.dimensions is not None

    @cached_property
    def _dimensions(self) -> _Pairs:
        if self.edge.mapping and self.edge.mapping.dimensions is not None:
            return self.edge.mapping.dimensions
        if not (own := _values(self.reader)):
            return ()
        # A dimension with no name is the one that it shares values with.
        return [
            (a, b, None)
            for b, theirs in _values(self.source).items()
            for a, mine in own.items()
            if (a == b if a and b else not mine.isdisjoint(theirs))
        ]

    @cached_property
    def _ends(self) -> list[datetime]:
        return sorted(end for end in self.source.slots if end)

    @cached_property
    def _zones(self) -> tuple[tzinfo, tzinfo] | None:
        """The zones in which both sides' periods are compared as days: a run at 02:00 loads the day that has ended."""
        own, other = self.reader.shape, self.source.shape
        if not (own.grid or other.grid or own.is_loose or other.is_loose):
            return None
        if not all(_has_days(table) for table in (self.reader, self.source)):
            return None
        return (own if own.grid else other).zone, (other if other.grid else own).zone

    @cached_property
    def _days(self) -> list[int]:
        return [_day(end, self._zones[1]) for end in self._ends] if self._zones else []

    def _ends_within(self, period: Period) -> list[datetime]:
        start, end = period
        if mapping := self.edge.mapping:
            start = self.reader.shape.moved(start, mapping.start_offset)
            end = self.reader.shape.moved(end, mapping.end_offset)
        if zones := self._zones:
            low, high = bisect_right(self._days, _day(start, zones[0])), bisect_right(self._days, _day(end, zones[0]))
        else:
            low, high = bisect_right(self._ends, start), bisect_right(self._ends, end)
        # A longer period of the input may have begun within this one, or before it.
        if high < len(self._ends) and (longer := self.source.shape.period_of(self._ends[high])):
            has_begun = _day(longer.start, zones[1]) < _day(end, zones[0]) if zones else longer.start < end
            high += has_begun and longer.end - longer.start > (period.end - period.start) * 1.5
        return self._ends[low:high]


@lru_cache(maxsize=16_384)
def _day(boundary: datetime, zone: tzinfo) -> int:
    return (boundary + _SECOND).astimezone(zone).toordinal()


def _has_days(table: Table) -> bool:
    period = next((slot.period for slot in table.all_slots()), None)
    return period is None or period.end - period.start >= SHORTEST_DAY


def _values(table: Table) -> dict[str, set[str]]:
    values: dict[str, set[str]] = {}
    grid = None if table.shape.is_inherited else table.shape.grid
    for part in grid.parts if grid else {slot.part for slot in table.all_slots()}:
        for name, value in part:
            values.setdefault(name, set()).add(value)
    return values
