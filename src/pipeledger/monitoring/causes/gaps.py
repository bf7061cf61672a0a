"""Finds the overdue partitions. Only the periods that have fallen due or changed since the last check are read."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model.times import EARLIEST, NEVER
from pipeledger.rules.incidents.detection import inheriting
from pipeledger.rules.incidents.gaps import GapAftermath
from pipeledger.rules.incidents.model import DATASET, Alert, AlertSubject
from pipeledger.rules.incidents.named_partitions import named_in
from pipeledger.rules.partitions.gaps import Gap
from pipeledger.rules.partitions.grid import Grid
from pipeledger.rules.partitions.progress import Progress, Slot, can_fall_due, last_due_end, merged, periods_to_read
from pipeledger.rules.slas.freshness import horizon_of
from pipeledger.store import tables
from pipeledger.store.database import LONG_READ_SECONDS, Store
from pipeledger.store.incidents import partition_checks as checks
from pipeledger.store.incidents.partition_checks import CheckResult, Pending
from pipeledger.store.incidents.partition_records import failed_slots, first_written, written_slots
from pipeledger.store.slas.subjects import Subject, load_subjects

# A first check reads the whole look-back of this many subjects into memory.
_SUBJECTS_AT_ONCE = 250


@dataclass
class _Reading:
    subject: Subject
    grid: Grid
    progress: Progress
    #: Overdue, and neither written nor failed.
    missing: list[Slot] = field(default_factory=list)


def check_partitions(store: Store, now: datetime) -> None:
    """Store how far the partitions are complete, so that reviews and reports need not read that again."""

    def plan(connection: Connection) -> list[CheckResult]:
        pending = checks.pending_checks(connection, now, is_for_saving=True)
        subjects = {key: one for key, one in load_subjects(connection, pending).items() if one.partitions_json}
        read = {one.subject.key: _result(one, pending) for one in _readings(connection, subjects, pending, now)}
        return [read.get(key) or CheckResult(key, own, subjects.get(key)) for key, own in pending.items()]

    results = store.read(plan, deadline=LONG_READ_SECONDS)
    store.write_each((partial(checks.save_checks, some) for some in chunks(results)), [tables.partition_checks.name])


def load_gaps(connection: Connection, now: datetime) -> list[tuple[AlertSubject, Gap]]:
    """Return each subject's overdue partitions, whether or not a tick has seen them."""
    pending = checks.pending_checks(connection, now, is_for_saving=False)
    readings = _readings(connection, load_subjects(connection, pending), pending, now)
    lacking = {one.subject.key: one for one in readings if one.missing}
    datasets = [key for key, one in lacking.items() if one.subject.type == DATASET]
    dropped, writers = checks.dropped_among(connection, datasets), checks.last_writers(connection, datasets)
    pipelines = load_subjects(connection, set(writers.values()))

    def subject_of(key: str) -> AlertSubject:
        own, writer = lacking[key].subject, pipelines.get(writers.get(key, ""))
        return inheriting(own, writer, (writer or own).project)

    return [
        (subject_of(key), Gap(one.grid, one.missing, last_due_end(one.grid, now)))
        for key, one in lacking.items()
        if key not in dropped
    ]


def load_aftermaths(connection: Connection, alerts: Collection[Alert], now: datetime) -> dict[str, GapAftermath]:
    """Return, by subject, what has become of the partitions that these alerts named."""
    subjects = load_subjects(connection, {alert.subject_key for alert in alerts})
    found = {key: GapAftermath(subject, None) for key, subject in subjects.items()}
    watched, grids = _watched(subjects)
    named = {alert.subject_key: named_in(alert.partitions_json) for alert in alerts if alert.subject_key in watched}
    periods = {key: sorted({period for period, _ in named[key].slots(grids[key])}) for key in watched}
    written = written_slots(connection, watched, periods, horizon_of(now))
    failed, dropped = _failed(connection, watched, grids, now), checks.dropped_among(connection, watched)
    firsts = _first_ends(connection, watched, grids, first_written(connection, watched), failed)
    for key, grid in grids.items():
        after = max(now - grid.look_back, firsts.get(key, NEVER) - timedelta.resolution)
        found[key] = GapAftermath(watched[key], grid, written[key], failed[key], after, key in dropped)
    return found


def _readings(
    connection: Connection, subjects: Mapping[str, Subject], pending: Mapping[str, Pending], now: datetime
) -> Iterator[_Reading]:
    watched, grids = _watched(subjects)
    firsts = first_written(connection, watched)
    # Only a failure that is inside the look-back can come before the first write and matter.
    young = {key: one for key, one in watched.items() if firsts.get(key, now) > now - grids[key].look_back}
    failed = _failed(connection, young, grids, now)
    firsts = _first_ends(connection, watched, grids, firsts, failed)
    found = []
    for keys in chunks(watched, _SUBJECTS_AT_ONCE):
        periods, until = {}, {}
        for key in keys:
            own = pending[key]
            before = own.progress if own.partitions_json == watched[key].partitions_json else None
            periods[key], until[key] = periods_to_read(grids[key], before, firsts.get(key), own.changed, now)
        written = written_slots(connection, watched, periods, horizon_of(now))
        for key in keys:
            slots = ((period, part) for period in periods[key] for part in grids[key].parts)
            unwritten = [slot for slot in slots if slot not in written[key]]
            progress = Progress(firsts.get(key), until[key], merged({period for period, _ in unwritten}))
            found.append(_Reading(watched[key], grids[key], progress, unwritten))
    lacking = {one.subject.key: one.subject for one in found if one.missing and one.subject.key not in failed}
    failed |= _failed(connection, lacking, grids, now)
    for one in found:
        if one.missing:
            last, own_failed = last_due_end(one.grid, now), failed[one.subject.key]
            one.missing = [slot for slot in one.missing if slot[0].end <= last and slot not in own_failed]
        yield one


def _watched(subjects: Mapping[str, Subject]) -> tuple[dict[str, Subject], dict[str, Grid]]:
    grids = {key: grid for key, one in subjects.items() if not one.is_retired and (grid := one.grid)}
    grids = {key: grid for key, grid in grids.items() if can_fall_due(grid)}
    return {key: subjects[key] for key in grids}, grids


def _failed(
    connection: Connection, subjects: Mapping[str, Subject], grids: Mapping[str, Grid], now: datetime
) -> dict[str, set[Slot]]:
    if not subjects:
        return {}
    since = min(grid.periods.floor(now - grid.look_back) for grid in {grids[key] for key in subjects} if grid.periods)
    return failed_slots(connection, subjects, since, horizon_of(now))


def _first_ends(
    connection: Connection,
    subjects: Mapping[str, Subject],
    grids: Mapping[str, Grid],
    written: Mapping[str, datetime],
    failed: Mapping[str, Collection[Slot]],
) -> dict[str, datetime]:
    """Return the end of each subject's first period on record. One whose writes cleanup may have deleted is not."""
    firsts = dict(written)
    for key, slots in failed.items():
        if slots:
            firsts[key] = min(firsts.get(key, NEVER), min(slots)[0].end)
    for key, at in checks.kept_from(connection, {key: subjects[key] for key in firsts}).items():
        if at > EARLIEST and (periods := grids[key].periods):
            firsts[key] = max(firsts[key], periods.after(periods.after(at - timedelta.resolution)))
    return firsts


def _result(reading: _Reading, pending: Mapping[str, Pending]) -> CheckResult:
    key, grid, missing = reading.subject.key, reading.grid, reading.missing
    has_parts = missing and len(grid.parts) > 1 and reading.subject.type == DATASET
    writers_since = grid.moved(missing[0][0].start, -1) if has_parts else None
    return CheckResult(key, pending[key], reading.subject, reading.progress, writers_since)
