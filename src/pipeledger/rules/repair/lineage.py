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
        groups = components(by_name, lambda key: [one.key for one in edges[key]])
        group_of = {key: number for number, group in enumerate(groups) for key in group}
        #: Upstream first.
        self.tables = {key: Table(histories[key]) for group in groups for key in group}
        #: Without the edges inside a cycle.
        self.inputs = {key: [one for one in own if group_of[one.key] != group_of[key]] for key, own in edges.items()}
        # A dataset may go by its pipeline's partitions, so those come first.
        for table in sorted(self.tables.values(), key=lambda table: table.history.is_dataset):
            writer = table.history.writer
            add_expected(table, self.tables.get(writer.key) if writer else None, now)

    def readings(self, key: str) -> list[Reading]:
        return [Reading(self.tables[key], one, self.tables[one.key], self.now) for one in self.inputs[key]]
