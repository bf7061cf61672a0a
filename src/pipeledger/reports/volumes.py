"""A dataset's loads, in series of those that are compared with each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import case, func, select, true
from sqlalchemy.engine import Connection

from pipeledger.model.formatting import number
from pipeledger.rules.anomalies.loads import undated
from pipeledger.store import tables
from pipeledger.store.records import Slice, read_records, select_for

_CHARTED_LOADS = 90
#: A series is listed if it has a load among the dataset's newest so many, or in this time before the last one.
_NEWEST_LOADS, _WINDOW = 270, timedelta(days=35)
_LOAD = tables.volume_checks.c


@dataclass(frozen=True)
class Load:
    """A write whose rows were counted, with the range that was expected of it."""

    series_key: str
    node_name: str | None
    partition: str | None
    run_id: str | None
    observed_at: datetime
    row_count: int
    expected_low: int | None
    expected_high: int | None
    is_anomaly: bool

    @property
    def expectation(self) -> str | None:
        if self.expected_low is None:
            return None
        if self.expected_high is None:
            return f"expected at least {number(self.expected_low)}"
        return f"expected {number(self.expected_low)} to {number(self.expected_high)}"


@dataclass(frozen=True)
class SeriesList:
    #: Those whose last load is unusual come first, and then the most recently loaded.
    keys: list[str]
    #: Set if there are older loads, which were not looked at.
    since: datetime | None = None


@dataclass(frozen=True)
class Series:
    #: Oldest first.
    loads: list[Load]
    pipeline_key: str | None
    pipeline_name: str | None
    is_backfill: bool

    @property
    def last(self) -> Load:
        return self.loads[-1]

    @property
    def part(self) -> str:
        """What its partitions' keys have in common."""
        return undated(self.last.partition or "").strip("|/_-=:, ")


def list_series(connection: Connection, key: str) -> SeriesList:
    times = select(_LOAD.observed_at).where(_LOAD.dataset_key == key).order_by(_LOAD.observed_at.desc())
    if not (newest := connection.execute(times.limit(_NEWEST_LOADS)).scalars().all()):
        return SeriesList([])
    since = min(newest[0] - _WINDOW, newest[-1])
    last_unusual = func.max(case((_LOAD.is_anomaly == true(), _LOAD.observed_at)))
    query = select(_LOAD.series_key, func.max(_LOAD.observed_at), last_unusual).group_by(_LOAD.series_key)
    rows = connection.execute(query.where(_LOAD.dataset_key == key, _LOAD.observed_at >= since)).all()
    ranked = sorted(((last_at == unusual_at, last_at, series) for series, last_at, unusual_at in rows), reverse=True)
    has_older = connection.execute(times.where(_LOAD.observed_at < since).limit(1)).first()
    return SeriesList([series for *_, series in ranked], since if has_older else None)


def load_series(connection: Connection, key: str, keys: Sequence[str], since: datetime | None) -> list[Series]:
    write, pipeline = tables.dataset_metrics.c, tables.pipelines.c
    loads = select_for(Load, tables.volume_checks).where(_LOAD.dataset_key == key)
    loads = loads.where(*([_LOAD.observed_at >= since] if since else [])).order_by(
        _LOAD.observed_at.desc(), _LOAD.load_id
    )
    writers = select(write.pipeline_key, pipeline.pipeline_name, write.run_type).where(write.dataset_key == key)
    writers = writers.outerjoin_from(
        tables.dataset_metrics, tables.pipelines, pipeline.pipeline_key == write.pipeline_key
    )
    found = []
    for series_key in keys:
        own = read_records(connection, Load, loads.where(_LOAD.series_key == series_key), Slice(_CHARTED_LOADS))
        its_write = writers.where(write.observed_at == own[0].observed_at, write.run_id == own[0].run_id)
        pipeline_key, name, run_type = connection.execute(its_write.limit(1)).first() or (None, None, None)
        found.append(Series(own[::-1], pipeline_key, name, run_type == "backfill"))
    return found
