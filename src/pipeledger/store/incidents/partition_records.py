"""Reads which of some periods' partitions have been written, and which have failed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import cache, lru_cache
from typing import Any

from sqlalchemy import and_, bindparam, case, exists, func, or_, select
from sqlalchemy.engine import Connection

from pipeledger.model.events import CANCELLED
from pipeledger.rules.partitions.grid import Grid
from pipeledger.rules.partitions.periods import Period
from pipeledger.rules.partitions.progress import Slot, merged
from pipeledger.store import tables
from pipeledger.store.incidents.failures import HAS_FAILED, HORIZON, same_partition
from pipeledger.store.incidents.period_writers import outputs_of_failing, usual_parts
from pipeledger.store.pipelines.declared_columns import decode_grid
from pipeledger.store.records import read_tuples_in
from pipeledger.store.rows import execute_in
from pipeledger.store.seeks import row_filter
from pipeledger.store.slas.subjects import DATASET, PIPELINE, Subject
from pipeledger.store.types import Timestamp

_RUN, _WRITE, _ASSET = tables.runs.c, tables.dataset_metrics.c, tables.asset_failures.c
_SINCE, _UNTIL = bindparam("since", type_=Timestamp), bindparam("until", type_=Timestamp)
# As much as a reported end may fall short of its period's.
_SLACK = timedelta(seconds=1)
_MOST_KEYS = 500
_WRITES = select(_WRITE.dataset_key, _WRITE.partition, _WRITE.period_end)
_WRITES_OF_PERIODS = _WRITES.where(
    _WRITE.period_end >= _SINCE,
    _WRITE.period_end < _UNTIL,
    row_filter(_WRITE.kind == "write", _WRITE.observed_at <= HORIZON),
)
_WRITES_SINCE = _WRITES.where(_WRITE.observed_at >= _SINCE, _WRITE.observed_at <= HORIZON, _WRITE.kind == "write")
_WRITES_WITH_KEYS = _WRITES_SINCE.where(_WRITE.partition.in_(bindparam("partitions", expanding=True)))
_RUNS_OF_PERIODS = select(_RUN.pipeline_key, _RUN.partition, _RUN.period_end, _RUN.run_id).where(
    _RUN.period_end >= _SINCE,
    _RUN.period_end < _UNTIL,
    row_filter(_RUN.status == "SUCCESS", _RUN.run_end_at <= HORIZON),
)
_KEYS_OF_RUNS = select(_WRITE.run_id, _WRITE.partition).where(_WRITE.kind == "write", _WRITE.partition.is_not(None))
_FAILED_ASSETS = (
    select(_ASSET.dataset_key, _ASSET.partition, func.coalesce(_ASSET.period_end, _RUN.period_end))
    .join_from(tables.asset_failures, tables.runs, _RUN.run_id == _ASSET.run_id)
    # A model's failure stands even in a run that went on to succeed.
    .where(row_filter(_RUN.native_status != CANCELLED, or_(_RUN.status == "FAILURE", _ASSET.node_id.is_not(None))))
    .where(_ASSET.failed_at >= _SINCE, _ASSET.failed_at <= HORIZON)
)

#: A subject's key, and the partition and period's end that were reported.
_Report = tuple[str, str | None, datetime | None]


def first_written(connection: Connection, subjects: Mapping[str, Subject]) -> dict[str, datetime]:
    """Return the end of the first period that each subject has."""
    found = {}
    for kind, (query, column) in _first_queries().items():
        keys = [key for key, subject in subjects.items() if subject.type == kind]
        for key, period_end in read_tuples_in(connection, query, column, keys):
            if period := _grid(subjects[key]).period_of(None, period_end):
                found[key] = period.end
    return found


def written_slots(
    connection: Connection, subjects: Mapping[str, Subject], periods: Mapping[str, Sequence[Period]], horizon: datetime
) -> dict[str, set[Slot]]:
    """Return each subject's written partitions: all those of its `periods`, which are in order, and maybe more."""
    found: dict[str, set[Slot]] = {key: set() for key in periods}
    for (kind, *_), (keys, since, until) in _ranges(subjects, periods).items():
        times = {"since": since, "until": until, "horizon": horizon}
        if kind == DATASET:
            _add(found, subjects, _rows(connection, _WRITES_OF_PERIODS, _WRITE.dataset_key, keys, **times))
        else:
            runs = _rows(connection, _RUNS_OF_PERIODS, _RUN.pipeline_key, keys, **times)
            _add(found, subjects, _with_keys_of_writes(connection, subjects, list(runs)))
    _add(found, subjects, _by_dagsters_keys(connection, subjects, periods, found, horizon))
    return found


def failed_slots(
    connection: Connection, subjects: Mapping[str, Subject], since: datetime, horizon: datetime
) -> dict[str, set[Slot]]:
    """Return the partitions that something has failed to make since then, and maybe made later."""
    found: dict[str, set[Slot]] = {key: set() for key in subjects}
    datasets = {key for key, subject in subjects.items() if subject.type == DATASET}
    times = {"since": since, "horizon": horizon}
    _add(found, subjects, _rows(connection, _FAILED_ASSETS, _ASSET.dataset_key, datasets, **times))
    outputs = {key: [key] for key in subjects.keys() - datasets}
    for pipeline, written in outputs_of_failing(connection, since).items() if datasets else ():
        if own := [key for key, _, _ in written if key in datasets]:
            outputs.setdefault(pipeline, []).extend(own)
    runs = _rows(connection, _failed_runs(), _RUN.pipeline_key, outputs, **times)
    # A run with no key may have been for any one part, so another's success for its period says nothing.
    standing = [
        (pipeline, key, partition, period_end)
        for pipeline, partition, period_end, is_fixed in runs
        for key in outputs[pipeline]
        if not is_fixed or (not partition and len(_grid(subjects[key]).parts) > 1)
    ]
    grids = {
        key: grid for _, key, _, _ in standing if key in datasets and len((grid := _grid(subjects[key])).parts) > 1
    }
    usual = usual_parts(connection, grids, since)
    for pipeline, key, partition, period_end in standing:
        parts = None if partition else usual.get((pipeline, key))
        slots = _slots(subjects[key].partitions_json, partition, period_end)
        found[key].update(slot for slot in slots if not parts or slot[1] in parts)
    return found


def is_rerun_well() -> Any:
    """Return the SQL for a run whose very period has succeeded since."""
    later = tables.runs.alias("rerun").c
    is_later = later.status == "SUCCESS", later.run_end_at > _RUN.run_end_at, later.run_end_at <= HORIZON
    same = later.pipeline_key == _RUN.pipeline_key, later.period_end == _RUN.period_end
    is_fix = row_filter(*is_later, same_partition(_RUN.partition, later.partition))
    return exists().where(*same, is_fix).correlate(tables.runs)


def reported_ends(grid: Grid, span: Period) -> tuple[datetime, datetime]:
    """Return the first `period_end` that stands for a period of this span, and the first beyond them."""
    assert grid.periods is not None
    return grid.periods.after(span.start) - _SLACK, grid.periods.after(span.end) - _SLACK


_cached_ends = lru_cache(maxsize=4_096)(reported_ends)


def _ranges(
    subjects: Mapping[str, Subject], periods: Mapping[str, Sequence[Period]]
) -> dict[tuple[str, date, date], tuple[set[str], datetime, datetime]]:
    """Gather the spans that start on one day and end on one day, so that one query serves many subjects."""
    ranges: dict[tuple[str, date, date], tuple[set[str], datetime, datetime]] = {}
    for key, own in periods.items():
        for span in merged(own):
            since, until = _cached_ends(_grid(subjects[key]), span)
            days = subjects[key].type, since.date(), until.date()
            keys, first, last = ranges.get(days, (set(), since, until))
            keys.add(key)
            ranges[days] = keys, min(first, since), max(last, until)
    return ranges


def _with_keys_of_writes(
    connection: Connection, subjects: Mapping[str, Subject], runs: Sequence[Any]
) -> Iterator[_Report]:
    """A script's run has no key of its own, so its writes say which parts it loaded."""
    keyless = {
        run_id: key for key, partition, _, run_id in runs if not partition and _grid(subjects[key]).partitions.by
    }
    keys: dict[str, list[str | None]] = defaultdict(list)
    for run_id, partition in read_tuples_in(connection, _KEYS_OF_RUNS, _WRITE.run_id, keyless):
        if _grid(subjects[keyless[run_id]]).part_of(partition):
            keys[run_id].append(partition)
    for key, partition, period_end, run_id in runs:
        yield from ((key, one, period_end) for one in keys.get(run_id, [partition]))


def _by_dagsters_keys(
    connection: Connection,
    subjects: Mapping[str, Subject],
    periods: Mapping[str, Sequence[Period]],
    found: Mapping[str, Collection[Slot]],
    horizon: datetime,
) -> Iterator[_Report]:
    """Look again for what seems unwritten. A write from outside the asset's location has its key, and no true end."""
    lacking: dict[date, dict[str, list[Slot]]] = defaultdict(dict)
    for key, own in periods.items():
        if subjects[key].type == DATASET and (grid := _grid(subjects[key])).partitions.style == "dagster":  # noqa: SIM102
            if slots := [(period, part) for period in own for part in grid.parts if (period, part) not in found[key]]:
                lacking[slots[0][0].start.date()][key] = slots
    for group in lacking.values():
        since = min(slots[0][0].start for slots in group.values())
        is_few = sum(map(len, group.values())) <= _MOST_KEYS
        keys = [_grid(subjects[key]).key(*slot) for key, slots in group.items() for slot in slots] if is_few else None
        query, more = (_WRITES_WITH_KEYS, {"partitions": keys}) if keys else (_WRITES_SINCE, {})
        yield from _rows(connection, query, _WRITE.dataset_key, group, since=since, horizon=horizon, **more)


def _add(found: Mapping[str, set[Slot]], subjects: Mapping[str, Subject], reports: Iterable[Any]) -> None:
    for key, partition, period_end in reports:
        found[key].update(_slots(subjects[key].partitions_json, partition, period_end))


@lru_cache(maxsize=65_536)
def _slots(partitions_json: str, partition: str | None, period_end: datetime | None) -> list[Slot]:
    grid = decode_grid(partitions_json)
    period = grid.period_of(partition, period_end)
    return [(period, part) for part in grid.parts_in(grid.part_of(partition))] if period else []


def _rows(connection: Connection, query: Any, column: Any, keys: Iterable[str], **parameters: Any) -> Iterator[Any]:
    return (row for result in execute_in(connection, query, column, keys, **parameters) for row in result.all())


def _grid(subject: Subject) -> Grid:
    assert subject.partitions_json is not None
    return decode_grid(subject.partitions_json)


@cache
def _failed_runs() -> Any:
    is_recent = and_(_RUN.run_end_at >= _SINCE, _RUN.run_end_at <= HORIZON, _RUN.period_end.is_not(None))
    is_fixed = case((is_rerun_well(), 1), else_=0)
    return select(_RUN.pipeline_key, _RUN.partition, _RUN.period_end, is_fixed).where(HAS_FAILED, is_recent)


@cache
def _first_queries() -> dict[str, tuple[Any, Any]]:
    def first(declared: Any, name: str, fact: Any, counts: Any) -> tuple[Any, Any]:
        ends = select(fact.period_end).where(fact[name] == declared.c[name], fact.period_end.is_not(None))
        end = ends.where(row_filter(counts)).order_by(fact.period_end).limit(1).correlate(declared).scalar_subquery()
        return select(declared.c[name], end.label("first_end")), declared.c[name]

    return {
        DATASET: first(tables.datasets, "dataset_key", _WRITE, _WRITE.kind == "write"),
        PIPELINE: first(tables.pipelines, "pipeline_key", _RUN, _RUN.status == "SUCCESS"),
    }
