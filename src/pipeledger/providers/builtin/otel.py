"""`opentelemetry`: traces, metrics and logs, over OTLP/HTTP."""

import gzip
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field

from pipeledger.providers import (
    Capability,
    Delivery,
    Descriptor,
    EventRecord,
    LogRecord,
    MetricRecord,
    ObservabilityProvider,
    ProviderContext,
    Record,
    RecordRejectedError,
)
from pipeledger.providers.builtin import otlp
from pipeledger.providers.builtin.endpoints import Endpoint, WebAddress
from pipeledger.recorder.recorder import logger

_REQUESTS = {"traces": otlp.traces_request, "metrics": otlp.metrics_request, "logs": otlp.logs_request}
_DELIVERY = Delivery(batch_size=200, offline_buffering=True)
_REMEMBERED = 10 * _DELIVERY.batch_size

_Signals = Annotated[
    Sequence[Literal["traces", "metrics", "logs"]],
    Field(min_length=1),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]


class OpenTelemetryProvider(ObservabilityProvider):
    descriptor = Descriptor(Capability.TRACES | Capability.METRICS | Capability.LOGS | Capability.BATCHING, _DELIVERY)

    def __init__(
        self,
        endpoint: WebAddress,
        headers: dict[str, str] | None = None,
        signals: _Signals = ("traces", "metrics", "logs"),
        resource: dict[str, str] | None = None,
        link: WebAddress | None = None,
        compression: Literal["none", "gzip"] = "none",
        ca_file: Path | None = None,
    ) -> None:
        address = urlsplit(endpoint)
        base = address.path.rstrip("/")
        if base.endswith(tuple(f"/v1/{signal}" for signal in _REQUESTS)):
            raise ValueError('endpoint must end before /v1/. To send one signal alone, set "signals".')
        self._urls = {signal: address._replace(path=f"{base}/v1/{signal}").geturl() for signal in signals}
        self._headers = {"Content-Type": "application/x-protobuf", **(headers or {})}
        self._is_compressed = compression == "gzip"
        if self._is_compressed:
            self._headers["Content-Encoding"] = "gzip"
        self._attributes, self._link, self._ca_file = resource or {}, link, ca_file
        self._records: list[Record] = []
        #: When one signal fails, the batch comes again, and the others must not repeat it.
        self._sent: dict[str, dict[str, None]] = {signal: {} for signal in signals}

    async def start(self, context: ProviderContext) -> None:
        defaults = {
            "service.name": "pipeledger",
            "service.namespace": context.project,
            "deployment.environment.name": context.environment,
        }
        self._resource = otlp.resource_of(defaults | self._attributes)
        self._endpoint = Endpoint(self._headers, self._ca_file and context.folder / self._ca_file.expanduser())

    async def emit_event(self, record: EventRecord) -> str | None:
        self._records.append(record)
        run = record.run
        return self._link and self._link.replace("{trace_id}", run.trace_id).replace("{run_id}", run.run_id)

    async def emit_log(self, record: LogRecord) -> None:
        self._records.append(record)

    async def emit_metric(self, record: MetricRecord) -> None:
        self._records.append(record)

    async def flush(self) -> None:
        records, self._records = self._records, []
        # A record that one signal refuses may still be welcome as another.
        errors = []
        for signal in self._urls:
            try:
                self._send(signal, [one for one in records if one.record_id not in self._sent[signal]])
            except RecordRejectedError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def _send(self, signal: Any, records: Sequence[Record]) -> None:
        if body := _REQUESTS[signal](records, self._resource):
            answer = self._endpoint.post(self._urls[signal], gzip.compress(body, 3) if self._is_compressed else body)
            remembered = [*self._sent[signal], *(record.record_id for record in records)]
            self._sent[signal] = dict.fromkeys(remembered[-_REMEMBERED:])
            # The protocol forbids sending these again, and does not say which they were.
            if otlp.rejected_in(signal, answer):
                logger.warning("pipeledger: the OTLP endpoint refused part of a batch of %s.", signal)
