from collections import Counter
from functools import partial
from typing import Any

from fastapi import APIRouter, HTTPException, Response
from sqlalchemy.engine import Connection

from pipeledger.model.search import alphabetical
from pipeledger.monitoring.troubles import current_troubles
from pipeledger.reports import datasets as reports
from pipeledger.reports.alerts import AlertFilter, list_alerts
from pipeledger.reports.anomalies import list_anomalies
from pipeledger.reports.profiles import dataset_profile
from pipeledger.reports.selection import Selection
from pipeledger.reports.trends import read_days, total
from pipeledger.reports.troubles import visible
from pipeledger.reports.why import explain_within
from pipeledger.store.records import Slice
from pipeledger.web.found import find_datasets, owner_choices
from pipeledger.web.listing import ListParams, export
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Context
from pipeledger.web.trend_charts import volume_chart

router = APIRouter()
EXPORTED = ("environment", "namespace", "dataset_name", "state", "kind", "owner", "updated_at", "sla", "due_at")
NO_SUCH_DATASET = "There is no such dataset, or it is not one that you may see."
_SORTABLE = ("dataset_name", "namespace", "updated_at", "due_at", "owner")
_EXPORTED_WRITES = ("observed_at", "kind", "pipeline_name", "node_name", "partition", "row_count", "byte_count")
_WRITE_ROWS, _MAX_SERIES, _CHARTED_LOADS = 10, 3, 90


@router.get("/datasets")
def datasets(context: Context, listing: ListParams, state: str = "", namespace: str = "") -> Response:
    everything, matching = find_datasets(context, listing)
    found = [row for row in matching if namespace in ("", row.namespace)]
    rows = listing.ordered([row for row in found if state in ("", row.state)], _SORTABLE)
    if listing.is_export:
        return export("datasets", EXPORTED, rows)
    counts = Counter(row.state for row in found)
    return page(
        context,
        "datasets.html",
        listing=listing,
        page=listing.page_of(rows),
        is_empty=not (everything or context.owner),
        states={name: counts[name] for name in reports.DATASET_STATES if counts[name]},
        namespaces=sorted({row.namespace for row in everything}, key=alphabetical),
        owners=owner_choices(context),
        has_environments=len({row.environment for row in everything}) > 1,
    )


@router.get("/datasets/{key}")
def dataset(context: Context, listing: ListParams, key: str) -> Response:
    allowed = context.allowed
    profile = context.read(partial(dataset_profile, within=allowed, key=key))
    if profile is None:
        raise HTTPException(404, NO_SUCH_DATASET)
    writes = listing.fetch(
        lambda part: context.read(partial(reports.list_writes, within=allowed, key=key, part=part)), _WRITE_ROWS
    )
    if listing.is_export:
        return export("writes", _EXPORTED_WRITES, writes.rows)

    def read(connection: Connection) -> dict[str, Any]:
        loads = reports.list_loads(connection, key, Slice(_MAX_SERIES * _CHARTED_LOADS))
        series = [
            [load for load in loads if load.series_key == series_key][-_CHARTED_LOADS:]
            for series_key in list(dict.fromkeys(load.series_key for load in reversed(loads)))[:_MAX_SERIES]
        ]
        only_this = Selection(pipeline_keys=frozenset(), dataset_keys=frozenset([key]))
        troubles = visible(connection, current_troubles(connection, context.now, {key}).found, allowed)
        statuses = reports.dataset_statuses(connection, allowed, context.now, [key], with_gone=True, troubles=troubles)
        return {
            "status": next(iter(statuses), None),
            "troubles": troubles,
            "month": total(read_days(connection, only_this, context.now.date())),
            "why": explain_within(connection, allowed, key, context.now),
            "alerts": list_alerts(connection, allowed, Slice(5), AlertFilter(is_open=True, subject_keys=(key,))),
            "anomalies": list_anomalies(connection, Selection(), Slice(5), dataset_key=key),
            "volumes": [(points[-1], volume_chart(points)) for points in series],
            "schemas": reports.schema_history(connection, key),
        }

    return page(context, "dataset.html", profile=profile, writes=writes, **context.read(read))
