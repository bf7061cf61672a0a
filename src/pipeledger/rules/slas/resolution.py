"""Turns a declaration into the SLA that it asks for."""

from collections.abc import Collection
from dataclasses import replace

from pipeledger.model.declarations import (
    NONE,
    RUN_COMPLETION,
    SKIP,
    TABLE_MAX_TIMESTAMP,
    WATERMARK_STATE,
    Calendar,
    Declaration,
    Sla,
    Watermark,
)
from pipeledger.model.times import EPOCH
from pipeledger.rules.slas.deadlines import check_cron, deadlines_from, usual_interval


def sla_of(declaration: Declaration, calendars: Collection[Calendar]) -> tuple[Sla | None, str | None]:
    """Return the SLA, if there is one, and a message about any setting that was ignored."""
    max_age, due_by, name = (
        None if value == NONE else value
        for value in (declaration.freshness_sla, declaration.due_by, declaration.calendar)
    )
    if not (max_age or due_by or any(deadline != NONE for _, deadline in declaration.node_due_by)):
        return None, None
    problems = []
    calendar = _calendar_of(declaration, calendars)
    if name and calendar is None:
        counted = "every day counts" if _days_of(declaration, due_by) == (SKIP, None) else "Monday to Friday count"
        problems.append(f'The config has no calendar "{name}", so {counted}. Add it to calendars.')
    on_day_off, working_day = _days_of(declaration, due_by)
    anchor = declaration.freshness_anchor or _implied_anchor(declaration)
    sla = Sla(
        max_age,
        due_by,
        _zone_of(declaration, calendar),
        calendar,
        anchor,
        declaration.sla_node if anchor == RUN_COMPLETION else None,
        declaration.probe if anchor == TABLE_MAX_TIMESTAMP else None,
        (declaration.watermark or Watermark()) if anchor == WATERMARK_STATE else None,
        due_window_seconds=declaration.due_window_seconds if due_by else None,
        warn_after_seconds=declaration.warn_after_seconds if max_age and anchor != TABLE_MAX_TIMESTAMP else None,
        needs_rows=bool(declaration.refresh_needs_rows) and anchor == RUN_COMPLETION,
        on_day_off=on_day_off,
        working_day=working_day,
    )
    if problem := deadline_problem(sla):
        problems.append(f"{problem} It is ignored.")
        sla = replace(sla, due_by=None, on_day_off=SKIP, working_day=None)
    parts = [replace(one, needs_rows=sla.needs_rows) for one in declared_deadlines(declaration, calendars) if one.node]
    wrong = {part.node: problem for part in parts if (problem := deadline_problem(part))}
    problems += [f"Of {node}, {problem} It is ignored." for node, problem in wrong.items()]
    parts = sorted((part for part in parts if part.node not in wrong), key=lambda one: next(deadlines_from(one, EPOCH)))
    if parts and not (sla.freshness_sla or sla.due_by):
        sla = parts.pop()
    moved = [part for part in parts if part.on_day_off != SKIP or part.working_day]
    sla = replace(
        sla,
        node_deadlines=tuple((str(part.node), str(part.due_by)) for part in parts),
        node_days=tuple((str(part.node), part.on_day_off, part.working_day) for part in moved),
    )
    return (sla if sla.freshness_sla or sla.due_by else None), " ".join(problems) or None


def declared_deadlines(declaration: Declaration, calendars: Collection[Calendar]) -> list[Sla]:
    """Return each deadline that is declared, whether or not it can fall due. The subject's own has no node."""
    calendar = _calendar_of(declaration, calendars)
    shared = Sla(timezone=_zone_of(declaration, calendar), calendar=calendar)
    slas = []
    for node, due_by in (("", declaration.due_by), *declaration.node_due_by):
        if due_by and due_by != NONE:
            on_day_off, working_day = _days_of(declaration, due_by, node)
            slas.append(
                replace(shared, due_by=due_by, node=node or None, on_day_off=on_day_off, working_day=working_day)
            )
    return slas


def node_slas(sla: Sla) -> list[Sla]:
    """Return each of an SLA's further deadlines as an SLA of its own."""
    shared = Sla(timezone=sla.timezone, calendar=sla.calendar, needs_rows=sla.needs_rows)
    parts = ((node, due_by, *sla.days_of(node)) for node, due_by in sla.node_deadlines)
    return [replace(shared, due_by=due, node=node, on_day_off=rule, working_day=day) for node, due, rule, day in parts]


def deadline_slas(sla: Sla) -> list[Sla]:
    """Return an SLA for each deadline: its own, and those of its nodes."""
    return [one for one in (sla, *node_slas(sla)) if one.due_by]


def _calendar_of(declaration: Declaration, calendars: Collection[Calendar]) -> Calendar | None:
    return next((calendar for calendar in calendars if NONE != calendar.name == declaration.calendar), None)


def _zone_of(declaration: Declaration, calendar: Calendar | None) -> str:
    return (calendar and calendar.timezone) or declaration.timezone or "UTC"


def _days_of(declaration: Declaration, due_by: str | None, node: str = "") -> tuple[str, int | None]:
    """Return a deadline's `on_day_off` and `working_day`. A node has its pipeline's, unless it names its own days."""
    if due_by is None:
        return SKIP, None
    names_days = bool(node) and due_by.split()[2::2] != ["*", "*"]
    working_day = dict(declaration.node_working_day).get(node, None if names_days else declaration.working_day)
    if working_day and working_day != NONE:
        return SKIP, int(working_day)
    return dict(declaration.node_on_day_off).get(node) or declaration.on_day_off or SKIP, None


def _implied_anchor(declaration: Declaration) -> str:
    if declaration.probe:
        return TABLE_MAX_TIMESTAMP
    return WATERMARK_STATE if declaration.watermark else RUN_COMPLETION


def deadline_problem(sla: Sla) -> str | None:
    """Return why the SLA's `due_by` can never fall due, or None if it can."""
    if sla.due_by is None:
        return None
    try:
        check_cron(sla.due_by)
    except ValueError as error:
        return f"due_by {error}"
    return None if usual_interval(sla) else f'due_by "{sla.due_by}" falls only on the days off of its calendar.'
