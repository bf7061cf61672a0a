"""What refreshed each part of the datasets whose SLA counts every part."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from sqlalchemy import bindparam
from sqlalchemy.engine import Connection

from pipeledger.model.declarations import RUN_COMPLETION, Sla
from pipeledger.model.durations import parse_duration
from pipeledger.model.times import EPOCH, latest
from pipeledger.rules.partitions.freshness import PartWrite, counts_each_part, parts_written, refreshes_by_part
from pipeledger.rules.partitions.grid import Grid
from pipeledger.rules.partitions.keys import Part
from pipeledger.rules.slas.deadlines import usual_interval
from pipeledger.store import tables
from pipeledger.store.rows import execute_in
from pipeledger.store.slas.dataset_refreshes import refreshing_writes
from pipeledger.store.slas.refreshes import RefreshTimeline, is_settled
from pipeledger.store.slas.subjects import DATASET, Subject

_KEY, _WRITE = tables.datasets.c.dataset_key, tables.dataset_metrics.c
# The first read covers this many of the SLA's intervals, and each further one this many times the last.
_FIRST_INTERVALS, _WIDENING = 2, 6


def with_counted_parts(subjects: Mapping[str, Subject]) -> dict[str, Subject]:
    return {
        key: one
        for key, one in subjects.items()
        if one.partitions_json and one.type == DATASET and (sla := one.sla)
        if sla.anchor == RUN_COMPLETION and counts_each_part(one.grid)
    }


def part_timelines(
    connection: Connection, subjects: Mapping[str, Subject], starts: Mapping[str, datetime], until: datetime
) -> dict[str, dict[Part, RefreshTimeline]]:
    """Return each part's refreshes up to `until`, from as far before its dataset's start as its due time depends on.

    That is within the look-back. A dataset whose writes name no part is left out.
    """
    found, reach = {}, {key: _FIRST_INTERVALS * _interval(_terms(subjects[key])[0]) for key in starts}
    while reach:
        groups: dict[tuple[datetime, bool], list[str]] = defaultdict(list)
        for key, span in reach.items():
            since = max(EPOCH, starts[key] - span).replace(minute=0, second=0, microsecond=0)
            groups[since, subjects[key].needs_rows].append(key)
        for (since, needs_rows), keys in groups.items():
            for key, writes in _writes(connection, keys, since, until, needs_rows).items():
                (sla, grid), span = _terms(subjects[key]), reach.pop(key)
                timelines = _timelines(subjects[key], grid, writes, since)
                if span < grid.look_back and not _is_enough(sla, grid, writes, timelines, since, starts[key]):
                    reach[key] = min(span * _WIDENING, grid.look_back)
                elif any(write.partition for write in writes):
                    found[key] = timelines
    return found


def _timelines(
    subject: Subject, grid: Grid, writes: Iterable[PartWrite], since: datetime
) -> dict[Part, RefreshTimeline]:
    seen_at = latest(subject.sla_seen_at, subject.partitions_seen_at) or since
    return {
        part: RefreshTimeline(tuple(own), own[0].at if own and seen_at < since else seen_at)
        for part, own in refreshes_by_part(grid, writes).items()
    }


def _is_enough(
    sla: Sla,
    grid: Grid,
    writes: Iterable[PartWrite],
    timelines: Mapping[Part, RefreshTimeline],
    since: datetime,
    start: datetime,
) -> bool:
    """Tell whether no earlier write could change any part's due time."""
    # A write of a period from before `since` may have been overtaken by then.
    sure = (one for one in writes if one.at <= start and (one.period_end or since) >= since)
    if not {part for write in sure for part in parts_written(grid, write)}.issuperset(timelines):
        return False
    whole = (RefreshTimeline(one.refreshes, one.refreshes[0].at) for one in timelines.values() if one.refreshes)
    return not sla.due_by or all(is_settled(sla, one) for one in whole)


def _writes(
    connection: Connection, keys: Iterable[str], since: datetime, until: datetime, needs_rows: bool
) -> dict[str, list[PartWrite]]:
    found: dict[str, list[PartWrite]] = {key: [] for key in keys}
    for result in execute_in(connection, _query(needs_rows), _KEY, found, since=since, until=until):
        for at, key, *rest in result.all():
            found[key].append(PartWrite(at, *rest))
    return found


def _terms(subject: Subject) -> tuple[Sla, Grid]:
    assert subject.sla is not None
    assert subject.grid is not None
    return subject.sla, subject.grid


def _interval(sla: Sla) -> timedelta:
    return (usual_interval(sla) if sla.due_by else None) or parse_duration(sla.freshness_sla or "1d")


@cache
def _query(needs_rows: bool) -> Any:
    writes = refreshing_writes(needs_rows).where(_WRITE.refreshed_at > bindparam("since"))
    return writes.add_columns(_KEY, _WRITE.partition, _WRITE.period_end, _WRITE.run_id)
