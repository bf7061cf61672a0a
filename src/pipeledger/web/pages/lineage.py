from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from sqlalchemy.engine import Connection

from pipeledger.common.collector import gc_paused
from pipeledger.lineage.columns import columns_of
from pipeledger.lineage.graph import Direction
from pipeledger.reports.lineage import read_lineage
from pipeledger.reports.lineage_items import Item, Lineage, Link, jobs_of
from pipeledger.reports.profiles import dataset_profile, pipeline_profile
from pipeledger.web.drawing import graph
from pipeledger.web.drawing import lineage as drawing
from pipeledger.web.drawing.neighbourhood import EXPANSION, Neighbourhood, handle
from pipeledger.web.listing import ListParams, export
from pipeledger.web.pages.datasets import NO_SUCH_DATASET
from pipeledger.web.pages.lineage_start import start_page
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Context, RequestContext

router = APIRouter()
_EXPORTED = ("direction", "depth", "namespace", "name", "column", "state", "owner", "type", "jobs", "note")
_DEFAULT_DEPTH, _MAX_EXPANSIONS, _MAX_GAPS = 3, 24, 100


@dataclass(slots=True)
class _Row:
    direction: Direction
    depth: int
    id: str
    item: Item
    is_indirect: bool
    #: Those of the edges by which it is reached.
    jobs: str = ""

    @property
    def note(self) -> str:
        return ", ".join(filter(None, ("indirect" * self.is_indirect, self.item.gap)))

    @property
    def texts(self) -> tuple[str | None, ...]:
        return self.item.namespace, self.item.name, self.item.column, self.item.owner

    def __getattr__(self, name: str) -> Any:
        return getattr(self.item, name)


@router.get("/lineage")
@gc_paused()
def lineage(
    context: Context,
    listing: ListParams,
    dataset: str = "",
    pipeline: str = "",
    column: str = "",
    depth: Annotated[int, Query(ge=0, le=10)] = 0,
    side: Literal["", "upstream", "downstream"] = "",
    follow: Literal["", "direct"] = "",
    expand: Annotated[str, Query(max_length=1_000)] = "",
    kind: Literal["", "trouble", "pipelines", "datasets"] = "",
) -> Response:
    if not (dataset or pipeline):
        return start_page(context, listing, kind)

    def read(connection: Connection) -> tuple[Lineage, list[str]]:
        start = _start(connection, context, dataset, pipeline, column)
        found = read_lineage(connection, context.allowed, context.now, start, indirect=not follow)
        return found, columns_of(connection, dataset) if dataset else []

    found, columns = context.read(read)
    rows = _rows(found)
    near = [row for row in rows if row.depth <= depth] if depth else rows
    listed = [row for row in near if side in ("", row.direction)]
    if listing.search:
        listed = [row for row in listed if listing.matches(*row.texts)]
    gaps = [item for item in found.items.values() if item.gap]
    if listing.is_export:
        return export("lineage", _EXPORTED, _with_jobs(found, listed))
    expansions = list(filter(None, expand.split(".")))[:_MAX_EXPANSIONS]
    chosen = Neighbourhood(found, depth or _DEFAULT_DEPTH, expansions)
    shown = listing.page_of(listed, 25)
    # Jinja keeps its values until a garbage collection, so it is not given the whole lineage.
    return page(
        context,
        "lineage.html",
        stops=[(way, len(one.depths), one.stopped_at) for way, one in found.sides.items() if one.stopped_at],
        troubles=found.troubles,
        unsurveyed=found.unsurveyed,
        start=found.items[found.start],
        noun="column"
        if dataset and column
        else "item"
        if any(row.item.type == "pipeline" for row in rows)
        else "dataset",
        columns=columns,
        depth=depth,
        levels=depth or _DEFAULT_DEPTH,
        follow=follow,
        listing=listing,
        page=replace(shown, rows=_with_jobs(found, list(shown.rows))),
        counts={way: sum(row.direction == way for row in near) for way in found.sides},
        deeper=len(rows) - len(near),
        gaps=gaps[:_MAX_GAPS],
        gap_count=len(gaps),
        undrawn=_undrawn(found, chosen),
        causes=_causes(found, chosen),
        picture=drawing.draw(found, chosen) if graph.is_installed() else None,
        box_size=(drawing.WIDTH, drawing.HEIGHT),
        expansions=expansions,
        expansion_size=EXPANSION,
        can_expand=len(expansions) < _MAX_EXPANSIONS,
    )


def _start(connection: Connection, context: RequestContext, dataset: str, pipeline: str, column: str) -> Item:
    if dataset:
        if (found := dataset_profile(connection, context.allowed, dataset)) is None:
            raise HTTPException(404, NO_SUCH_DATASET)
        return Item("dataset", found.key, found.home, found.name, found.owner, column or None)
    if (found := pipeline_profile(connection, context.allowed.only(pipeline))) is None:
        raise HTTPException(404, "There is no such pipeline.")
    return Item("pipeline", found.key, found.home, found.name, found.owner, state="WAITING")


def _rows(found: Lineage) -> list[_Row]:
    """Return what is recorded before what is only possible. Of each, trouble comes first, and then the nearest."""
    rows = []
    for direction, side in found.sides.items():
        direct = side.reached_directly(found.start) if found.items[found.start].column else side.depths
        rows += [_Row(direction, at, one, found.items[one], one not in direct) for one, at in side.depths.items()]

    def order(row: _Row) -> tuple[object, ...]:
        return row.item.is_possible_reader, not row.item.is_cause, not row.item.is_troubled, row.depth, row.item.urgency

    return sorted(rows, key=order)


def _with_jobs(found: Lineage, rows: list[_Row]) -> list[_Row]:
    links: dict[tuple[str, str], set[Link]] = {(row.direction, row.id): set() for row in rows}
    for direction, side in found.sides.items():
        for beside in side.links.values():
            for far, own in beside.items():
                if (direction, far) in links:
                    links[direction, far] |= own
    return [replace(row, jobs=", ".join(jobs_of(links[row.direction, row.id]))) for row in rows]


def _undrawn(found: Lineage, chosen: Neighbourhood) -> list[tuple[Direction, int, int]]:
    """Return how many items of each side are not drawn, and how many of those are in trouble."""
    left_out = {way: side.depths.keys() - chosen.drawn.keys() for way, side in found.sides.items()}
    return [(way, len(ids), len(ids & chosen.troubled[way].keys())) for way, ids in left_out.items() if ids]


def _causes(found: Lineage, chosen: Neighbourhood) -> list[tuple[Item, int, str | None]]:
    """Return the likely causes of trouble, each with its distance, and its box's handle if it is drawn."""
    distances = {found.start: 0} if found.items[found.start].has_failed_load else {}
    distances |= {one: at for one, at in chosen.troubled["upstream"].items() if found.items[one].is_cause}
    distances = distances or chosen.troubled["upstream"]
    return [(found.items[one], at, handle(one) if one in chosen.drawn else None) for one, at in distances.items()]
