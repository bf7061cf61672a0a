"""Tells apart the runs that have had one id, as when an Airflow run is deleted and triggered again.

Airflow keeps no trace of the earlier run, so times decide. A clear raises the clear number, so an execution
that begins after another and has no higher number belongs to a new generation.
"""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from pipeledger.model.ids import EXECUTIONS_PER_GENERATION


class Execution(NamedTuple):
    #: As in a run's key.
    number: int
    #: None if it ended without starting.
    started_at: datetime | None
    #: Its start, while it has not ended.
    last_at: datetime

    @property
    def generation(self) -> int:
        return self.number // EXECUTIONS_PER_GENERATION

    @property
    def clear_number(self) -> int:
        return self.number % EXECUTIONS_PER_GENERATION

    @property
    def first_at(self) -> datetime:
        return self.started_at or self.last_at


def generation_of(known: Collection[Execution], clear_number: int | None, began_at: datetime) -> int:
    """Return the generation of an execution. With no clear number it is one of those known."""
    if not known:
        return 0
    in_order = sorted(known, key=_order)
    earlier = [one for one in in_order if one.first_at <= began_at]
    before, after = earlier[-1] if earlier else None, next(iter(in_order[len(earlier) :]), None)
    if before and began_at <= before.last_at:
        return before.generation
    if clear_number is None:
        return (before or in_order[0]).generation
    if after and after.started_at is None and after.clear_number == clear_number:
        return after.generation
    if before and before.clear_number < clear_number:
        return before.generation
    if after and after.clear_number > clear_number:
        return after.generation
    return 1 + max(one.generation for one in known)


def execution_at(known: Collection[Execution], at: datetime) -> Execution:
    """Return the execution that had begun last at this time, or else the first."""
    begun = [one for one in known if one.first_at <= at]
    return max(begun, key=_order) if begun else min(known, key=_order)


def ran_during(known: Collection[Execution], at: datetime) -> Execution | None:
    return next((one for one in sorted(known, key=_order) if one.first_at <= at <= one.last_at), None)


def replaced_at(unfinished: Execution, others: Collection[Execution]) -> datetime | None:
    """Return when a later run took the id of one that never ended, which shows that it was deleted."""
    starts = [one.first_at for one in others if one.clear_number <= unfinished.clear_number]
    return min((at for at in starts if at > unfinished.last_at), default=None)


def _order(execution: Execution) -> tuple[datetime, int]:
    return execution.first_at, execution.number
