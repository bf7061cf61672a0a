"""Reads the run history that the forecast needs, of some pipelines and their ancestors."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

from sqlalchemy import func, select
from sqlalchemy.engine import Connection

from pipeledger.monitoring.causes.dependencies import DependencyGraph
from pipeledger.rules.slas.forecast import PastRun, PipelineHistory
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in
from pipeledger.store.runs.durations import Success, recent_successes
from pipeledger.store.runs.queries import active_runs

_MAX_RUN_DURATION = timedelta(days=7)
_RUN, _NODE, _HEALTH = tables.runs.c, tables.nodes.c, tables.health.c


def load_histories(
    connection: Connection,
    graph: DependencyGraph,
    keys: Collection[str],
    writers: Collection[str],
    by_node: Collection[str],
    now: datetime,
) -> dict[str, PipelineHistory]:
    """Read the histories of these pipelines and their ancestors.

    Those of `writers` say what each run wrote, and those of `by_node` when each node ended.
    """
    wanted = (set(keys) | graph.ancestors(keys)) & graph.pipelines
    runs: dict[str, list[Success]] = defaultdict(list)
    for success in recent_successes(connection, wanted):
        runs[success.pipeline_key].append(success)
    health = select(_HEALTH.pipeline_key, _HEALTH.last_success_at)
    last_success_at = dict(read_tuples_in(connection, health, _HEALTH.pipeline_key, wanted))
    running = {
        run.pipeline_key: run
        for run in active_runs(connection, runs)
        # An active run that started before the latest success was most likely killed without reporting.
        if run.run_type != "backfill"
        and run.run_start_at > max(now - _MAX_RUN_DURATION, runs[run.pipeline_key][-1].run_start_at)
    }
    # A rerun keeps the nodes that its earlier executions finished.
    executions: dict[str, list[str]] = {run.native_key: [] for run in running.values()}
    earlier = read_tuples_in(connection, select(_RUN.run_id, _RUN.native_key), _RUN.native_key, executions)
    for run_id, native_key in (*earlier, *((run.run_id, run.native_key) for run in running.values())):
        executions[native_key].append(run_id)
    past_ids = [run.run_id for key in {*running, *by_node} for run in runs.get(key, ())]
    ends = _node_ends(connection, [*past_ids, *(run_id for ids in executions.values() for run_id in ids)])
    outputs = _outputs(connection, [run.run_id for key in writers for run in runs.get(key, ())])
    histories = {}
    for key, own in runs.items():
        active = running.get(key)
        done = [pair for run_id in executions[active.native_key] for pair in ends[run_id].items()] if active else []
        histories[key] = PipelineHistory(
            [PastRun(run.run_start_at, run.run_end_at, ends[run.run_id], outputs[run.run_id]) for run in own],
            last_success_at.get(key),
            active.run_start_at if active else None,
            {node: max(at, active.run_start_at) for node, at in done} if active else {},
            graph.upstream_pipelines(key),
        )
    return histories


def _outputs(connection: Connection, run_ids: Iterable[str]) -> dict[str, set[str]]:
    write = tables.dataset_metrics.c
    query = select(write.run_id, write.dataset_key).where(write.refreshed_at.is_not(None)).distinct()
    outputs: dict[str, set[str]] = defaultdict(set)
    for run_id, dataset_key in read_tuples_in(connection, query, write.run_id, run_ids):
        outputs[run_id].add(dataset_key)
    return outputs


def _node_ends(connection: Connection, run_ids: Iterable[str]) -> dict[str, dict[str, datetime]]:
    query = (
        select(_NODE.run_id, _NODE.node_name, func.max(_NODE.run_end_at).label("ended_at"))
        .where(_NODE.status == "SUCCESS", _NODE.run_end_at.is_not(None), _NODE.map_key.is_(None))
        .group_by(_NODE.run_id, _NODE.node_name)
    )
    ends: dict[str, dict[str, datetime]] = defaultdict(dict)
    for run_id, node_name, ended_at in read_tuples_in(connection, query, _NODE.run_id, run_ids):
        ends[run_id][node_name] = ended_at
    return ends
