"""Reads what a new, whole run needs, and that no table holds any of it, in one query instead of one for each."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select, true, union_all
from sqlalchemy.engine import Connection

from pipeledger.model.events import AttemptReported, RunFinished, RunStarted
from pipeledger.store import tables
from pipeledger.store.projects import Project, ProjectId, project_in, project_key, select_settings
from pipeledger.store.rows import Row, fetch

# In a larger batch the other queries hardly count.
_MAX_IDS = 100
_PIPELINES = tables.pipelines
_PIPELINE_COLUMNS = [str(column.name) for column in _PIPELINES.c]
_TRACES = {
    "native_keys": (tables.runs.c.native_key, tables.active_runs.c.native_key),
    "run_ids": (tables.nodes.c.run_id, tables.dataset_metrics.c.run_id, tables.guard.c.run_id),
    "node_ids": (tables.nodes.c.node_id, tables.notes.c.node_id),
}


class NewRuns(NamedTuple):
    """The project and the stored row of the one pipeline that the runs belong to."""

    projects: dict[ProjectId, Project]
    pipelines: dict[str, Row]


def load_if_new(
    connection: Connection,
    started: Sequence[RunStarted],
    reports: Sequence[AttemptReported],
    finished: Sequence[RunFinished],
) -> NewRuns | None:
    """Return None unless these events are whole runs of one known pipeline, and no table has a row of them."""
    if len(finished) + len(reports) > _MAX_IDS or len({event.run.pipeline.key for event in finished}) != 1:
        return None
    run_ids = {event.run.id for event in finished}
    if run_ids != {event.run.id for event in started} or any(one.run.id not in run_ids for one in reports):
        return None
    pipeline = finished[0].run.pipeline
    ids = {
        "native_keys": [event.run.native_key for event in finished],
        "run_ids": list(run_ids),
        "node_ids": list({report.node_id for report in reports}),
    }
    wanted = {f"{name}_{index}": one for name, own in ids.items() for index, one in enumerate(own)}
    query = _query(*map(len, ids.values()))
    if not (rows := fetch(connection, query, pipeline=pipeline.key, scope=project_key(pipeline.scope), **wanted)):
        return None
    row = {name: rows[0][name] for name in _PIPELINE_COLUMNS}
    return NewRuns({pipeline.scope: project_in(connection, pipeline.scope, rows)}, {pipeline.key: row})


@lru_cache(maxsize=128)
def _query(*counts: int) -> Any:
    """Build the query for these numbers of ids, since an expanding IN is rendered again at every call."""
    traces = []
    for (name, columns), count in zip(_TRACES.items(), counts, strict=True):
        wanted = [bindparam(f"{name}_{index}", type_=columns[0].type) for index in range(count)]
        traces += [select(column).where(column.in_(wanted)) for column in columns if wanted]
    settings = select_settings(lambda key: key == bindparam("scope")).subquery("settings")
    return (
        select(_PIPELINES, settings)
        .select_from(_PIPELINES.outerjoin(settings, true()))
        .where(_PIPELINES.c.pipeline_key == bindparam("pipeline"), ~union_all(*traces).exists())
    )
