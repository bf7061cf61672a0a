"""States in words: why a partition is in trouble, and what went wrong first."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Trouble:
    """A partition, or a whole table, that is missing, failed, suspect or outdated."""

    subject_key: str
    subject: str
    partition: str | None
    period_end: datetime | None
    state: str
    #: A whole sentence, which names the origin.
    reason: str
    #: Where it began, which may be the subject itself.
    origin_key: str
    origin: str
    origin_partition: str | None


def statuses_of(table: Table, now: datetime) -> list[PartitionStatus]:
    """Return a table's partitions, oldest first."""
    found = []
    for slot in sorted(table.all_slots(), key=lambda slot: (slot.end, slot.part)):
        state, origin = state_of(slot, now)
        if state:
            reason = trouble_of(slot, state, origin).reason if origin else None
            written_at, due = (slot.builds[-1].at, None) if slot.builds else (None, due_at(slot))
            end, halves = (
                slot.period and slot.period.end,
                (table.shape.key(slot.period, ()), table.shape.key(None, slot.part)),
            )
            found.append(PartitionStatus(slot.key, end, state, reason, written_at, due, *halves))
    return found


def trouble_of(slot: Slot, state: str, origin: Origin | None) -> Trouble:
    first = origin.slot if origin else slot
    if origin is None:
        reason = f"It {_EVENTS[state][0]}"
    elif first.table is slot.table:
        reason = f"It {origin.event}"
    else:
        name = f"{first.table.history.name} ({first.key})" if first.key else first.table.history.name
        reason = f"It was built {'from' if state == facts.SUSPECT else 'before'} {name}"
        reason += f"{', which' * (state == facts.SUSPECT)} {origin.event}"
    own, theirs = slot.table.history, first.table.history
    about = own.key, own.name, slot.key, slot.period and slot.period.end
    return Trouble(*about, state, reason, theirs.key, theirs.name, first.key)


def ranges_of(table: Table, slots: Iterable[Slot]) -> list[str]:
    return spell_ranges(table.shape.spelling, [(slot.period, slot.part) for slot in slots])


def causes_in(firsts: Mapping[Slot, Need]) -> list[str]:
    """Describe the needs that wait for no other, one sentence for each table and what happened to it."""
    groups: dict[tuple[Table, str], set[Slot]] = {}
    runs = {(slot.table.history.key, need.state) for slot, need in firsts.items() if not slot.table.history.is_dataset}
    for slot, (state, origin, _) in firsts.items():
        history = slot.table.history
        is_told_of_run = history.is_dataset and history.writer and (history.writer.key, state) in runs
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
