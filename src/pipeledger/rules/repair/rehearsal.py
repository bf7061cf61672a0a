"""Finds what must be rerun, by rerunning on paper: each table is judged as if all above it had been repaired."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta
from heapq import heappop, heappush
from typing import NamedTuple

from pipeledger.model.times import NEVER, latest
from pipeledger.rules.repair import facts
from pipeledger.rules.repair.expectation import due_at
from pipeledger.rules.repair.facts import Write
from pipeledger.rules.repair.lineage import Lineage
from pipeledger.rules.repair.readings import Reading
from pipeledger.rules.repair.siblings import RunOutputs, Siblings
from pipeledger.rules.repair.states import judge, state_of
from pipeledger.rules.repair.tables import Build, Origin, Slot, Table

#: When the reruns happen, after every real write.
PLANNED = NEVER - timedelta(days=1)
_RERUN = Write(PLANNED, PLANNED)


class Need(NamedTuple):
    #: None if it is only written along with something that is needed.
    state: str | None
    origin: Origin | None
    #: The build that its rerun will be like: its own last one, or else that of a partition like it.
    model: Build | None


class Rehearsal:
    def __init__(self, lineage: Lineage) -> None:
        self.lineage = lineage
        self.needs: dict[Table, dict[Slot, Need]] = {}
        #: For each needed partition: the needed ones that it reads, and those that the same rerun writes.
        self.reads: dict[Slot, list[Slot]] = {}
        self.siblings: dict[Slot, list[Siblings]] = {}
        self._tables = list(lineage.tables.values())
        self._outputs = RunOutputs(self._tables)
        self._forced: set[Slot] = set()
        self._applied: set[Siblings] = set()
        self._run()

    def _run(self) -> None:
        places = {table: place for place, table in enumerate(self._tables)}
        readers: dict[str, list[Table]] = {}
        for key, inputs in self.lineage.inputs.items():
            for edge in inputs:
                readers.setdefault(edge.key, []).append(self.lineage.tables[key])
        # A rerun also rewrites its other outputs, which may lie upstream. Those are then judged again.
        queue, queued = list(range(len(self._tables))), set(self._tables)
        while queue:
            table = self._tables[heappop(queue)]
            queued.remove(table)
            before = self.needs.get(table, {}).keys()
            touched = self._repair(table)
            if self.needs.get(table, {}).keys() != before:
                touched += readers.get(table.history.key, ())
            for other in touched:
                if other not in queued:
                    queued.add(other)
                    heappush(queue, places[other])

    def _repair(self, table: Table) -> list[Table]:
        """Judge a table, and rebuild what it needs. Return the tables of which that rewrites more."""
        for slot in self.needs.pop(table, ()):
            slot.builds.pop()
            table.builds.pop()
        now, readings = self.lineage.now, self.lineage.readings(table.history.key)
        succession = judge(table, readings, now)
        needs = {}
        for slot in table.all_slots():
            state, origin = state_of(slot, now)
            is_needed = needs_rerun(slot, state, now)
            if is_needed or slot in self._forced:
                needs[slot] = Need(state if is_needed else None, origin, _model_for(slot))
        if not needs:
            return []
        self.needs[table] = needs = dict(sorted(needs.items(), key=lambda pair: (pair[0].end, pair[0].part)))
        touched = []
        for slot, need in needs.items():
            self.reads[slot] = [other for reading in readings for other in self._needed_inputs(slot, need, reading)]
            self.siblings[slot] = [
                *filter(None, [self._outputs.siblings_of(slot, need.model)]),
                *_staged(slot, readings),
            ]
            for siblings in self.siblings[slot]:
                touched += self._force(siblings)
        for slot, need in needs.items():
            build = table.add(slot, _RERUN)
            if need.state:
                build.owed_since = slot.end
            succession.add(build)
        return touched

    def _force(self, siblings: Siblings) -> list[Table]:
        """Note that a rerun writes these partitions, and return the tables that did not have them yet."""
        if siblings in self._applied or not siblings.are_rewritten:
            return []
        self._applied.add(siblings)
        new = [
            slot for slot in siblings.slots if slot not in self._forced and slot not in self.needs.get(slot.table, ())
        ]
        self._forced.update(siblings.slots)
        return [slot.table for slot in new]

    def _needed_inputs(self, slot: Slot, need: Need, reading: Reading) -> Iterable[Slot]:
        needed: Collection[Slot] = self.needs.get(reading.source, ())
        if not needed or (need.model and not any(map(reading.holds_for, need.model.writes))):
            return ()
        if reading.is_by_slot and not reading.is_loose:
            return [other for other in reading.same_slots(slot.period, slot.part) if other in needed]
        return [other for other in needed if reading.takes(slot.part, other, self.lineage.now)]


def needs_rerun(slot: Slot, state: str | None, now: datetime) -> bool:
    return state not in (None, facts.PRESENT) and (state == facts.FAILED or not _can_wait(slot, now))


def last_tried_at(slot: Slot) -> datetime | None:
    """Return when a needed partition last failed or was really written. Its last build is the rehearsed one."""
    return latest(*(one.at for one in slot.failures), *(one.at for one in slot.builds[:-1]))


def _can_wait(slot: Slot, now: datetime) -> bool:
    """Tell whether a partition has no write only because its turn has not come."""
    if slot.builds or slot.is_owed:
        return False
    if not slot.period:
        return not slot.table.builds
    if due := due_at(slot):
        return now <= due
    if any(build.slot.end > slot.end and build.slot.part == slot.part for build in reversed(slot.table.builds)):
        return False
    return now <= slot.end + (slot.table.usual_delay or timedelta())


def _model_for(slot: Slot) -> Build | None:
    if slot.builds:
        return slot.builds[-1].to_redo
    builds = slot.table.builds
    return next((one for one in reversed(builds) if one.slot.part == slot.part), builds[-1] if builds else None)


def _staged(slot: Slot, readings: Iterable[Reading]) -> Iterator[Siblings]:
    """Yield the staging tables that a rerun needs again, since they were dropped."""
    for source in (reading.source for reading in readings):
        if source.history.is_dropped and (built := [one for one in source.builds if one.at < PLANNED]):
            period = source.shape.period_of(slot.end) if slot.period else built[-1].slot.period
            yield Siblings([slot, source.slot(period, built[-1].slot.part)])
