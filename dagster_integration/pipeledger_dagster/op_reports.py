"""What an op says of its own work. It travels in Dagster's event log, so a worker never meets our store."""

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import dagster as dg

from pipeledger.model import codec
from pipeledger.model.events import AttemptReported, Detail
from pipeledger.model.ids import DatasetId, PipelineId, RunKey
from pipeledger.model.preparation import Preparer, Scope
from pipeledger.model.redaction import Redactor
from pipeledger.model.times import EARLIEST
from pipeledger.recorder.node import Node, detail_of
from pipeledger_dagster import storage
from pipeledger_dagster.steps import REPORT_KEY, event_in

# A write to the event log takes some milliseconds, which a call in a tight loop must not pay each time.
_FREE_WRITES = 20
_PAUSE_SECONDS = 5.0


@dataclass
class _Unsent:
    context: dg.OpExecutionContext
    node: Node = field(default_factory=Node)
    writes: int = 0
    written_at: float = 0.0


class Reports:
    """The reports of the attempts that one process runs."""

    def __init__(self, redactor: Callable[[], Redactor]) -> None:
        self._redactor = redactor
        self._attempts: dict[tuple[str, int], _Unsent] = {}
        self._lock = threading.Lock()

    def tell(self, context: dg.OpExecutionContext, say: Callable[[Node], None]) -> None:
        attempt = (storage.step_key_of(context), context.retry_number)
        with self._lock:
            unsent = self._attempts.setdefault(attempt, _Unsent(context))
            say(unsent.node)
            if unsent.writes < _FREE_WRITES or time.monotonic() - unsent.written_at > _PAUSE_SECONDS:
                self._write(attempt[1], unsent)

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


def may_hold_back(records: Iterable[dg.EventLogRecord]) -> bool:
    """Tell a step that reported so often that its last words wait for the resource's teardown."""
    return sum(event_in(record).is_engine_event for record in records) >= _FREE_WRITES


def with_reports(recorded: Detail, reports: Iterable[Detail]) -> Detail:
    """Add an op's reports to Dagster's record. Where both name a write, the report fills it in."""
    inputs, metrics = set(recorded.inputs), dict(recorded.metrics)
    outputs = {(one.dataset, one.kind, one.partition): one for one in recorded.outputs}
    told_inputs: set[DatasetId] = set()
    logs = list(recorded.logs)
    for report in reports:
        logs += report.logs
        told_inputs.update(report.inputs)
        metrics.update(report.metrics)
        for told in report.outputs:
            written = [one for one in recorded.outputs if (one.dataset, one.kind) == (told.dataset, told.kind)]
            known = [one for one in written if told.partition in (None, one.partition)]
            if known:
                said = {name: getattr(told, name) for name in ("rows", "byte_count", "columns")}
                told = replace(known[-1], **{name: value for name, value in said.items() if value is not None})
            outputs[told.dataset, told.kind, told.partition] = told
    merged = [
        replace(one, inputs=tuple(sorted({*one.inputs, *told_inputs})))
        if one.inputs is not None and one.kind == "write"
        else one
        for one in outputs.values()
    ]
    return replace(
        recorded,
        inputs=tuple(sorted(inputs | told_inputs)),
        outputs=tuple(merged),
        metrics=tuple(metrics.items()),
        logs=tuple(logs),
    )


def _redacted(detail: Detail, redactor: Redactor) -> Detail:
    carrier = AttemptReported(RunKey(PipelineId(""), "dagster", ""), "", 1, "task", EARLIEST, None, detail=detail)
    [prepared] = Preparer(Scope(), redactor).prepare([carrier])
    assert isinstance(prepared, AttemptReported)
    return prepared.detail
