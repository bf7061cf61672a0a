"""Answers what is missing, failed, suspect or outdated, and what to rerun. It reads facts, and stores nothing."""

from collections.abc import Collection
from datetime import datetime
from functools import cached_property, partial

from sqlalchemy.engine import Connection

from pipeledger.common.collector import gc_paused
from pipeledger.model.results import PartitionStatus, RepairPlan
from pipeledger.repair.catalog import Catalog
from pipeledger.repair.deadlines import load_deadlines
from pipeledger.repair.histories import LOOK_BACK, Histories
from pipeledger.repair.runs import load_records
from pipeledger.rules.repair.facts import History
from pipeledger.rules.repair.grouping import grouped
from pipeledger.rules.repair.lineage import Lineage
from pipeledger.rules.repair.order import reach
from pipeledger.rules.repair.plans import Due, concerning, first_deadline, firsts_among, producer_of
from pipeledger.rules.repair.rehearsal import Rehearsal
from pipeledger.rules.repair.states import judge
from pipeledger.rules.repair.steps import step_of
from pipeledger.rules.repair.tables import Slot, Table
from pipeledger.rules.repair.troubles import causes_in, statuses_of
from pipeledger.rules.repair.work import run_of


class Survey:
    """Covers the last 35 days, or each subject's `look_back`.

    With `since`, it reaches back to then at least. With `only_since` it reads nothing older, which is quicker.
    With `only` it knows of no other datasets and pipelines than those.
    """

    def __init__(
        self,
        connection: Connection,
        now: datetime,
        since: datetime | None = None,
        *,
        only_since: bool = False,
        only: Collection[str] | None = None,
    ) -> None:
        self._only = only
        self._connection, self._now, self._since, self._only_since = connection, now, since, only_since
        self._start = min(now - LOOK_BACK, since or now)
        self._judged: Lineage | None = None
        self._rehearsal: Rehearsal | None = None

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(self._connection, self._start, self._only)

    @cached_property
    def _histories(self) -> Histories:
        return Histories(self._connection, self.catalog, self._now, self._since, only_since=self._only_since)

    def partitions(self, key: str) -> list[PartitionStatus]:
        """Return a dataset's or a pipeline's partitions, oldest first. One that is rebuilt whole has a single one."""
        table = self.judged([key]).tables.get(key)
        return statuses_of(table, self._now) if table else []

    def recorded(self, keys: Collection[str]) -> dict[str, History]:
        """Return these datasets' histories. Their writes and verdicts may be amended until something is judged."""
        return self._histories.of(self.catalog.datasets.keys() & keys)

    @gc_paused()
    def judged(self, keys: Collection[str]) -> Lineage:
        """Return these subjects and all above them, judged."""
        known = self._judged.tables.keys() if self._judged else set[str]()
        if self._judged is None or not known >= self._existing(keys):
            self._judged = self._lineage({*known, *self._existing(keys)})
            for key, table in self._judged.tables.items():
                judge(table, self._judged.readings(key), self._now)
        return self._judged

    @gc_paused()
    def judged_among(self, key: str, above: Collection[str]) -> Table | None:
        """Judge a subject as if nothing else lay above it than these, and the runs or outputs that speak for it."""
        if not self._existing([key]):
            return None
        own = set(self.catalog.sources(key)) - {one.key for one in self.catalog.inputs(key)}
        lineage = Lineage(self._histories.of({key, *own, *above}), self.catalog.inputs, self._now)
        for one, table in lineage.tables.items():
            judge(table, lineage.readings(one), self._now)
        return lineage.tables[key]

    @gc_paused()
    def plan(self, keys: Collection[str]) -> RepairPlan:
        """Return the fewest reruns that repair these subjects, all below them, and whatever those wait for."""
        catalog, keys = self.catalog, self._existing(keys)
        outputs = catalog.unwritten_by(keys, self._start).union(*map(catalog.outputs, keys))
        wanted = below = reach(keys | outputs, catalog.readers)
        while True:
            rehearsal = self._rehearsed(wanted)
            slots = concerning(rehearsal, below, self._since)
            # A cause further up has other readers, and a rerun has other outputs.
            rerun = {slot.table.history for slot in slots}
            writers = {one.writer.key for one in rerun if one.writer and not one.is_asset}
            written = {*(one.key for one in rerun), *(key for writer in writers for key in catalog.outputs(writer))}
            wanted = reach(written | (writers & catalog.awaited), catalog.readers)
            if rehearsal.lineage.tables.keys() >= wanted:
                return self._plan_of(rehearsal, slots) if slots else RepairPlan()

    def _existing(self, keys: Collection[str]) -> set[str]:
        return {key for key in keys if key in self.catalog.datasets or key in self.catalog.pipelines}

    def _lineage(self, keys: Collection[str]) -> Lineage:
        return Lineage(self._histories.of(reach(keys, self.catalog.sources)), self.catalog.inputs, self._now)

    def _rehearsed(self, keys: Collection[str]) -> Rehearsal:
        known = self._rehearsal.lineage.tables.keys() if self._rehearsal else set[str]()
        if self._rehearsal is None or not known >= set(keys):
            self._rehearsal = Rehearsal(self._lineage({*known, *keys}))
        return self._rehearsal

    def _plan_of(self, rehearsal: Rehearsal, slots: list[Slot]) -> RepairPlan:
        producer = partial(producer_of, rehearsal=rehearsal, pipelines=self.catalog.pipelines)
        groups = grouped(slots, rehearsal.reads, producer)
        of_airflow = (slot for one in groups if one.pipeline.orchestrator == "airflow" for slot in one.slots)
        pipelines = {one.pipeline.key: one.pipeline for one in groups}.values()
        records = load_records(
            self._connection, pipelines, filter(None, map(run_of, of_airflow)), self._start, self._now
        )
        numbers = {group: number for number, group in enumerate(groups, 1)}
        steps = {group: step_of(group, numbers, rehearsal, records) for group in groups}
        causes = causes_in(firsts_among(rehearsal, slots))
        start_by, subject, due_at = first_deadline(rehearsal, steps, self._deadlines) or (None, None, None)
        return RepairPlan(list(steps.values()), start_by, subject, due_at, causes)

    @cached_property
    def _deadlines(self) -> dict[str, Due]:
        return load_deadlines(self._connection, self._now)
