"""One pipeline's page, which is also the tab of a DAG in Airflow."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Response
from sqlalchemy.engine import Connection

from pipeledger.reports import runs, trends
from pipeledger.reports.alerts import AlertFilter, list_alerts
from pipeledger.reports.datasets import dataset_statuses
from pipeledger.reports.executions import find_execution, running_executions
from pipeledger.reports.partition_grids import pipeline_grid
from pipeledger.reports.pipelines import current_faults, pipeline_statuses
from pipeledger.reports.profiles import Profile, pipeline_profile
from pipeledger.reports.run_tasks import folded, list_tasks
from pipeledger.reports.selection import Selection
from pipeledger.reports.why_states import State, explain_state
from pipeledger.reports.writes import datasets_of_pipeline
from pipeledger.store.records import Slice
from pipeledger.web.drawing.partitions import laid_out
from pipeledger.web.listing import export
from pipeledger.web.pages.runs import run_page, timeline_of
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Context, RequestContext
from pipeledger.web.sections import SectionParams, Sections
from pipeledger.web.trend_charts import durations_chart

router = APIRouter()
NO_SUCH_PIPELINE = "There is no such pipeline, or it is not one that you may see."
_EXPORTED_RUNS = (
    *("pipeline_name", "native_run_id", "run_type", "status", "run_start_at", "run_end_at", "duration_ms"),
    *("nodes_total", "nodes_failed", "rows_processed", "estimated_cost_usd", "error_summary"),
    *("partition", "period_end", "project", "environment", "run_id"),
)
_HISTORY_ROWS, _CHARTED_RUNS, _FIRST_TASKS, _FIRST_ROWS, _FIRST_DATASETS = 15, 60, 8, 5, 10


@dataclass(frozen=True)
class RunChoice:
    """Which runs a pipeline's page lists, or the one whose page is shown in its place."""

    run: str = ""
    status: Literal["", "SUCCESS", "FAILURE"] = ""


RunParams = Annotated[RunChoice, Depends()]


@router.get("/pipelines/{key}")
def pipeline(context: Context, sections: SectionParams, chosen: RunParams, key: str) -> Response:
    profile = context.read(partial(pipeline_profile, within=context.allowed.only(key)))
    if profile is None:
        raise HTTPException(404, NO_SUCH_PIPELINE)
    return pipeline_page(context, sections, profile, chosen)


def pipeline_page(
    context: RequestContext, sections: Sections, profile: Profile, chosen: RunChoice, *, is_tab: bool = False
) -> Response:
    allowed, key, now = context.allowed, profile.key, context.now
    within, shared = allowed.only(key), {"tab_of": profile.name} if is_tab else {}
    if chosen.run:
        if (run := context.read(partial(find_execution, within=within, run_id=chosen.run))) is None:
            raise HTTPException(404, "This pipeline has no such run. It may be past its retention.")
        return run_page(context, sections, run, **shared)

    def read_history(connection: Connection, part: Slice) -> list[runs.RunRecord]:
        return runs.with_written_partitions(connection, runs.list_runs(connection, within, part, status=chosen.status))

    if sections.listing.is_export:
        everything = sections.listing.fetch(lambda part: context.read(partial(read_history, part=part)))
        return export("runs", _EXPORTED_RUNS, everything.rows)

    def address(run: runs.RunRecord) -> str:
        return (
            context.link("/dag", dag_id=profile.name, run=run.run_id) if is_tab else context.link(f"/runs/{run.run_id}")
        )

    def read(connection: Connection) -> dict[str, Any]:
        faults = current_faults(connection, now)
        status = next(iter(pipeline_statuses(connection, within, now, faults, with_idle=True)), None)
        recent = runs.list_runs(connection, within, Slice(_CHARTED_RUNS))
        last_run_id = (status.last_run_id if status else None) or (recent[0].run_id if recent else "")
        is_open = AlertFilter(is_open=True, subject_keys=(key,))
        inputs, outputs = map(set, datasets_of_pipeline(connection, key))
        datasets = dataset_statuses(connection, allowed, now, inputs | outputs, faults=faults)
        reads, writes = ([one for one in datasets if one.dataset_key in keys] for keys in (inputs, outputs))
        return _last_run(connection, within, last_run_id, context) | {
            "status": status,
            "why": status and explain_state(connection, key, State(status.state, status.error_summary), allowed, now),
            "month": trends.total(trends.read_days(connection, within, now.date())),
            **laid_out(pipeline_grid(connection, allowed, profile, now, sections.since), sections),
            "running": sections.page_of("running", running_executions(connection, within), _FIRST_ROWS),
            "history": sections.fetch("", partial(read_history, connection), _HISTORY_ROWS),
            "alerts": sections.fetch("alerts", partial(list_alerts, connection, allowed, wanted=is_open), _FIRST_ROWS),
            "durations": recent and durations_chart(recent[::-1], address),
            "errors": sections.fetch("errors", partial(runs.list_failures, connection, within), _FIRST_ROWS),
            "reads": sections.page_of("reads", reads, _FIRST_DATASETS),
            "writes": sections.page_of("writes", writes, _FIRST_DATASETS),
        }

    return page(context, "pipeline.html", profile=profile, sections=sections, **context.read(read), **shared)


def _last_run(connection: Connection, within: Selection, run_id: str, context: RequestContext) -> dict[str, Any]:
    if not run_id or (run := find_execution(connection, within, run_id)) is None:
        return {"run": None}
    everything = list_tasks(connection, run)
    shown = folded(everything)[:_FIRST_TASKS]
    counts = {"task_count": len(everything), "tasks_left_out": len(everything) - sum(one.instances for one in shown)}
    return timeline_of(connection, run, shown, context.now) | counts
