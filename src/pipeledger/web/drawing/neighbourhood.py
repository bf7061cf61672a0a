"""Chooses what to draw around one node, however many neighbours it has."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from pipeledger.web.drawing.graph import Edge

_MAX_BESIDE_START = 9
_MAX_BESIDE_OTHERS = 3
_MAX_PER_SIDE = 30


@dataclass
class Neighbourhood:
    nodes: list[str]
    edges: set[Edge] = field(default_factory=set)
    #: For each "N more" box: the node that it is next to, whether it is upstream, and N.
    overflows: dict[str, tuple[str, bool, int]] = field(default_factory=dict)


def around(
    start: str, upstream: Iterable[Edge], downstream: Iterable[Edge], urgency: Callable[[str], Any]
) -> Neighbourhood:
    """Choose the nodes to draw, the most urgent first where not all fit. Edges are (from, to)."""
    chosen = Neighbourhood([start])
    for edges, is_upstream in ((set(upstream), True), (set(downstream), False)):
        beside = defaultdict(list)
        for source, target in edges:
            beside[target if is_upstream else source].append(source if is_upstream else target)
        frontier = [start]
        for node in frontier:
            new = sorted((other for other in beside[node] if other not in chosen.nodes), key=urgency)
            limit = _MAX_BESIDE_START if node == start else _MAX_BESIDE_OTHERS
            room = min(limit, max(0, _MAX_PER_SIDE - len(frontier)))
            # A "1 more" box would take as much room as the node that it hides.
            shown = new if len(new) <= room + 1 else new[:room]
            frontier += shown
            chosen.nodes += shown
            if hidden := len(new) - len(shown):
                overflow = f"{'above' if is_upstream else 'below'} {node}"
                chosen.overflows[overflow] = node, is_upstream, hidden
                chosen.edges.add((overflow, node) if is_upstream else (node, overflow))
        drawn = set(chosen.nodes)
        chosen.edges |= {edge for edge in edges if drawn.issuperset(edge)}
    return chosen
