"""Groups what must be rerun into steps: one for each pipeline, unless another's work lies between two of its parts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush

from pipeledger.rules.repair.facts import Pipeline
from pipeledger.rules.repair.order import components
from pipeledger.rules.repair.tables import Slot, Table


@dataclass(eq=False)
class Group:
    pipeline: Pipeline
    #: Upstream tables first, and each one's oldest period first.
    slots: list[Slot] = field(default_factory=list)
    after: set["Group"] = field(default_factory=set)


def grouped(
    slots: Sequence[Slot], reads: Mapping[Slot, Sequence[Slot]], producer: Callable[[Slot], Pipeline]
) -> list[Group]:
    """Return the groups in an order in which they can be run. The slots come upstream first."""
    made_by = {slot: producer(slot) for slot in slots}
    above: dict[tuple[Table, str], set[tuple[Table, str]]] = {}
    for slot, pipeline in made_by.items():
        above.setdefault((slot.table, pipeline.key), set()).update((one.table, made_by[one].key) for one in reads[slot])
    waits_for: dict[str, set[str]] = {}
    for (_, key), others in above.items():
        waits_for.setdefault(key, set()).update(other for _, other in others)
    cycle_of = {key: number for number, keys in enumerate(components(waits_for, waits_for.__getitem__)) for key in keys}
    # Within a cycle of pipelines, a table's stage counts how often the work has changed hands on the way to it.
    stages: dict[tuple[Table, str], int] = {}
    groups: dict[tuple[str, int], Group] = {}
    for own, others in above.items():
        inside = (stages[one] + (one[1] != own[1]) for one in others if cycle_of[one[1]] == cycle_of[own[1]])
        stages[own] = max(inside, default=0)
    for slot, pipeline in made_by.items():
        name = pipeline.key, stages[slot.table, pipeline.key]
        (groups.get(name) or groups.setdefault(name, Group(pipeline))).slots.append(slot)
    for own, others in above.items():
        group = groups[own[1], stages[own]]
        group.after |= {groups[one[1], stages[one]] for one in others} - {group}
    return _in_order(list(groups.values()))


def _in_order(groups: Sequence[Group]) -> list[Group]:
    places = {group: place for place, group in enumerate(groups)}
    waiting = {group: len(group.after) for group in groups}
    followers: dict[Group, list[Group]] = {}
    for group in groups:
        for other in group.after:
            followers.setdefault(other, []).append(group)
    ready, ordered = [places[group] for group in groups if not group.after], []
    heapify(ready)
    while ready:
        ordered.append(groups[heappop(ready)])
        for group in followers.get(ordered[-1], ()):
            waiting[group] -= 1
            if not waiting[group]:
                heappush(ready, places[group])
    return ordered
