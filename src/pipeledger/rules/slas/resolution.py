"""Turns a declaration into the SLA that it asks for."""

from collections.abc import Iterable
from dataclasses import replace

from pipeledger.model.declarations import (
    NONE,
    RUN_COMPLETION,
    TABLE_MAX_TIMESTAMP,
    WATERMARK_STATE,
    Calendar,
    Declaration,
    Sla,
    Watermark,
)
from pipeledger.model.times import EPOCH
from pipeledger.rules.slas.deadlines import check_cron, deadlines_from, usual_interval


def sla_of(declaration: Declaration, calendars: Iterable[Calendar]) -> tuple[Sla | None, str | None]:
    """Return the SLA, if there is one, and a message about any setting that was ignored."""
    max_age, due_by, name = (
        None if value == NONE else value
        for value in (declaration.freshness_sla, declaration.due_by, declaration.calendar)
    )
    of_nodes = [(node, deadline) for node, deadline in declaration.node_due_by if deadline != NONE]
    if not (max_age or due_by or of_nodes):
        return None, None
    problems = []
    calendar = next((calendar for calendar in calendars if calendar.name == name), None)
    if name and calendar is None:
        problems.append(f'The config has no calendar "{name}", so every day counts. Add it to calendars.')
    anchor = declaration.freshness_anchor or _implied_anchor(declaration)
    sla = Sla(
        max_age,
        due_by,
        (calendar and calendar.timezone) or declaration.timezone or "UTC",
        calendar,
        anchor,
        declaration.sla_node if anchor == RUN_COMPLETION else None,
        declaration.probe if anchor == TABLE_MAX_TIMESTAMP else None,
        (declaration.watermark or Watermark()) if anchor == WATERMARK_STATE else None,
        due_window_seconds=declaration.due_window_seconds if due_by else None,
        warn_after_seconds=declaration.warn_after_seconds if max_age and anchor != TABLE_MAX_TIMESTAMP else None,
        needs_rows=bool(declaration.refresh_needs_rows) and anchor == RUN_COMPLETION,
    )
    if problem := deadline_problem(sla):
        problems.append(f"{problem} It is ignored.")
        sla = replace(sla, due_by=None)
    parts = node_slas(replace(sla, node_deadlines=tuple(of_nodes)))
    wrong = {part.node: problem for part in parts if (problem := deadline_problem(part))}
    problems += [f"Of {node}, {problem} It is ignored." for node, problem in wrong.items()]
    parts = sorted((part for part in parts if part.node not in wrong), key=lambda one: next(deadlines_from(one, EPOCH)))
    if parts and not (sla.freshness_sla or sla.due_by):
        sla = parts.pop()
    sla = replace(sla, node_deadlines=tuple((str(part.node), str(part.due_by)) for part in parts))
    return (sla if sla.freshness_sla or sla.due_by else None), " ".join(problems) or None


def node_slas(sla: Sla) -> list[Sla]:
    """Return each of an SLA's further deadlines as an SLA of its own."""
    shared = Sla(timezone=sla.timezone, calendar=sla.calendar, needs_rows=sla.needs_rows)
    return [replace(shared, due_by=due_by, node=node) for node, due_by in sla.node_deadlines]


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
