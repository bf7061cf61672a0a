"""Places a graph's nodes in columns from left to right, with fast-sugiyama. One graph always gets one layout."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

#: From one box to the next below it, and from one edge to the next where they pass between boxes.
_ROW, _LANE = 104, 14

Edge = tuple[str, str]


@dataclass(frozen=True)
class GraphLayout:
    #: Each node's column, and the y of its middle.
    places: dict[str, tuple[int, float]]
    #: For each edge between two nodes, from left to right: its y in each column that it passes through.
    lanes: dict[Edge, list[float]]
    #: The edges that close a cycle. They point to the left, or from a node to itself.
    loops: set[Edge]


def is_installed() -> bool:
    return find_spec("fast_sugiyama") is not None


def lay_out(nodes: Sequence[str], edges: Collection[Edge]) -> GraphLayout:
    """Lay out a connected graph. A cycle is cut where it returns to the earliest of `nodes`."""
    from fast_sugiyama import from_edges

    # The library aborts the whole process on an edge from a node to itself, so it is given no cycle at all.
    # It is given numbers, since it orders nodes by their hashes, and those of strings differ between processes.
    loops, numbers = _loops(nodes, edges), {node: number for number, node in enumerate(nodes)}
    forward = {edge: edge[::-1] if edge in loops else edge for edge in edges if edge[0] != edge[1]}
    if not forward:
        return GraphLayout({nodes[0]: (0, 0)}, {}, loops)
    [(positions, _, _, segments)] = from_edges(
        sorted({(numbers[left], numbers[right]) for left, right in forward.values()}),
        vertex_spacing=_ROW,
        dummy_vertices=True,
        dummy_size=_LANE,
        ranking_type="minimize",
        check_layout=False,
    )
    places = _places({int(number): point for number, point in positions}, len(nodes))
    following = {int(left): int(right) for left, right in segments or ()}
    lanes: dict[tuple[str, ...], list[float]] = {}
    for left, right in ((int(left), int(right)) for left, right in segments or () if int(left) < len(nodes)):
        passed = []
        while right >= len(nodes):
            passed.append(places[right][1])
            right = following[right]
        lanes[nodes[left], nodes[right]] = passed
    return GraphLayout(
        {node: places[numbers[node]] for node in nodes}, {edge: lanes[ends] for edge, ends in forward.items()}, loops
    )


def _loops(nodes: Sequence[str], edges: Collection[Edge]) -> set[Edge]:
    """Return the edges that lead back in a depth-first search."""
    targets = defaultdict(list)
    for source, target in sorted(edges):
        targets[source].append(target)
    loops, seen = set(), set()
    for root in (node for node in nodes if node not in seen):
        seen.add(root)
        trail = {root: iter(targets[root])}
        while trail:
            node = next(reversed(trail))
            if (following := next(trail[node], None)) is None:
                del trail[node]
            elif following in trail:
                loops.add((node, following))
            elif following not in seen:
                seen.add(following)
                trail[following] = iter(targets[following])
    return loops


def _places(points: dict[int, tuple[float, float]], boxes: int) -> dict[int, tuple[int, float]]:
    """Turn the library's rows into columns. Now and then it sets two items too close, so those are parted."""
    rows = defaultdict(list)
    for number, (x, y) in points.items():
        # The library lists the earliest node last, and that one matters most.
        rows[y].append((-x, number))
    places = {}
    for column, y in enumerate(sorted(rows, reverse=True)):
        bottom = float("-inf")
        for x, number in sorted(rows[y]):
            half = (_ROW if number < boxes else _LANE) / 2
            places[number] = column, max(round(x), bottom + half)
            bottom = places[number][1] + half
    return places
