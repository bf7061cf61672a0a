"""The commit behind "exactly once": facts, the guard and the derived tables go in one transaction."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TypeVar

from sqlalchemy.engine import Connection

from pipeledger.model.events import Event, OwnError
from pipeledger.model.times import utc_now
from pipeledger.monitoring.derived import apply_changes
from pipeledger.store import guard
from pipeledger.store.database import Store
from pipeledger.store.facts import write_facts
from pipeledger.store.projects import ProjectId

_Result = TypeVar("_Result")
#: Returns a result for the caller, and prepared events to commit. It may be run more than once.
Work = Callable[[Connection], tuple[_Result, Sequence[Event]]]


class _DerivedError(Exception):
    """The facts could be written, but a derived table could not."""


def commit(
    store: Store,
    work: Work[_Result],
    keys: Collection[str] | None,
    project: ProjectId,
    describe: Callable[[BaseException], str],
) -> _Result:
    """Commit `work` and its events in one transaction, holding the locks of `keys`.

    If a derived update fails, only the facts are committed, with their runs marked FAILED for the next tick to retry.
    """

    def transaction(write: Callable[[Connection, Sequence[Event]], None], connection: Connection) -> _Result:
        result, events = work(connection)
        if events:
            write(connection, events)
        return result

    try:
        return store.write(partial(transaction, _write_facts_and_derived), keys)
    except _DerivedError as error:
        facts_alone = partial(_write_facts_alone, project, describe(error.__cause__ or error))
        return store.write(partial(transaction, facts_alone), None)


def _write_facts_and_derived(connection: Connection, events: Sequence[Event]) -> None:
    now = utc_now()
    changes = write_facts(connection, events, now)
    try:
        apply_changes(connection, changes, now)
    except Exception as error:
        if getattr(error, "connection_invalidated", False):
            raise
        raise _DerivedError from error


def _write_facts_alone(project: ProjectId, message: str, connection: Connection, events: Sequence[Event]) -> None:
    now = utc_now()
    changes = write_facts(connection, [*events, OwnError("derived_tables", message, now, None, *project)], now)
    guard.mark_failed(connection, [change.after.run_id for change in changes.runs], message, now)
