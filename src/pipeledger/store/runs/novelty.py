"""Finds out in one query that the store holds nothing of some runs, which saves asking each table."""

from collections.abc import Sequence
from functools import lru_cache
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
    parameters = {f"{name}_{index}": one for name, own in ids.items() for index, one in enumerate(own)}
    return connection.execute(_traces_query(*map(len, ids.values())), parameters).first() is None


@lru_cache(maxsize=128)
def _traces_query(*counts: int) -> Any:
    """Build the query for these numbers of ids, since an expanding IN is rendered again at every call."""
    queries = []
    for (name, columns), count in zip(_TRACES.items(), counts, strict=True):
        wanted = [bindparam(f"{name}_{index}", type_=columns[0].type) for index in range(count)]
        queries += [select(column).where(column.in_(wanted)) for column in columns if wanted]
    return union_all(*queries)
