"""A gap: a subject's overdue partitions that have been neither written nor tried."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from pipeledger.model.times import NEVER
from pipeledger.rules.partitions.grid import Grid
from pipeledger.rules.partitions.keys import Part
from pipeledger.rules.partitions.periods import Period
from pipeledger.rules.partitions.progress import Slot, merged
from pipeledger.rules.partitions.ranges import joined


@dataclass(frozen=True, eq=False)
class Gap:
    grid: Grid
    #: Oldest first.
    missing: Sequence[Slot]
    #: The end of the last period that is due.
    due_until: datetime

    def due_at(self, period: Period) -> datetime:
        return self.grid.due_at(period) or NEVER

    @cached_property
    def is_current(self) -> bool:
        """Whether it has the last partition that is due, and is not only a hole behind later ones."""
        return not self.grid.expected_between(self.missing[-1][0].end, self.due_until)

    @cached_property
    def latest(self) -> Sequence[Slot]:
        """Its last run of adjacent periods. Its cause is theirs."""
        *_, (first, _) = joined(self.grid, dict.fromkeys(period for period, _ in self.missing))
        return [slot for slot in self.missing if slot[0] >= first]

    @cached_property
    def spans(self) -> dict[Part, list[Period]]:
        return spans_of(self.missing)

    @cached_property
    def latest_spans(self) -> list[tuple[Part, Period]]:
        return [(part, span) for part, spans in spans_of(self.latest).items() for span in spans]

    @cached_property
    def values(self) -> frozenset[str]:
        """Those of all its other dimensions."""
        return frozenset(value for _, values in self.grid.partitions.by for value in values)


def spans_of(slots: Iterable[Slot]) -> dict[Part, list[Period]]:
    periods: dict[Part, list[Period]] = defaultdict(list)
    for period, part in slots:
        periods[part].append(period)
    return {part: merged(own) for part, own in periods.items()}
