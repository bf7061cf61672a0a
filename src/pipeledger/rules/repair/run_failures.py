"""What a pipeline's runs say of the pipeline itself, and of the datasets that its failed runs did not write."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from pipeledger.model.times import EARLIEST
from pipeledger.rules.repair.facts import Failure, History, Pipeline, Run, Write

#: These name the tables that failed, and can rebuild each alone.
BY_TABLE = ("dagster", "dbt")


def add_runs(
    own: History, pipeline: Pipeline, runs: Sequence[Run], outputs: Iterable[History], explained: Collection[str]
) -> None:
    """Fill in a pipeline's history from its runs, oldest first. `explained` are those in which a dataset failed."""
    written = [(one, [write for write in one.writes if write.pipeline_key == pipeline.key]) for one in outputs]
    # A script's run has no partition of its own, so its writes say which regions it loaded.
    keys: dict[str, dict[str | None, None]] = {}
    if pipeline.grid and pipeline.grid.partitions.by:
        for write in (write for _, writes in written for write in writes if pipeline.grid.part_of(write.partition)):
            keys.setdefault(write.run_id, {})[write.partition] = None
    successes = [run for run in runs if not run.has_failed]
    own.writes = [
        Write(run.ended_at, run.started_at, run.period_end, key, run.run_id, pipeline.key, run_type=run.run_type)
        for run in successes
        for key in ([run.partition] if run.partition else keys.get(run.run_id, [None]))
    ]
    began_at: dict[str, datetime] = {}
    for run in runs:
        began_at.setdefault(run.native_key, run.started_at)
    failed = [run for run in runs if run.has_failed and run.run_id not in explained]
    own.failures = [Failure(run.ended_at, run.period_end, run.partition, run.run_id, pipeline.key) for run in failed]
    if not failed or pipeline.orchestrator == "dbt":
        return
    last_whole_at = max((run.started_at for run in successes if not run.execution), default=EARLIEST)
    usual = [(one, writes[-1]) for one, writes in written if writes and writes[-1].at >= last_whole_at]
    for run in failed:
        ended_at = next((one.ended_at for one in successes if _fixes(one, run)), None)
        for history, write in usual:
            if not history.is_asset:
                about = run.period_end, None, run.run_id, pipeline.key, write.node_name
                history.failures.append(Failure(run.ended_at, *about, began_at[run.native_key], ended_at))


def _fixes(success: Run, failure: Run) -> bool:
    is_same = (success.period_end, success.partition) == (failure.period_end, failure.partition)
    return success.ended_at > failure.ended_at and is_same
