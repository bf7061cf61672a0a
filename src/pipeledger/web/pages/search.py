from fastapi import APIRouter, Response

from pipeledger.common.collector import gc_paused
from pipeledger.model.search import folded
from pipeledger.web.found import find_datasets, find_pipelines, owner_choices
from pipeledger.web.listing import ListParams
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Context

router = APIRouter()


@router.get("/search")
@gc_paused()
def search(context: Context, listing: ListParams) -> Response:
    (_, pipelines), datasets = find_pipelines(context, listing), find_datasets(context, listing)
    ending = f".{folded(listing.search)}"

    def is_loose(name: str) -> bool:
        return not f".{folded(name)}".endswith(ending)

    # What has exactly this name comes first, however many in trouble have it as a part of theirs.
    return page(
        context,
        "search.html",
        listing=listing,
        pipelines=sorted(pipelines, key=lambda row: is_loose(row.pipeline_name)),
        datasets=sorted(datasets, key=lambda row: is_loose(row.dataset_name)),
        owners=[owner for owner in owner_choices(context) if listing.matches(owner)],
    )
