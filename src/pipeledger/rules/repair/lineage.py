"""The tables of a part of the lineage, in order, each with the edges that carry states into it."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime

from pipeledger.rules.repair.expectation import add_expected
from pipeledger.rules.repair.facts import History, Input
from pipeledger.rules.repair.order import components
from pipeledger.rules.repair.readings import Reading
from pipeledger.rules.repair.tables import Table


class Lineage:
    def __init__(
        self, histories: Mapping[str, History], inputs: Callable[[str], Sequence[Input]], now: datetime
    ) -> None:
        self.now = now
        edges = {key: [one for one in inputs(key) if one.key in histories] for key in histories}
        by_name = sorted(histories, key=lambda key: (histories[key].name, key))
        group_of = _cycles(by_name, edges)
        # A pipeline may feed another and then wait for it. That is no cycle of their data.
        if waits := {
            (key, one) for key in edges for one in edges[key] if one.is_awaited and group_of[one.key] == group_of[key]
        }:
            edges = {key: [one for one in own if (key, one) not in waits] for key, own in edges.items()}
            group_of = _cycles(by_name, edges)
        #: Upstream first.
        self.tables = {key: Table(histories[key]) for key in group_of}
        #: Without the edges inside a cycle.
        self.inputs = {key: [one for one in own if group_of[one.key] != group_of[key]] for key, own in edges.items()}
        # A dataset may go by its pipeline's partitions, so those come first.
        for table in sorted(self.tables.values(), key=lambda table: table.history.is_dataset):
            writer = table.history.writer
            add_expected(table, self.tables.get(writer.key) if writer else None, now)

    def readings(self, key: str) -> list[Reading]:
        return [Reading(self.tables[key], one, self.tables[one.key], self.now) for one in self.inputs[key]]


def _cycles(keys: Sequence[str], edges: Mapping[str, Sequence[Input]]) -> dict[str, int]:
    """Number each key, upstream first. Those of one cycle have the same number."""
    groups = components(keys, lambda key: [one.key for one in edges[key]])
    return {key: number for number, group in enumerate(groups) for key in group}
