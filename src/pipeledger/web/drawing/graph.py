"""Lays a small graph out from left to right. The same graph always gets the same layout."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean

BOX_WIDTH, BOX_HEIGHT = 196, 52
_COLUMN, _ROW, _LANE = BOX_WIDTH + 56, BOX_HEIGHT + 16, 14
_MARGIN_X, _MARGIN_Y = 56, 36
_PASSES = 4

Edge = tuple[str, str]
Point = tuple[float, float]


@dataclass(frozen=True)
class GraphLayout:
    #: The top left corner of each node's box.
    corners: dict[str, Point]
    #: The `d` of each edge's SVG path.
    paths: dict[Edge, str]
    #: The edges that close a cycle, and so point backwards.
    loops: set[Edge]
    width: float
    height: float


def lay_out(nodes: Sequence[str], edges: Collection[Edge]) -> GraphLayout:
    ordered = sorted(edges)
    loops = _loops(nodes, ordered)
    forward = [edge for edge in ordered if edge not in loops]
    ranks = _ranks(nodes, forward)
    # An edge that spans columns gets a lane of its own in each, so that it passes behind no box.
    chains: dict[Edge, list[Hashable]] = {}
    columns: list[list[Hashable]] = [[] for _ in range(max(ranks.values()) + 1)]
    for node in nodes:
        columns[ranks[node]].append(node)
    for source, target in forward:
        lanes = [(source, rank) for rank in range(ranks[source] + 1, ranks[target])]
        for lane in lanes:
            columns[lane[1]] += [lane] * (lane not in columns[lane[1]])
        chains[source, target] = [source, *lanes, target]
    middles = _middles(columns, [link for chain in chains.values() for link in pairwise(chain)])
    top = min(middles.values()) - BOX_HEIGHT / 2 - _MARGIN_Y
    points = {
        item: (_MARGIN_X + rank * _COLUMN, round(middles[item] - top))
        for rank, column in enumerate(columns)
        for item in column
    }
    paths = {edge: _curve([points[item] for item in chain]) for edge, chain in chains.items()}
    return GraphLayout(
        {node: (points[node][0], points[node][1] - BOX_HEIGHT / 2) for node in nodes},
        paths | {edge: _arch(points[edge[0]], points[edge[1]]) for edge in sorted(loops)},
        loops,
        2 * _MARGIN_X + (len(columns) - 1) * _COLUMN + BOX_WIDTH,
        max(y for _, y in points.values()) + BOX_HEIGHT / 2 + _MARGIN_Y,
    )


def _loops(nodes: Sequence[str], edges: Sequence[Edge]) -> set[Edge]:
    loops: set[Edge] = set()
    done: set[str] = set()

    def search(node: str, trail: set[str]) -> None:
        for edge in edges:
            if edge[0] == node and edge[1] in trail:
                loops.add(edge)
            elif edge[0] == node and edge[1] not in done:
                search(edge[1], trail | {edge[1]})
        done.add(node)

    targets = {target for _, target in edges}
    for node in sorted(nodes, key=targets.__contains__):
        if node not in done:
            search(node, {node})
    return loops


def _ranks(nodes: Sequence[str], edges: Sequence[Edge]) -> dict[str, int]:
    parents = {node: [source for source, target in edges if target == node] for node in nodes}
    ranks: dict[str, int] = {}
    for node in TopologicalSorter(parents).static_order():
        ranks[node] = max((ranks[parent] + 1 for parent in parents[node]), default=0)
    # A node with at least as many readers as parents goes right before its first reader, not at the far left.
    for node in reversed(list(ranks)):
        readers = [ranks[target] for source, target in edges if source == node]
        if len(readers) >= max(len(parents[node]), 1):
            ranks[node] = min(readers) - 1
    first = min(ranks.values())
    return {node: rank - first for node, rank in ranks.items()}


def _middles(columns: list[list[Hashable]], links: Iterable[tuple[Hashable, Hashable]]) -> dict[Hashable, float]:
    """Return each item's y. Pass back and forth over the columns, moving items towards their neighbours' mean."""
    before, after = defaultdict(list), defaultdict(list)
    for left, right in links:
        before[right].append(left)
        after[left].append(right)
    middles: dict[Hashable, float] = {}
    for column in columns:
        middles |= _spread(dict.fromkeys(column, 0.0))
    for neighbours, order in [(after, columns[::-1]), (before, columns)] * _PASSES:
        for column in order:
            wanted = {item: fmean(middles[other] for other in neighbours[item] or [item]) for item in column}
            middles |= _spread(wanted)
    return middles


def _spread(wanted: dict[Hashable, float]) -> dict[Hashable, float]:
    """Push apart what would overlap, and then move the column back to where it was on average."""
    placed, bottom = {}, float("-inf")
    for item in sorted(wanted, key=wanted.__getitem__):
        half = (_ROW if isinstance(item, str) else _LANE) / 2
        placed[item] = max(wanted[item], bottom + half)
        bottom = placed[item] + half
    drift = sum(placed[item] - wanted[item] for item in wanted) / max(len(wanted), 1)
    return {item: y - drift for item, y in placed.items()}


def _curve(points: Sequence[Point]) -> str:
    steps: list[str] = []
    for (left, y1), (x2, y2) in pairwise(points):
        x1 = left + BOX_WIDTH
        half = (x1 + x2) / 2
        steps.append(f"{'L' if steps else 'M'}{x1:g} {y1:g}C{half:g} {y1:g} {half:g} {y2:g} {x2 - 5:g} {y2:g}")
    return "".join(steps) + "h4"


def _arch(source: Point, target: Point) -> str:
    x1, x2 = source[0] + BOX_WIDTH * 0.65, target[0] + BOX_WIDTH * 0.35
    y1, y2 = source[1] - BOX_HEIGHT / 2, target[1] - BOX_HEIGHT / 2
    peak = min(y1, y2) - _MARGIN_Y
    return f"M{x1:g} {y1:g}C{x1:g} {peak:g} {x2:g} {peak:g} {x2:g} {y2 - 1:g}"
