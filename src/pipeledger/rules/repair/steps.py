"""Describes one group of reruns as a step: its command, how long it takes, and whether it starts by itself."""

import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from pipeledger.model.owners import join_owners, split_owners
from pipeledger.model.results import RepairStep
from pipeledger.rules.repair.commands import WITH_COMMANDS, commands_for
from pipeledger.rules.repair.durations import expected_seconds, runs_of
from pipeledger.rules.repair.facts import Run
from pipeledger.rules.repair.grouping import Group
from pipeledger.rules.repair.rehearsal import Need, Rehearsal, last_tried_at
from pipeledger.rules.repair.tables import Slot
from pipeledger.rules.repair.troubles import ranges_of
from pipeledger.rules.repair.work import work_of

#: The orchestrator of a table that no recorded run has written.
UNKNOWN = "unknown"


@dataclass(frozen=True)
class RunRecords:
    """What is known of the runs of a plan's pipelines, by pipeline."""

    #: Of those whose commands select a run. Oldest first.
    finished: Mapping[str, Sequence[Run]] = field(default_factory=dict)
    usual_seconds: Mapping[str, float] = field(default_factory=dict)
    #: The start and the period's end of each that is going on.
    active: Mapping[str, Sequence[tuple[datetime, datetime | None]]] = field(default_factory=dict)


def step_of(group: Group, numbers: Mapping[Group, int], rehearsal: Rehearsal, records: RunRecords) -> RepairStep:
    pipeline = group.pipeline
    needs = {slot: rehearsal.needs[slot.table][slot] for slot in group.slots}
    # The record of a run is rewritten along with its tables, and is no work of its own.
    needs = {slot: need for slot, need in needs.items() if need.state or slot.table.history.is_dataset}
    datasets = [table.history for table in dict.fromkeys(slot.table for slot in needs) if table.history.is_dataset]
    by_hand = _by_hand(group, needs, rehearsal)
    has_command = by_hand and pipeline.orchestrator in WITH_COMMANDS
    finished = records.finished.get(pipeline.key, ())
    commands = commands_for(work_of(pipeline, by_hand, rehearsal.reads, finished)) if has_command else []
    runs = runs_of(needs)
    named, note = _named(needs), None
    if pipeline.orchestrator == UNKNOWN:
        note = "No run is on record that writes it."
    elif len(by_hand) < len(needs):
        note = f"{pipeline.orchestrator.capitalize()} starts {'the rest' if by_hand else 'this'} by itself."
    elif pipeline.key in records.active and any(_is_running(slot, records.active[pipeline.key]) for slot in needs):
        note = "A run of it is going on now. Wait for that, and ask again."
    owners = [owner for one in datasets for owner in split_owners(one.owner)]
    is_of_assets = any(one.is_asset for one in datasets)
    return RepairStep(
        numbers[group],
        pipeline.name,
        pipeline.orchestrator,
        [one.name for one in datasets],
        list(dict.fromkeys(slot.key or "" for slot in named)),
        " && ".join(map(shlex.join, commands)) or None,
        sorted(numbers[one] for one in group.after),
        expected_seconds(pipeline, runs, records.usual_seconds.get(pipeline.key)),
        (join_owners(owners) or pipeline.owner) if is_of_assets else pipeline.owner or join_owners(owners),
        pipeline.project,
        len(runs),
        not by_hand,
        note,
        _ranges(named),
    )


def _named(slots: Collection[Slot]) -> list[Slot]:
    """Return the slots that name a step's partitions, oldest first. A run goes by its tables, where it has any."""
    named = [slot for slot in slots if slot.period or slot.part]
    of_tables = {slot.end for slot in named if slot.table.history.is_dataset}
    named = [slot for slot in named if slot.table.history.is_dataset or slot.end not in of_tables]
    return sorted(named, key=lambda slot: (slot.end, slot.part))


def _ranges(slots: Iterable[Slot]) -> list[str]:
    alike: dict[object, list[Slot]] = {}
    for slot in slots:
        partitions = slot.table.shape.spelling.partitions
        alike.setdefault((partitions.every, partitions.timezone, partitions.key_format), []).append(slot)
    return list(dict.fromkeys(text for own in alike.values() for text in ranges_of(own[0].table, own)))


def _by_hand(group: Group, needs: Mapping[Slot, Need], rehearsal: Rehearsal) -> dict[Slot, Need]:
    """Leave out what the orchestrator will start once its inputs have been rerun."""
    pipeline, left = group.pipeline, {}
    if pipeline.orchestrator != "dagster":
        is_triggered = any(
            one.table.history.key in pipeline.triggers for slot in needs for one in rehearsal.reads[slot]
        )
        follows = pipeline.launch and pipeline.launch.follows_inputs != "no" and not pipeline.is_paused
        # The new run is of no earlier period.
        return {slot: need for slot, need in needs.items() if not (follows and is_triggered and _is_whole(slot))}
    # A command cannot wait for Dagster, so it also builds what its other assets read.
    read: set[Slot] = set()
    for slot, need in reversed(list(needs.items())):
        launch = slot.table.history.launch
        follows_inputs = launch.follows_inputs if launch else "no"
        is_covered = follows_inputs == "all" or (follows_inputs == "newest" and _is_newest(slot))
        if slot in read or not (is_covered and rehearsal.reads[slot]):
            left[slot] = need
            read.update(rehearsal.reads[slot])
    return dict(reversed(left.items()))


def _is_whole(slot: Slot) -> bool:
    return slot.period is None or slot.table.shape.is_loose


def _is_newest(slot: Slot) -> bool:
    return slot.period is None or slot.end >= max(filter(None, slot.table.slots))


def _is_running(slot: Slot, active: Sequence[tuple[datetime, datetime | None]]) -> bool:
    tried_at = last_tried_at(slot)
    return any(
        (tried_at is None or started_at > tried_at) and slot.table.shape.period_of(period_end) == slot.period
        for started_at, period_end in active
    )
