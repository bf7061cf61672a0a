"""The failures of declared periods. Only a later success for its own period fixes one.

A pipeline that declares no partitions has those of the dataset that it writes, if that does.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import bindparam, exists, func, or_, select
from sqlalchemy.engine import Connection

from pipeledger.model.times import EARLIEST
from pipeledger.rules.incidents.detection import PARTITION_LIFE
from pipeledger.rules.incidents.facts import Failure
from pipeledger.rules.incidents.model import CLOSED_BY_HAND, RUN_FAILURE, Alert, AlertKey
from pipeledger.rules.incidents.named_partitions import named_in
from pipeledger.rules.partitions.grid import Grid
from pipeledger.rules.partitions.keys import Part
from pipeledger.rules.partitions.periods import Period
from pipeledger.rules.slas.freshness import horizon_of
from pipeledger.store import tables
from pipeledger.store.incidents.failures import select_failed_runs, unfixed_failures, with_errors
from pipeledger.store.incidents.partition_records import is_rerun_well, reported_ends, written_slots
from pipeledger.store.incidents.period_writers import usual_outputs, usual_parts
from pipeledger.store.records import read_tuples_in
from pipeledger.store.rows import execute_in
from pipeledger.store.seeks import row_filter
from pipeledger.store.slas.subjects import PIPELINE, SUBJECT_TABLES, load_subjects
from pipeledger.store.types import Timestamp

_RUN, _WRITE, _ALERT, _HEALTH = tables.runs.c, tables.dataset_metrics.c, tables.alerts.c, tables.health.c
_SINCE, _UNTIL = bindparam("since", type_=Timestamp), bindparam("until", type_=Timestamp)
_SUCCESSES = {
    True: (
        select(_RUN.pipeline_key, _RUN.partition, _RUN.period_end, _RUN.run_end_at).where(
            _RUN.period_end >= _SINCE, _RUN.period_end < _UNTIL, row_filter(_RUN.status == "SUCCESS")
        ),
        _RUN.pipeline_key,
    ),
    False: (
        select(_WRITE.dataset_key, _WRITE.partition, _WRITE.period_end, _WRITE.observed_at).where(
            _WRITE.period_end >= _SINCE, _WRITE.period_end < _UNTIL, row_filter(_WRITE.kind == "write")
        ),
        _WRITE.dataset_key,
    ),
}
_CLOSED_BY_HAND = (
    select(_ALERT.subject_key, func.max(_ALERT.happened_at))
    .where(_ALERT.kind == RUN_FAILURE, _ALERT.outcome == CLOSED_BY_HAND, _ALERT.partitions_json.is_(None))
    .group_by(_ALERT.subject_key)
)


class _Declared(NamedTuple):
    grid: Grid
    seen_at: datetime
    is_pipeline: bool
    #: The dataset whose periods a pipeline has, if it declares none.
    dataset_key: str | None = None


class _Success(NamedTuple):
    part: Part
    period_end: datetime
    at: datetime


def load_failures(connection: Connection, now: datetime) -> list[Failure]:
    """Return the first and last unfixed failure of each pipeline, every one of a period, and every open asset's row."""
    failures, horizon = unfixed_failures(connection, now), horizon_of(now)
    times = {"since": now - PARTITION_LIFE, "horizon": horizon}
    failing = set(connection.execute(_failing_query(), times).scalars())
    declared = _declarations(connection, failing.union(one.subject_key for one in failures if one.period_end))
    by_period = [key for key in failing & declared.keys() if declared[key].grid.partitions.style != "dagster"]
    in_parts = {key for key in by_period if len(declared[key].grid.parts) > 1}
    more = {
        Failure(*row)
        for keys, has_parts in ((in_parts, True), (set(by_period) - in_parts, False))
        for result in execute_in(connection, _failed_periods_query(has_parts), _RUN.pipeline_key, keys, **times)
        for row in result
    } - failures
    placed = _placed(connection, failures | more, declared, horizon)
    kept = [placed.get(one, one) for one in failures] + [
        placed[one] for one in more & placed.keys() if placed[one].grid
    ]
    return with_errors(connection, kept, now)


def period_fixes(
    connection: Connection, alerts: Collection[Alert], horizon: datetime
) -> dict[AlertKey, datetime | None]:
    """Return the last success of each alert's period, or None. One whose periods are no longer declared is left out."""
    declared = _declarations(connection, {alert.subject_key for alert in alerts})
    slots = {
        alert: slot
        for alert in alerts
        if alert.subject_key in declared
        for slot in named_in(alert.partitions_json).slots(declared[alert.subject_key].grid)
    }
    successes = _successes(
        connection, {(alert.subject_key, slot[0]) for alert, slot in slots.items()}, declared, horizon
    )
    whole = {(alert.subject_key, period) for alert, (period, part) in slots.items() if not part}
    successes |= {slot: [] for slot in _incomplete(connection, whole, declared, horizon)}
    return {
        alert.key: max((one.at for one in successes[alert.subject_key, period] if _fills(one.part, part)), default=None)
        for alert, (period, part) in slots.items()
    }


def _declarations(connection: Connection, keys: Collection[str]) -> dict[str, _Declared]:
    subjects = load_subjects(connection, keys)
    found = {
        key: _Declared(grid, one.partitions_seen_at or EARLIEST, one.type == PIPELINE)
        for key, one in subjects.items()
        if (grid := one.grid) and grid.periods
    }
    others = [key for key, one in subjects.items() if one.type == PIPELINE and key not in found]
    for key, outputs in usual_outputs(connection, others).items():
        dataset, grid, seen_at = min(outputs, key=lambda output: (output[2] or EARLIEST, output[0]))
        found[key] = _Declared(grid, seen_at or EARLIEST, is_pipeline=True, dataset_key=dataset)
    return found


def _placed(
    connection: Connection, failures: Iterable[Failure], declared: Mapping[str, _Declared], horizon: datetime
) -> dict[Failure, Failure]:
    """Give failures their periods, and make those that are told by period the failures of those partitions."""
    found = {}
    for one in failures:
        if (own := declared.get(one.subject_key)) and (period := own.grid.period_of(one.partition, one.period_end)):
            found[one] = one._replace(period=period, part=own.grid.part_of(one.partition))
    # Dagster's failures have their partitions already. A cancelled run's is over whatever follows.
    named = [one for one in found if declared[one.subject_key].grid.partitions.style != "dagster"]
    named = [one for one in named if one.fixed_at != one.ended_at or not one.row_id]
    settled = _settled_before(connection, named, declared)
    wanted = {one: period for one in named if one not in settled and (period := found[one].period)}
    successes = _successes(connection, {(one.subject_key, period) for one, period in wanted.items()}, declared, horizon)
    for one, period in wanted.items():
        own, same = declared[one.subject_key], successes[one.subject_key, period]
        # It runs several times for each period of its dataset, so its next run makes up for it.
        if own.dataset_key and any(other.at < one.failed_at and other.period_end != one.period_end for other in same):
            continue
        part = found[one].part
        fixed_at = min(
            (other.at for other in same if other.at > one.failed_at and _fills(other.part, part)), default=None
        )
        found[one] = found[one]._replace(partition=own.grid.key(period, part), fixed_at=fixed_at, grid=own.grid)
    fixed = {one: (one.subject_key, wanted[one]) for one in wanted if found[one].fixed_at and not found[one].part}
    incomplete = _incomplete(connection, set(fixed.values()), declared, horizon)
    return found | {one: found[one]._replace(fixed_at=None) for one, slot in fixed.items() if slot in incomplete}


def _incomplete(
    connection: Connection, wanted: Collection[tuple[str, Period]], declared: Mapping[str, _Declared], horizon: datetime
) -> set[tuple[str, Period]]:
    """Return the periods that lack one of their subject's parts. A failure with no key may be that part's."""
    holders = {key: declared[key].dataset_key or key for key, _ in wanted if len(declared[key].grid.parts) > 1}
    periods: dict[str, list[Period]] = defaultdict(list)
    for key, period in sorted(one for one in wanted if one[0] in holders):
        periods[holders[key]].append(period)
    written = written_slots(connection, load_subjects(connection, periods), periods, horizon)

    def lacks(key: str, period: Period, parts: Iterable[Part]) -> bool:
        return any((period, part) not in written[holders[key]] for part in parts)

    if not (lacking := [one for one in wanted if one[0] in holders and lacks(*one, declared[one[0]].grid.parts)]):
        return set()
    grids = {holders[key]: declared[key].grid for key, _ in lacking if holders[key] != key}
    usual = usual_parts(connection, grids, horizon - max(declared[key].grid.look_back for key, _ in lacking))
    return {
        (key, period)
        for key, period in lacking
        if lacks(key, period, usual.get((key, holders[key]), declared[key].grid.parts))
    }


def _settled_before(
    connection: Connection, failures: Sequence[Failure], declared: Mapping[str, _Declared]
) -> set[Failure]:
    """Return the failures that were over, old or dismissed when their periods were declared. They stay as they were."""
    seen = {one: at for one in failures if one.stored_at < (at := declared[one.subject_key].seen_at)}
    settled = {one for one, at in seen.items() if one.failed_at <= at - PARTITION_LIFE or (one.fixed_at or at) < at}
    rest = seen.keys() - settled
    rows = read_tuples_in(connection, _next_success_query(), _RUN.run_id, {one.run_id for one in rest})
    runs = {run_id: min(filter(None, times), default=None) for run_id, *times in rows}
    closed = dict(read_tuples_in(connection, _CLOSED_BY_HAND, _ALERT.subject_key, {one.subject_key for one in rest}))
    return settled.union(
        one
        for one in rest
        if (not one.row_id and (runs.get(one.run_id) or seen[one]) < seen[one])
        or one.failed_at <= (closed.get(one.subject_key) or EARLIEST)
    )


def _successes(
    connection: Connection, wanted: Collection[tuple[str, Period]], declared: Mapping[str, _Declared], horizon: datetime
) -> dict[tuple[str, Period], list[_Success]]:
    """Return the successful runs or the writes of these subjects' periods."""
    groups: dict[tuple[bool, object], list[tuple[str, datetime, datetime]]] = defaultdict(list)
    for key, period in wanted:
        groups[declared[key].is_pipeline, period.end.date()].append((key, *reported_ends(declared[key].grid, period)))
    found: dict[tuple[str, Period], list[_Success]] = defaultdict(list)
    for (is_pipeline, _), own in groups.items():
        times = {"since": min(since for _, since, _ in own), "until": max(until for _, _, until in own)}
        for result in execute_in(connection, *_SUCCESSES[is_pipeline], {key for key, _, _ in own}, **times):
            for key, partition, period_end, at in result:
                if at <= horizon and (written := declared[key].grid.period_of(partition, period_end)):
                    found[key, written].append(_Success(declared[key].grid.part_of(partition), period_end, at))
    return found


def _fills(written: Part, failed: Part) -> bool:
    """Either may leave out a dimension, and then stands for all of it."""
    return set(written) <= set(failed) or set(failed) <= set(written)


@cache
def _failing_query() -> Any:
    """Select the pipelines that have failed lately, unless nothing in the store declares partitions."""
    declares = (exists().where(kind.declared.c.partitions_json.is_not(None)) for kind in SUBJECT_TABLES)
    return select(_HEALTH.pipeline_key).where(_HEALTH.last_failure_at > _SINCE, or_(*declares))


@cache
def _failed_periods_query(has_parts: bool) -> Any:
    query = select_failed_runs().where(_RUN.run_end_at > _SINCE, _RUN.period_end.is_not(None))
    return query if has_parts else query.where(~is_rerun_well())


@cache
def _next_success_query() -> Any:
    """Select when the first successes were stored that end a failure which is not told by period."""
    later = tables.runs.alias("later").c
    is_no_backfill = or_(later.period_end.is_(None), later.period_end >= _RUN.period_end)
    successes = select(func.min(later.created_at)).where(later.pipeline_key == _RUN.pipeline_key)
    afterwards = successes.where(
        later.status == "SUCCESS", later.run_end_at > _RUN.run_end_at, row_filter(is_no_backfill)
    )
    newer = successes.where(later.period_end > _RUN.period_end, row_filter(later.status == "SUCCESS"))
    return select(_RUN.run_id, *(query.correlate(tables.runs).scalar_subquery() for query in (afterwards, newer)))
