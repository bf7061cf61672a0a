"""Which of two reports wins.

Each rule is a maximum over a total order, or a union, so the order of arrival cannot matter.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from pipeledger.model.dbt import TABLE_ERRORS
from pipeledger.model.declarations import Declaration, PipelineRule
from pipeledger.model.details import combine
from pipeledger.model.events import AttemptReported, Detail, Failure, RunFinished
from pipeledger.rules.openlineage.namespaces import plain_names

_AUTHORITY = {"openlineage": 0, "task": 1, "orchestrator": 2}
_IN_FLIGHT = _AUTHORITY["task"]
_NO_DETAIL = Detail()


@dataclass(frozen=True)
class Attempt:
    """An attempt, merged from all its reports."""

    #: The winning report, in the run that the attempt belongs to. Its failure and detail are not used.
    report: AttemptReported
    #: How certain it is that the attempt belongs to that run: see `_placement`.
    placement: int


@dataclass(frozen=True)
class AttemptNote:
    """The failure and detail of one report."""

    reported_at: datetime
    failure: Failure | None
    detail: Detail
    #: When the detail was first reported.
    since: datetime


def attempt_from(report: AttemptReported) -> Attempt:
    return Attempt(report, _placement(report))


def merge_attempts(first: Attempt, second: Attempt) -> Attempt:
    """Merge two reports. Status and times come from the orchestrator's latest; a tie goes to the failure."""
    winner = max(first.report, second.report, key=_outcome_rank)
    if winner.outcome and any(one.report.outcome and one.report.outcome.completes_node for one in (first, second)):
        winner = replace(winner, outcome=replace(winner.outcome, completes_node=True))
    placed = max(first, second, key=_placement_rank)
    run = placed.report.run
    return Attempt(winner if winner.run == run else replace(winner, run=run), placed.placement)


def merge_runs(first: RunFinished, second: RunFinished) -> RunFinished:
    """Pick the record that wins. It takes from the other what the first release did not report."""
    if first == second:
        return first
    partitions = [record.partition for record in (first, second) if record.partition is not None]
    dates = [record.logical_date for record in (first, second) if record.logical_date]
    winner = max(first, second, key=_record_rank)
    winner = replace(winner, rerun_of=max(first.rerun_of or "", second.rerun_of or "") or None)
    return replace(winner, partition=max(partitions, default=None), logical_date=max(dates, default=None))


def best_failure(notes: Iterable[AttemptNote]) -> Failure | None:
    """Pick the failure to show: one that dbt explained, else one with a stack trace, and then the latest."""
    ranked = [
        ((failure.error_type in TABLE_ERRORS, bool(failure.stack_trace), note.reported_at, repr(failure)), failure)
        for note in notes
        if (failure := note.failure)
    ]
    return max(ranked, key=lambda pair: pair[0])[1] if ranked else None


def merge_details(notes: Collection[AttemptNote]) -> Detail:
    if not notes:
        return _NO_DETAIL
    if len(notes) > 1:
        notes = sorted(notes, key=lambda note: (note.reported_at, repr(note.detail)))
    return combine([note.detail for note in notes])


class PipelineRules:
    """The config's pipeline entries. A named entry wins, then the first match, then the code."""

    def __init__(self, rules: Iterable[PipelineRule]) -> None:
        self.named: dict[str, Declaration] = {}
        self._matching: list[PipelineRule] = []
        for rule in rules:
            if rule.name is None:
                self._matching.append(rule)
            else:
                self.named[rule.name] = rule.declaration

    def declaration(self, name: str, tags: Iterable[str], in_code: Declaration) -> Declaration:
        declaration = Declaration()
        # An OpenLineage job that is named with its namespace also has what is declared for its plain name.
        names = [name, *plain_names(name)]
        for own in names:
            declaration = declaration.over(self.named[own]) if own in self.named else declaration
        for rule in self._matching:
            if any(rule.matches(own, tags) for own in names):
                declaration = declaration.over(rule.declaration)
        return declaration.over(in_code)


def _placement(report: AttemptReported) -> int:
    if report.reporter == "openlineage":
        return -1
    if report.execution_is_guess:
        return 0
    return _IN_FLIGHT if report.execution_may_rise else _AUTHORITY[report.reporter]


def _placement_rank(attempt: Attempt) -> tuple[int, int]:
    # A clear in mid-run renumbers the run, and its attempts follow. One that has ended keeps them.
    execution = attempt.report.run.execution
    return attempt.placement, execution if attempt.placement == _IN_FLIGHT else -execution


def _outcome_rank(report: AttemptReported) -> tuple[Any, ...]:
    failed = report.outcome is not None and report.outcome.status == "FAILURE"
    return _AUTHORITY[report.reporter], report.reported_at, failed, repr(report.outcome)


def _record_rank(record: RunFinished) -> tuple[Any, ...]:
    # The failure comes last: cleanup erases it, and that must not change which record wins.
    merged = replace(record, partition=None, logical_date=None, rerun_of=None)
    rest = repr(replace(merged, failure=None, failed_outputs=(), skipped_outputs=()))
    known = record.terminal_nodes is not None, bool(record.teardown_nodes)
    when = (_AUTHORITY[record.reporter], record.reported_at)
    # Dagster marks a run for a retry just after its end, so the record with the mark is the later one.
    return *when, record.status == "FAILURE", known, record.will_retry, rest, repr(record.failure or "")
