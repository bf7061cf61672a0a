"""All that lies upstream and downstream of a dataset, a column or a pipeline, as one reader may see it."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.lineage.column_gaps import column_gaps
from pipeledger.lineage.columns import Place, walk_columns
from pipeledger.lineage.graph import DIRECTIONS, Direction, Edge, walk
from pipeledger.lineage.pipelines import ends_of_pipeline, load_waits
from pipeledger.model.results import LineageDataset
from pipeledger.monitoring.troubles import current_troubles
from pipeledger.reports.datasets import dataset_statuses, few_or_all
from pipeledger.reports.failed_loads import failed_loads
from pipeledger.reports.lineage_items import Item, Lineage, Link, LinkKind, Side, mark_failed_loads
from pipeledger.reports.pipelines import current_faults, pipeline_statuses
from pipeledger.reports.selection import Selection
from pipeledger.reports.troubles import visible
from pipeledger.rules.incidents.model import PIPELINE, Finding
from pipeledger.rules.repair.order import reach
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in
from pipeledger.store.slas.dataset_refreshes import last_write_column

#: One filter reaches every column of every table below it, which no page could read in time.
_ENOUGH_COLUMNS = 2_000


def read_lineage(
    connection: Connection, allowed: Selection, now: datetime, start: Item, *, indirect: bool = True
) -> Lineage:
    reader, faults = _Reader(connection, allowed, start), current_faults(connection, now)
    if start.type == PIPELINE:
        reader.add_pipeline()
    elif start.column:
        reader.add_columns(indirect)
    else:
        for direction in DIRECTIONS:
            reader.add_datasets([start.key], direction, 0)
    if not start.column:
        reader.add_waits({one.pipeline_key or "" for one in faults if one.alert.subject_type == PIPELINE})
    _add_states(connection, reader.lineage, allowed, now, faults)
    return reader.lineage


class _Reader:
    def __init__(self, connection: Connection, allowed: Selection, start: Item) -> None:
        self._connection, self._allowed, self._start = connection, allowed, start
        start_id = _column_id((start.key, start.column.lower())) if start.column else start.key
        self.lineage = Lineage(start_id, {start_id: start}, {direction: Side() for direction in DIRECTIONS})

    def add_datasets(self, keys: Sequence[str], direction: Direction, level: int) -> None:
        found = walk(self._connection, keys, direction, None, self._allowed.has_dataset)
        self._add(found.datasets, direction, level)
        # A pipeline's own box stands for its edges.
        self._join((edge for edge in found.edges if edge.pipeline_key != self._start.key), direction)

    def add_pipeline(self) -> None:
        ends = ends_of_pipeline(self._connection, self._start.key)
        for direction, datasets in zip(DIRECTIONS, (ends.inputs, ends.outputs), strict=True):
            shown = [one for one in datasets if self._allowed.has_dataset(one.key)]
            self._add(shown, direction, 0)
            keys, far = {one.key for one in shown}, f"{direction}_key"
            self._join((edge for edge in ends.edges if getattr(edge, far) in keys), direction)
            self.add_datasets(sorted(keys), direction, 1)

    def add_columns(self, indirect: bool) -> None:
        items, may_see = self.lineage.items, self._allowed.has_dataset
        start = self._start.key, (self._start.column or "").lower()
        for direction, side in self.lineage.sides.items():
            found = walk_columns(
                self._connection, start, direction, indirect=indirect, may_see=may_see, enough=_ENOUGH_COLUMNS
            )
            side.stopped_at = found.stopped_at
            for one in found.columns:
                column = _column_id((one.key, one.column.lower()))
                items.setdefault(column, Item("dataset", one.key, one.namespace, one.name, one.owner, one.column))
                side.depths[column] = one.depth
            for step in found.steps:
                kind: LinkKind = "indirect" if step.kind == "indirect" else "direct"
                self._link(side, _column_id(step.near), _column_id(step.far), step.edge, kind)
            for place in found.untraced:
                items[_column_id(place)].gap = "untraced source"
            for gap in column_gaps(self._connection, start, found, direction, may_see=may_see):
                self._add([gap.dataset] if gap.edges else [], direction, 0)
                items[gap.dataset.key if gap.edges else _column_id(gap.place)].gap = "no column lineage"
                for edge in gap.edges:
                    self._link(side, _column_id(gap.place), gap.dataset.key, edge, "unknown")

    def add_waits(self, failing: set[str]) -> None:
        """Add the pipelines that a pipeline waits for or holds up, or else those that have failed a table's writer."""
        is_pipeline = self._start.type == PIPELINE
        if not (is_pipeline or failing):
            return
        above: dict[str, list[str]] = {}
        below: dict[str, list[str]] = {}
        for awaited, waiting in load_waits(self._connection):
            if self._allowed.has_pipeline(awaited) and self._allowed.has_pipeline(waiting):
                above.setdefault(waiting, []).append(awaited)
                below.setdefault(awaited, []).append(waiting)
        held = reach(failing & below.keys(), lambda key: below.get(key, ()))
        upstream, downstream = self.lineage.sides.values()
        keys = [self._start.key, *upstream.depths]
        if is_pipeline:
            self._add_waiting(upstream, self._start.key, above)
            self._add_waiting(downstream, self._start.key, below)
        to_failure = {key: [one for one in above.get(key, ()) if one in held] for key in held}
        dataset = tables.datasets.c.dataset_key
        writers = select(dataset, last_write_column("pipeline_key"))
        for key, writer in read_tuples_in(self._connection, writers, dataset, keys if held else ()):
            if to_failure.get(writer):
                upstream.links.setdefault(key, {}).setdefault(writer, set()).add(Link())
                self._add_waiting(upstream, writer, to_failure)

    def _add_waiting(self, side: Side, start: str, beside: dict[str, list[str]]) -> None:
        frontier, levels = [start], {start: 0}
        for near in frontier:
            self.lineage.items.setdefault(near, Item(PIPELINE, near, "", "", None, state="WAITING"))
            for far in beside.get(near, ()):
                side.links.setdefault(near, {}).setdefault(far, set()).add(Link("wait"))
                if far not in levels:
                    levels[far] = levels[near] + 1
                    frontier.append(far)
        if start == self._start.key:
            side.depths |= {key: level for key, level in levels.items() if level}

    def _add(self, datasets: Iterable[LineageDataset], direction: Direction, level: int) -> None:
        items, depths = self.lineage.items, self.lineage.sides[direction].depths
        for one in datasets:
            depths.setdefault(one.key, one.depth + level)
            if one.key not in items:
                items[one.key] = Item("dataset", one.key, one.namespace, one.name, one.owner)

    def _join(self, edges: Iterable[Edge], direction: Direction) -> None:
        side, step = self.lineage.sides[direction], 1 if direction == "downstream" else -1
        for edge in edges:
            near, far = (edge.upstream_key, edge.downstream_key)[::step]
            self._link(side, near, far, edge)

    def _link(self, side: Side, near: str, far: str, edge: Edge, kind: LinkKind = "direct") -> None:
        is_shown = self._allowed.has_pipeline(edge.pipeline_key)
        link = Link(kind, edge.pipeline_name, edge.node_name) if is_shown else Link(kind)
        side.links.setdefault(near, {}).setdefault(far, set()).add(link)


def _column_id(place: Place) -> str:
    return " ".join(place)


def _add_states(
    connection: Connection, lineage: Lineage, allowed: Selection, now: datetime, faults: list[Finding]
) -> None:
    datasets = [item for item in lineage.items.values() if item.type != PIPELINE]
    keys = {item.key for item in datasets}
    named = few_or_all(keys)
    surveyed = current_troubles(connection, now, named)
    lineage.troubles = visible(connection, (one for one in surveyed.found if one.key in keys), allowed)
    lineage.unsurveyed = min(surveyed.unsurveyed, len(keys))
    statuses = dataset_statuses(
        connection,
        allowed,
        now,
        named,
        with_gone=True,
        with_failed_loads=False,
        in_order=False,
        troubles=lineage.troubles,
        faults=faults,
    )
    known = {status.dataset_key: status for status in statuses}
    for item in (one for one in datasets if one.key in known):
        item.state, item.kind = known[item.key].state, known[item.key].kind
    mark_failed_loads(datasets, failed_loads(connection, faults), allowed)
    if pipelines := frozenset(item.key for item in lineage.items.values() if item.type == PIPELINE):
        pipeline = tables.pipelines.c
        names = select(pipeline.pipeline_key, pipeline.project, pipeline.pipeline_name)
        for key, project, name in read_tuples_in(connection, names, pipeline.pipeline_key, pipelines):
            lineage.items[key].namespace, lineage.items[key].name = project, name
        for one in pipeline_statuses(connection, Selection(pipeline_keys=pipelines), now, faults):
            lineage.items[one.key].state, lineage.items[one.key].owner = one.state, one.owner
