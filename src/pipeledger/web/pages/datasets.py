from collections import Counter
from functools import partial

from fastapi import APIRouter, Response

from pipeledger.common.collector import gc_paused
from pipeledger.model.search import alphabetical
from pipeledger.reports import datasets as reports
from pipeledger.web.found import find_datasets, owner_choices
from pipeledger.web.listing import ListParams, export
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Context

router = APIRouter()
EXPORTED = ("environment", "namespace", "dataset_name", "state", "kind", "owner", "updated_at", "sla", "due_at")
NO_SUCH_DATASET = "There is no such dataset, or it is not one that you may see."
_SORTABLE = ("dataset_name", "namespace", "updated_at", "due_at", "owner")


@router.get("/datasets")
@gc_paused()
def datasets(context: Context, listing: ListParams, state: str = "", namespace: str = "") -> Response:
    found = [row for row in find_datasets(context, listing) if namespace in ("", row.namespace)]
    rows = listing.ordered([row for row in found if state in ("", row.state)], _SORTABLE)
    if listing.is_export:
        return export("datasets", EXPORTED, rows)
    homes = context.read(partial(reports.dataset_homes, within=context.within))
    counts = Counter(row.state for row in found)
    return page(
        context,
        "datasets.html",
        listing=listing,
        page=listing.page_of(rows),
        is_empty=not (homes or context.owner),
        states={name: counts[name] for name in reports.DATASET_STATES if counts[name]},
        namespaces=sorted({namespace for namespace, _ in homes}, key=alphabetical),
        owners=owner_choices(context),
        has_environments=len({environment for _, environment in homes}) > 1,
    )
