"""Where a look at the lineage can start: what is in trouble, any pipeline and any dataset."""

from functools import partial

from fastapi import Response

from pipeledger.model.search import folded
from pipeledger.reports.datasets import dataset_homes
from pipeledger.reports.failed_loads import failed_loads
from pipeledger.reports.lineage_items import Item, mark_failed_loads
from pipeledger.web.found import find_datasets, find_pipelines
from pipeledger.web.listing import Listing
from pipeledger.web.rendering import page
from pipeledger.web.request_context import RequestContext


def start_page(context: RequestContext, listing: Listing, kind: str) -> Response:
    all_pipelines, found_pipelines = find_pipelines(context, listing)
    pipelines = [
        Item("pipeline", one.key, one.project, one.pipeline_name, one.owner, None, one.state, one.environment)
        for one in found_pipelines
    ]
    datasets = [
        Item(
            "dataset",
            one.dataset_key,
            one.namespace,
            one.dataset_name,
            one.owner,
            None,
            one.state,
            one.environment,
            one.kind,
        )
        for one in find_datasets(context, listing, with_failed_loads=False)
    ]
    failed = context.read(partial(failed_loads, faults=context.faults))
    mark_failed_loads(datasets, failed, context.allowed)
    found = {
        "trouble": sorted(
            (item for item in (*datasets, *pipelines) if item.is_troubled), key=lambda item: item.urgency
        ),
        "pipelines": sorted(pipelines, key=_by_name),
        "datasets": sorted(datasets, key=_by_name),
    }
    return page(
        context,
        "lineage_start.html",
        listing=listing,
        found=found,
        kind=kind,
        page=listing.page_of(found[kind]) if kind else None,
        has_datasets=bool(datasets or context.owner or context.read(partial(dataset_homes, within=context.within))),
        has_pipelines=bool(all_pipelines),
    )


def _by_name(item: Item) -> tuple[str, str]:
    return folded(item.name), item.key
