from functools import partial

from fastapi import APIRouter, Response

from pipeledger.reports.datasets import dataset_statuses
from pipeledger.reports.pipelines import pipeline_statuses
from pipeledger.web.listing import Listed
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Visiting

router = APIRouter()


@router.get("/search")
def search(visit: Visiting, listing: Listed) -> Response:
    pipelines = visit.read(partial(pipeline_statuses, within=visit.within, now=visit.now))
    datasets = visit.read(partial(dataset_statuses, within=visit.within, now=visit.now))
    return page(
        visit,
        "search.html",
        listing=listing,
        pipelines=[one for one in pipelines if listing.matches(one.pipeline_name, one.owner, one.error_summary)],
        datasets=[one for one in datasets if listing.matches(one.dataset_name, one.namespace, one.owner)],
    )
