"""Reads what the forecast needs to know of some pipelines, and of those above them."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

from sqlalchemy import func, literal, select
from sqlalchemy.engine import Connection

from pipeledger.model.times import EPOCH
from pipeledger.monitoring.causes.dependencies import Graph
from pipeledger.rules.slas.forecast import PastRun, PipelineHistory
from pipeledger.store import tables
from pipeledger.store.rows import Row, fetch_in
from pipeledger.store.types import Timestamp

_RUNS_BACK = 15
_LONGEST_RUN = timedelta(days=7)
_RUN, _NODE, _ACTIVE, _HEALTH = tables.runs.c, tables.nodes.c, tables.active_runs.c, tables.health.c


def load_histories(
    connection: Connection, graph: Graph, keys: Collection[str], now: datetime
) -> dict[str, PipelineHistory]:
    wanted = (set(keys) | graph.ancestors(keys)) & graph.pipelines
    runs: dict[str, list[Row]] = defaultdict(list)
    for row in _recent_successes(connection, wanted):
        runs[row["pipeline_key"]].append(row)
    health = select(_HEALTH.pipeline_key, _HEALTH.last_success_at, _HEALTH.last_run_at)
    last = {row["pipeline_key"]: row for row in fetch_in(connection, health, _HEALTH.pipeline_key, wanted)}
    in_flight = select(_ACTIVE.pipeline_key, _ACTIVE.run_id, _ACTIVE.native_key, _ACTIVE.run_start_at).where(
        _ACTIVE.run_type != "backfill", _ACTIVE.run_start_at > now - _LONGEST_RUN
    )
    running = {
        row["pipeline_key"]: row
        for row in fetch_in(connection, in_flight.order_by(_ACTIVE.run_start_at), _ACTIVE.pipeline_key, runs)
        # A run that a later one has outlived was most likely killed before it could say so.
        if row["run_start_at"] > runs[row["pipeline_key"]][-1]["run_start_at"]
    }
    # A rerun keeps what its earlier executions got done.
    earlier = fetch_in(
        connection,
        select(_RUN.run_id, _RUN.native_key),
        _RUN.native_key,
        [row["native_key"] for row in running.values()],
    )
    executions: dict[str, list[str]] = defaultdict(list)
    for row in (*earlier, *running.values()):
        executions[row["native_key"]].append(row["run_id"])
    past_ids = [run["run_id"] for key in running for run in runs[key]]
    ends = _node_ends(connection, [*past_ids, *(run_id for ids in executions.values() for run_id in ids)])

    histories = {}
    for key, own in runs.items():
        active = running.get(key)
        done = [pair for run_id in executions[active["native_key"]] for pair in ends[run_id].items()] if active else []
        histories[key] = PipelineHistory(
            [PastRun(run["run_start_at"], run["run_end_at"], ends[run["run_id"]]) for run in own],
            last[key]["last_success_at"] if key in last else None,
            active["run_start_at"] if active else None,
            {node: max(at, active["run_start_at"]) for node, at in done} if active else {},
            graph.upstream_pipelines(key),
        )
    return histories


def _recent_successes(connection: Connection, keys: Collection[str]) -> list[Row]:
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
    query = (
        select(_RUN.pipeline_key, _RUN.run_id, _RUN.run_start_at, _RUN.run_end_at)
        .join_from(pipeline, tables.runs, _RUN.pipeline_key == pipeline.c.pipeline_key)
        .where(_RUN.status == "SUCCESS", _RUN.run_end_at >= func.coalesce(oldest, literal(EPOCH, Timestamp)))
        .where(_RUN.execution == 0, _RUN.nodes_failed == 0, _RUN.run_type != "backfill", _RUN.run_start_at.is_not(None))
    )
    return sorted(fetch_in(connection, query, pipeline.c.pipeline_key, keys), key=lambda row: row["run_start_at"])


def _node_ends(connection: Connection, run_ids: Iterable[str]) -> dict[str, dict[str, datetime]]:
    query = (
        select(_NODE.run_id, _NODE.node_name, func.max(_NODE.run_end_at).label("ended_at"))
        .where(_NODE.status == "SUCCESS", _NODE.run_end_at.is_not(None), _NODE.map_key.is_(None))
        .group_by(_NODE.run_id, _NODE.node_name)
    )
    ends: dict[str, dict[str, datetime]] = defaultdict(dict)
    for row in fetch_in(connection, query, _NODE.run_id, run_ids):
        ends[row["run_id"]][row["node_name"]] = row["ended_at"]
    return ends
