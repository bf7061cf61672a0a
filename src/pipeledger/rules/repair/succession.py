"""What replaced each build of a table, and which builds are repairs rather than the routine next load."""

from datetime import datetime

from pipeledger.model.times import EARLIEST
from pipeledger.rules.partitions.keys import Part
from pipeledger.rules.repair.expectation import due_at
from pipeledger.rules.repair.tables import Build, Slot, Table


class Succession:
    """Is given a table's builds in order, each once it has what it inherits."""

    def __init__(self, table: Table) -> None:
        self._table, self._is_loose = table, table.shape.is_loose
        table.troubled, table.repairs = [], []
        self._newest: dict[Part, datetime] = {}
        #: By partition. A loose table's are by part, since each build replaces those of earlier periods.
        self._standing: dict[Slot | Part, list[Build]] = {}
        failed = (slot for slot in table.all_slots() if slot.failures) if self._is_loose else ()
        self._loose_failures = [(one.at, slot.end) for slot in failed for one in slot.failures]

    def add(self, build: Build) -> None:
        slot = build.slot
        build.is_older = slot.end < self._newest.get(slot.part, EARLIEST)
        if not build.is_older:
            self._newest[slot.part] = slot.end
        before = self._replace(build)
        owed = [build.owed_since] if build.owed_since else []
        if slot.failures or self._loose_failures:
            failures = self._loose_failures or [(one.at, slot.end) for one in slot.failures]
            owed += [
                at for at, end in failures if end <= slot.end and (before.at if before else EARLIEST) < at <= build.at
            ]
        if before and before.is_troubled:
            owed.append(before.at)
        if slot.period and _is_out_of_turn(build, before if before and before.slot is slot else None):
            owed.append(slot.end)
        if owed:
            build.owed_since = min(owed)
            self._table.repairs.append(build)
        if build.is_troubled:
            self._table.troubled.append(build)

    def _replace(self, build: Build) -> Build | None:
        """Return the last of the builds that this one replaces."""
        slot, before, kept = build.slot, None, []
        build.replacement, name = None, slot.part if self._is_loose else slot
        for one in self._standing.get(name, ()):
            if one.slot.end <= slot.end and (one is not build.unmended or one.slot is slot):
                one.replacement, before = build, one
            else:
                kept.append(one)
        self._standing[name] = [*kept, build]
        return before


def _is_out_of_turn(build: Build, before: Build | None) -> bool:
    slot, table = build.slot, build.slot.table
    if build.is_older or build.writes[-1].run_type == "backfill":
        return True
    if before:
        # A period that is still open is written many times.
        return before.at >= slot.end
    if not (table.shape.grid and slot.period):
        return False
    return build.at > (due_at(slot) or slot.end + (table.usual_delay or slot.end - slot.period.start))
