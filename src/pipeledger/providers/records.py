"""The records that providers receive. They are immutable, and were redacted before they were stored."""

import json
from dataclasses import dataclass, field, fields, is_dataclass, replace
from datetime import datetime
from typing import Any, ClassVar

from pipeledger.model import codec, traces
from pipeledger.model.events import (
    Alias,
    AttemptReported,
    Detail,
    FailedCheck,
    Failure,
    LogLevel,
    NodeStatus,
    Output,
    RunFinished,
    RunStarted,
    RunStatus,
    RunType,
    Scalar,
)
from pipeledger.model.ids import DatasetId, RunKey
from pipeledger.model.times import elapsed_ms

Fact = RunStarted | AttemptReported | RunFinished


@dataclass(frozen=True, kw_only=True)
class RunInfo:
    run_id: str
    project: str
    environment: str
    pipeline: str
    orchestrator: str
    source: str
    native_run_id: str
    #: Airflow's clear_number.
    execution: int
    trace_id: str
    span_id: str


@dataclass(frozen=True, kw_only=True)
class AttemptInfo:
    node_id: str
    node: str
    #: From 1; 0 for a node that never started.
    number: int
    map_key: str | None
    span_id: str


@dataclass(frozen=True, kw_only=True)
class Record:
    kind: ClassVar[str]

    #: The same each time that this record is sent.
    record_id: str
    #: When it happened.
    at: datetime
    #: When it was stored.
    recorded_at: datetime
    run: RunInfo
    #: None on the start and the end of a run.
    attempt: AttemptInfo | None
    #: It replaces an earlier record, or comes after the end of its run.
    is_correction: bool
    #: It replaces an earlier record of the same start, attempt, metric or end.
    supersedes: bool
    #: The key of the partition that the run is for. An attempt of any other run has the one that it wrote, if only one.
    partition: str | None = None
    #: The end of the period that the run is for.
    period_end: datetime | None = None
    _fact: Fact = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the record as JSON types only, with times in ISO 8601."""
        plain: dict[str, Any] = _to_json_types(self)
        pairs = {name: dict(plain[name]) for name in ("fields", "metrics") if name in plain}
        return {"kind": self.kind} | plain | pairs

    def to_json(self) -> str:
        """Return the record as one line of ASCII JSON."""
        return json.dumps(self.to_dict(), separators=(",", ":"))


@dataclass(frozen=True, kw_only=True)
class RunStartedRecord(Record):
    kind = "run_started"

    #: None if the start is only inferred, from an attempt that was reported first.
    run_type: RunType | None
    url: str | None


@dataclass(frozen=True, kw_only=True)
class AttemptFinishedRecord(Record):
    kind = "attempt_finished"

    attempt: AttemptInfo
    status: NodeStatus
    native_status: str
    started_at: datetime | None
    ended_at: datetime | None
    duration_ms: int | None
    rows_processed: int | None
    url: str | None
    failure: Failure | None
    failed_checks: tuple[FailedCheck, ...]
    metrics: tuple[tuple[str, Scalar], ...]
    # These are empty without Capability.LINEAGE.
    inputs: tuple[DatasetId, ...]
    outputs: tuple[Output, ...]
    aliases: tuple[Alias, ...]
    waits_for: tuple[str, ...]
    triggers: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class RunFinishedRecord(Record):
    kind = "run_finished"

    status: RunStatus
    native_status: str
    run_type: RunType
    started_at: datetime | None
    ended_at: datetime
    duration_ms: int | None
    url: str | None
    owner: str | None
    layer: str | None
    nodes_total: int
    nodes_succeeded: int
    nodes_failed: int
    nodes_skipped: int
    rows_processed: int | None
    terminal_nodes: tuple[str, ...] | None
    error_summary: str | None
    #: The run's own, as opposed to an attempt's.
    failure: Failure | None


@dataclass(frozen=True, kw_only=True)
class LogRecord(Record):
    kind = "log"

    attempt: AttemptInfo
    level: LogLevel
    message: str
    fields: tuple[tuple[str, Scalar], ...]


@dataclass(frozen=True, kw_only=True)
class MetricRecord(Record):
    kind = "metric"

    attempt: AttemptInfo
    name: str
    value: Scalar


EventRecord = RunStartedRecord | AttemptFinishedRecord | RunFinishedRecord


def fact_of(record: Record) -> Fact:
    """Return the reconciled event behind a record, for the providers that keep pipeledger's own tables."""
    return record._fact


def is_inferred(record: Record) -> bool:
    """Return whether this is an inferred start. Storing one would show a running run that the main store lacks."""
    return isinstance(record, RunStartedRecord) and record.run_type is None


def record_from(kind: str, fact_json: str, *, with_lineage: bool, **shared: Any) -> Record:
    """Build the record for an outbox entry."""
    fact, pairs = codec.decode(fact_json)[:2]
    extras = dict(pairs)
    shared |= {"run": _run_info(fact.run), "attempt": None, "_fact": fact}
    if isinstance(fact, AttemptReported):
        shared["partition"] = extras.get("partition") or _only_partition(fact.detail)
        shared["period_end"] = extras.get("period_end") and datetime.fromisoformat(extras["period_end"])
        if not with_lineage:
            kept = fact.detail
            detail = Detail(metrics=kept.metrics, failed_checks=kept.failed_checks, logs=kept.logs, checks=kept.checks)
            shared["_fact"] = fact = replace(fact, detail=detail)
        return _attempt_record(kind, fact, extras, shared | {"attempt": _attempt_info(fact)})
    shared["partition"] = fact.partition
    if isinstance(fact, RunStarted):
        at, run_type = fact.started_at, None if extras.get("is_inferred") else fact.run_type
        return RunStartedRecord(at=at, run_type=run_type, period_end=fact.period_end, url=fact.url, **shared)
    return RunFinishedRecord(
        at=fact.ended_at,
        duration_ms=elapsed_ms(fact.started_at, fact.ended_at),
        **_copied(fact, "status", "native_status", "run_type", "started_at", "ended_at", "period_end", "url"),
        **_copied(fact, "terminal_nodes", "failure"),
        **{name: extras[name] for name in ("nodes_total", "nodes_succeeded", "nodes_failed", "nodes_skipped")},
        **{name: extras[name] for name in ("rows_processed", "error_summary", "owner", "layer")},
        **shared,
    )


def _attempt_record(kind: str, fact: AttemptReported, extras: dict[str, Any], shared: dict[str, Any]) -> Record:
    outcome, detail = fact.outcome, fact.detail
    assert outcome is not None
    at = outcome.ended_at or fact.reported_at
    if kind == LogRecord.kind:
        log = detail.logs[0]
        return LogRecord(at=log.at, level=log.level, message=log.message, fields=log.fields, **shared)
    if kind == MetricRecord.kind:
        name, value = detail.metrics[0]
        return MetricRecord(at=at, name=name, value=value, **shared)
    return AttemptFinishedRecord(
        at=at,
        duration_ms=elapsed_ms(outcome.started_at, outcome.ended_at),
        rows_processed=extras["rows_processed"],
        failure=fact.failure,
        **_copied(outcome, "status", "native_status", "started_at", "ended_at", "url"),
        **_copied(detail, "failed_checks", "metrics", "inputs", "outputs", "aliases", "waits_for", "triggers"),
        **shared,
    )


def _only_partition(detail: Detail) -> str | None:
    keys = {output.partition for output in (*detail.outputs, *detail.failed_outputs)} - {None}
    return keys.pop() if len(keys) == 1 else None


def _copied(source: object, *names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def _run_info(run: RunKey) -> RunInfo:
    return RunInfo(
        run_id=run.id,
        pipeline=run.pipeline.name,
        trace_id=traces.trace_id(run),
        span_id=traces.run_span_id(run),
        **_copied(run.pipeline, "project", "environment"),
        **_copied(run, "orchestrator", "source", "native_run_id", "execution"),
    )


def _attempt_info(report: AttemptReported) -> AttemptInfo:
    return AttemptInfo(
        node_id=report.node_id,
        node=report.node_name,
        number=report.attempt,
        map_key=report.map_key,
        span_id=traces.attempt_span_id(report.run, report.node_name, report.attempt, report.map_key),
    )


def _to_json_types(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, tuple):
        return [_to_json_types(item) for item in value]
    if is_dataclass(value):
        return {member.name: _to_json_types(getattr(value, member.name)) for member in fields(value) if member.repr}
    return value
