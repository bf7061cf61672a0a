"""Daily totals, risk and cost, computed by the same rules as the views."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from sqlalchemy import case, func, select
from sqlalchemy.engine import Connection

from pipeledger.model.formatting import counted
from pipeledger.model.times import utc_now
from pipeledger.reports.compliance.reading import Limits, read_compliance
from pipeledger.reports.selection import Selection
from pipeledger.rules.slas.scores import window_until
from pipeledger.store import tables
from pipeledger.store.records import Slice, read_records, select_for
from pipeledger.store.views import pipelines as views

DAYS = 30
_MOST_AFRESH = 25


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
    #: How many of them had not been declared yet.
    slas_before_declared: int


@dataclass(frozen=True)
class Period:
    runs: int
    success_rate: float | None
    mean_duration_ms: float | None
    cost: float | None
    compliance_rate: float | None
    #: On how many days an SLA was measured, and on how many one was before its declaration.
    days_measured: int
    days_before_declared: int

    @property
    def measured(self) -> str:
        """Say what the compliance rate is of."""
        if not self.days_measured:
            return "no day measured yet"
        early = f", {self.days_before_declared} before the SLA was declared" if self.days_before_declared else ""
        return f"{counted(self.days_measured, 'day')} measured{early}"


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
    day, pipeline = tables.daily_stats.c, tables.pipelines.c
    figures: list[Any] = [day.runs, day.successes, day.total_duration_ms]
    if len(within.pipeline_keys or ()) != 1:
        # A retired pipeline's runs show on its own page alone. What it cost has been spent all the same.
        is_listed = day.pipeline_key.not_in(select(pipeline.pipeline_key).where(pipeline.state == "retired"))
        figures = [case((is_listed, column), else_=0) for column in figures]
    query = select(day.date, *map(func.sum, (*figures, day.cost_usd))).where(*within.conditions(tables.daily_stats))
    ran = {
        row[0]: row[1:] for row in connection.execute(query.where(day.date.between(dates[0], today)).group_by(day.date))
    }
    judged, days = _sla_days(connection, within, dates[0], today), []
    for place, on in enumerate(dates):
        count, successes, duration, cost = ran.get(on, (0, 0, 0, None))
        slas, early, missed = (sum(size for mask, size in masks.items() if mask >> place & 1) for masks in judged)
        days.append(DayTotals(on, int(count), int(successes), int(duration), cost, slas, slas - missed, early))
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
        sum(day.slas > 0 for day in days),
        sum(day.slas_before_declared > 0 for day in days),
    )


def cost_change(days: list[DayTotals]) -> float | None:
    """Compare the cost of the last seven whole days with the seven before, if costs were known before those too."""
    before, after = total(days[-15:-8]).cost, total(days[-8:-1]).cost
    is_old_enough = total(days[:-14]).cost is not None
    return after / before - 1 if is_old_enough and before and after is not None else None


def riskiest(connection: Connection, within: Selection, part: Slice) -> list[RiskScore]:
    view = views.risk().where(*within.conditions(tables.pipelines)).subquery()
    query = select_for(RiskScore, view).order_by(view.c.risk_score.desc(), view.c.pipeline_name)
    return read_records(connection, RiskScore, query, part)


def costliest(connection: Connection, within: Selection, part: Slice) -> list[PipelineCost]:
    """Return pipelines by cost, highest first. With no cost known, the longest running come first."""
    view = views.cost_summary().where(*within.conditions(tables.pipelines)).subquery()
    order = (func.coalesce(view.c.cost_30d, 0).desc(), view.c.runtime_hours_30d.desc(), view.c.pipeline_name)
    return read_records(connection, PipelineCost, select_for(PipelineCost, view).order_by(*order), part)


def _sla_days(connection: Connection, within: Selection, first: date, today: date) -> list[Counter[int]]:
    """Count the SLAs by their sets of days: those measured, those before the declaration, and those missed."""
    now = utc_now()
    window = window_until(first, today, now)
    counts = measured, early, missed = [Counter[int]() for _ in range(3)]
    for record in read_compliance(connection, within, window, now, Limits(_MOST_AFRESH)).records:
        score = record.score(window)
        measured[score.days] += record.subjects
        early[score.days_before_declared] += record.subjects
        missed[score.days_missed] += record.subjects
    return counts
