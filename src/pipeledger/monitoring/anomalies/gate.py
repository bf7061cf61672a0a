"""Judges the write that just happened, by the tick's own rules, changing nothing."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.lineage.lookup import find_dataset
from pipeledger.model.datasets import parse_dataset
from pipeledger.model.errors import UnknownNameError
from pipeledger.model.formatting import counted
from pipeledger.model.gates import GateRequest, GateResult, UnrecordedWrite
from pipeledger.model.times import EARLIEST, format_time, utc_now
from pipeledger.monitoring.anomalies.history import History
from pipeledger.repair.gate import GatedWrites, with_states
from pipeledger.rules.anomalies.bounds import UNBOUNDED, Bounds
from pipeledger.rules.anomalies.checkpoint import Checkpoint
from pipeledger.rules.anomalies.detection import DEFAULT_SENSITIVITY, OFF, Judgement
from pipeledger.rules.anomalies.loads import Write
from pipeledger.rules.anomalies.volume.series import memory_before
from pipeledger.store.datasets.baselines import load_baselines
from pipeledger.store.datasets.declarations import bounds_by_pattern, load_dataset
from pipeledger.store.datasets.writes import first_write_of_run, newest_write, newest_write_time, read_writes
from pipeledger.store.queues.anomaly_queue import earliest_change

_UNRECORDED = "unrecorded"
_MAX_DESCRIBED = 5


def judge_gate(connection: Connection, request: GateRequest, environment: str) -> GateResult:
    result, key, times = _judge_volume(connection, request, environment)
    if key and request.block_on:
        result = with_states(connection, result, request, GatedWrites(key, environment, times), utc_now())
    return replace(result, checked_for=request.block_on)


def _judge_volume(
    connection: Connection, request: GateRequest, environment: str
) -> tuple[GateResult, str | None, list[datetime]]:
    """Return the result, the dataset's key if it is known, and the times of the writes that were judged."""
    try:
        found = find_dataset(connection, request.dataset, environment)
    except UnknownNameError as error:
        if request.write is None:
            return GateResult("no_write", str(error)), None, []
        load = _as_load(request.write, None)
        bounds = bounds_by_pattern(connection, environment, parse_dataset(request.dataset)).of(load)
        if bounds != UNBOUNDED:
            first = Judgement(load, None, None, is_of_older_period=False, bounds=bounds)
            return _result(request.dataset, [first], request, DEFAULT_SENSITIVITY), None, []
        message = f"{request.dataset} has no earlier write to be judged by."
        return GateResult("pass", message, request.write.observed_at, request.write.rows), None, []
    dataset = load_dataset(connection, found.key)
    sensitivity = (dataset and dataset.anomaly_sensitivity) or DEFAULT_SENSITIVITY
    bounds = dataset.bounds if dataset else UNBOUNDED

    if request.write:
        judgements = _judge_unrecorded(connection, found.key, request.write, sensitivity, bounds)
    else:
        judgements = _judge_recorded(connection, found.key, request.since, sensitivity, bounds)
    if not judgements:
        since = f" since {format_time(request.since)}" if request.since else ""
        return GateResult("no_write", f"No write of {found.name} has been recorded{since}."), found.key, []
    return (
        _result(found.name, judgements, request, sensitivity),
        found.key,
        [one.load.observed_at for one in judgements],
    )


def _result(name: str, judgements: Sequence[Judgement], request: GateRequest, sensitivity: str) -> GateResult:
    blocking = [judgement for judgement in judgements if _blocks(judgement, request)]
    described = (blocking or judgements)[-_MAX_DESCRIBED:]
    load = described[-1].load
    return GateResult(
        "block" if blocking else "pass",
        " ".join(_describe(name, judgement, sensitivity) for judgement in described),
        load.observed_at,
        load.rows,
        *described[-1].expected_range,
    )


def _judge_unrecorded(
    connection: Connection, key: str, write: UnrecordedWrite, sensitivity: str, bounds: Bounds
) -> list[Judgement]:
    # By the time that a gate asks, the write in its request may have been recorded too.
    at = write.observed_at
    history = _history(connection, key, _checkpoint(connection, key), at, at)
    load = _as_load(write, newest_write(connection, key, memory_before(at), at, write.node_name))
    return history.judge(sensitivity, bounds, lambda one: one is load, (load, write.columns or ()))


def _judge_recorded(
    connection: Connection, key: str, since: datetime | None, sensitivity: str, bounds: Bounds
) -> list[Judgement]:
    if not (newest_at := newest_write_time(connection, key, EARLIEST)):
        return []
    # A table that is only written by other systems can still be gated, on its observations.
    write = newest_write(connection, key, memory_before(newest_at), None)
    last = write or read_writes(connection, key, newest_at, None)[0]
    if since and last.observed_at < since:
        return []
    checkpoint = _checkpoint(connection, key)
    firsts = {one.so_far.run_id: one.run_first_at for one in checkpoint.open_loads} if checkpoint else {}
    start = max(since or firsts.get(last.run_id) or first_write_of_run(connection, key, last), memory_before(newest_at))

    def wanted_in(history: History) -> list[Write]:
        loads = [load for load in history.loads if load.observed_at >= start and (load.kind == "write" or not write)]
        return _just_written(loads, since)

    # Only each series' newest load is wanted, and the newest writes often have them all.
    history = _history(connection, key, checkpoint, last.observed_at if checkpoint else start, None)
    if checkpoint and not history.has_newest_of_each_series(start, wanted_in(history)):
        history = _history(connection, key, checkpoint, start, None)
    return history.judge(sensitivity, bounds, set(wanted_in(history)).__contains__)


def _checkpoint(connection: Connection, key: str) -> Checkpoint | None:
    kept = load_baselines(connection, key)
    return kept.checkpoint if kept else None


def _history(
    connection: Connection, key: str, checkpoint: Checkpoint | None, start: datetime, before: datetime | None
) -> History:
    changed_from = earliest_change(connection, key, utc_now()) if checkpoint else None
    return History(connection, key, checkpoint, changed_from, start, before)


def _just_written(loads: Sequence[Write], since: datetime | None) -> list[Write]:
    """Return the newest load of each series, so that a good retry undoes a bad attempt."""
    if since:
        recent = [load for load in loads if load.observed_at >= since]
    else:
        recent = [load for load in loads if load is loads[-1] or (load.run_id and load.run_id == loads[-1].run_id)]
    return list({load.series: load for load in recent}.values())


def _as_load(write: UnrecordedWrite, own: Write | None) -> Write:
    """Return a write as a load by the writer of `own`, the last stored write of its node."""
    return Write(
        write.observed_at,
        write.rows,
        _UNRECORDED,
        partition=write.partition,
        period_end=write.period_end,
        run_type="backfill" if write.is_backfill else None,
        writer_pipeline=own.writer_pipeline if own else None,
        node_name=own.node_name if own else write.node_name,
    )


def _blocks(judgement: Judgement, request: GateRequest) -> bool:
    change = judgement.change
    return judgement.is_volume_anomaly or bool(request.check_schema and change and change.is_breaking)


def _describe(name: str, judgement: Judgement, sensitivity: str) -> str:
    load = judgement.load
    if judgement.expected_range[0] is not None:
        volume = judgement.describe_volume()
    elif sensitivity == OFF and judgement.bounds == UNBOUNDED:
        volume = "its anomaly_sensitivity is off, so it is not judged."
    elif load.rows is None:
        volume = "no row count was reported, so its volume is not judged."
    elif load.is_backfill:
        volume = f"{counted(load.rows, 'row')}. The volume of a backfill is not judged."
    else:
        volume = f"{counted(load.rows, 'row')}. Volume is judged from the third comparable load."
    part = f" (partition {load.partition})" if load.partition else ""
    schema = f" Its schema changed. {judgement.change.describe()}" if judgement.change else ""
    return f"{name}{part}, written at {format_time(load.observed_at)}: {volume}{schema}"
