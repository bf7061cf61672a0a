"""Records as OTLP messages.

Spans are made after the fact, with ids and times that are already fixed, so no SDK is involved.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs_service
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics_service
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as trace_service
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.logs.v1 import logs_pb2 as logs
from opentelemetry.proto.metrics.v1 import metrics_pb2 as metrics
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1 import trace_pb2 as trace

from pipeledger.model.events import Failure, Scalar
from pipeledger.model.times import EPOCH
from pipeledger.providers import AttemptFinishedRecord, LogRecord, MetricRecord, Record, RunFinishedRecord
from pipeledger.providers.builtin.log_lines import level_of, log_line

_SCOPE = InstrumentationScope(name="pipeledger")
_SAMPLED = 1
_SEVERITIES = {
    "debug": logs.SEVERITY_NUMBER_DEBUG,
    "info": logs.SEVERITY_NUMBER_INFO,
    "warning": logs.SEVERITY_NUMBER_WARN,
    "error": logs.SEVERITY_NUMBER_ERROR,
    "critical": logs.SEVERITY_NUMBER_FATAL,
}
_Ended = AttemptFinishedRecord | RunFinishedRecord


def resource_of(attributes: Mapping[str, Scalar]) -> Resource:
    return Resource(attributes=_attributes(attributes))


def traces_request(records: Sequence[Record], resource: Resource) -> tuple[bytes, int]:
    """Return the request, and the number of items in it, as the other two do."""
    # A span cannot be changed once it is sent. Its correction goes out as a log record.
    spans = [_span(record) for record in records if isinstance(record, _Ended) and not record.supersedes]
    scoped = trace.ResourceSpans(resource=resource, scope_spans=[trace.ScopeSpans(scope=_SCOPE, spans=spans)])
    return trace_service.ExportTraceServiceRequest(resource_spans=[scoped]).SerializeToString(), len(spans)


def logs_request(records: Sequence[Record], resource: Resource) -> tuple[bytes, int]:
    lines = [_log(record) for record in records if not isinstance(record, MetricRecord)]
    scoped = logs.ResourceLogs(resource=resource, scope_logs=[logs.ScopeLogs(scope=_SCOPE, log_records=lines)])
    return logs_service.ExportLogsServiceRequest(resource_logs=[scoped]).SerializeToString(), len(lines)


def metrics_request(records: Sequence[Record], resource: Resource) -> tuple[bytes, int]:
    gauges: dict[str, metrics.Metric] = {}
    for record in records:
        for name, unit, value in _measurements(record):
            gauge = gauges.setdefault(name, metrics.Metric(name=name, unit=unit)).gauge
            gauge.data_points.append(_point(record, value))
    scope = metrics.ScopeMetrics(scope=_SCOPE, metrics=gauges.values())
    scoped = metrics.ResourceMetrics(resource=resource, scope_metrics=[scope])
    request = metrics_service.ExportMetricsServiceRequest(resource_metrics=[scoped])
    return request.SerializeToString(), sum(len(metric.gauge.data_points) for metric in gauges.values())


def rejected_in(signal: str, body: bytes) -> tuple[int, str]:
    """Return how many items a successful response reports as rejected, and why."""
    kind, count = {
        "traces": (trace_service.ExportTraceServiceResponse, "rejected_spans"),
        "logs": (logs_service.ExportLogsServiceResponse, "rejected_log_records"),
        "metrics": (metrics_service.ExportMetricsServiceResponse, "rejected_data_points"),
    }[signal]
    response: Any = kind()
    try:
        response.ParseFromString(body)
    except DecodeError:
        return 0, ""
    return getattr(response.partial_success, count), response.partial_success.error_message


def _span(record: _Ended) -> trace.Span:
    start, end = _nanoseconds(record.started_at or record.at), _nanoseconds(record.at)
    span = trace.Span(
        name=record.attempt.node if record.attempt else record.run.pipeline,
        kind=trace.Span.SPAN_KIND_INTERNAL,
        parent_span_id=bytes.fromhex(record.run.span_id if record.attempt else ""),
        start_time_unix_nano=start,
        end_time_unix_nano=max(start, end),
        attributes=_attributes(_identity(record) | _outcome(record)),
        **_context(record),
    )
    if record.status == "SUCCESS":
        span.status.code = trace.Status.STATUS_CODE_OK
    elif record.status == "FAILURE":
        span.status.code = trace.Status.STATUS_CODE_ERROR
        summary = getattr(record, "error_summary", None) or (record.failure and record.failure.message)
        span.status.message = summary or record.native_status
    if record.failure:
        span.events.add(name="exception", time_unix_nano=end, attributes=_attributes(_exception(record.failure)))
    return span


def _log(record: Record) -> logs.LogRecord:
    attributes: dict[str, Any] = _identity(record) | {
        "pipeledger.kind": record.kind,
        "pipeledger.is_correction": record.is_correction,
        "log.record.uid": record.record_id,
    }
    if isinstance(record, LogRecord):
        attributes = dict(record.fields) | attributes
    elif isinstance(record, _Ended):
        attributes |= _outcome(record) | (_exception(record.failure) if record.failure else {})
    return logs.LogRecord(
        time_unix_nano=_nanoseconds(record.at),
        observed_time_unix_nano=_nanoseconds(record.recorded_at),
        severity_number=_SEVERITIES[level_of(record)],
        severity_text=level_of(record).upper(),
        body=AnyValue(string_value=record.message if isinstance(record, LogRecord) else log_line(record)),
        attributes=_attributes(attributes),
        flags=_SAMPLED,
        **_context(record),
    )


def _measurements(record: Record) -> Iterator[tuple[str, str, float]]:
    if isinstance(record, MetricRecord) and isinstance(record.value, int | float):
        yield f"pipeledger.metric.{re.sub(r'[^A-Za-z0-9_./-]', '_', record.name)}"[:255], "", record.value
    elif isinstance(record, _Ended) and not record.supersedes:
        prefix = "pipeledger.attempt" if record.attempt else "pipeledger.run"
        if record.duration_ms is not None:
            yield f"{prefix}.duration", "s", record.duration_ms / 1_000
        if record.rows_processed is not None:
            yield f"{prefix}.rows", "{row}", record.rows_processed


def _point(record: Record, value: float) -> metrics.NumberDataPoint:
    # Each run id as an attribute would be a new time series, so the exemplar carries it.
    series = {
        "pipeledger.pipeline": record.run.pipeline,
        "pipeledger.node": record.attempt.node if record.attempt else None,
        "pipeledger.status": getattr(record, "status", None),
    }
    rest = {name: label for name, label in _identity(record).items() if name not in series}
    sample: dict[str, Any] = {"time_unix_nano": _nanoseconds(record.at), "as_double": float(value)}
    exemplar = metrics.Exemplar(filtered_attributes=_attributes(rest), **sample, **_context(record))
    return metrics.NumberDataPoint(attributes=_attributes(series), exemplars=[exemplar], **sample)


def _context(record: Record) -> dict[str, Any]:
    span_id = (record.attempt or record.run).span_id
    return {"trace_id": bytes.fromhex(record.run.trace_id), "span_id": bytes.fromhex(span_id)}


def _identity(record: Record) -> dict[str, Scalar]:
    run, attempt = record.run, record.attempt
    names: dict[str, Scalar] = {
        "pipeledger.pipeline": run.pipeline,
        "pipeledger.orchestrator": run.orchestrator,
        "pipeledger.run.id": run.run_id,
        "pipeledger.run.native_id": run.native_run_id,
        "pipeledger.partition": record.partition,
        "pipeledger.period_end": record.period_end.isoformat() if record.period_end else None,
    }
    if attempt:
        names["pipeledger.node"], names["pipeledger.attempt"] = attempt.node, attempt.number
        names["pipeledger.map_key"] = attempt.map_key
    return names


def _outcome(record: _Ended) -> dict[str, Scalar]:
    names = ["status", "native_status", "rows_processed", "url"]
    if isinstance(record, RunFinishedRecord):
        names += ["run_type", "owner", "layer", "nodes_total", "nodes_failed", "nodes_skipped"]
    attributes = {f"pipeledger.{name}": getattr(record, name) for name in names}
    if isinstance(record, AttemptFinishedRecord):
        attributes |= {f"pipeledger.metric.{name}": value for name, value in record.metrics}
    return attributes


def _exception(failure: Failure) -> dict[str, Scalar]:
    return {
        "exception.type": failure.error_type,
        "exception.message": failure.message,
        "exception.stacktrace": failure.stack_trace,
    }


def _attributes(values: Mapping[str, Scalar]) -> list[KeyValue]:
    return [KeyValue(key=key, value=_value(value)) for key, value in values.items() if value is not None]


def _value(value: str | float) -> AnyValue:
    if isinstance(value, str):
        return AnyValue(string_value=value)
    if isinstance(value, bool):
        return AnyValue(bool_value=value)
    if isinstance(value, int) and abs(value) < 2**63:
        return AnyValue(int_value=value)
    return AnyValue(double_value=value)


def _nanoseconds(moment: datetime) -> int:
    return min(max(0, (moment - EPOCH) // timedelta(microseconds=1) * 1_000), 2**64 - 1)
