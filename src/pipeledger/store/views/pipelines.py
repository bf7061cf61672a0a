"""The views with a row for each pipeline."""

from typing import Any

from sqlalchemy import Boolean, and_, case, false, func, null, or_, select, true, type_coerce

from pipeledger.store import tables
from pipeledger.store.views.dialects import as_float, days_ago, log10
from pipeledger.store.views.parts import (
    BUSINESS,
    CRITICALITY,
    DAY,
    HEALTH,
    IDENTITY,
    IS_LISTED,
    LAST_RUN_AT,
    OWNER,
    PIPELINE,
    RUN,
    SLA,
    by_pipeline,
    hours_since,
    in_last,
    ratio,
    sla_state,
    sum_over,
    with_context,
    with_latest_run,
)

_MS_PER_HOUR = 3_600_000
_HAS_FAILED = RUN.status == "FAILURE"
_IS_MET = sla_state(SLA).in_(["MET", "AT_RISK"])


def health_status() -> Any:
    week = by_pipeline(7, runs=func.sum(DAY.runs), successes=func.sum(DAY.successes))
    runs, has_sla = func.coalesce(week.c.runs, 0), SLA.pipeline_key.is_not(None)
    # Whole numbers are compared, so that exactly 9 in 10 is not under 0.9.
    rules = [
        (_HAS_FAILED, "RED", "Last run failed"),
        (week.c.successes * 10 < runs * 9, "RED", "Success rate under 90% in 7 days"),
        (and_(runs == 0, or_(~has_sla, ~_IS_MET)), "RED", "No run in 7 days"),
        (week.c.successes < runs, "AMBER", "A run failed in the last 7 days"),
        (sla_state(SLA) == "BREACHED", "AMBER", "SLA breached"),
        (and_(~has_sla, hours_since(LAST_RUN_AT) > 48), "AMBER", "No run in 48 hours"),
    ]
    return (
        select(
            *IDENTITY,
            runs.label("runs_7d"),
            ratio(week.c.successes, week.c.runs).label("success_rate_7d"),
            LAST_RUN_AT.label("last_run_at"),
            RUN.status.label("last_run_status"),
            hours_since(LAST_RUN_AT).label("hours_since_last_run"),
            case(*((rule, colour) for rule, colour, _ in rules), else_="GREEN").label("health_status"),
            case(*((rule, reason) for rule, _, reason in rules), else_="Healthy").label("health_reason"),
        )
        .select_from(
            with_latest_run(tables.pipelines)
            .outerjoin(week, week.c.pipeline_key == PIPELINE.pipeline_key)
            .outerjoin(tables.sla_status, SLA.pipeline_key == PIPELINE.pipeline_key)
        )
        .where(IS_LISTED, or_(HEALTH.pipeline_key.is_not(None), has_sla, PIPELINE.in_config == true()))
    )


def sla_status() -> Any:
    is_breached = sla_state(SLA) == "BREACHED"
    rag = case(
        (and_(CRITICALITY == "High", _HAS_FAILED), "RED"),
        (_IS_MET, "GREEN"),
        (and_(is_breached, hours_since(SLA.due_at) <= 1), "AMBER"),
        else_="RED",
    )
    source = tables.pipelines.join(tables.sla_status, SLA.pipeline_key == PIPELINE.pipeline_key)
    return (
        select(
            *IDENTITY,
            OWNER,
            *BUSINESS,
            SLA.freshness_sla,
            SLA.last_success_at,
            RUN.status.label("last_run_status"),
            type_coerce(case((_IS_MET, true()), (is_breached, false()), else_=null()), Boolean).label("sla_met"),
            case((is_breached, hours_since(SLA.due_at))).label("hours_overdue"),
            rag.label("sla_rag"),
            SLA.due_at,
            SLA.empty_load_at,
        )
        .select_from(with_context(with_latest_run(source)))
        .where(IS_LISTED)
    )


def current_issues() -> Any:
    failure, attempt = tables.failures.alias("candidate"), tables.nodes.alias("attempt")
    retry = tables.nodes.alias("retry")
    # A join, since Spark allows no subquery in a window.
    is_next_try = and_(
        retry.c.run_id == attempt.c.run_id,
        retry.c.node_name == attempt.c.node_name,
        func.coalesce(retry.c.map_key, "") == func.coalesce(attempt.c.map_key, ""),
        retry.c.attempt > attempt.c.attempt,
    )
    was_retried = retry.c.node_id.is_not(None)
    # The cause is the first failure that no retry followed.
    order = (case((was_retried, 1), else_=0), failure.c.timestamp, failure.c.failure_id)
    ranked = (
        select(failure, func.row_number().over(partition_by=failure.c.run_id, order_by=order).label("place"))
        .select_from(failure.outerjoin(attempt, attempt.c.node_id == failure.c.node_id).outerjoin(retry, is_next_try))
        .where(failure.c.run_id.in_(select(HEALTH.latest_run_id).correlate(None)))
        .subquery("ranked")
    )
    source = with_context(with_latest_run(tables.pipelines))
    return (
        select(
            *IDENTITY,
            *BUSINESS,
            RUN.run_end_at.label("last_run_at"),
            ranked.c.node_name.label("failed_node"),
            ranked.c.error_type,
            # The summary of a run with an open alert outlives its failures' retention.
            func.coalesce(ranked.c.error_message, RUN.error_summary).label("error_message"),
            case({"High": 1, "Medium": 2}, value=CRITICALITY, else_=3).label("priority_order"),
            RUN.run_id,
        )
        .select_from(source.outerjoin(ranked, and_(ranked.c.run_id == RUN.run_id, ranked.c.place == 1)))
        .where(IS_LISTED, _HAS_FAILED)
    )


def risk() -> Any:
    month = by_pipeline(
        30,
        runs=func.sum(DAY.runs),
        failures=func.sum(DAY.failures),
        hours=ratio(func.sum(DAY.total_duration_ms), _MS_PER_HOUR),
    )
    rate, hours = ratio(month.c.failures, month.c.runs), func.coalesce(month.c.hours, 0.0)
    weight = case({"High": 3, "Medium": 2}, value=CRITICALITY, else_=1)
    fails_often = month.c.failures * 10 >= month.c.runs
    level = case(
        (and_(fails_often, CRITICALITY == "High"), "CRITICAL"),
        (fails_often, "HIGH"),
        (month.c.failures * 20 >= month.c.runs, "MEDIUM"),
        else_="LOW",
    )
    source = with_context(with_latest_run(tables.pipelines))
    return (
        select(
            *IDENTITY,
            OWNER,
            *BUSINESS,
            func.coalesce(month.c.runs, 0).label("runs_30d"),
            rate.label("failure_rate_30d"),
            hours.label("runtime_hours_30d"),
            as_float(weight * (func.coalesce(rate, 0.0) * 100 + 5 * log10(hours + 1))).label("risk_score"),
            level.label("risk_level"),
        )
        .select_from(source.outerjoin(month, month.c.pipeline_key == PIPELINE.pipeline_key))
        .where(IS_LISTED, HEALTH.pipeline_key.is_not(None))
    )


def cost_summary() -> Any:
    source = func.nullif(DAY.cost_source, "none")
    month = by_pipeline(
        30,
        ms_7d=sum_over(in_last(7), DAY.total_duration_ms),
        ms_30d=func.sum(DAY.total_duration_ms),
        cost_7d=sum_over(in_last(7), DAY.cost_usd),
        cost_30d=func.sum(DAY.cost_usd),
        first_day=func.min(case((DAY.cost_usd.is_not(None), DAY.date))),
        first_source=func.min(source),
        last_source=func.max(source),
    )
    # With a cost in the month, a week with no run cost nothing. A week of unpriced runs is unknown.
    cost_7d = case((and_(month.c.ms_7d.is_(None), month.c.cost_30d.is_not(None)), 0.0), else_=month.c.cost_7d)
    # A younger pipeline would seem to grow, and so would one that runs once a month.
    earlier = tables.daily_stats.alias("earlier").c
    first_day = select(func.min(earlier.date)).where(earlier.pipeline_key == PIPELINE.pipeline_key).scalar_subquery()
    has_trend = and_(IS_LISTED, first_day <= days_ago(29), month.c.first_day < days_ago(6))
    with_health = tables.pipelines.join(tables.health, HEALTH.pipeline_key == PIPELINE.pipeline_key)
    return (
        select(
            *IDENTITY,
            ratio(func.coalesce(month.c.ms_7d, 0), _MS_PER_HOUR).label("runtime_hours_7d"),
            ratio(func.coalesce(month.c.ms_30d, 0), _MS_PER_HOUR).label("runtime_hours_30d"),
            cost_7d.label("cost_7d"),
            month.c.cost_30d,
            case(
                (month.c.first_source != month.c.last_source, "mixed"),
                else_=func.coalesce(month.c.first_source, "none"),
            ).label("cost_source"),
            case((has_trend, ratio(cost_7d * 30, month.c.cost_30d * 7) - 1)).label("cost_trend"),
        )
        .select_from(with_health.outerjoin(month, month.c.pipeline_key == PIPELINE.pipeline_key))
        .where(or_(IS_LISTED, month.c.cost_30d.is_not(None)))
    )


VIEWS = {
    "vw_pipeline_health_status": health_status,
    "vw_pipeline_sla_status": sla_status,
    "vw_exec_current_issues": current_issues,
    "vw_pipeline_risk": risk,
    "vw_cost_summary": cost_summary,
}
