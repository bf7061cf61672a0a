"""Picks the reruns that concern some subjects out of a rehearsal, and finds the latest start for them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from pipeledger.model.results import RepairStep
from pipeledger.rules.repair import facts
from pipeledger.rules.repair.durations import node_seconds
from pipeledger.rules.repair.facts import Pipeline
from pipeledger.rules.repair.grouping import Group
from pipeledger.rules.repair.order import reach
from pipeledger.rules.repair.rehearsal import PLANNED, Need, Rehearsal, last_tried_at
from pipeledger.rules.repair.steps import UNKNOWN
from pipeledger.rules.repair.tables import Slot


class Due(NamedTuple):
    subject: str
    at: datetime
    #: Sooner, if the refresh that has met the next deadline is one that must be redone.
    if_redone_at: datetime


class Deadline(NamedTuple):
    start_by: datetime
    subject: str
    due_at: datetime


def concerning(rehearsal: Rehearsal, keys: Collection[str], since: datetime | None) -> list[Slot]:
    """Return what these tables need, with what that waits for and what it leaves outdated in turn. Upstream first."""
    links: dict[object, list[object]] = {slot: [] for needs in rehearsal.needs.values() for slot in needs}
    for slot in (slot for needs in rehearsal.needs.values() for slot in needs):
        for other in rehearsal.reads[slot]:
            links[slot].append(other)
            links[other].append(slot)
        for siblings in rehearsal.siblings[slot]:
            if siblings not in links:
                links[siblings] = [one for one in siblings.slots if one in links]
                for one in links[siblings]:
                    links[one].append(siblings)
    firsts: Iterable[object] = (
        slot
        for table, needs in rehearsal.needs.items()
        if table.history.key in keys
        for slot, need in needs.items()
        if need.state and (since is None or _last_concerns(slot) > since)
    )
    found = reach(firsts, links.__getitem__)
    return [
        slot for table in rehearsal.lineage.tables.values() for slot in rehearsal.needs.get(table, ()) if slot in found
    ]


def firsts_among(rehearsal: Rehearsal, slots: Iterable[Slot]) -> dict[Slot, Need]:
    """Return the needs that wait for no other. A run that is missing waits for whatever its tables do."""
    needs = {slot: rehearsal.needs[slot.table][slot] for slot in slots if not rehearsal.reads[slot]}

    def waits_with_its_tables(slot: Slot) -> bool:
        return any(rehearsal.reads.get(other) for siblings in rehearsal.siblings[slot] for other in siblings.slots)

    return {
        slot: need
        for slot, need in needs.items()
        if need.state == facts.FAILED or slot.table.history.is_dataset or not waits_with_its_tables(slot)
    }


def _last_concerns(slot: Slot) -> datetime:
    return slot.period.end if slot.period else last_tried_at(slot) or PLANNED


def producer_of(slot: Slot, rehearsal: Rehearsal, pipelines: Mapping[str, Pipeline]) -> Pipeline:
    history, model = slot.table.history, rehearsal.needs[slot.table][slot].model
    # Two pipelines may each load one region of a table. An asset is built the same way by any job.
    if not history.is_asset:
        keys = [
            *(one.pipeline_key for one in slot.failures[-1:]),
            *(one.pipeline_key for one in (model.writes if model else ())),
        ]
        if found := next((pipelines[key] for key in keys if key in pipelines), None):
            return found
    return history.writer or Pipeline(history.key, history.name, "", "dagster" if history.is_asset else UNKNOWN)


def first_deadline(rehearsal: Rehearsal, steps: Mapping[Group, RepairStep], slas: Mapping[str, Due]) -> Deadline | None:
    """Return the deadline that needs the earliest start, among those that can still be met."""
    now = rehearsal.lineage.now
    deadlines = (
        Deadline(due - timedelta(seconds=seconds), name, due) for name, due, seconds in _leads(rehearsal, steps, slas)
    )
    return min((one for one in deadlines if one.start_by >= now), default=None)


def _leads(
    rehearsal: Rehearsal, steps: Mapping[Group, RepairStep], slas: Mapping[str, Due]
) -> Iterator[tuple[str, datetime, float]]:
    """Yield each deadline with the seconds of work that lie before it. Steps that need not wait run side by side."""
    finish: dict[Group, float] = {}
    leads: dict[str, float] = {}
    #: The tables whose newest data is held up, so that all below them waits too.
    held: dict[str, float] = {}
    for group, step in steps.items():
        seconds = finish[group] = (step.expected_seconds or 0) + max(map(finish.__getitem__, group.after), default=0)
        leads[group.pipeline.key] = seconds
        for slot in group.slots:
            table, state = slot.table, rehearsal.needs[slot.table][slot].state
            leads[table.history.key] = seconds
            if state in (facts.FAILED, facts.MISSING, facts.NOT_DUE) and not _is_overtaken(slot):
                held[table.history.key] = seconds
    redone = set(leads)
    for key, table in rehearsal.lineage.tables.items() if held and slas else ():
        waits: Sequence[float] = [held[one.key] for one in rehearsal.lineage.inputs[key] if one.key in held]
        if waits and key in leads:
            held[key] = leads[key]
        elif waits:
            held[key] = leads[key] = max(waits) + max(node_seconds(table).values(), default=0)
            if writer := table.history.writer:
                leads[writer.key] = max(leads[key], leads.get(writer.key, 0))
    for key in leads.keys() & slas.keys():
        yield slas[key].subject, slas[key].if_redone_at if key in redone else slas[key].at, leads[key]


def _is_overtaken(slot: Slot) -> bool:
    return any(one.at < PLANNED and one.slot.end > slot.end for one in reversed(slot.table.builds))
