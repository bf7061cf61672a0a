"""Judges the volume and the schema of each load of a dataset, by the loads before it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from pipeledger.model.formatting import counted
from pipeledger.rules.anomalies.loads import Write
from pipeledger.rules.anomalies.schemas import Columns, SchemaChange, compare
from pipeledger.rules.anomalies.volume.series import SENSITIVITIES, Band, Series

DEFAULT_SENSITIVITY, OFF = "medium", "off"


@dataclass(frozen=True)
class Judgement:
    load: Write
    #: None if the volume could not be judged.
    band: Band | None
    change: SchemaChange | None
    #: A later period had been loaded already.
    is_of_older_period: bool

    @property
    def is_volume_anomaly(self) -> bool:
        return self.band is not None and self.load.rows is not None and self.load.rows not in self.band

    def describe_volume(self) -> str:
        assert self.band is not None
        assert self.load.rows is not None
        return f"{counted(self.load.rows, 'row')}, where {self.band.low:,} to {self.band.high:,} were expected."


def judge_loads(
    loads: Iterable[Write], schemas: Mapping[str, Columns], sensitivity: str, is_wanted: Callable[[Write], bool]
) -> Iterator[Judgement]:
    """Judge each wanted load against the earlier ones. `loads` are in the order in which they were written."""
    baselines: dict[object, _Baseline] = defaultdict(_Baseline)
    last_schemas: dict[object, str] = {}
    for load in loads:
        baseline, before = baselines[load.series], last_schemas.get(load.writer)
        schema = load.schema_id if schemas.get(load.schema_id or "") else None
        # A backfill may hold any number of periods, so its count is comparable to no other.
        rows = None if load.is_backfill else load.rows
        if is_wanted(load):
            band = change = None
            if sensitivity != OFF and rows is not None:
                band = baseline.band(load.place_in_time, rows, sensitivity)
            if sensitivity != OFF and before and schema and before != schema:
                change = compare(schemas[before], schemas[schema])
            yield Judgement(load, band, change, baseline.has_later_than(load.place_in_time))
        if rows is not None:
            baseline.add(load.place_in_time, rows)
        if schema:
            last_schemas[load.writer] = schema


class _Baseline:
    """The latest count of each period of one series."""

    def __init__(self) -> None:
        self._times: list[datetime] = []
        self._counts: list[int] = []

    def add(self, at: datetime, rows: int) -> None:
        index = bisect_left(self._times, at)
        same = slice(index, index + (self._times[index : index + 1] == [at]))
        self._times[same], self._counts[same] = [at], [rows]

    def band(self, at: datetime, rows: int, sensitivity: str) -> Band | None:
        earlier = bisect_left(self._times, at)
        series = Series([*self._times[:earlier], at], [*self._counts[:earlier], rows], SENSITIVITIES[sensitivity])
        return series.band(earlier)

    def has_later_than(self, at: datetime) -> bool:
        return bool(self._times) and self._times[-1] > at
