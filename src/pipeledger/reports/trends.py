"""Daily totals, risk and cost, computed by the same rules as the views."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from sqlalchemy import case, func, select
from sqlalchemy.engine import Connection

from pipeledger.reports.selection import Selection
from pipeledger.store import tables
from pipeledger.store.records import Slice, read_records, select_for
from pipeledger.store.views import pipelines as views
from pipeledger.store.views.freshness import counts_as_met

DAYS = 30


@dataclass(frozen=True)
class DayTotals:
    date: date
    runs: int
    successes: int
    duration_ms: int
    cost: float | None
    #: How many SLAs applied, and how many of those were kept all day.
    slas: int
    slas_met: int


@dataclass(frozen=True)
class Period:
    runs: int
    success_rate: float | None
    mean_duration_ms: float | None
    cost: float | None
    compliance_rate: float | None


@dataclass(frozen=True)
class RiskScore:
    pipeline_key: str
    pipeline_name: str
    business_criticality: str | None
    failure_rate_30d: float | None
    risk_score: float
    risk_level: str


@dataclass(frozen=True)
class PipelineCost:
    pipeline_key: str
    pipeline_name: str
    cost_30d: float | None
    runtime_hours_30d: float
    cost_trend: float | None


def read_days(connection: Connection, within: Selection, today: date) -> list[DayTotals]:
    """Return each of the last DAYS days, oldest first."""
    dates = [today - timedelta(days=back) for back in reversed(range(DAYS))]
    day, sla = tables.daily_stats.c, tables.sla_history.c
    runs = select(day.date, *map(func.sum, (day.runs, day.successes, day.total_duration_ms, day.cost_usd))).where(
        *within.conditions(tables.daily_stats), _is_not_retired(day.pipeline_key)
    )
    slas = select(sla.date, func.count(), func.sum(case((counts_as_met(sla), 1), else_=0))).where(
        *within.conditions(tables.sla_history, "subject_key"), _is_not_retired(sla.subject_key)
    )

    def by_date(query: Any, column: Any) -> dict[date, Any]:
        grouped = query.where(column.between(dates[0], today)).group_by(column)
        return {row[0]: row[1:] for row in connection.execute(grouped)}

    ran, judged = by_date(runs, day.date), by_date(slas, sla.date)
    days = []
    for on in dates:
        (count, successes, duration, cost), (applied, met) = (ran.get(on, (0, 0, 0, None)), judged.get(on, (0, 0)))
        days.append(DayTotals(on, int(count), int(successes), int(duration), cost, int(applied), int(met)))
    return days


def total(days: list[DayTotals]) -> Period:
    runs, slas = sum(day.runs for day in days), sum(day.slas for day in days)
    costs = [day.cost for day in days if day.cost is not None]
    return Period(
        runs,
        sum(day.successes for day in days) / runs if runs else None,
        sum(day.duration_ms for day in days) / runs if runs else None,
        sum(costs) if costs else None,
        sum(day.slas_met for day in days) / slas if slas else None,
    )


def riskiest(connection: Connection, within: Selection, part: Slice) -> list[RiskScore]:
    view = views.risk().where(*within.conditions(tables.pipelines)).subquery()
    query = select_for(RiskScore, view).order_by(view.c.risk_score.desc(), view.c.pipeline_name)
    return read_records(connection, RiskScore, query, part)


def costliest(connection: Connection, within: Selection, part: Slice) -> list[PipelineCost]:
    """Return pipelines by cost, highest first. With no cost known, the longest running come first."""
    view = views.cost_summary().where(*within.conditions(tables.pipelines)).subquery()
    order = (func.coalesce(view.c.cost_30d, 0).desc(), view.c.runtime_hours_30d.desc(), view.c.pipeline_name)
    return read_records(connection, PipelineCost, select_for(PipelineCost, view).order_by(*order), part)


def _is_not_retired(key: Any) -> Any:
    pipeline, dataset = tables.pipelines.c, tables.datasets.c
    retired = select(pipeline.pipeline_key).where(pipeline.state == "retired")
    return key.not_in(retired.union_all(select(dataset.dataset_key).where(dataset.state == "retired")))
