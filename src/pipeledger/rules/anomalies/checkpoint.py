"""How far a dataset's writes have been added to its stored baselines, and what it takes to go on from there."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from pipeledger.rules.anomalies.loads import LARGEST_COUNT, Write, Writer, loads_of

#: A time for each writer, and the id of its last schema then. A writer that is left out must be looked up.
Schemas = Mapping[Writer, tuple[datetime, str | None]]
# Stands for the instances of a mapped node that are not read again. No stored map key has a NUL.
_THE_REST = "\0"
OTHER_SERIES = ""
_LATEST_SERIES = 20


class OpenLoad(NamedTuple):
    """A load with writes on both sides of the checkpoint."""

    #: The load as its writes before the checkpoint leave it.
    so_far: Write
    #: Its count is the sum of one execution's instances, so their writes need not be read again.
    is_summed: bool
    #: When its run first wrote the dataset, by any node.
    run_first_at: datetime


@dataclass(frozen=True)
class Checkpoint:
    #: The pages hold the loads that were written from `kept_from` until before `at`.
    at: datetime
    kept_from: datetime
    #: Counts that were replaced before this are forgotten, so the pages cannot be taken back further.
    settled_before: datetime
    #: No load in the pages was written after this.
    last_load_at: datetime
    open_loads: Sequence[OpenLoad] = ()
    schemas: Schemas = field(default_factory=dict)
    #: The same bound as `last_load_at` for the latest series, by id, and under OTHER_SERIES for all the rest.
    last_loads: Mapping[str, datetime] = field(default_factory=dict)


def with_last_loads(last_loads: Mapping[str, datetime], added: Iterable[Write]) -> dict[str, datetime]:
    """Return `Checkpoint.last_loads` after more loads, which are in the order written."""
    times = {**last_loads, **{load.series_id: load.observed_at for load in added}}
    rest = [times.pop(OTHER_SERIES)] if OTHER_SERIES in times else []
    latest_first = sorted(times.items(), key=lambda pair: pair[1], reverse=True)
    rest += [at for _, at in latest_first[_LATEST_SERIES:]]
    return dict(latest_first[:_LATEST_SERIES]) | ({OTHER_SERIES: max(rest)} if rest else {})


def usable_sums(checkpoint: Checkpoint, tail: Sequence[Write]) -> list[Write]:
    """Return the open loads whose counts still hold: their runs have not ended since, or been cleared."""
    pairs = {(write.batch, write.whole) for write in tail}
    batches = Counter(whole for _, whole in pairs)
    sums = [one.so_far for one in checkpoint.open_loads if one.is_summed]
    return [load for load in sums if (load.batch, load.whole) in pairs and batches[load.whole] == 1]


def with_sums(earlier: Sequence[Write], sums: Iterable[Write]) -> list[Write]:
    """Add to some earlier writes of these loads one write for each, which stands for all their others."""
    by_batch = {load.batch: load for load in sums}
    counted = {load.batch: load.rows or 0 for load in loads_of(earlier)}
    # A load is named after its first write, which is among the others.
    writes = [one._replace(name_key=by_batch.get(one.batch, one).name_key) for one in earlier]
    return writes + [
        load._replace(map_key=_THE_REST, rows=None if load.rows is None else load.rows - counted.get(batch, 0))
        for batch, load in by_batch.items()
    ]


def open_at(moment: datetime, writes: Sequence[Write]) -> list[tuple[Write, bool]]:
    """Return each load with writes on both sides of a time as it stood then, and whether its count is a plain sum."""
    wholes = {write.whole for write in writes if write.observed_at >= moment}
    batches = {write.batch for write in writes if write.observed_at >= moment}
    loads = loads_of(write for write in writes if write.observed_at < moment and write.whole in wholes)
    executions = Counter(load.whole for load in loads)
    return [
        (load, load.map_key is not None and executions[load.whole] == 1 and load.rows != LARGEST_COUNT)
        for load in loads
        if load.batch in batches
    ]
