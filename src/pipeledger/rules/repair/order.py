"""The cycles of a graph, and an order in which everything comes after what it depends on."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

_Key = TypeVar("_Key", bound=Hashable)


def components(keys: Iterable[_Key], above: Callable[[_Key], Iterable[_Key]]) -> list[list[_Key]]:
    """Return the strongly connected components of these keys and their ancestors, upstream first."""
    found: list[list[_Key]] = []
    # Tarjan's algorithm, with a stack of our own: a chain can be deeper than Python's.
    low: dict[_Key, float] = {}
    open_keys: list[_Key] = []
    path: list[tuple[_Key, int, Iterator[_Key]]] = []

    def enter(key: _Key) -> None:
        low[key] = len(open_keys)
        path.append((key, len(open_keys), iter(above(key))))
        open_keys.append(key)

    for root in keys:
        if root not in low:
            enter(root)
        while path:
            key, position, others = path[-1]
            for other in others:
                if other not in low:
                    enter(other)
                    break
                low[key] = min(low[key], low[other])
            else:
                path.pop()
                if low[key] == position:
                    found.append(open_keys[position:])
                    low.update(dict.fromkeys(found[-1], float("inf")))
                    del open_keys[position:]
                else:
                    low[path[-1][0]] = min(low[path[-1][0]], low[key])
    return found


def reach(keys: Iterable[_Key], neighbours: Callable[[_Key], Iterable[_Key]]) -> set[_Key]:
    """Return these keys and all that can be reached from them."""
    found = set(keys)
    frontier = list(found)
    while frontier:
        for other in neighbours(frontier.pop()):
            if other not in found:
                found.add(other)
                frontier.append(other)
    return found
