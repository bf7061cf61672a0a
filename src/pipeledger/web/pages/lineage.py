from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from sqlalchemy.engine import Connection

from pipeledger.lineage.columns import columns_of, walk_columns
from pipeledger.lineage.graph import Direction, Edge, walk
from pipeledger.model.results import DatasetTrouble
from pipeledger.monitoring.troubles import current_troubles
from pipeledger.reports.datasets import DATASET_STATES, dataset_statuses
from pipeledger.reports.profiles import dataset_profile
from pipeledger.reports.troubles import visible
from pipeledger.web.drawing import graph
from pipeledger.web.drawing.neighbourhood import around
from pipeledger.web.listing import Listing, ListParams, export
from pipeledger.web.pages.datasets import NO_SUCH_DATASET
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Context, RequestContext

router = APIRouter()
_DIRECTIONS: tuple[Direction, ...] = ("upstream", "downstream")
_EXPORTED = ("direction", "depth", "namespace", "name", "column", "state", "owner")


@dataclass
class _Box:
    """A dataset, or one of its columns."""

    key: str
    namespace: str
    name: str
    column: str | None
    owner: str | None
    depth: int = 0
    direction: str = ""
    state: str = "UNWRITTEN"
    is_untraced: bool = False


@dataclass
class _Lineage:
    start: str
    boxes: dict[str, _Box]
    #: The jobs on each edge, by direction.
    jobs: dict[str, dict[graph.Edge, set[str]]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(set)))
    troubles: list[DatasetTrouble] = field(default_factory=list)
    unsurveyed: int = 0


@router.get("/lineage")
def lineage(
    context: Context,
    listing: ListParams,
    dataset: str = "",
    column: str = "",
    depth: Annotated[int, Query(ge=1, le=10)] = 3,
    side: Literal["", "upstream", "downstream"] = "",
) -> Response:
    if not dataset:
        return _dataset_picker(context, listing)
    allowed = context.allowed
    if (profile := context.read(partial(dataset_profile, within=allowed, key=dataset))) is None:
        raise HTTPException(404, NO_SUCH_DATASET)
    start = _Box(dataset, profile.home, profile.name, column or None, profile.owner)
    found = context.read(partial(_find, context=context, start=start, depth=depth))
    listed = [
        box
        for box in found.boxes.values()
        if box.depth and side in ("", box.direction) and listing.matches(box.name, box.column, box.owner)
    ]
    listed.sort(key=lambda box: (box.depth, DATASET_STATES.index(box.state), box.name))
    if listing.is_export:
        return export("lineage", _EXPORTED, listed)
    values = {"profile": profile, "listing": listing, "depth": depth, "column": column}
    columns = context.read(partial(columns_of, key=dataset))
    return page(context, "lineage.html", page=listing.page_of(listed, 25), columns=columns, **values, **_drawing(found))


def _dataset_picker(context: RequestContext, listing: Listing) -> Response:
    everything = context.read(partial(dataset_statuses, within=context.within, now=context.now))
    rows = [row for row in everything if listing.matches(row.dataset_name, row.namespace, row.owner)]
    return page(context, "lineage_start.html", listing=listing, page=listing.page_of(rows), is_empty=not everything)


def _find(connection: Connection, context: RequestContext, start: _Box, depth: int) -> _Lineage:
    allowed, place = context.allowed, (start.key, (start.column or "").lower())
    found = _Lineage(" ".join(place), {" ".join(place): start})

    def add_job(direction: str, ends: graph.Edge, edge: Edge) -> None:
        found.jobs[direction][ends].add((edge.job if allowed.has_pipeline(edge.pipeline_key) else None) or "")

    for direction in _DIRECTIONS:
        if start.column:
            columns = walk_columns(connection, place, direction, depth, may_see=allowed.has_dataset)
            for item in columns.columns:
                box = _Box(item.key, item.namespace, item.name, item.column, item.owner, item.depth, direction)
                found.boxes.setdefault(f"{item.key} {item.column.lower()}", box)
            for step in columns.steps:
                near, far = " ".join(step.near), " ".join(step.far)
                add_job(direction, (far, near) if direction == "upstream" else (near, far), step.edge)
            for untraced in columns.untraced:
                found.boxes[" ".join(untraced)].is_untraced = True
        else:
            datasets = walk(connection, [start.key], direction, depth, allowed.has_dataset)
            for other in datasets.datasets:
                box = _Box(other.key, other.namespace, other.name, None, other.owner, other.depth, direction)
                found.boxes.setdefault(f"{other.key} ", box)
            for edge in datasets.edges:
                add_job(direction, (f"{edge.upstream_key} ", f"{edge.downstream_key} "), edge)
    keys = {box.key for box in found.boxes.values()}
    surveyed = current_troubles(connection, context.now, keys)
    found.troubles, found.unsurveyed = visible(connection, surveyed.found, allowed), surveyed.unsurveyed
    statuses = dataset_statuses(connection, allowed, context.now, keys, with_gone=True, troubles=found.troubles)
    states = {status.dataset_key: status.state for status in statuses}
    for box in found.boxes.values():
        box.state = states.get(box.key, box.state)
    return found


def _drawing(found: _Lineage) -> dict[str, Any]:
    def urgency(node: str) -> tuple[int, str]:
        return DATASET_STATES.index(found.boxes[node].state), found.boxes[node].name

    near = around(found.start, found.jobs["upstream"], found.jobs["downstream"], urgency)
    jobs = {edge: sorted(filter(None, names)) for side in found.jobs.values() for edge, names in side.items()}
    return {
        "start": found.start,
        "boxes": found.boxes,
        "troubles": found.troubles,
        "unsurveyed": found.unsurveyed,
        "near": near,
        "jobs": jobs,
        "layout": graph.lay_out([*near.nodes, *near.overflows], near.edges),
        "box_size": (graph.BOX_WIDTH, graph.BOX_HEIGHT),
    }
