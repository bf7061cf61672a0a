"""Chooses what to draw of a lineage of any size: the paths to trouble, the nearest items, and what was expanded."""

from collections.abc import Container, Iterable
from itertools import pairwise

from pipeledger.lineage.graph import Direction
from pipeledger.model.ids import stable_id
from pipeledger.reports.lineage_items import Lineage
from pipeledger.rules.repair.order import reach
from pipeledger.web.drawing.graph import Edge

#: How many neighbours one click adds.
EXPANSION = 10
_BESIDE_START, _BESIDE_OTHERS, _PER_SIDE, _POSSIBLE = 6, 3, 12, 4
_PATHS = {"upstream": 8, "downstream": 4}
#: A longer path keeps this many items at each end, and one edge stands for the rest.
_PATH_END = 12


def handle(item: str) -> str:
    """Return a short name for an item, to go in addresses."""
    return stable_id(item)[-10:]


def expansion(item: str, direction: Direction) -> str:
    return direction[0] + handle(item)


def edge_of(direction: Direction, near: str, far: str) -> Edge:
    return (far, near) if direction == "upstream" else (near, far)


class Neighbourhood:
    def __init__(self, lineage: Lineage, depth: int, expansions: Iterable[str] = ()) -> None:
        self._lineage = lineage
        self._paths = {direction: _Paths(lineage, direction) for direction in lineage.sides}
        #: By id, in the order of choosing: the edge that joins it to the rest.
        self.drawn: dict[str, Edge | None] = {lineage.start: None}
        #: What is in trouble, likely causes first, and how many steps away it is.
        self.troubled = {direction: paths.troubled for direction, paths in self._paths.items()}
        #: The edges by which trouble reaches the start, or spreads from it.
        self.carrying_trouble: set[Edge] = set()
        #: For an edge that stands for the middle of a long path, how many items it skips.
        self.skips: dict[Edge, int] = {}
        # Tables that only may use a column take no room from those that are recorded as using it.
        possible = {one for one, item in lineage.items.items() if item.is_possible_reader}
        recorded = lineage.items.keys() - possible
        for direction in lineage.sides:
            self._add_paths(direction, recorded)
            self._add_nearest(direction, depth, recorded, len(self.drawn) + _PER_SIDE)
        most = len(self.drawn) + _POSSIBLE
        self._add_paths("downstream", possible)
        self._add_nearest("downstream", depth, possible, most)
        # In the order of the clicks, so that each only adds to what the earlier ones drew.
        for wanted in expansions:
            for direction in (one for one in lineage.sides if wanted[:1] == one[0]):
                for near in [item for item in self.drawn if wanted == expansion(item, direction)]:
                    self._add_beside(direction, near, EXPANSION, lineage.items)
        self._hiding_trouble = {direction: paths.hiding_trouble(self.drawn) for direction, paths in self._paths.items()}

    def hidden(self, item: str, direction: Direction) -> list[str]:
        """Return an item's neighbours that are not drawn."""
        return [far for far in self._lineage.sides[direction].beside(item) if far not in self.drawn]

    def hides_trouble(self, item: str, direction: Direction) -> bool:
        return not self._hiding_trouble[direction].isdisjoint(self._lineage.sides[direction].beside(item))

    def _add_paths(self, direction: Direction, among: Container[str]) -> None:
        paths, room = self._paths[direction], _PATHS[direction]
        # Where all is well down to the start, what is late below it has another cause.
        is_carried = self.troubled["upstream"] or self._lineage.items[self._lineage.start].is_troubled
        for item in (one for one in paths.troubled if one in among):
            if item not in self.drawn and (room := room - 1) < 0:
                return
            path = [item]
            while path[-1] not in self.drawn:
                path.append(paths.before[path[-1]])
            path.reverse()
            if (skipped := len(path) - 2 * _PATH_END) > 1:
                self.skips[edge_of(direction, path[_PATH_END - 1], path[-_PATH_END])] = skipped
                del path[_PATH_END:-_PATH_END]
            edges = {far: edge_of(direction, near, far) for near, far in pairwise(path)}
            self.drawn |= edges
            self.carrying_trouble.update(edges.values() if is_carried else ())

    def _add_nearest(self, direction: Direction, depth: int, among: Container[str], most: int) -> None:
        start, side = self._lineage.start, self._lineage.sides[direction]
        frontier = [start]
        for near in frontier:
            if self._paths[direction].distances[near] < depth:
                room = _BESIDE_START if near == start else _BESIDE_OTHERS
                self._add_beside(direction, near, min(room, max(most - len(self.drawn), 0)), among)
                frontier += [far for far in self.drawn if far not in frontier and far in side.beside(near)]

    def _add_beside(self, direction: Direction, near: str, room: int, among: Container[str]) -> None:
        to_trouble, items = self._paths[direction].to_trouble, self._lineage.items
        new = [far for far in self.hidden(near, direction) if far in among]
        new.sort(key=lambda far: (items[far].is_possible_reader, far not in to_trouble, items[far].urgency))
        self.drawn |= {far: edge_of(direction, near, far) for far in new[:room]}


class _Paths:
    """A shortest path from the start to each item on one side."""

    def __init__(self, lineage: Lineage, direction: Direction) -> None:
        side, items, start = lineage.sides[direction], lineage.items, lineage.start
        self.before, self.distances = {start: start}, {start: 0}
        troubled = {one for one, item in items.items() if item.is_troubled} - {start}
        frontier = [start]
        for near in (one for one in frontier if one in side.links):
            # Of equal paths, one through trouble is taken. The ids keep the choice the same on every database.
            for _, far in sorted((far not in troubled, far) for far in side.beside(near) if far not in self.before):
                self.before[far], self.distances[far] = near, self.distances[near] + 1
                frontier.append(far)

        def importance(item: str) -> tuple[object, ...]:
            has_cause = direction == "upstream" and not troubled.isdisjoint(side.beside(item))
            rank, *name = items[item].urgency
            return not items[item].is_cause, has_cause, rank, self.distances[item], *name

        self.troubled = {item: self.distances[item] for item in sorted(troubled & self.before.keys(), key=importance)}
        self.to_trouble = reach(self.troubled, lambda item: [self.before[item]])

    def hiding_trouble(self, drawn: dict[str, Edge | None]) -> set[str]:
        """Return what is not drawn, and is in trouble or leads to such an item."""
        undrawn = self.troubled.keys() - drawn.keys()
        return reach(undrawn, lambda item: [] if self.before[item] in drawn else [self.before[item]])
