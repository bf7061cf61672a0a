"""The charts that the pages show, from the reports' records."""

from collections.abc import Callable, Sequence

from pipeledger.model.formatting import counted, elapsed, minute, number, percent
from pipeledger.reports.datasets import Load
from pipeledger.reports.runs import RunRecord
from pipeledger.reports.trends import DayTotals
from pipeledger.web.drawing.charts import Chart, Slot, draw, fine_steps, time_steps
from pipeledger.web.filters import compact, day, money, tone, word


def compliance_chart(days: Sequence[DayTotals]) -> Chart:
    slots = [
        Slot(
            day(one.date),
            f"{day(one.date)}: {one.slas_met:,} of {counted(one.slas, 'SLA')} kept",
            point=(100 * one.slas_met / one.slas, "good" if one.slas_met == one.slas else "warn") if one.slas else None,
        )
        for one in days
    ]
    return draw(slots, lambda value: f"{value:g}%", from_zero=False, up_to=100)


def runs_chart(days: Sequence[DayTotals]) -> Chart:
    def slot(one: DayTotals) -> Slot:
        failures = one.runs - one.successes
        spans = ((failures, one.runs, "good"),) * bool(one.successes) + ((0, failures, "bad"),) * bool(failures)
        rate = f", {percent(one.successes / one.runs, 1)} succeeded" if one.runs else ""
        return Slot(day(one.date), f"{day(one.date)}: {counted(one.runs, 'run')}{rate}", spans)

    return draw([slot(one) for one in days], compact)


def cost_chart(days: Sequence[DayTotals]) -> Chart:
    """With no cost known, run time stands in for it."""
    is_priced = any(one.cost is not None for one in days)
    spell = money if is_priced else elapsed

    def slot(one: DayTotals) -> Slot:
        value = (one.cost if is_priced else one.duration_ms) or 0
        return Slot(day(one.date), f"{day(one.date)}: {spell(value)}", ((0, value, "accent"),) * bool(value))

    return draw([slot(one) for one in days], spell, fine_steps if is_priced else time_steps)


def durations_chart(runs: Sequence[RunRecord], link: Callable[[RunRecord], str]) -> Chart:
    slots = [
        Slot(
            day(run.run_end_at),
            f"{minute(run.run_end_at)} UTC: {word(run.status)}, {elapsed(run.duration_ms) or 'never started'}",
            ((0, run.duration_ms or 0, tone(run.status)),),
            link=link(run),
        )
        for run in runs
    ]
    return draw(slots, elapsed, time_steps)


def volume_chart(loads: Sequence[Load]) -> Chart:
    def slot(load: Load) -> Slot:
        title = f"{minute(load.observed_at)} UTC: {counted(load.row_count, 'row')}"
        point = (load.row_count, "bad" if load.is_anomaly else "accent")
        if load.expected_low is None or load.expected_high is None:
            return Slot(day(load.observed_at), title, point=point)
        title += f", expected {number(load.expected_low)} to {number(load.expected_high)}"
        # An early, very wide band is cut off, so that it does not flatten the line.
        band = (min(load.expected_low, ceiling), min(load.expected_high, ceiling), "band")
        return Slot(day(load.observed_at), title, (band,), point)

    ceiling = 2 * max(max(load.row_count, load.expected_low or 0) for load in loads)
    return draw([slot(load) for load in loads], compact)
