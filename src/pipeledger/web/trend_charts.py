"""The charts that the pages show, from the reports' records."""

from collections.abc import Callable, Sequence

from pipeledger.model.formatting import counted, elapsed, minute, money, percent
from pipeledger.reports.runs import RunRecord
from pipeledger.reports.trends import DayTotals
from pipeledger.reports.volumes import Load
from pipeledger.web.drawing.charts import Chart, Slot, draw, fine_steps, time_steps
from pipeledger.web.filters import compact, day, humanize, tone


def compliance_chart(days: Sequence[DayTotals]) -> Chart:
    def slot(totals: DayTotals) -> Slot:
        met, slas = totals.slas_met, totals.slas
        point = (100 * met / slas, "good" if met == slas else "warn") if slas else None
        early = f", {totals.slas_before_declared:,} of them declared later" if totals.slas_before_declared else ""
        title = f"{met:,} of {counted(slas, 'SLA')} kept{early}" if slas else "not measured"
        return Slot(day(totals.date), f"{day(totals.date)}: {title}", point=point)

    return draw([slot(totals) for totals in days], lambda value: f"{value:g}%", from_zero=False, up_to=100)


def runs_chart(days: Sequence[DayTotals]) -> Chart:
    def slot(totals: DayTotals) -> Slot:
        failures = totals.runs - totals.successes
        spans = ((failures, totals.runs, "good"),) * bool(totals.successes) + ((0, failures, "bad"),) * bool(failures)
        rate = f", {percent(totals.successes / totals.runs, 1)} succeeded" if totals.runs else ""
        return Slot(day(totals.date), f"{day(totals.date)}: {counted(totals.runs, 'run')}{rate}", spans)

    return draw([slot(totals) for totals in days], compact)


def cost_chart(days: Sequence[DayTotals]) -> Chart:
    """Chart each day's cost, or its run time if no cost is known."""
    is_priced = any(totals.cost is not None for totals in days)
    formatter = money if is_priced else elapsed

    def slot(totals: DayTotals) -> Slot:
        value = (totals.cost if is_priced else totals.duration_ms) or 0
        return Slot(day(totals.date), f"{day(totals.date)}: {formatter(value)}", ((0, value, "accent"),) * bool(value))

    return draw([slot(totals) for totals in days], formatter, fine_steps if is_priced else time_steps)


def durations_chart(runs: Sequence[RunRecord], link: Callable[[RunRecord], str]) -> Chart:
    def slot(run: RunRecord) -> Slot:
        title = f"{minute(run.run_end_at)} UTC: {humanize(run.status)}, {elapsed(run.duration_ms) or 'never started'}"
        return Slot(day(run.run_end_at), title, ((0, run.duration_ms or 0, tone(run.status)),), link=link(run))

    return draw([slot(run) for run in runs], elapsed, time_steps)


def volume_chart(loads: Sequence[Load]) -> Chart:
    def slot(load: Load) -> Slot:
        title = f"{minute(load.observed_at)} UTC: {counted(load.row_count, 'row')}"
        point = (load.row_count, "bad" if load.is_anomaly else "accent")
        if load.expected_low is None:
            return Slot(day(load.observed_at), title, point=point)
        # A very wide band, or one with no upper end, is cut off, so that it does not flatten the line.
        high = ceiling if load.expected_high is None else min(load.expected_high, ceiling)
        band = (min(load.expected_low, ceiling), high, "band")
        return Slot(day(load.observed_at), f"{title}, {load.expectation}", (band,), point)

    ceiling = 2 * max(max(load.row_count, load.expected_low or 0) for load in loads)
    return draw([slot(load) for load in loads], compact)
