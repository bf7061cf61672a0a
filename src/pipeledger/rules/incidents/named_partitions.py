"""The partitions that an alert is about, as its row keeps them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from pipeledger.rules.partitions.gaps import spans_of
from pipeledger.rules.partitions.grid import Grid
from pipeledger.rules.partitions.keys import Part
from pipeledger.rules.partitions.periods import Period
from pipeledger.rules.partitions.progress import Slot, merged

_MOST_KEYS = 1_000
# Thousands of datasets that stop together lack the same partitions.
_key_of = lru_cache(maxsize=65_536)(Grid.key)


class NamedPartitions(NamedTuple):
    #: Of those that it names now, as their orchestrator spells them.
    keys: Sequence[str]
    #: The times of all that it has named since it opened.
    spans: Mapping[Part, Sequence[Period]]

    def as_json(self) -> str:
        spans = [(part, [[at.isoformat() for at in span] for span in own]) for part, own in sorted(self.spans.items())]
        return json.dumps([self.keys, spans])

    def after(self, earlier: "NamedPartitions") -> "NamedPartitions":
        parts = self.spans.keys() | earlier.spans.keys()
        spans = {part: merged([*self.spans.get(part, ()), *earlier.spans.get(part, ())]) for part in parts}
        return NamedPartitions(self.keys, spans)

    def slots(self, grid: Grid) -> Iterator[Slot]:
        for part, spans in self.spans.items() if grid.periods else ():
            assert grid.periods is not None
            yield from ((period, part) for span in spans for period in grid.periods.between(*span))


def naming(grid: Grid, slots: Sequence[Slot]) -> NamedPartitions:
    return NamedPartitions([_key_of(grid, *slot) for slot in slots[:_MOST_KEYS]], spans_of(slots))


def named_in(text: str | None) -> NamedPartitions:
    keys, spans, *_ = json.loads(text) if text else ((), ())
    times = {tuple(map(tuple, part)): [Period(*map(datetime.fromisoformat, one)) for one in own] for part, own in spans}
    return NamedPartitions(keys, times)
