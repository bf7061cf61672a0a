"""The recent runs that show how long a pipeline and its nodes usually take."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import func, literal, select
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model.times import EPOCH
from pipeledger.store import tables
from pipeledger.store.records import read_records, read_tuples_in, select_for
from pipeledger.store.types import Timestamp

_RUNS_BACK = 15
_RUN, _NODE = tables.runs.c, tables.nodes.c


@dataclass(frozen=True)
class Success:
    pipeline_key: str
    run_id: str
    run_start_at: datetime
    run_end_at: datetime


def recent_successes(connection: Connection, keys: Collection[str]) -> list[Success]:
    """Return each pipeline's last few successes, oldest first, less reruns, backfills and those with a failed node."""
    pipeline, earlier = tables.pipelines, tables.runs.alias("earlier")
    oldest = (
        select(earlier.c.run_end_at)
        .where(earlier.c.pipeline_key == pipeline.c.pipeline_key, earlier.c.status == "SUCCESS")
        .order_by(earlier.c.run_end_at.desc())
        .offset(_RUNS_BACK - 1)
        .limit(1)
        .correlate(pipeline)
        .scalar_subquery()
    )
    bounds = select(pipeline.c.pipeline_key, func.coalesce(oldest, literal(EPOCH, Timestamp)).label("since"))
    usual = _RUN.execution == 0, _RUN.nodes_failed == 0, _RUN.run_type != "backfill", _RUN.run_start_at.is_not(None)
    runs = []
    for chunk in chunks(keys):
        # In a WHERE, MySQL would run the subquery again for each run.
        bound = bounds.where(pipeline.c.pipeline_key.in_(chunk)).subquery("bound")
        is_recent = (_RUN.pipeline_key == bound.c.pipeline_key) & (_RUN.run_end_at >= bound.c.since)
        query = select_for(Success, tables.runs).join_from(bound, tables.runs, is_recent)
        runs += read_records(connection, Success, query.where(_RUN.status == "SUCCESS", *usual))
    return sorted(runs, key=lambda run: run.run_start_at)


def node_durations(connection: Connection, run_ids: Collection[str]) -> dict[tuple[str, str], list[timedelta]]:
    """Return how long each node took in these runs, by pipeline key and name. Of a mapped one, its longest instance."""
    query = (
        select(_NODE.pipeline_key, _NODE.node_name, func.max(_NODE.duration_ms))
        .where(_NODE.status == "SUCCESS", _NODE.duration_ms.is_not(None))
        .group_by(_NODE.run_id, _NODE.pipeline_key, _NODE.node_name)
    )
    found: dict[tuple[str, str], list[timedelta]] = {}
    for key, name, milliseconds in read_tuples_in(connection, query, _NODE.run_id, run_ids):
        found.setdefault((key, name), []).append(timedelta(milliseconds=milliseconds))
    return found
