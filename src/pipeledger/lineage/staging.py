"""Leads lineage through tables that were made and dropped, as if their sources fed their readers directly."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import case, exists, true

from pipeledger.store import tables
from pipeledger.store.views.dropped import is_gone

_Node = TypeVar("_Node", bound=Hashable)
_Row = TypeVar("_Row")


class Ends(NamedTuple):
    """What a query of edges needs, to be followed through such tables."""

    #: The condition for an edge that counts.
    counts: Any
    #: 1 if the dataset at its far end is gone.
    is_far_gone: Any


def ends_of(edges: Any) -> Ends:
    """Return them for a table of edges whose far end is joined to meta_datasets.

    Tomorrow's staging table expires the edges into today's, but what was made from today's still came that way.
    """
    edge, later, made = edges.c, edges.alias("later").c, tables.datasets.alias("made")
    leads_to_gone = exists().where(made.c.dataset_key == edge.downstream_key, is_gone(made)).correlate(edges)
    is_replaced = exists().where(
        later.downstream_key == edge.downstream_key,
        # In a CASE, these cannot lead a planner to the node's edges, which are many.
        case((later.node_key != edge.node_key, 0), (later.last_seen_at > edge.last_seen_at, 1), else_=0) == 1,
    )
    verdicts = (edge.is_current == true(), 1), (~leads_to_gone, 0), (is_replaced.correlate(edges), 0)
    return Ends(case(*verdicts, else_=1) == 1, case((is_gone(tables.datasets), 1), else_=0))


def paths_from(
    starts: Collection[_Node],
    edges_at: Callable[[Collection[_Node]], Iterable[tuple[_Node, _Row]]],
    gone_end: Callable[[_Row], _Node | None],
) -> Iterator[tuple[_Node, tuple[_Row, ...]]]:
    """Yield each start with the edges of each path to a neighbour. `gone_end` gives a far end that is gone."""
    paths: dict[_Node, list[tuple[_Node, tuple[_Row, ...]]]] = {start: [(start, ())] for start in starts}
    seen = {(start, start) for start in starts}
    while paths:
        arrivals, paths = paths, {}
        for near, row in edges_at(list(arrivals)):
            for start, path in arrivals[near]:
                if (far := gone_end(row)) is None:
                    yield start, (*path, row)
                elif (start, far) not in seen:
                    seen.add((start, far))
                    paths.setdefault(far, []).append((start, (*path, row)))
