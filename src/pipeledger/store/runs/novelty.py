"""Finds out in one query that the store holds nothing of some runs, which saves asking each table."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from sqlalchemy import bindparam, select, union_all
from sqlalchemy.engine import Connection

from pipeledger.model.events import AttemptReported, RunFinished, RunStarted
from pipeledger.store import tables

# In a larger batch the other queries hardly count.
_MAX_IDS = 100
_TRACES = {
    "native_keys": (tables.runs.c.native_key, tables.active_runs.c.native_key),
    "run_ids": (tables.nodes.c.run_id, tables.dataset_metrics.c.run_id, tables.guard.c.run_id),
    "node_ids": (tables.nodes.c.node_id, tables.notes.c.node_id),
}


def are_whole_and_new(
    connection: Connection,
    started: Sequence[RunStarted],
    reports: Sequence[AttemptReported],
    finished: Sequence[RunFinished],
) -> bool:
    """Tell whether these events are whole runs, from start to end, of which no table has a row. In doubt, say no."""
    run_ids = {event.run.id for event in finished}
    is_whole = run_ids == {event.run.id for event in started} and all(one.run.id in run_ids for one in reports)
    if not (run_ids and is_whole) or len(finished) + len(reports) > _MAX_IDS:
        return False
    ids = {
        "native_keys": [event.run.native_key for event in finished],
        "run_ids": list(run_ids),
        "node_ids": list({report.node_id for report in reports}),
    }
    return connection.execute(_traces_query(), ids).first() is None


@cache
def _traces_query() -> Any:
    wanted = {name: bindparam(name, expanding=True, type_=columns[0].type) for name, columns in _TRACES.items()}
    return union_all(*(select(one).where(one.in_(wanted[name])) for name, own in _TRACES.items() for one in own))
