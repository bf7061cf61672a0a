"""Describes one group of reruns as a step: its command, how long it takes, and whether it starts by itself."""

import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from statistics import median

from pipeledger.model.declarations import join_owners
from pipeledger.model.results import RepairStep
from pipeledger.rules.partitions.grid import Grid
from pipeledger.rules.repair import facts
from pipeledger.rules.repair.commands import commands_for
from pipeledger.rules.repair.facts import Pipeline, Run
from pipeledger.rules.repair.grouping import Group
from pipeledger.rules.repair.rehearsal import PLANNED, Need, Rehearsal
from pipeledger.rules.repair.reruns import PastRun, Rerun, Target, Work
from pipeledger.rules.repair.tables import Slot, Table
from pipeledger.rules.repair.troubles import ranges_of

#: The orchestrator of a table that no recorded run has written.
UNKNOWN = "unknown"
_RECENT_BUILDS = 15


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
    commands = commands_for(_work(pipeline, by_hand, records.finished.get(pipeline.key, ()))) if by_hand else []
    runs = _runs(needs)
    named, note = _named(needs), None
    if pipeline.orchestrator == UNKNOWN:
        note = "No run is on record that writes it."
    elif len(by_hand) < len(needs):
        note = f"{pipeline.orchestrator.capitalize()} starts {'the rest' if by_hand else 'this'} by itself."
    elif any(_is_running(slot, records.active.get(pipeline.key, ())) for slot in needs):
        note = "A run of it is going on now. Wait for that, and ask again."
    owners = [owner for one in datasets for owner in (one.owner or "").split(",")]
    is_of_assets = any(one.is_asset for one in datasets)
    return RepairStep(
        numbers[group],
        pipeline.name,
        pipeline.orchestrator,
        [one.name for one in datasets],
        list(dict.fromkeys(slot.key or "" for slot in named)),
        " && ".join(map(shlex.join, commands)) or None,
        sorted(numbers[one] for one in group.after),
        _expected_seconds(pipeline, runs, records.usual_seconds.get(pipeline.key)),
        (join_owners(owners) or pipeline.owner) if is_of_assets else pipeline.owner or join_owners(owners),
        pipeline.project,
        len(runs),
        not by_hand,
        note,
        _ranges(named),
    )


def node_seconds(table: Table) -> dict[str, float]:
    """Return how long each node usually takes to write one of a table's partitions."""
    builds = [one for one in table.builds if one.at < PLANNED]
    # One of Dagster's runs may build a range of them.
    shares = Counter(one.run_id for one in builds) if table.history.is_asset else None
    times: dict[str, list[float]] = {}
    for build in builds[-_RECENT_BUILDS:]:
        for write in build.writes:
            if write.run_id:
                seconds = (write.at - write.started_at).total_seconds()
                times.setdefault(write.node_name, []).append(seconds / shares[build.run_id] if shares else seconds)
    return {node: median(own) for node, own in times.items()}


def _named(slots: Collection[Slot]) -> list[Slot]:
    """Return the slots that name a step's partitions, oldest first. The run of a period goes by the parts it lacks."""
    with_parts = {slot.end for slot in slots if slot.part}
    named = (
        slot
        for slot in slots
        if slot.part or (slot.period and (slot.end not in with_parts or slot.table.history.is_dataset))
    )
    return sorted(named, key=lambda slot: (slot.end, slot.part))


def _ranges(slots: Iterable[Slot]) -> list[str]:
    by_grid: dict[Grid, list[Slot]] = {}
    for slot in slots:
        by_grid.setdefault(slot.table.shape.spelling, []).append(slot)
    return list(dict.fromkeys(text for own in by_grid.values() for text in ranges_of(own[0].table, own)))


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
    for slot, need in needs.items():
        launch = slot.table.history.launch
        follows_inputs = launch.follows_inputs if launch else "no"
        is_covered = follows_inputs == "all" or (follows_inputs == "newest" and _is_newest(slot))
        if not (is_covered and rehearsal.reads[slot]):
            left[slot] = need
    return left


def _is_whole(slot: Slot) -> bool:
    return slot.period is None or slot.table.shape.is_loose


def _is_newest(slot: Slot) -> bool:
    return slot.period is None or slot.end >= max(filter(None, slot.table.slots))


def _work(pipeline: Pipeline, needs: Mapping[Slot, Need], runs: Sequence[Run]) -> Work:
    newest = {run.native_key: run for run in runs}
    by_id = {run.run_id: newest[run.native_key] for run in runs}
    by_period: dict[Table, dict[object, Run]] = {}
    reruns = []
    for slot, need in needs.items():
        history, shape, key = slot.table.history, slot.table.shape, slot.key
        run = by_id.get(run_of(slot) or "")
        if run is None and slot.period and runs:
            if slot.table not in by_period:
                by_period[slot.table] = {shape.period_of(one.period_end): one for one in newest.values()}
            run = by_period[slot.table].get(slot.period)
        past = _past(run) if run else None
        if history.is_asset and not history.grid:
            # Without its definition, only what Dagster reported is sure to be one of its keys.
            reported = [*(one.partition for one in slot.failures), *(one.writes[0].partition for one in slot.builds)]
            key = next(filter(None, reported), key)
        state = facts.MISSING if need.state == facts.NOT_DUE else need.state or facts.OUTDATED
        nodes = (
            [write.node_name for write in need.model.writes] if need.model else [one.node_name for one in slot.failures]
        )
        for node in dict.fromkeys(nodes or [""]) if pipeline.orchestrator == "airflow" else nodes[-1:] or [""]:
            target = Target(history.name, history.is_dataset, node or None, history.launch, history.grid)
            reruns.append(Rerun(target, state, slot.period, slot.part, key, past))
    terms = pipeline.name, pipeline.orchestrator, pipeline.launch, pipeline.grid, pipeline.is_paused
    return Work(*terms, reruns, [_past(run) for run in newest.values()])


def _past(run: Run) -> PastRun:
    about = run.native_run_id, run.run_type, run.has_failed, run.period_end, run.partition
    return PastRun(*about, run.logical_date, has_failed_node=run.failed_node_id is not None)


def run_of(slot: Slot) -> str | None:
    """Return the run that left a partition as it is. The last build is the rehearsed one."""
    if slot.failures and (len(slot.builds) < 2 or slot.failures[-1].at > slot.builds[-2].at):
        return slot.failures[-1].run_id
    return slot.builds[-2].run_id if len(slot.builds) > 1 else None


def _runs(needs: Mapping[Slot, Need]) -> list[dict[Slot, Need]]:
    """Return the needs by the run that will meet them."""
    runs: dict[tuple[datetime, object], dict[Slot, Need]] = {}
    for slot, need in needs.items():
        history = slot.table.history
        is_by_table = history.is_asset or (history.writer and history.writer.orchestrator == "dbt")
        is_one_region = slot.part and need.state != facts.FAILED and run_of(slot)
        runs.setdefault((slot.end, slot.part if is_by_table else is_one_region or ()), {})[slot] = need
    # What has no part is written by the run of some part.
    ends = Counter(end for end, _ in runs)
    return [
        own
        for (end, part), own in runs.items()
        if part or ends[end] == 1 or any(slot.part or slot.table.history.is_asset for slot in own)
    ]


def _expected_seconds(pipeline: Pipeline, runs: Sequence[Mapping[Slot, Need]], of_a_run: float | None) -> int | None:
    seconds: dict[Table, dict[str, float]] = {}
    total = 0.0
    for needs in runs:
        is_by_node = all(slot.table.history.is_asset for slot in needs) or pipeline.orchestrator == "dbt"
        is_by_node |= pipeline.orchestrator == "airflow" and all(slot.table.history.is_dataset for slot in needs)
        if of_a_run is not None and not is_by_node:
            total += of_a_run
            continue
        nodes: dict[str, float] = {}
        for slot, need in needs.items():
            usual = seconds.get(slot.table) or seconds.setdefault(slot.table, node_seconds(slot.table))
            for node in {write.node_name for write in need.model.writes} & usual.keys() if need.model else ():
                nodes[node] = max(usual[node], nodes.get(node, 0))
        if not nodes:
            return None
        # The record of a run has no node, and lasts as long as they all do.
        total += nodes.get("") or sum(nodes.values())
    return round(total)


def _is_running(slot: Slot, active: Sequence[tuple[datetime, datetime | None]]) -> bool:
    times = [*(one.at for one in slot.failures), *(one.at for one in slot.builds[:-1])]
    return any(
        all(started_at > at for at in times) and slot.table.shape.period_of(period_end) == slot.period
        for started_at, period_end in active
    )
