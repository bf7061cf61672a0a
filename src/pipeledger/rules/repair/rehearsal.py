"""Finds what must be rerun, by rerunning on paper: each table is judged as if all above it had been repaired."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta
from heapq import heappop, heappush
from typing import NamedTuple

from pipeledger.model.times import NEVER
from pipeledger.rules.repair import facts
from pipeledger.rules.repair.expectation import due_at, usual_delay
from pipeledger.rules.repair.facts import Write
from pipeledger.rules.repair.lineage import Lineage
from pipeledger.rules.repair.readings import Reading
from pipeledger.rules.repair.states import judge, sort_builds, state_of
from pipeledger.rules.repair.tables import Build, Origin, Slot, Table

#: When the reruns happen, after every real write.
PLANNED = NEVER - timedelta(days=1)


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
        self.siblings: dict[Slot, list[Slot]] = {}
        self._forced: dict[Table, set[Slot]] = {}
        self._by_run: dict[str, list[Build]] = {}
        self._tables = list(lineage.tables.values())
        for table in self._tables:
            for build in table.builds:
                self._by_run.setdefault(build.run_id, []).append(build)
        self._by_run.pop("", None)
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
        judge(table, readings, now)
        forced, needs = self._forced.get(table, ()), {}
        for slot in table.all_slots():
            state, origin = state_of(slot, now)
            is_needed = needs_rerun(slot, state, now)
            if is_needed or slot in forced:
                needs[slot] = Need(state if is_needed else None, origin, _model_for(slot))
        if not needs:
            return []
        self.needs[table] = needs = dict(sorted(needs.items(), key=lambda pair: (pair[0].end, pair[0].part)))
        touched = []
        for slot, need in needs.items():
            self.reads[slot] = [other for reading in readings for other in self._needed_inputs(slot, need, reading)]
            self.siblings[slot] = []
            for other, is_rewritten in (*self._written_with(slot, need), *_staged_for(slot, readings)):
                self.siblings[slot].append(other)
                if (
                    is_rewritten
                    and other not in needs
                    and other not in (own := self._forced.setdefault(other.table, set()))
                ):
                    own.add(other)
                    touched += [] if other in self.needs.get(other.table, ()) else [other.table]
        for slot, need in needs.items():
            build = table.add(slot, Write(PLANNED, PLANNED))
            if need.state:
                build.owed_since = slot.end
        sort_builds(table)
        return touched

    def _needed_inputs(self, slot: Slot, need: Need, reading: Reading) -> Iterable[Slot]:
        needed: Collection[Slot] = self.needs.get(reading.source, ())
        if not needed or (need.model and not any(map(reading.holds_for, need.model.writes))):
            return ()
        is_loose = reading.reader.shape.is_loose or reading.source.shape.is_loose
        if (reading.is_by_period or reading.is_by_part) and not is_loose:
            return [other for other in reading.same_slots(slot.period, slot.part) if other in needed]
        return [other for other in needed if reading.takes(slot.part, other, self.lineage.now)]

    def _written_with(self, slot: Slot, need: Need) -> Iterator[tuple[Slot, bool]]:
        """Yield the other partitions of a partition's run, each with whether its rerun writes that too."""
        history, model = slot.table.history, need.model
        if model is None or len(others := self._by_run.get(model.run_id, ())) < 2:
            return
        orchestrator = history.writer.orchestrator if history.writer else ""
        is_by_node = history.is_asset or orchestrator == "airflow"
        if orchestrator == "dbt" or (history.is_asset and (not history.launch or history.launch.is_separable)):
            return
        nodes = {write.node_name for write in model.writes}
        for build in others:
            table = build.slot.table
            if build is model or (
                build.slot.period
                and slot.period
                and model.slot.period
                and table is slot.table
                and build.slot.end != model.slot.end
            ):
                continue
            if history.is_asset and (build.slot.part != slot.part or not table.history.is_dataset):
                continue
            is_same_period = model.slot is slot and not history.is_asset
            period = build.slot.period if is_same_period or not slot.period else table.shape.period_of(slot.end)
            other = table.slot(period, build.slot.part)
            is_of_node = not table.history.is_dataset or any(write.node_name in nodes for write in build.writes)
            if is_of_node or not is_by_node:
                yield other, True
            elif not history.is_dataset:
                yield other, False


def needs_rerun(slot: Slot, state: str | None, now: datetime) -> bool:
    return state not in (None, facts.PRESENT) and (state == facts.FAILED or not _can_wait(slot, now))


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
    return now <= slot.end + (usual_delay(slot.table) or timedelta())


def _model_for(slot: Slot) -> Build | None:
    builds = slot.builds or slot.table.builds
    return next((one for one in reversed(builds) if one.slot.part == slot.part), builds[-1] if builds else None)


def _staged_for(slot: Slot, readings: Iterable[Reading]) -> Iterator[tuple[Slot, bool]]:
    """Yield the staging tables that a rerun needs again, since they were dropped."""
    for source in (reading.source for reading in readings):
        if source.history.is_dropped and (built := [one for one in source.builds if one.at < PLANNED]):
            period = source.shape.period_of(slot.end) if slot.period else built[-1].slot.period
            yield source.slot(period, built[-1].slot.part), True
