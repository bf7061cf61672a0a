"""States in words: why a partition is in trouble, and what went wrong first."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from pipeledger.model.formatting import listed
from pipeledger.model.results import PartitionStatus
from pipeledger.rules.partitions.ranges import spell_ranges
from pipeledger.rules.repair import facts
from pipeledger.rules.repair.expectation import due_at
from pipeledger.rules.repair.rehearsal import Need
from pipeledger.rules.repair.states import state_of
from pipeledger.rules.repair.tables import Origin, Slot, Table

_MOST_RANGES = 6
_EVENTS = {
    facts.FAILED: ("failed.", "failed for {}."),
    facts.MISSING: ("is missing.", "is missing {}."),
    facts.NOT_DUE: ("has yet to be written.", "has yet to load {}."),
    facts.OUTDATED: ("was written after its readers were built.", "was written for {} after its readers were built."),
}


def statuses_of(table: Table, now: datetime) -> list[PartitionStatus]:
    """Return a table's partitions, oldest first."""
    found = []
    for slot in sorted(table.all_slots(), key=lambda slot: (slot.end, slot.part)):
        state, origin = state_of(slot, now)
        if state:
            reason = reason_for(slot, state, origin) if origin else None
            written_at, due = (slot.builds[-1].at, None) if slot.builds else (None, due_at(slot))
            end, halves = (
                slot.period and slot.period.end,
                (table.shape.key(slot.period, ()), table.shape.key(None, slot.part)),
            )
            found.append(PartitionStatus(slot.key, end, state, reason, written_at, due, *halves))
    return found


def reason_for(slot: Slot, state: str, origin: Origin) -> str:
    """Say why a partition is suspect or outdated."""
    first = origin.slot
    if first.table is slot.table:
        return f"It {origin.event}"
    name = with_key(first)
    return (
        f"It was built from {name}, which {origin.event}"
        if state == facts.SUSPECT
        else f"It was built before {name} {origin.event}"
    )


def with_key(slot: Slot) -> str:
    return f"{slot.table.history.name} ({slot.key})" if slot.key else slot.table.history.name


def ranges_of(table: Table, slots: Iterable[Slot]) -> list[str]:
    return spell_ranges(table.shape.spelling, [(slot.period, slot.part) for slot in slots])


def causes_in(firsts: Mapping[Slot, Need]) -> list[str]:
    """Describe the needs that wait for no other, one sentence for each table and what happened to it."""
    groups: dict[tuple[Table, str], set[Slot]] = {}
    runs = {
        (slot.table.history.key, need.state, slot.end)
        for slot, need in firsts.items()
        if not slot.table.history.is_dataset
    }
    ends = {end for _, _, end in runs}
    for slot, (state, origin, _) in firsts.items():
        history = slot.table.history
        is_told_of_run = history.is_dataset and not runs.isdisjoint(
            (key, state, end) for key in _writers(slot) for end in (slot.end, *(() if slot.period else ends))
        )
        if origin:
            event = origin.event if state == facts.SUSPECT else facts.OUTDATED
            groups.setdefault((origin.slot.table, event), set()).add(origin.slot)
        elif state and not is_told_of_run:
            groups.setdefault((slot.table, state), set()).add(slot)
    sentences = []
    for (table, event), slots in groups.items():
        ranges = listed(ranges_of(table, slots), _MOST_RANGES)
        of_all, of_some = _EVENTS.get(event, (event, ""))
        said = of_all if not ranges else of_some.format(ranges) if of_some else f"({ranges}) {event}"
        sentences.append((event != facts.FAILED, f"{table.history.name} {said}"))
    return [sentence for _, sentence in sorted(sentences)]


def _writers(slot: Slot) -> list[str]:
    writer = slot.table.history.writer
    return [slot.failures[-1].pipeline_key] if slot.failures else [writer.key] if writer else []
