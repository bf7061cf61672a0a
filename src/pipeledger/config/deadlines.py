"""What is wrong or unwise in the deadlines of a config's entries."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache, reduce

from pipeledger.model.datasets import parse_dataset
from pipeledger.model.declarations import Calendar, DatasetRule, Declaration, PipelineRule, Sla
from pipeledger.rules.dataset_identity import matches_pattern
from pipeledger.rules.slas.deadlines import next_dropped
from pipeledger.rules.slas.resolution import deadline_problem, declared_deadlines


def deadline_findings(
    rule: PipelineRule, patterns: Sequence[PipelineRule], calendars: tuple[Calendar, ...], now: datetime
) -> tuple[list[str], list[str]]:
    """Return an entry's errors and its warnings. It may have its calendar or its days from one of `patterns`."""
    own = rule.declaration
    if not (own.due_by or own.node_due_by or own.calendar):
        return [], []
    whole = reduce(Declaration.over, (one.declaration for one in patterns if _covers(one, rule)), own)
    # A calendar from elsewhere is no reason to refuse the file.
    slas = declared_deadlines(replace(whole, calendar=own.calendar), calendars) if own.due_by or own.node_due_by else []
    errors = list(filter(None, map(deadline_problem, slas)))
    return errors, [] if errors else list(_warnings(whole, calendars, now))


def _covers(pattern: PipelineRule, rule: PipelineRule) -> bool:
    if pattern is rule or pattern.tag is not None:
        return False
    if rule.name is None or pattern.pattern is None:
        return pattern.pattern in (None, "*")
    if not isinstance(rule, DatasetRule):
        return pattern.matches(rule.name, ())
    try:
        return matches_pattern(pattern.pattern, parse_dataset(rule.name))
    except ValueError:
        return False


def _warnings(declaration: Declaration, calendars: tuple[Calendar, ...], now: datetime) -> Iterator[str]:
    for sla in declared_deadlines(declaration, calendars):
        if warning := _warning(sla, now):
            yield f'due_by "{sla.due_by}"{f" of {sla.node}" if sla.node else ""} {warning}'


@lru_cache(maxsize=256)
def _warning(sla: Sla, now: datetime) -> str | None:
    if sla.working_day and str(sla.due_by).split()[2] not in ("*", "1"):
        return 'names a day of the month, but "working_day" takes its place. Write * for the day.'
    if sla.calendar and (day := next_dropped(sla, now)):
        return (
            f"has no deadline on {day:%A} {day}, a day off in the calendar {sla.calendar.name}. "
            'Add "on_day_off: next" or "on_day_off: previous" to move it, or use "working_day".'
        )
    return None
