"""What else the rerun of a partition writes. It is taken to write what an earlier run like it did."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from pipeledger.rules.partitions.keys import Part
from pipeledger.rules.repair.states import standing_failure
from pipeledger.rules.repair.tables import Build, Slot, Table

#: The record of a run is a write of no node.
_RUN = ""


@dataclass(eq=False)
class Siblings:
    """The partitions of one rerun. They all share this object, since a task of dbt may have thousands."""

    slots: list[Slot]
    #: Otherwise they are only of the same run, of which Airflow repeats just the tasks that need it.
    are_rewritten: bool = True


class RunOutputs:
    def __init__(self, tables: Collection[Table]) -> None:
        self._builds: dict[str, dict[str, list[Build]]] = {}
        self._known: dict[tuple[object, ...], Siblings] = {}
        for build in (build for table in tables if _has_siblings(table) for build in table.builds):
            nodes = self._builds.setdefault(build.run_id, {})
            for write in build.writes:
                nodes.setdefault(write.node_name, []).append(build)
        self._builds.pop("", None)
        self._unwritten: dict[str, list[Slot]] = {}
        for table in (table for table in tables if table.history.failures and table.history.is_dataset):
            for slot in table.all_slots():
                if failure := standing_failure(slot):
                    self._unwritten.setdefault(failure.run_id, []).append(slot)

    def siblings_of(self, slot: Slot, model: Build | None) -> Siblings | None:
        history = slot.table.history
        # What a failed run left unwritten says more of its rerun than another run does, which may be of another region.
        failure = None if history.is_dataset else standing_failure(slot)
        if failure and (unwritten := self._unwritten.get(failure.run_id)):
            return self._known.setdefault((slot,), Siblings([slot, *unwritten], are_rewritten=False))
        if model is None or model.run_id not in self._builds or not _has_siblings(slot.table):
            return None
        is_airflow = bool(history.writer and history.writer.orchestrator == "airflow")
        is_by_node = history.is_asset or (is_airflow and history.is_dataset)
        nodes = tuple(write.node_name for write in model.writes) + (_RUN,) * is_airflow if is_by_node else None
        # One of Dagster's runs may build a range, of which a rerun builds one partition.
        part = slot.part if history.is_asset else None
        end = slot.end if slot.period and (history.is_asset or model.slot is not slot) else None
        name = model.run_id, nodes, end, part, is_airflow and not is_by_node
        if name not in self._known:
            self._known[name] = Siblings(self._slots(model.run_id, nodes, end, part), is_by_node or not is_airflow)
        return self._known[name] if len(self._known[name].slots) > 1 else None

    def _slots(self, run_id: str, nodes: Collection[str] | None, end: datetime | None, part: Part | None) -> list[Slot]:
        """Return what some nodes of a run wrote, or would have for the period with this end."""
        by_node = self._builds[run_id]
        written = (build.slot for node in nodes or by_node for build in by_node.get(node, ()))
        slots = (one for one in written if part is None or one.part == part)
        moved = (one.table.slot(one.table.shape.period_of(end), one.part) if end else one for one in slots)
        return list(dict.fromkeys(moved))


def _has_siblings(table: Table) -> bool:
    history = table.history
    if history.is_asset:
        return bool(history.launch and not history.launch.is_separable)
    return not (history.writer and history.writer.orchestrator == "dbt")
