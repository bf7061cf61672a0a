"""Airflow 3.4 numbers a task's next try when the last one is cleared or fails, whether or not it then starts."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from pipeledger_airflow.records import TaskRow


class StoredTry(NamedTuple):
    row: TaskRow
    #: When it was scheduled or, in a row from Airflow 2, queued.
    scheduled_at: datetime | None
    operator: str | None


def renumber_unstarted(stored: Iterable[StoredTry]) -> Iterator[TaskRow]:
    """Return the rows as earlier versions number them, so that an attempt keeps its id through an upgrade.

    A current row that never started has the number of the last try that did. An archived one has none.
    """
    last_started: dict[object, StoredTry] = {}
    seen = set()
    for one in sorted(stored, key=lambda one: one.row.try_number or 0):
        row, last = one.row, last_started.get(one.row.instance)
        if row.try_number and (row.instance not in seen or _has_started(one, last)):
            last_started[row.instance] = one
            yield row
        else:
            yield row._replace(try_number=last.row.try_number if last and not row.is_history else 0)
        seen.add(row.instance)


def _has_started(one: StoredTry, last: StoredTry | None) -> bool:
    # Airflow's upgrade gives a row the next number, and leaves it the times of the last try.
    row = one.row
    if one.scheduled_at and not (last and last.scheduled_at == one.scheduled_at):
        return True
    if row.start_date is None or (last and last.row.start_date == row.start_date):
        return False
    # An empty task and one that starts in the triggerer are never scheduled. A state that is given takes no time.
    is_empty = one.operator == "EmptyOperator" and row.state == "success"
    return is_empty or row.end_date is None or row.start_date < row.end_date
