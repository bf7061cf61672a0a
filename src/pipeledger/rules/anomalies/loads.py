"""Turns the reported writes of a dataset into loads, and says which loads are comparable."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from pipeledger.model.ids import recurring_id, stable_id

LARGEST_COUNT = 2**63 - 1
# A year, with whatever follows it of a date and a time: 2026, 2026-W31, 20260801, 2026-08-01T02:00:00+00:00.
_TIMESTAMP = re.compile(r"(?<!\d)(?:19|20)\d\d(?:[-/_.:+ ]?[TWQ]?\d\d?)*Z?(?!\d)")
_TIMESTAMP_PART = re.compile(r"\b(month|week|day|hour|hr|minute)=\d\d?\b", re.IGNORECASE)

#: A pipeline, a node and a kind of write.
Writer = tuple[str | None, str | None, str]


class Write(NamedTuple):
    """A row of meta_dataset_metrics. A load is the last write of a batch, with the batch's total rows."""

    observed_at: datetime
    rows: int | None
    schema_id: str | None
    kind: str = "write"
    partition: str | None = None
    period_end: datetime | None = None
    run_type: str | None = None
    #: None where the node's name is enough, as with a Dagster asset that any job may build.
    writer_pipeline: str | None = None
    node_name: str | None = None
    metric_id: str = ""
    name_key: str = ""
    project: str = ""
    pipeline_key: str | None = None
    run_id: str | None = None
    node_id: str | None = None
    map_key: str | None = None
    #: Identifies its run across executions. None until the run has ended.
    native_key: str | None = None
    attempt: int | None = None
    #: The time of a load's first write, if it has several.
    first_at: datetime | None = None

    @property
    def is_backfill(self) -> bool:
        return self.run_type == "backfill"

    @property
    def comparable_rows(self) -> int | None:
        # A backfill may hold any number of periods, so its count is comparable to no other.
        return None if self.is_backfill else self.rows

    @property
    def writer(self) -> Writer:
        return self.writer_pipeline, self.node_name, self.kind

    @property
    def series(self) -> tuple[object, ...]:
        """Return the key that comparable loads share: one node writing one partition, whatever its date."""
        return *self.writer, self.partition and undated(self.partition), self.is_backfill

    @property
    def series_id(self) -> str:
        return recurring_id("series", *map(repr, self.series))

    @property
    def place_in_time(self) -> datetime:
        """Return the time that orders a load in its series. A late or repeated load keeps its period's time."""
        return min(self.period_end or self.observed_at, self.observed_at)

    @property
    def batch(self) -> tuple[object, ...]:
        """Return the key that the writes of one load share: their attempt, or their run if the node is mapped."""
        owner = self.node_id if self.map_key is None else self.run_id
        return owner or self.metric_id, self.node_name, self.kind, self.partition

    @property
    def whole(self) -> tuple[object, ...]:
        """Return the key of the writes that add up. If one mapped instance is cleared, the others still count."""
        return (self.native_key, *self.batch[1:]) if self.map_key is not None and self.native_key else self.batch

    @property
    def load_id(self) -> str:
        # A reported name stays the same when datasets are merged, which the dataset's key does not.
        return stable_id("load", self.name_key, *map(repr, self.batch))


def loads_of(writes: Iterable[Write]) -> list[Write]:
    """Return the loads in the order in which they were written."""
    loads: dict[tuple[object, ...], Write] = {}
    totals: dict[tuple[object, ...], _Total] = defaultdict(_Total)
    for write in sorted(writes, key=_order):
        batch = write.batch
        rows, before = totals[write.whole].add(write), loads.get(batch)
        if before is None and rows == write.rows:
            loads[batch] = write
        else:
            first = before or write
            first_at = min(first.first_at or first.observed_at, write.first_at or write.observed_at)
            loads[batch] = write._replace(
                rows=rows, schema_id=write.schema_id or first.schema_id, name_key=first.name_key, first_at=first_at
            )
    return sorted(loads.values(), key=_order)


class _Total:
    """The rows of each instance's last attempt, added up."""

    def __init__(self) -> None:
        self._instances: dict[str | None, tuple[str | None, frozenset[int]]] = {}
        self._rows = 0

    def add(self, write: Write) -> int | None:
        if write.rows is not None:
            attempt, before = self._instances.get(write.map_key, (None, frozenset()))
            # One attempt may report one table under two names, with the same count.
            counts = (before if attempt == write.node_id else frozenset()) | {write.rows}
            self._instances[write.map_key] = write.node_id, counts
            self._rows += sum(counts) - sum(before)
        return min(self._rows, LARGEST_COUNT) if self._instances else None


def _order(write: Write) -> tuple[datetime, datetime, str]:
    return write.observed_at, write.place_in_time, write.metric_id


@lru_cache(maxsize=10_000)
def undated(partition: str) -> str:
    return _TIMESTAMP_PART.sub(r"\1=", _TIMESTAMP.sub("", partition))
