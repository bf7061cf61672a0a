"""SQL expressions that several views share."""

from typing import Any

from sqlalchemy import and_, case, func, select

from pipeledger.model.declarations import CRITICALITIES
from pipeledger.store import tables
from pipeledger.store.tables.context import pipeline_context
from pipeledger.store.views.dialects import as_float, days_ago, hours_between, now

PIPELINE, DAY, SLA = tables.pipelines.c, tables.daily_stats.c, tables.sla_status.c
HEALTH, RUN, CONTEXT = tables.health.c, tables.runs.c, pipeline_context.c

IDENTITY = (PIPELINE.pipeline_key, PIPELINE.project, PIPELINE.environment, PIPELINE.pipeline_name)
IS_LISTED = PIPELINE.state != "retired"
#: Normalized, whatever its letter case and padding.
CRITICALITY = case(
    {word.lower(): word for word in CRITICALITIES},
    value=func.lower(func.ltrim(func.rtrim(CONTEXT.business_criticality))),
    else_=PIPELINE.business_criticality,
)
BUSINESS = (
    CRITICALITY.label("business_criticality"),
    func.coalesce(CONTEXT.business_owner, PIPELINE.business_owner).label("business_owner"),
    func.coalesce(CONTEXT.business_process, PIPELINE.business_process).label("business_process"),
)
OWNER = func.coalesce(PIPELINE.owner, RUN.owner).label("owner")
LAST_RUN_AT = func.coalesce(RUN.run_end_at, HEALTH.last_run_at)
_SECOND = 1 / 3_600


def with_context(source: Any) -> Any:
    names = ("project", "environment", "pipeline_name")
    return source.outerjoin(pipeline_context, and_(*(CONTEXT[name] == PIPELINE[name] for name in names)))


def with_latest_run(source: Any) -> Any:
    return source.outerjoin(tables.health, HEALTH.pipeline_key == PIPELINE.pipeline_key).outerjoin(
        tables.runs, RUN.run_id == HEALTH.latest_run_id
    )


def in_last(days: int) -> Any:
    """Match the last `days` UTC dates, including today."""
    return DAY.date.between(days_ago(days - 1), days_ago(0))


def sum_over(window: Any, column: Any) -> Any:
    return func.sum(case((window, column)))


def by_pipeline(days: int, **aggregates: Any) -> Any:
    """Aggregate the last days of daily stats. Health's own windows are not used, since they move only on a tick."""
    columns = (aggregate.label(name) for name, aggregate in aggregates.items())
    query = select(DAY.pipeline_key, *columns).where(in_last(days))
    return query.group_by(DAY.pipeline_key).subquery("recent")


def ratio(part: Any, whole: Any) -> Any:
    return as_float(part) / as_float(func.nullif(whole, 0))


def hours_since(moment: Any) -> Any:
    return hours_between(moment, now())


def is_overdue(due_at: Any) -> Any:
    """Match a due time that is at least a second ago, since SLAs are judged to the second."""
    return hours_since(due_at) >= _SECOND


def sla_state(status: Any) -> Any:
    """Return the SQL for a stored verdict's state as of now."""
    return case((status.state == "UNKNOWN", "UNKNOWN"), (is_overdue(status.due_at), "BREACHED"), else_=status.state)
