"""The partitions of one dataset or pipeline with their states, for its page."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import case, func, select
from sqlalchemy.engine import Connection

from pipeledger.common.collector import gc_paused
from pipeledger.model.datasets import dataset_label
from pipeledger.model.formatting import listed
from pipeledger.model.ids import DatasetId
from pipeledger.model.repairs import repair_command
from pipeledger.model.results import DatasetTrouble
from pipeledger.model.times import format_time
from pipeledger.repair.nearby import judge_dataset, judge_pipeline
from pipeledger.repair.survey import Survey
from pipeledger.reports.profiles import Profile
from pipeledger.reports.selection import Selection
from pipeledger.rules.repair import facts
from pipeledger.rules.repair.expectation import due_at
from pipeledger.rules.repair.states import standing_failure, state_of
from pipeledger.rules.repair.tables import Slot, Table
from pipeledger.rules.repair.troubles import ranges_of, reason_for
from pipeledger.store import tables
from pipeledger.store.records import count_rows

#: It has a write, and what that inherits from upstream was not worked out.
WRITTEN = "written"
STATES = (facts.FAILED, facts.SUSPECT, facts.MISSING, facts.OUTDATED, facts.NOT_DUE, WRITTEN, facts.PRESENT)
TROUBLES = STATES[:4]
_NEWEST, _MOST_RANGES = 3, 6


class Cell(NamedTuple):
    key: str
    #: The two halves of its key.
    period: str | None
    part: str | None
    #: What its period is named by, in the table's time zone.
    local_time: datetime | None
    period_end: datetime | None
    state: str
    reason: str
    #: The run that left it as it is.
    run_id: str | None


@dataclass(frozen=True)
class TroubleGroup:
    """The partitions that have one state for one reason."""

    state: str
    count: int
    ranges: str
    reason: str | None


@dataclass(frozen=True)
class PartitionGrid:
    #: Oldest first.
    cells: list[Cell]
    #: Worst first, and then newest first.
    troubles: list[TroubleGroup]
    since: datetime
    zone: str
    has_older: bool
    command: str

    @property
    def is_whole_truth(self) -> bool:
        return all(cell.state != WRITTEN for cell in self.cells)


@gc_paused()
def dataset_grid(
    connection: Connection,
    within: Selection,
    profile: Profile,
    trouble: DatasetTrouble | None,
    now: datetime,
    since: datetime | None = None,
) -> PartitionGrid | None:
    """With `since` it reaches back to then at least, and judges all that lies upstream, however long that takes."""
    dataset, write, key = tables.datasets.c, tables.dataset_metrics.c, profile.key
    declared = select(dataset.partitions_json).where(dataset.dataset_key == key)
    newest = (
        select(write.partition, write.period_end).where(write.dataset_key == key).order_by(write.observed_at.desc())
    )
    if not _has_any(connection, declared, newest.limit(_NEWEST)):
        return None
    judged = _in_full(connection, key, now, since) if since else judge_dataset(connection, key, trouble, now)
    is_unique = count_rows(connection, tables.datasets, dataset.dataset_name == profile.name) == 1
    command = repair_command(profile.name if is_unique else dataset_label(DatasetId(profile.home, profile.name)), since)
    oldest = select(func.min(write.period_end)).where(write.dataset_key == key)
    return _grid(judged, within, now, connection.execute(oldest).scalar(), command)


def pipeline_grid(
    connection: Connection, within: Selection, profile: Profile, now: datetime, since: datetime | None = None
) -> PartitionGrid | None:
    pipeline, run, key = tables.pipelines.c, tables.runs.c, profile.key
    declared = select(pipeline.partitions_json).where(pipeline.pipeline_key == key)
    # Airflow gives every run a data interval, which alone makes no partition.
    period_end = case((run.orchestrator != "airflow", run.period_end))
    newest = select(run.partition, period_end).where(run.pipeline_key == key).order_by(run.run_end_at.desc())
    if not _has_any(connection, declared, newest.limit(_NEWEST)):
        return None
    judged = _in_full(connection, key, now, since) if since else judge_pipeline(connection, key, now)
    is_unique = count_rows(connection, tables.pipelines, pipeline.pipeline_name == profile.name) == 1
    name = profile.name if is_unique else f"{profile.home}/{profile.environment}/{profile.name}"
    oldest = select(func.min(run.period_end)).where(run.pipeline_key == key)
    return _grid(judged, within, now, connection.execute(oldest).scalar(), repair_command(f"pipeline:{name}", since))


def _has_any(connection: Connection, *queries: Any) -> bool:
    return any(any(row) for query in queries for row in connection.execute(query).all())


def _in_full(connection: Connection, key: str, now: datetime, since: datetime) -> tuple[Table | None, bool]:
    return Survey(connection, now, since).judged([key]).tables.get(key), True


def _grid(
    judged: tuple[Table | None, bool], within: Selection, now: datetime, oldest_end: datetime | None, command: str
) -> PartitionGrid | None:
    table, is_exact = judged
    if table is None:
        return None
    cells, groups = [], defaultdict[tuple[str, str | None], list[Slot]](list)
    for slot in sorted(table.all_slots(), key=lambda slot: (slot.end, slot.part)):
        state, origin = state_of(slot, now)
        if state is None or slot.key is None:
            continue
        reason = reason_for(slot, state, origin) if origin else None
        if origin and not within.has_subject(origin.slot.table.history.key):
            reason = "It was built from something upstream that you may not see."
        if state in TROUBLES:
            groups[state, reason].append(slot)
        cells.append(_cell(slot, WRITTEN if state == facts.PRESENT and not is_exact else state, reason, within))
    since = table.history.since
    has_older = bool(oldest_end and oldest_end <= since and table.shape.has_periods)
    if not (cells or has_older):
        return None
    troubles = _groups(table, reversed(groups.items()), {cell.key: cell for cell in cells})
    return PartitionGrid(cells, troubles, since, str(table.shape.zone), has_older, command)


def _cell(slot: Slot, state: str, reason: str | None, within: Selection) -> Cell:
    shape, period, failure = slot.table.shape, slot.period, standing_failure(slot)
    write = failure or (slot.builds[-1].to_redo.writes[-1] if slot.builds else None)
    if failure:
        reason = f"It failed at {format_time(failure.at)}."
    elif write:
        reason = reason or f"It was written at {format_time(write.at)}."
    elif due := due_at(slot):
        reason = f"It {'is' if state == facts.NOT_DUE else 'was'} due at {format_time(due)}."
    local_time = (period.end if shape.is_loose else period.start).astimezone(shape.zone) if period else None
    run_id = write.run_id if write and within.has_pipeline(write.pipeline_key) else None
    names = str(slot.key), shape.key(period, ()), shape.key(None, slot.part)
    return Cell(*names, local_time, period.end if period else None, state, reason or "It has no write.", run_id or None)


def _groups(
    table: Table, groups: Iterable[tuple[tuple[str, str | None], list[Slot]]], cells: dict[str, Cell]
) -> list[TroubleGroup]:
    found = []
    for (state, reason), slots in groups:
        own = cells[str(slots[0].key)] if len(slots) == 1 else None
        ranges = listed(ranges_of(table, slots), _MOST_RANGES)
        found.append(TroubleGroup(state, len(slots), ranges, own.reason if own else reason))
    return sorted(found, key=lambda one: STATES.index(one.state))
