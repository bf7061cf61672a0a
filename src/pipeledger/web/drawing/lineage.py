"""Works out the picture of a lineage: its boxes, and its arrows with their jobs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from pipeledger.lineage.graph import Direction
from pipeledger.model.events import ALL_COLUMNS
from pipeledger.model.formatting import counted, listed
from pipeledger.reports.lineage_items import Item, Lineage, Link, jobs_of
from pipeledger.rules.incidents.model import PIPELINE
from pipeledger.web.drawing.graph import Edge, GraphLayout, lay_out
from pipeledger.web.drawing.labels import distinct_labels, distinguishing, split_name, wrapped
from pipeledger.web.drawing.neighbourhood import Neighbourhood, edge_of, expansion, handle

WIDTH, HEIGHT = 216, 80
#: Between two columns an arrow bends, and then runs level under its job's name.
_BEND, _LEVEL = 44, 104
_COLUMN, _MARGIN = WIDTH + _BEND + _LEVEL, 56
#: In characters.
_NAME_WIDTH, _CONTEXT_WIDTH, _JOB_WIDTH = 27, 34, 18
_MAX_PORTS, _PORT_GAP, _MAX_EDGES = 3, 20, 500
_KINDS = {"indirect": "Join or filter", "unknown": "No column lineage", "wait": "Awaited"}


@dataclass(frozen=True)
class Hidden:
    """A box's neighbours in one direction that are not drawn."""

    direction: Direction
    count: int
    has_trouble: bool
    #: What the address calls this side of the box.
    expansion: str


@dataclass(frozen=True)
class Box:
    handle: str
    item: Item
    is_start: bool
    x: float
    y: float
    #: Its schema, or whatever else tells it from its namesakes.
    context: str
    lines: list[str]
    hidden: list[Hidden]


@dataclass(frozen=True)
class Arrow:
    #: The handles of its boxes.
    source: str
    target: str
    path: str
    classes: str
    title: str


@dataclass(frozen=True)
class Caption:
    x: float
    y: float
    lines: list[str]
    title: str


@dataclass(frozen=True)
class Picture:
    boxes: list[Box]
    arrows: list[Arrow]
    captions: list[Caption]
    width: float
    height: float
    #: How many edges between the boxes are left out, and how many close a cycle.
    edges_left_out: int
    loops: int


def draw(lineage: Lineage, chosen: Neighbourhood) -> Picture:
    nodes, needed = list(chosen.drawn), set(filter(None, chosen.drawn.values()))
    links: dict[Edge, set[Link]] = {edge: set() for edge in chosen.skips}
    for direction, side in lineage.sides.items():
        for near in side.links.keys() & nodes:
            for far in side.links[near].keys() & nodes:
                links.setdefault(edge_of(direction, near, far), set()).update(side.links[near][far])
    edges = sorted(needed) + sorted(links.keys() - needed)[: max(0, _MAX_EDGES - len(needed))]
    layout = lay_out(nodes, edges)
    ys = [y for _, y in layout.places.values()] + [y for lane in layout.lanes.values() for y in lane]
    pen = _Pen(lineage, chosen, layout, links, _MARGIN + HEIGHT / 2 - min(ys))
    arrows, captions = pen.arrows(edges)
    width = max(column for column, _ in layout.places.values()) * _COLUMN + WIDTH + 2 * _MARGIN
    height = max(ys) - min(ys) + HEIGHT + 2 * _MARGIN
    return Picture(list(pen.boxes(nodes)), arrows, captions, width, height, len(links) - len(edges), len(layout.loops))


class _Pen:
    def __init__(
        self, lineage: Lineage, chosen: Neighbourhood, layout: GraphLayout, links: dict[Edge, set[Link]], top: float
    ) -> None:
        self._lineage, self._chosen, self._layout, self._links, self._top = lineage, chosen, layout, links, top

    def boxes(self, nodes: Sequence[str]) -> Iterator[Box]:
        items = {node: self._lineage.items[node] for node in nodes}
        names = {node: item.name if item.type == PIPELINE else split_name(item.name)[1] for node, item in items.items()}
        contexts = distinguishing(names, {node: _contexts(item) for node, item in items.items()}, _CONTEXT_WIDTH)
        short_names = distinct_labels(names.values(), 3 * _NAME_WIDTH - 9)
        for node in sorted(nodes, key=self._layout.places.__getitem__):
            labels = contexts[node], wrapped(short_names[names[node]], _NAME_WIDTH, 3)
            hidden = [
                Hidden(
                    way,
                    len(self._chosen.hidden(node, way)),
                    self._chosen.hides_trouble(node, way),
                    expansion(node, way),
                )
                for way in self._lineage.sides
            ]
            x, y = self._point(node)
            yield Box(handle(node), items[node], node == self._lineage.start, x, y - HEIGHT / 2, *labels, hidden)

    def arrows(self, edges: Sequence[Edge]) -> tuple[list[Arrow], list[Caption]]:
        """The arrows of one job meet before they reach a box, and share a caption."""
        jobs = {edge: self._caption(edge) for edge in edges}
        labels = distinct_labels(jobs.values(), 2 * _JOB_WIDTH - 6)
        short = distinct_labels(jobs.values(), _JOB_WIDTH)
        ports: dict[str, dict[tuple[str, bool], list[Edge]]] = defaultdict(lambda: defaultdict(list))
        arrows, captions = [], []
        for edge in sorted(edges, key=lambda edge: self._point(self._ends(edge)[0])[::-1]):
            if edge[0] == edge[1]:
                x, y = self._point(edge[0])
                x, y = x + WIDTH - 24, y - HEIGHT / 2
                arrows.append(self._arrow(edge, f"M{x:g} {y:g}c0 -22 -36 -22 -36 -1"))
                captions.append(Caption(x - 36, y - 3, [short[jobs[edge]]], arrows[-1].title))
            else:
                ports[self._ends(edge)[1]][jobs[edge], edge in self._layout.loops].append(edge)
        for node, own in ports.items():
            x, middle = self._point(node)
            groups = _merged(own, short if len(own) > 1 else labels)
            for number, (label, group) in enumerate(groups):
                y = middle + (number - (len(groups) - 1) / 2) * _PORT_GAP
                arrows += [self._arrow(edge, self._curve(edge, y)) for edge in group]
                title = listed(jobs_of(set().union(*(self._links[edge] for edge in group))), 10)
                captions += [Caption(x, y, wrapped(label, _JOB_WIDTH, 2), title or label)] if label else []
        return sorted(arrows, key=lambda arrow: "to-trouble" in arrow.classes), captions

    def _caption(self, edge: Edge) -> str:
        links, (source, target) = self._links[edge], (self._lineage.items[end] for end in edge)
        if edge in self._chosen.skips:
            return f"through {self._chosen.skips[edge]:,} more"
        if target.type == PIPELINE:
            return "waits" if source.type == PIPELINE else ""
        if source.type == PIPELINE:
            tasks = {one.node for one in links if one.node}
            return counted(len(tasks), "task") if len(tasks) > 1 else "".join(tasks)
        pipelines = {one.pipeline for one in links if one.pipeline}
        return counted(len(pipelines), "pipeline") if len(pipelines) > 1 else "".join(pipelines)

    def _arrow(self, edge: Edge, path: str) -> Arrow:
        kinds = {one.kind for one in self._links[edge]}
        kind = "skip" if edge in self._chosen.skips else "direct" if "direct" in kinds else min(kinds)
        is_loop = edge in self._layout.loops
        classes = [kind, "loop" * is_loop, "to-trouble" * (edge in self._chosen.carrying_trouble)]
        names = " → ".join(self._lineage.items[end].name for end in edge)
        notes = [names, "Closes a cycle" * is_loop, _KINDS.get(kind, ""), listed(jobs_of(self._links[edge]), 10)]
        source, target = map(handle, edge)
        return Arrow(source, target, path, " ".join(filter(None, classes)), "\n".join(filter(None, notes)))

    def _curve(self, edge: Edge, last_y: float) -> str:
        """Return the path from left to right, or the other way for an edge that points back."""
        is_loop = edge in self._layout.loops
        x, y = self._point(self._ends(edge)[0])
        ys = [y + _PORT_GAP * is_loop, *(lane + self._top for lane in self._layout.lanes[edge]), last_y]
        steps = [(x + WIDTH + _COLUMN * number, *pair) for number, pair in enumerate(pairwise(ys))]
        end, half = x + _COLUMN * len(steps), _BEND / 2
        if is_loop:
            bends = (f"H{x + _BEND:g}C{x + half:g} {b:g} {x + half:g} {a:g} {x:g} {a:g}" for x, a, b in steps[::-1])
            return f"M{end:g} {last_y:g}{''.join(bends)}"
        bends = (f"H{x:g}C{x + half:g} {a:g} {x + half:g} {b:g} {x + _BEND:g} {b:g}" for x, a, b in steps)
        return f"M{x + WIDTH:g} {y:g}{''.join(bends)}H{end - 1:g}"

    def _ends(self, edge: Edge) -> Edge:
        """Return its left box and its right one."""
        return (edge[1], edge[0]) if edge in self._layout.loops else edge

    def _point(self, node: str) -> tuple[float, float]:
        """Return the middle of a box's left side."""
        column, y = self._layout.places[node]
        return _MARGIN + column * _COLUMN, y + self._top


def _contexts(item: Item) -> list[str]:
    """Return what can stand above its name, the shortest first."""
    if item.type == PIPELINE:
        return ["Pipeline", f"Pipeline in {item.namespace}"]
    schema = split_name(item.name)[0]
    own = schema if len(schema) <= _CONTEXT_WIDTH else split_name(schema)[1]
    places = [schema, item.namespace, f"{item.namespace} {item.name}"]
    if item.column:
        column = "every column" if item.column == ALL_COLUMNS else item.column
        return [column, *(f"{column} in {place}" for place in places)]
    return [own, *places]


def _merged(ports: dict[tuple[str, bool], list[Edge]], labels: dict[str, str]) -> list[tuple[str, list[Edge]]]:
    """Return each caption with its edges. Those that do not fit share the last."""
    groups = [(labels[job], edges) for (job, _), edges in ports.items()]
    if len(groups) <= _MAX_PORTS:
        return groups
    rest = groups[_MAX_PORTS - 1 :]
    return [*groups[: _MAX_PORTS - 1], (f"{len(rest):,} more jobs", [edge for _, edges in rest for edge in edges])]
