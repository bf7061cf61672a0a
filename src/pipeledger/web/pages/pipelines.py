from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from sqlalchemy.engine import Connection

from pipeledger.reports import runs, trends
from pipeledger.reports.alerts import AlertFilter, list_alerts
from pipeledger.reports.datasets import dataset_statuses, datasets_of_pipeline
from pipeledger.reports.owners import list_owners
from pipeledger.reports.pipelines import STATES, pipeline_statuses
from pipeledger.reports.profiles import Profile, pipeline_profile
from pipeledger.reports.selection import Selection
from pipeledger.reports.why import explain_within
from pipeledger.store.queues.provider_outbox import links_of
from pipeledger.store.records import Slice
from pipeledger.web.drawing import timeline
from pipeledger.web.listing import Listing, ListParams, export
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Context, RequestContext
from pipeledger.web.trend_charts import durations_chart

router = APIRouter()
_SORTABLE = ("pipeline_name", "last_run_at", "success_rate_7d", "runs_7d", "sla.due_at", "owner")
_EXPORTED = (
    *("project", "environment", "pipeline_name", "state", "owner", "layer", "business_criticality"),
    *("orchestrator", "last_run_at", "last_run_status", "error_summary", "runs_7d", "success_rate_7d"),
    *("sla.promise", "sla.state", "sla.due_at"),
)
_EXPORTED_RUNS = (
    *("pipeline_name", "native_run_id", "run_type", "status", "run_start_at", "run_end_at", "duration_ms"),
    *(
        "nodes_total",
        "nodes_failed",
        "rows_processed",
        "estimated_cost_usd",
        "error_summary",
        "partition",
        "period_end",
    ),
)
_HISTORY_ROWS, _CHARTED_RUNS, _MAX_ATTEMPTS, _MAX_ERRORS = 15, 60, 100, 5
NO_SUCH_PIPELINE = "There is no such pipeline, or it is not one that you may see."


@dataclass(frozen=True)
class RunChoice:
    """Which run a pipeline's page shows, and which it lists."""

    run: str = ""
    status: Literal["", "SUCCESS", "FAILURE"] = ""
    attempts_from: Annotated[int, Query(ge=0, le=10**9)] = 0


RunParams = Annotated[RunChoice, Depends()]


@router.get("/pipelines")
def pipelines(context: Context, listing: ListParams, state: str = "", layer: str = "") -> Response:
    everything = context.read(partial(pipeline_statuses, within=context.within, now=context.now))
    found = [
        row
        for row in everything
        if listing.matches(row.pipeline_name, row.owner, row.layer, row.orchestrator, row.error_summary)
        and layer in ("", row.layer)
    ]
    rows = listing.ordered([row for row in found if state in ("", row.state)], _SORTABLE)
    if listing.is_export:
        return export("pipelines", _EXPORTED, rows)
    counts = Counter(row.state for row in found)
    return page(
        context,
        "pipelines.html",
        listing=listing,
        page=listing.page_of(rows),
        is_empty=not everything,
        states={name: counts[name] for name in STATES if counts[name]},
        owners=context.read(partial(list_owners, within=replace(context.within, owner=None))),
        layers=sorted({row.layer for row in everything if row.layer}),
    )


@router.get("/pipelines/{key}")
def pipeline(context: Context, listing: ListParams, chosen: RunParams, key: str) -> Response:
    profile = context.read(partial(pipeline_profile, within=context.allowed.only(key)))
    if profile is None:
        raise HTTPException(404, NO_SUCH_PIPELINE)
    return pipeline_page(context, listing, profile, chosen, "pipeline.html")


def pipeline_page(
    context: RequestContext, listing: Listing, profile: Profile, chosen: RunChoice, template: str
) -> Response:
    allowed, key, run, status = context.allowed, profile.key, chosen.run, chosen.status
    within = allowed.only(key)

    def read_history(part: Slice, connection: Connection) -> list[runs.RunRecord]:
        return runs.with_written_partitions(connection, runs.list_runs(connection, within, part, status=status))

    history = listing.fetch(lambda part: context.read(partial(read_history, part)), _HISTORY_ROWS)
    if listing.is_export:
        return export("runs", _EXPORTED_RUNS, history.rows)

    def read(connection: Connection) -> dict[str, Any]:
        pipeline_status = next(iter(pipeline_statuses(connection, within, context.now)), None)
        recent = runs.list_runs(connection, within, Slice(_CHARTED_RUNS))
        days = trends.read_days(connection, within, context.now.date())
        shown = run or (pipeline_status and pipeline_status.last_run_id) or (recent and recent[0].run_id)
        reads, writes = datasets_of_pipeline(connection, key)
        return _run_details(connection, within, shown or "", chosen.attempts_from) | {
            "status": pipeline_status,
            "why": explain_within(connection, allowed, key, context.now),
            "month": trends.total(days),
            "alerts": list_alerts(connection, allowed, Slice(5), AlertFilter(is_open=True, subject_keys=(key,))),
            "durations": recent and durations_chart(recent[::-1], lambda row: context.here(run=row.run_id) + "#run"),
            "errors": runs.list_failures(connection, within, Slice(_MAX_ERRORS)),
            "reads": dataset_statuses(connection, allowed, context.now, reads),
            "writes": dataset_statuses(connection, allowed, context.now, writes),
        }

    values = context.read(read)
    if run and values["run"] is None:
        raise HTTPException(404, "This pipeline has no such run. It may be past its retention.")
    return page(context, template, profile=profile, history=history, **values)


def _run_details(connection: Connection, within: Selection, run_id: str, attempts_from: int) -> dict[str, Any]:
    run = runs.find_run(connection, within, run_id)
    if run is None:
        return {"run": None}
    attempts = runs.list_attempts(connection, run, Slice(_MAX_ATTEMPTS + 1, attempts_from))
    return {
        "run": run,
        "run_links": links_of(connection, run_id),
        "lanes": timeline.draw(run, attempts[:_MAX_ATTEMPTS]),
        "later_attempts": attempts_from + _MAX_ATTEMPTS if attempts[_MAX_ATTEMPTS:] else None,
        "run_errors": runs.list_failures(connection, within, Slice(_MAX_ERRORS), run_id=run_id),
    }
