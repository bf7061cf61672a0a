"""The runs that wait to start: those in Dagster's queue, and those that were launched and have found no worker."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

import dagster as dg
from dagster import DagsterEventType as Kind
from dagster import DagsterRunStatus as Status

from pipeledger.common.batching import chunks
from pipeledger.model.ids import PipelineId
from pipeledger.model.platform import Queue, Waiting
from pipeledger.model.times import latest
from pipeledger_dagster import storage
from pipeledger_dagster.metadata import dataset_of
from pipeledger_dagster.reader import RunReader
from pipeledger_dagster.runs import FINISHED, RUNNING
from pipeledger_dagster.steps import time_of

_NAME = "runs"
# Of a longer queue, this many runs are read from each end.
_MOST_RUNS = 500
_RECENT_STARTS = 20
_BACKFILL_TAG = "dagster/backfill"
# One run that cannot be read must not stop the report on all the rest.
_DAMAGED = (*storage.DAMAGED_EVENT, *storage.DAMAGED_RUN)


@dataclass
class _Line:
    """The waiting runs of one pipeline, oldest first."""

    records: list[dg.RunRecord] = field(default_factory=list)
    assets: set[dg.AssetKey] = field(default_factory=set)


def run_queue(reader: RunReader) -> Queue:
    """Describe the queue, without the runs that the sensor of another location reports."""
    instance, lines = reader.instance, dict[PipelineId, _Line]()
    for record in reversed(list(_records(instance, [Status.QUEUED, Status.STARTING]))):
        if storage.repository_of_run(record.dagster_run) not in reader.cursor.peers:
            pipeline, assets = reader.pipeline_to_be(record)
            if reader.recorder.settings.scope.records(pipeline.name):
                line = lines.setdefault(pipeline, _Line())
                line.records.append(record)
                line.assets |= assets
    moved_at = _last_start(instance)
    is_held = _holding_test(instance) if lines else bool
    waiting = []
    for pipeline, line in sorted(lines.items(), key=lambda pair: (pair[0].name, pair[0].project)):
        launched = [one for one in line.records if one.dagster_run.status == Status.STARTING]
        free = [one for one in line.records if not is_held(one.dagster_run)]
        since = None
        if launched:
            since = _time_of_last(instance, launched[0], Kind.RUN_STARTING)
        elif free:
            # A long queue is not stuck while runs keep leaving it.
            since = latest(_time_of_last(instance, free[0], Kind.RUN_ENQUEUED), moved_at)
        url = reader.naming.links.run((launched or free or line.records)[0].dagster_run.run_id)
        waiting.append(Waiting(pipeline, since, len(line.records), tuple(sorted(map(dataset_of, line.assets))), url))
    return Queue(_NAME, tuple(waiting), moved_at)


def _records(instance: dg.DagsterInstance, statuses: Sequence[Status]) -> Iterator[dg.RunRecord]:
    """Yield the runs that have these statuses, newest first."""
    ids = list(storage.run_ids(instance, dg.RunsFilter(statuses=list(statuses))))
    del ids[_MOST_RUNS:-_MOST_RUNS]
    for some in chunks(ids, _MOST_RUNS):
        found = _readable(instance, some)
        yield from (found[one] for one in some if one in found and found[one].dagster_run.status in statuses)


def _readable(instance: dg.DagsterInstance, ids: Sequence[str]) -> dict[str, dg.RunRecord]:
    try:
        return storage.run_records(instance, ids)
    except storage.DAMAGED_RUN:  # recording has warned of it
        middle = len(ids) // 2
        return _readable(instance, ids[:middle]) | _readable(instance, ids[middle:]) if middle else {}


def _holding_test(instance: dg.DagsterInstance) -> Callable[[dg.DagsterRun], bool]:
    """Return a test of whether a run waits its turn on purpose: for its backfill, a tag's limit or a pool."""
    running = [record.dagster_run for record in _records(instance, RUNNING)]
    is_over_tag_limit = storage.tag_limit_test(instance, running)
    backfills = {run.tags[_BACKFILL_TAG] for run in running if _BACKFILL_TAG in run.tags}
    pools = {pool for run in running for pool in storage.pools_of(run)}
    return lambda run: (
        run.tags.get(_BACKFILL_TAG) in backfills or is_over_tag_limit(run) or bool(pools & storage.pools_of(run))
    )


def _last_start(instance: dg.DagsterInstance) -> datetime | None:
    """Return when a launched run last started. One from a script needs no worker, and a cancelled one got none."""
    try:
        for start in storage.newest_events(instance.fetch_run_status_changes, Kind.RUN_START, _RECENT_STARTS):
            if storage.run_events(instance, start.run_id, [Kind.RUN_STARTING], limit=1):
                return time_of(start.timestamp)
    except _DAMAGED:
        ids = storage.run_ids(instance, dg.RunsFilter(statuses=[*RUNNING, *FINISHED]), limit=_RECENT_STARTS)
        launched = (one for one in _readable(instance, ids).values() if storage.location_of_run(one.dagster_run))
        return max((time_of(one.start_time) for one in launched if one.start_time), default=None)
    return None


def _time_of_last(instance: dg.DagsterInstance, record: dg.RunRecord, kind: Kind) -> datetime:
    # The times of a run's own row are off by hours where PostgreSQL's zone is not UTC.
    with suppress(*_DAMAGED):
        for event in storage.run_events(instance, record.dagster_run.run_id, [kind], limit=1, ascending=False):
            return time_of(event.timestamp)
    return time_of(record.create_timestamp.timestamp())
