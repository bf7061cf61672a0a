"""Which writes of a dataset are of an older period, and which repeat one."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from itertools import accumulate
from typing import NamedTuple


class PeriodWrite(NamedTuple):
    period_end: datetime
    at: datetime
    #: None outside a run.
    run_id: str | None


class WrittenPeriods:
    """A dataset's periods, from the first write of each by each run."""

    def __init__(self, firsts: Iterable[PeriodWrite]) -> None:
        self._firsts: dict[datetime, list[PeriodWrite]] = defaultdict(list)
        for write in sorted(firsts, key=lambda write: (write.period_end, write.at)):
            self._firsts[write.period_end].append(write)
        self._periods = list(self._firsts)
        # For each period, when it or any later one was first written.
        self._reached_at = list(accumulate((own[0].at for own in reversed(self._firsts.values())), min))[::-1]

    def is_overtaken(self, write: PeriodWrite) -> bool:
        """Tell whether a later period had been written already."""
        later = bisect_right(self._periods, write.period_end)
        return later < len(self._periods) and self._reached_at[later] < write.at

    def is_repeat(self, write: PeriodWrite) -> bool:
        """Tell whether another run had written the same period already."""
        return any(
            first.at < write.at and (write.run_id is None or first.run_id != write.run_id)
            for first in self._firsts.get(write.period_end, [])[:2]
        )
