"""The view with a row for each project and environment."""

from typing import Any

from sqlalchemy import and_, case, func, or_, select

from pipeledger.store import tables
from pipeledger.store.views.dialects import days_ago, rounded_down
from pipeledger.store.views.parts import DAY, IS_LISTED, PIPELINE, in_last, ratio, sum_over


def exec_overview() -> Any:
    # What a retired pipeline cost has been spent all the same.
    windows = {f"{days}d": and_(IS_LISTED, in_last(days)) for days in (7, 30, 90)}

    def success_rate(window: Any, scale: int = 1) -> Any:
        return ratio(sum_over(window, DAY.successes) * scale, sum_over(window, DAY.runs))

    def cost(window: Any) -> Any:
        was_idle = and_(sum_over(window, DAY.runs).is_(None), func.sum(DAY.cost_usd).is_not(None))
        return case((was_idle, 0.0), else_=sum_over(window, DAY.cost_usd))

    week_before = and_(IS_LISTED, DAY.date.between(days_ago(13), days_ago(7)))
    is_recent = and_(DAY.pipeline_key == PIPELINE.pipeline_key, in_last(90))
    return (
        select(
            PIPELINE.project,
            PIPELINE.environment,
            *(func.coalesce(sum_over(days, DAY.runs), 0).label(f"runs_{name}") for name, days in windows.items()),
            *(success_rate(days).label(f"success_rate_{name}") for name, days in windows.items()),
            *(cost(in_last(days)).label(f"cost_{days}d") for days in (7, 30)),
            (success_rate(windows["7d"]) - success_rate(week_before)).label("trend_7d"),
            # Scaled before dividing: 0.29 * 100 falls just short of 29.
            rounded_down(success_rate(windows["7d"], 100)).label("reliability_score"),
        )
        .select_from(tables.pipelines.outerjoin(tables.daily_stats, is_recent))
        .where(or_(IS_LISTED, and_(in_last(30), DAY.cost_usd.is_not(None))))
        .group_by(PIPELINE.project, PIPELINE.environment)
    )


VIEWS = {"vw_exec_overview": exec_overview}
