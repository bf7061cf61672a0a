"""Tells a task's instances apart. From Airflow 3.4, each loop and each mapped task of a run has a region."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from uuid import UUID


class Region(NamedTuple):
    #: The id of the loop's group, or of the mapped task.
    node_id: str
    parent_region_id: UUID | None
    parent_region_index: int | None
    forked_from_region_id: UUID | None


class LoopPass(NamedTuple):
    number: int
    #: Clearing a loop's gate forks the loop. The later passes run anew, and their tries count from 1 again.
    fork: int
    #: Where the instance is stored, which Airflow's UI needs to find it.
    region_id: UUID
    region_index: int

    @property
    def name(self) -> str:
        """Return it as the paths of Airflow's logs have it."""
        return f"{self.number}.{self.fork}" if self.fork > 1 else str(self.number)


Regions = Mapping[UUID, Region]


def locate(task_id: str, region_id: UUID, index: int, regions: Regions) -> tuple[int, LoopPass | None]:
    """Return the map index and the pass that a stored index stands for."""
    if (region := regions.get(region_id)) is None:
        return index, None
    if region.node_id != task_id:
        return -1, LoopPass(index, _fork(region, regions), region_id, index)
    # Loops do not nest, and none is inside a mapped group.
    if region.parent_region_id is None or region.parent_region_index is None:
        return index, None
    loop = regions[region.parent_region_id]
    return index, LoopPass(region.parent_region_index, _fork(loop, regions), region_id, index)


def pass_of_running(task_instance: Any) -> LoopPass | None:
    """Return the pass of a task in its own process, which cannot read Airflow's database."""
    if (loop := getattr(task_instance, "loop", None)) is None:
        return None
    return LoopPass(loop.index, loop.trajectory, task_instance.region_id, task_instance.region_index)


def map_key(map_index: int | None, loop_pass: LoopPass | None) -> str | None:
    index = None if map_index is None or map_index < 0 else str(map_index)
    if loop_pass is None:
        return index
    return f"pass {loop_pass.name}/{index}" if index else f"pass {loop_pass.name}"


def _fork(loop: Region, regions: Regions) -> int:
    count = 1
    while loop.forked_from_region_id:
        loop, count = regions[loop.forked_from_region_id], count + 1
    return count
