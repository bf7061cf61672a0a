"""The parts of a lineage: its items with their states, and the links between them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pipeledger.lineage.graph import Direction
from pipeledger.model.ids import DEFAULT
from pipeledger.model.results import DatasetTrouble
from pipeledger.reports.failed_loads import FailedLoad
from pipeledger.reports.pipelines import TROUBLE
from pipeledger.reports.selection import Selection
from pipeledger.rules.repair.order import reach

#: The state of a table that nothing else is wrong with, and that a failed run should have written.
LOAD_FAILED = "LOAD_FAILED"
#: What causes trouble comes before what follows from it.
_RANKS = {
    state: rank
    for rank, state in enumerate(dict.fromkeys((LOAD_FAILED, "FAILED", "STUCK", "ANOMALY", *TROUBLE, "STALE")))
}
_CAUSES = (LOAD_FAILED, "FAILED", "STUCK")
_TROUBLED = _RANKS.keys() - {"STALE", "SILENT"}

LinkKind = Literal["direct", "indirect", "unknown", "wait"]


@dataclass(slots=True)
class Item:
    """A dataset, one of its columns, or a pipeline."""

    type: str
    key: str
    #: A pipeline's project.
    namespace: str
    name: str
    owner: str | None
    column: str | None = None
    state: str = "UNWRITTEN"
    environment: str = DEFAULT
    #: What the config calls it, such as a dashboard.
    kind: str | None = None
    has_failed_load: bool = False
    #: None too if the reader may not see that pipeline.
    failure: FailedLoad | None = None
    #: Why a column's trail may go on where none is shown.
    gap: Literal["untraced source", "no column lineage"] | None = None

    @property
    def is_cause(self) -> bool:
        return self.has_failed_load or self.state in _CAUSES

    @property
    def is_troubled(self) -> bool:
        return self.state in _TROUBLED

    @property
    def is_possible_reader(self) -> bool:
        """Tell whether it is a table that may use the traced column, and is not recorded as using it."""
        return self.gap is not None and self.column is None

    @property
    def urgency(self) -> tuple[int, str, str, str]:
        rank = 0 if self.has_failed_load else _RANKS.get(self.state, len(_RANKS))
        return rank, self.name, self.column or "", self.key


class Link(NamedTuple):
    kind: LinkKind = "direct"
    #: None if it was declared, or if the reader may not see the pipeline.
    pipeline: str | None = None
    node: str | None = None


def jobs_of(links: Collection[Link]) -> list[str]:
    with_node = {one.pipeline for one in links if one.node}
    named = (one for one in links if one.node or one.pipeline not in with_node)
    return sorted({" / ".join(dict.fromkeys(filter(None, (one.pipeline, one.node)))) for one in named} - {""})


@dataclass
class Side:
    """What lies in one direction. Items go by their ids."""

    #: From each item to those one step further from the start.
    links: dict[str, dict[str, set[Link]]] = field(default_factory=dict)
    #: What the `lineage` command lists, too. It has the start if a cycle leads back to it.
    depths: dict[str, int] = field(default_factory=dict)
    #: The last level that was read, if there may be more.
    stopped_at: int | None = None

    def beside(self, item: str) -> Iterable[str]:
        return self.links.get(item, ())

    def reached_directly(self, start: str) -> set[str]:
        """Return what takes its values from the start, or gives it values, with no join key or filter between."""

        def direct(near: str) -> Iterable[str]:
            links = self.links.get(near, {})
            return (far for far in links if any(one.kind != "indirect" for one in links[far]))

        return reach([start], direct)


@dataclass
class Lineage:
    start: str
    items: dict[str, Item]
    sides: dict[Direction, Side]
    troubles: list[DatasetTrouble] = field(default_factory=list)
    unsurveyed: int = 0


def mark_failed_loads(items: Iterable[Item], failed: dict[str, FailedLoad], allowed: Selection) -> None:
    for item in items:
        if load := failed.get(item.key):
            item.has_failed_load, item.failure = True, load if allowed.has_pipeline(load.pipeline_key) else None
            item.state = item.state if item.is_troubled else LOAD_FAILED
