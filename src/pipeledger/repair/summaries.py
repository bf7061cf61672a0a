"""Each subject's troubles in a sentence or two, with the command that prints their repair."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.datasets import dataset_label
from pipeledger.model.formatting import counted, listed
from pipeledger.model.ids import DatasetId
from pipeledger.model.repairs import repair_command
from pipeledger.model.results import DatasetTrouble
from pipeledger.repair.catalog import Catalog
from pipeledger.repair.survey import Survey
from pipeledger.rules.repair.facts import FAILED, MISSING, OUTDATED, SUSPECT
from pipeledger.rules.repair.lineage import Lineage
from pipeledger.rules.repair.rehearsal import needs_rerun
from pipeledger.rules.repair.states import state_of, state_of_data
from pipeledger.rules.repair.tables import Origin, Slot, Table
from pipeledger.rules.repair.troubles import ranges_of, reason_for
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in

#: Wrong data is worse than none, and none is worse than old.
WORST_FIRST = (SUSPECT, FAILED, MISSING, OUTDATED)
_MOST_RANGES, _MOST_REASONS = 3, 3
_VERBS = {SUSPECT: "is suspect for", FAILED: "failed for", MISSING: "lacks", OUTDATED: "is outdated for"}
_Troubled = Sequence[tuple[Slot, Origin | None]]
_Found = Mapping[str, _Troubled]


def summaries_of(connection: Connection, survey: Survey, keys: Collection[str], now: datetime) -> list[DatasetTrouble]:
    """Return the troubles of those of these subjects that have any."""
    lineage = survey.judged(keys)
    found = {key: own for key in keys if key in lineage.tables and (own := _by_state(lineage.tables[key], now))}
    described = {key: _describe(lineage, lineage.tables[key], own) for key, own in found.items()}
    commands = repair_commands(connection, survey.catalog, {origins[0] for _, origins in described.values()})
    summaries = []
    for key, (message, origins) in described.items():
        origin_key = origins[0]
        history, origin = lineage.tables[key].history, lineage.tables[origin_key].history
        counts = {state: len(slots) for state, slots in found[key].items()}
        about = (
            key,
            history.name,
            history.owner or (history.writer.owner if history.writer else None),
            next(iter(counts)),
            counts,
        )
        summaries.append(DatasetTrouble(*about, message, origin_key, origin.name, commands[origin_key], origins[1:]))
    return summaries


def worst_first(troubles: Iterable[DatasetTrouble]) -> list[DatasetTrouble]:
    """Sort by state, with each origin ahead of what it has spread to."""
    return sorted(
        troubles,
        key=lambda one: (WORST_FIRST.index(one.state), one.key != one.origin_key, one.name, one.key),
    )


def _by_state(table: Table, now: datetime) -> _Found:
    found: dict[str, list[tuple[Slot, Origin | None]]] = {state: [] for state in WORST_FIRST}
    for slot in sorted(table.all_slots(), key=lambda slot: (slot.end, slot.part)):
        state, origin = state_of(slot, now)
        if state == FAILED and (table.shape.is_loose or slot.key is None):
            # A table that is rebuilt whole keeps its last data when a run fails, and the failure is told as such.
            state, origin = state_of_data(slot) if slot.builds else (None, None)
        if needs_rerun(slot, state, now):
            found[state if state in found else MISSING].append((slot, origin))
    return {state: slots for state, slots in found.items() if slots}


def _describe(lineage: Lineage, table: Table, found: _Found) -> tuple[str, list[str]]:
    """Return the message, and the keys of the origins that it names, that of the worst state first."""
    groups = [(state, group) for state, troubled in found.items() for group in _by_reason(state, troubled)]
    sentences, origins = list[str](), list[str]()
    for state, troubled in groups[:_MOST_REASONS]:
        slots = [slot for slot, _ in troubled]
        ranges = listed(ranges_of(table, slots), _MOST_RANGES)
        subject, (slot, origin) = "It" if sentences else table.history.name, troubled[-1]
        said = f"{subject} {_VERBS[state]} {ranges}" if ranges else f"{subject} is {state}"
        if origin:
            sentence, key = f"{said}. {reason_for(slot, state, origin)}", origin.slot.table.history.key
        elif state == MISSING:
            sentence, key = _missing(lineage, table, slots, said)
        else:
            sentence, key = f"{said}.", table.history.key
        sentences.append(sentence)
        origins.append(key)
    if untold := sum(len(troubled) for _, troubled in groups[_MOST_REASONS:]):
        sentences.append(f"It has {counted(untold, 'more partition')} in trouble for other reasons.")
    return " ".join(sentences), list(dict.fromkeys(origins))


def _by_reason(state: str, troubled: _Troubled) -> list[_Troubled]:
    """Group partitions by what happened at their origin, with the newest partition's group first."""
    groups: dict[object, list[tuple[Slot, Origin | None]]] = {}
    for slot, origin in reversed(troubled):
        # Each rewrite has a time of its own, which is no other reason.
        reason = origin and (origin.slot.table, state == SUSPECT and origin.event)
        groups.setdefault(reason, []).append((slot, origin))
    return [group[::-1] for group in groups.values()]


def _missing(lineage: Lineage, table: Table, slots: Sequence[Slot], said: str) -> tuple[str, str]:
    """Say whether an input has these partitions by now, or else which table was the first to lack them."""
    if holders := [other for other in _inputs_of(lineage, slots[-1]) if other.builds and slots[-1].is_owed]:
        holder = max(holders, key=lambda other: bool(other.builds[0].owed_since)).table
        has_all = all(any(one.builds and one.table is holder for one in _inputs_of(lineage, slot)) for slot in slots)
        return f"{said}, {'which' if has_all else 'some of which'} {holder.history.name} now has.", holder.history.key
    first = slots[-1]
    while lacking := [one for one in _inputs_of(lineage, first) if not one.builds]:
        first = lacking[0]
    history = first.table.history
    return f"{said}." if first.table is table else f"{said}, as {history.name} is incomplete.", history.key


def _inputs_of(lineage: Lineage, slot: Slot) -> list[Slot]:
    readings = (one for one in lineage.readings(slot.table.history.key) if one.is_by_period)
    return [other for one in readings for other in one.same_slots(slot.period, slot.part)]


def repair_commands(connection: Connection, catalog: Catalog, keys: Collection[str]) -> dict[str, str]:
    """Return each subject's command, with the shortest name that means no other."""
    dataset, uses = (
        tables.datasets.c,
        Counter(one.name for one in catalog.datasets.values()) if keys else Counter[str](),
    )
    names = {key: f"pipeline:{catalog.pipelines[key].name}" for key in keys if key in catalog.pipelines}
    query = select(dataset.dataset_key, dataset.namespace, dataset.dataset_name)
    for key, namespace, name in read_tuples_in(connection, query, dataset.dataset_key, keys):
        names[key] = name if uses[name] == 1 else dataset_label(DatasetId(namespace, name))
    return {key: repair_command(name) for key, name in names.items()}
