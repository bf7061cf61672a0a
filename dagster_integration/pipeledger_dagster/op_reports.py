"""What an op reports through the resource. It goes into Dagster's event log, so workers never connect to our store."""

import os
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import dagster as dg

from pipeledger.dbt.tasks import DbtReport
from pipeledger.model import codec
from pipeledger.model.checks import failed_checks, latest_results
from pipeledger.model.events import AttemptReported, CheckResult, Detail, Event
from pipeledger.model.ids import DatasetId, PipelineId, RunKey
from pipeledger.model.preparation import Preparer, Scope
from pipeledger.model.redaction import Redactor
from pipeledger.model.times import EARLIEST
from pipeledger.recorder.dbt import read_dbt
from pipeledger.recorder.node import Node, detail_of
from pipeledger_dagster import storage
from pipeledger_dagster.env_vars import watch_config, watch_resources
from pipeledger_dagster.steps import REPORT_KEY, STARTS, event_in, time_of

# A write to the event log takes some milliseconds, which a call in a tight loop must not pay each time.
_UNTHROTTLED_WRITES = 20
_PAUSE_SECONDS = 5.0
_EVENTS_KEY = "pipeledger/events"


@dataclass
class _Unsent:
    context: dg.OpExecutionContext
    node: Node = field(default_factory=Node)
    writes: int = 0
    written_at: float = 0.0


class OpReports:
    """The reports of the attempts that one process runs."""

    def __init__(self, redactor: Callable[[], Redactor]) -> None:
        self._redactor = redactor
        self._attempts: dict[tuple[str, int], _Unsent] = {}
        self._lock = threading.Lock()

    def add(self, context: dg.OpExecutionContext, report: Callable[[Node], None]) -> None:
        attempt = (storage.step_key_of(context), context.retry_number)
        with self._lock:
            if attempt not in self._attempts:
                watch_config(context.run.run_config)
                watch_resources(context.job_def.resource_defs.values())
            unsent = self._attempts.setdefault(attempt, _Unsent(context))
            report(unsent.node)
            if unsent.writes < _UNTHROTTLED_WRITES or time.monotonic() - unsent.written_at > _PAUSE_SECONDS:
                self._write(attempt[1], unsent)

    def add_dbt(self, context: dg.OpExecutionContext, path: str | os.PathLike[str], namespace: str | None) -> None:
        """Report dbt's artifacts at once, with the events that belong to no attempt."""
        step_key, report = storage.step_key_of(context), DbtReport()
        starts = storage.run_events(context.instance, context.run.run_id, STARTS)
        started_at = max(time_of(one.timestamp) for one in starts if event_in(one).step_key == step_key)
        read_dbt(report, path, started_at, namespace)
        if report.declared:
            watch_resources(context.job_def.resource_defs.values())
            redactor = self._redactor()
            texts = {
                REPORT_KEY: codec.encode((context.retry_number + 1, _redacted(report.detail(), redactor))),
                _EVENTS_KEY: codec.encode(Preparer(Scope(), redactor).prepare([*report.events(), *report.queries])),
            }
            storage.log_engine_event(context, "Reported dbt's results to pipeledger.", texts)
        if report.problems:
            raise report.problems[0]

    def flush(self) -> None:
        with self._lock:
            for (_, retry_number), unsent in self._attempts.items():
                self._write(retry_number, unsent)
            self._attempts.clear()

    def _write(self, retry_number: int, unsent: _Unsent) -> None:
        if detail := detail_of(unsent.node):
            unsent.writes, unsent.written_at = unsent.writes + 1, time.monotonic()
            text = codec.encode((retry_number + 1, _redacted(detail, self._redactor())))
            storage.log_engine_event(unsent.context, "Reported to pipeledger.", {REPORT_KEY: text})
            unsent.node = Node()


def reports_in(records: Iterable[dg.EventLogRecord]) -> dict[int, list[Detail]]:
    """Return what one step reported, by attempt."""
    reports: dict[int, list[Detail]] = {}
    for event in map(event_in, records):
        if event.is_engine_event and (text := event.engine_event_data.metadata.get(REPORT_KEY)):
            attempt, detail = codec.decode(str(text.value))
            reports.setdefault(attempt, []).append(detail)
    return reports


def declarations_in(records: Iterable[dg.EventLogRecord]) -> list[Event]:
    """Return what a run's ops reported of their dbt projects."""
    events = (event for event in map(event_in, records) if event.is_engine_event)
    texts = filter(None, (event.engine_event_data.metadata.get(_EVENTS_KEY) for event in events))
    return [event for text in texts for event in codec.decode(str(text.value))]


def is_throttled(records: Iterable[dg.EventLogRecord]) -> bool:
    """Return whether a step reported so often that its last reports wait for the resource's teardown."""
    return sum(event_in(record).is_engine_event for record in records) >= _UNTHROTTLED_WRITES


def with_reports(recorded: Detail, reports: Iterable[Detail]) -> Detail:
    """Add an op's reports to Dagster's record. Where both name a write, the report fills it in."""
    inputs, metrics = set(recorded.inputs), dict(recorded.metrics)
    outputs = {(output.dataset, output.kind, output.partition): output for output in recorded.outputs}
    reported_inputs: set[DatasetId] = set()
    logs = list(recorded.logs)
    checks: tuple[CheckResult, ...] = ()
    for report in reports:
        logs += report.logs
        checks += report.checks
        reported_inputs.update(report.inputs)
        metrics.update(report.metrics)
        for output in report.outputs:
            written = [own for own in recorded.outputs if (own.dataset, own.kind) == (output.dataset, output.kind)]
            if known := [own for own in written if output.partition in (None, own.partition)]:
                given = {"rows": output.rows, "byte_count": output.byte_count, "columns": output.columns}
                values: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
                output = replace(known[-1], **values)
            outputs[output.dataset, output.kind, output.partition] = output
    merged = [
        replace(output, inputs=tuple(sorted({*output.inputs, *reported_inputs})))
        if output.inputs is not None and output.kind == "write"
        else output
        for output in outputs.values()
    ]
    return replace(
        recorded,
        inputs=tuple(sorted(inputs | reported_inputs)),
        outputs=tuple(merged),
        metrics=tuple(metrics.items()),
        logs=tuple(logs),
        failed_checks=recorded.failed_checks + failed_checks(latest_results(checks)),
        checks=latest_results(recorded.checks + checks),
    )


def _redacted(detail: Detail, redactor: Redactor) -> Detail:
    carrier = AttemptReported(RunKey(PipelineId(""), "dagster", ""), "", 1, "task", EARLIEST, None, detail=detail)
    [prepared] = Preparer(Scope(), redactor).prepare([carrier])
    assert isinstance(prepared, AttemptReported)
    return prepared.detail
