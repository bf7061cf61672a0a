from functools import partial

from fastapi import APIRouter, Response

from pipeledger.reports.datasets import dataset_statuses
from pipeledger.reports.pipelines import pipeline_statuses
from pipeledger.web.listing import ListParams
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Context

router = APIRouter()


@router.get("/search")
def search(context: Context, listing: ListParams) -> Response:
    pipelines = context.read(partial(pipeline_statuses, within=context.within, now=context.now))
    datasets = context.read(partial(dataset_statuses, within=context.within, now=context.now))
    return page(
        context,
        "search.html",
        listing=listing,
        pipelines=[row for row in pipelines if listing.matches(row.pipeline_name, row.owner, row.error_summary)],
        datasets=[row for row in datasets if listing.matches(row.dataset_name, row.namespace, row.owner)],
    )
