"""Judges the write that just happened, by the tick's own rules, changing nothing."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.lineage.lookup import find_dataset
from pipeledger.model.errors import UnknownNameError
from pipeledger.model.formatting import counted
from pipeledger.model.gates import GateRequest, GateResult, UnrecordedWrite
from pipeledger.model.times import format_time
from pipeledger.monitoring.anomalies.writes import newest_write_time, read_schemas, read_writes
from pipeledger.rules.anomalies.detection import DEFAULT_SENSITIVITY, OFF, Judgement, judge_loads
from pipeledger.rules.anomalies.loads import Write, loads_of
from pipeledger.rules.anomalies.volume.series import memory_before
from pipeledger.store.datasets.declarations import load_dataset

_UNRECORDED = "unrecorded"
_MAX_DESCRIBED = 5


def judge_gate(connection: Connection, request: GateRequest, environment: str) -> GateResult:
    try:
        found = find_dataset(connection, request.dataset, environment)
    except UnknownNameError as error:
        if request.write is None:
            return GateResult("no_write", str(error))
        message = f"{request.dataset} has no earlier write to be judged by."
        return GateResult("pass", message, request.write.observed_at, request.write.rows)
    dataset = load_dataset(connection, found.key)
    sensitivity = (dataset and dataset.anomaly_sensitivity) or DEFAULT_SENSITIVITY

    loads = _history(connection, found.key, request)
    schemas = read_schemas(connection, loads)
    if request.write:
        loads.append(_as_load(request.write, loads))
        schemas[_UNRECORDED] = request.write.columns or ()
    if not (wanted := set(loads[-1:] if request.write else _just_written(loads, request.since))):
        since = f" since {format_time(request.since)}" if request.since else ""
        return GateResult("no_write", f"No write of {found.name} has been recorded{since}.")

    judgements = list(judge_loads(loads, schemas, sensitivity, wanted.__contains__))
    blocking = [judgement for judgement in judgements if _blocks(judgement, request)]
    described = (blocking or judgements)[-_MAX_DESCRIBED:]
    load, band = described[-1].load, described[-1].band
    return GateResult(
        "block" if blocking else "pass",
        " ".join(_describe(found.name, judgement, sensitivity) for judgement in described),
        load.observed_at,
        load.rows,
        band.low if band else None,
        band.high if band else None,
    )


def _history(connection: Connection, key: str, request: GateRequest) -> list[Write]:
    # By the time that a gate asks, the write in its request may have been recorded too.
    before = request.write.observed_at if request.write else None
    newest = before or newest_write_time(connection, key)
    return loads_of(read_writes(connection, key, memory_before(newest), before)) if newest else []


def _just_written(loads: Sequence[Write], since: datetime | None) -> list[Write]:
    """Return the newest load of each series, so that a good retry undoes a bad attempt."""
    # A table that is only written by other systems can still be gated, on its observations.
    loads = [load for load in loads if load.kind == "write"] or loads
    if since:
        recent = [load for load in loads if load.observed_at >= since]
    else:
        recent = [load for load in loads if load is loads[-1] or (load.run_id and load.run_id == loads[-1].run_id)]
    return list({load.series: load for load in recent}.values())


def _as_load(write: UnrecordedWrite, earlier: Sequence[Write]) -> Write:
    own = [load for load in earlier if load.kind == "write" and write.node_name in (None, load.node_name)]
    return Write(
        write.observed_at,
        write.rows,
        _UNRECORDED,
        partition=write.partition,
        period_end=write.period_end,
        run_type="backfill" if write.is_backfill else None,
        writer_pipeline=own[-1].writer_pipeline if own else None,
        node_name=own[-1].node_name if own else write.node_name,
    )


def _blocks(judgement: Judgement, request: GateRequest) -> bool:
    change = judgement.change
    return judgement.is_volume_anomaly or bool(request.check_schema and change and change.is_breaking)


def _describe(name: str, judgement: Judgement, sensitivity: str) -> str:
    load = judgement.load
    if judgement.band:
        volume = judgement.describe_volume()
    elif sensitivity == OFF:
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
