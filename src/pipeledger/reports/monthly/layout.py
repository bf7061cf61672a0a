"""Puts a report into words and tables."""

import re
from collections.abc import Iterator, Sequence
from datetime import timedelta

from pipeledger.model.cutting import cut
from pipeledger.model.durations import format_duration
from pipeledger.model.formatting import counted, elapsed, minute, money, number, percent
from pipeledger.reports.monthly.document import Cell, Column, Document, Figure, Labels, Table, Text, cell, owners, team
from pipeledger.reports.monthly.model import (
    CostFigures,
    MonthlyReport,
    SlaFigures,
    SlaMiss,
    SlowingPipeline,
    TeamIncidents,
)

_OWNER = Column("Owner", is_long=True, is_optional=True)
_LATENESS = (Column("Misses", True, is_optional=True), Column("Late", True))
_COSTS = (Column("Runs", True, is_optional=True), Column("Run time", True), Column("Cost", True))
_SHARED = "What has several owners is under each, and counts once in the total."
#: An alert's way to its cause, if it is long enough to crowd out the error.
_LONG_WAY = re.compile(r", through \S+(?: → \S+)+(?=\. )")
_CAUSE_LENGTH, _PIPELINES_NAMED = 300, 3


def lay_out(report: MonthlyReport) -> Document:
    labels = Labels(report)
    tables = [*_slas(report, labels), _incidents(report), *_failures(report, labels), _slowing(report, labels)]
    scope = [f"{name} {value}" for name in ("owner", "project", "environment") if (value := getattr(report, name))]
    period = f"So far, to {minute(report.ends_at)}" if report.is_partial else f"As of {minute(report.generated_at)}"
    subtitle = f"{period} UTC{'. Only ' * bool(scope)}{', '.join(scope)}."
    title = f"Report for {report.starts_at:%B %Y}"
    return Document(title, subtitle, report.notes, list(_figures(report)), [*tables, *_costs(report, labels)])


def _figures(report: MonthlyReport) -> Iterator[Figure]:
    slas, incidents, cost = report.slas, report.incidents, report.cost
    if slas.slas:
        missed = f"{slas.slas_missed:,} of {slas.slas:,}"
        note = f"{counted(slas.misses, 'miss')}, {_length(slas.minutes_late - slas.excused_minutes) or '0m'} late"
        yield Figure("SLAs missed", missed, note, "bad" if slas.slas_missed else "")
        early = f", {slas.days_before_declared:,} before the SLA was declared" if slas.days_before_declared else ""
        note = f"of {counted(slas.days, 'SLA day')} measured{early}"
        yield Figure("Compliance", str(percent(slas.compliance_rate, 1)), note)
    else:
        yield Figure("SLAs missed", "-", "no SLA was measured")
    for label, minutes, count in (
        ("Time to acknowledge", incidents.median_minutes_to_acknowledge, incidents.acknowledged),
        ("Time to recover", incidents.median_minutes_to_recover, incidents.recovered),
    ):
        of = f"{count:,} of {counted(incidents.incidents, 'incident')}"
        note = "no incident" if not incidents.incidents else f"median, {of}" if count else f"{of} so far"
        yield Figure(label, _duration(minutes) or "-", note)
    queued = f", {money(cost.queued_cost_usd)} of it queued" if cost.queued_cost_usd else ""
    unpriced = ", with no rate or bill" if cost.runs and cost.cost_usd is None else ""
    yield Figure("Cost", money(cost.cost_usd) or "-", f"{counted(cost.runs, 'run')}{queued}{unpriced}")


def _table(
    report: MonthlyReport, name: str, words: Sequence[str], columns: Sequence[Column], rows: Sequence[Sequence[Cell]]
) -> Table:
    """`words` are its title, the noun for a row, and its summary with rows and without."""
    title, noun, summary, if_empty = words
    return Table(name, title, summary if rows else if_empty, columns, rows, noun, report.left_out.get(name, 0))


def _slas(report: MonthlyReport, labels: Labels) -> Iterator[Table]:
    none = "No SLA was measured. To declare some, run: pipeledger sla suggest"
    columns = [Column("Team", is_long=True), Column("Missed", True), Column("Which", is_long=True)]
    rows = [
        [
            team(one.owner),
            cell(f"{one.slas_missed:,} of {one.slas:,}", style="bad" if one.slas_missed else "good"),
            labels.several(one.missed, one.slas_missed),
            cell(percent(one.compliance_rate, 1)),
            *_lateness(one),
        ]
        for one in report.slas_by_team
    ]
    columns += [Column("Days met", True), *_LATENESS]
    yield _table(report, "slas_by_team", ("SLAs by team", "team", _SHARED, none), columns, rows)
    if not report.slas.slas:
        return
    rows = [
        [
            labels.cell(one, one.sla),
            owners(one.owner),
            cell(
                f"{one.days_met} of {one.days}",
                f"{early} before the SLA" if (early := one.days_before_declared) else "",
            ),
            *_lateness(one),
        ]
        for one in report.slas_by_subject
        if not one.met
    ]
    met = report.slas.slas - report.slas.slas_missed
    summary = f"Met on every day: {met:,} of {counted(report.slas.slas, 'SLA')}."
    if any(one.days_before_declared and not one.met for one in report.slas_by_subject):
        summary += " Days before an SLA was declared are judged by it too."
    columns = [Column("SLA", is_long=True), _OWNER, Column("Days met", True), *_LATENESS]
    yield _table(report, "slas_by_subject", ("SLAs missed", "missed SLA", summary, summary), columns, rows)
    if report.misses:
        columns = [Column("SLA", is_long=True), Column("Began"), Column("Length", True), Column("Cause", is_long=True)]
        rows = [_miss(one, labels) for one in report.misses]
        yield _table(report, "misses", ("Misses", "miss", "The longest first.", ""), columns, rows)


def _lateness(one: SlaFigures) -> list[Cell]:
    excused = f"+{_length(one.excused_minutes)} excused" if one.excused_minutes else ""
    return [cell(number(one.misses or None)), cell(_length(one.minutes_late - one.excused_minutes), excused)]


def _miss(miss: SlaMiss, labels: Labels) -> list[Cell]:
    remarks = (
        miss.ended_at is None and "still open",
        miss.minutes != miss.minutes_late and f"{_duration(miss.minutes_late)} counted here",
        miss.excused_minutes and f"{_length(miss.excused_minutes)} excused",
    )
    cause = [Text(cut(_LONG_WAY.sub("", " ".join(miss.cause.split())), _CAUSE_LENGTH))]
    if miss.incident:
        cause += Text(" "), Text(f"Incident\N{NO-BREAK SPACE}{miss.incident}", path=f"/incidents/{miss.incident}")
    elif miss.run_id:
        cause += Text(" "), Text("The\N{NO-BREAK SPACE}run", "link", f"/runs/{miss.run_id}")
    return [
        labels.cell(miss, miss.owner or ""),
        cell(minute(miss.began_at), "before the SLA" * miss.before_declared),
        cell(_duration(miss.minutes), "\n".join(map(str, filter(None, remarks))), "" if miss.ended_at else "bad"),
        Cell(cause),
    ]


def _incidents(report: MonthlyReport) -> Table:
    def times(median: float | None, most: float | None, count: int) -> Cell:
        return cell(_duration(median), f"of {count:,}, max {_duration(most)}" if count > 1 else "of 1" * count)

    def row(name: Cell, one: TeamIncidents) -> list[Cell]:
        return [
            name,
            cell(number(one.incidents)),
            times(one.median_minutes_to_acknowledge, one.max_minutes_to_acknowledge, one.acknowledged),
            cell(number(one.never_acknowledged or None)),
            times(one.median_minutes_to_recover, one.max_minutes_to_recover, one.recovered),
            cell(number(one.still_open or None), style="bad"),
            cell(number(one.ended_otherwise or None)),
        ]

    rows = [row(team(one.owner), one) for one in report.incidents_by_team]
    rows += [row(cell("All", style="name"), report.incidents)] if rows[1:] else []
    titles = ("Incidents", "To ack", "Never acked", "To recover", "Open")
    columns = [Column("Team", is_long=True), *(Column(title, True) for title in titles)]
    columns.append(Column("Ended otherwise", True, is_optional=True))
    summary = f"Times are medians, from an incident's opening. {_SHARED}"
    return _table(report, "incidents_by_team", ("Incidents", "team", summary, "No incident opened."), columns, rows)


def _failures(report: MonthlyReport, labels: Labels) -> Iterator[Table]:
    columns = [Column("Error", is_long=True), Column("Failures", True), Column("In", is_long=True)]
    rows = [
        [
            Cell([Text(one.error_type, "name"), Text(f": {one.pattern}" if one.pattern else "")]),
            cell(number(one.failures)),
            labels.several(one.pipelines[:_PIPELINES_NAMED], len(one.pipelines)),
            cell(minute(one.last_at)),
        ]
        for one in report.errors
    ]
    words = "Failures by error", "error", f"{counted(report.failures, 'failure')}, retried or not.", "Nothing failed."
    yield _table(report, "errors", words, [*columns, Column("Last", is_optional=True)], rows)
    columns = [Column("Task", is_long=True), _OWNER, Column("Flaky runs", True)]
    rows = [
        [
            Cell([*labels.texts(one), Text(f" / {one.node_name}")]),
            owners(one.owner),
            cell(f"{one.flaky_runs:,} of {one.runs:,}"),
            cell(number(one.failed_tries)),
            cell(elapsed(one.lost_ms)),
        ]
        for one in report.flaky_tasks
    ]
    columns += [Column("Failed tries", True, is_optional=True), Column("Time lost", True)]
    words = "Flaky tasks", "task", "Each failed, and then succeeded on a retry.", "No task needed a retry to succeed."
    yield _table(report, "flaky_tasks", words, columns, rows)


def _slowing(report: MonthlyReport, labels: Labels) -> Table:
    last_day = (report.ends_at - timedelta(seconds=1)).date()

    def outlook(one: SlowingPipeline) -> Cell:
        if one.misses_from is None:
            never = "Not within a year" if one.is_still_rising else "No forecast: it rose in one step"
            return cell(never if one.sla else "It has no SLA", style="dim")
        sla = one.sla if one.sla_subject == one.subject else f"{one.sla_subject}, {one.sla}"
        return cell("Already" if one.misses_from <= last_day else f"About {one.misses_from}", sla, "bad")

    columns = [Column("Pipeline", is_long=True), _OWNER, Column("Was", True), Column("Now", True)]
    columns += [Column("Per day", True), Column("Misses its SLA", is_long=True)]
    rows = [
        [
            labels.cell(one),
            owners(one.owner),
            *(cell(elapsed(ms)) for ms in (one.first_duration_ms, one.last_duration_ms)),
            cell(f"+{elapsed(one.ms_per_day)}" if one.is_still_rising else None),
            outlook(one),
        ]
        for one in report.slowing
    ]
    summaries = f"Run time over the 30 days to {last_day}.", "No pipeline slowed by more than its noise."
    return _table(report, "slowing", ("Getting slower", "pipeline", *summaries), columns, rows)


def _costs(report: MonthlyReport, labels: Labels) -> Iterator[Table]:
    def figures(one: CostFigures) -> list[Cell]:
        queued = cell(elapsed(one.queued_ms or None)), cell(money(one.queued_cost_usd or None))
        return [cell(number(one.runs)), cell(elapsed(one.duration_ms)), cell(money(one.cost_usd)), *queued]

    columns = [*_COSTS, Column("Queued", True), Column("Queue cost", True)]
    rows = [[team(one.owner), *figures(one)] for one in report.cost_by_team]
    rows += [[cell("All", style="name"), *figures(report.cost)]] if rows[1:] else []
    summary = f"Queued is the part of the run time and cost in which no task ran. {_SHARED}"
    words = "Cost by team", "team", summary, "No run ended."
    yield _table(report, "cost_by_team", words, [Column("Team", is_long=True), *columns], rows)
    if rows := [[labels.cell(one), owners(one.owner), *figures(one)] for one in report.cost_by_pipeline]:
        words = "Cost by pipeline", "pipeline", "", ""
        yield _table(report, "cost_by_pipeline", words, [Column("Pipeline", is_long=True), _OWNER, *columns], rows)
    rows = [
        [
            *(labels.cell(one), owners(one.owner), cell(number(one.runs))),
            *(cell(elapsed(one.duration_ms)), cell(money(one.cost_usd))),
        ]
        for one in report.cost_by_asset
    ]
    if rows:
        words = "Cost by asset or model", "asset", "Its share of the runs that wrote it, without their queue time.", ""
        yield _table(report, "cost_by_asset", words, [Column("Asset", is_long=True), _OWNER, *_COSTS], rows)


def _duration(minutes: float | None) -> str | None:
    return None if minutes is None else format_duration(timedelta(seconds=round(minutes * 60)))


def _length(minutes: float) -> str | None:
    """Format a time that is left blank if there is none."""
    return _duration(minutes) if round(minutes * 60) else None
