"""`opentelemetry`: traces, metrics and logs, over OTLP/HTTP."""

import gzip
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field

from pipeledger.providers import Capability, Delivery, Descriptor, ProviderContext, Record, RecordRejectedError
from pipeledger.providers.builtin import otlp
from pipeledger.providers.builtin.endpoints import Endpoint, HttpUrl
from pipeledger.providers.builtin.uniform import UniformProvider
from pipeledger.recorder.recorder import logger

_REQUESTS = {"traces": otlp.traces_request, "metrics": otlp.metrics_request, "logs": otlp.logs_request}
_DELIVERY = Delivery(batch_size=200, offline_buffering=True)
_MAX_SENT_IDS = 10 * _DELIVERY.batch_size

_Signals = Annotated[
    Sequence[Literal["traces", "metrics", "logs"]],
    Field(min_length=1),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]


class OpenTelemetryProvider(UniformProvider):
    descriptor = Descriptor(Capability.TRACES | Capability.METRICS | Capability.LOGS | Capability.BATCHING, _DELIVERY)

    def __init__(
        self,
        endpoint: HttpUrl,
        headers: dict[str, str] | None = None,
        signals: _Signals = ("traces", "metrics", "logs"),
        resource: dict[str, str] | None = None,
        link: HttpUrl | None = None,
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
        #: Record ids by signal. When one signal fails, the batch is retried, and the others must not repeat it.
        self._sent: dict[str, dict[str, None]] = {signal: {} for signal in signals}

    async def start(self, context: ProviderContext) -> None:
        defaults = {
            "service.name": "pipeledger",
            "service.namespace": context.project,
            "deployment.environment.name": context.environment,
        }
        self._resource = otlp.resource_of(defaults | self._attributes)
        self._endpoint = Endpoint(self._headers, self._ca_file and context.folder / self._ca_file.expanduser())

    def emit(self, record: Record) -> str | None:
        self._records.append(record)
        run = record.run
        return self._link and self._link.replace("{trace_id}", run.trace_id).replace("{run_id}", run.run_id)

    async def flush(self) -> None:
        records, self._records = self._records, []
        # A record that one signal rejects may still be accepted by another.
        errors = []
        for signal in self._urls:
            try:
                self._send(signal, [record for record in records if record.record_id not in self._sent[signal]])
            except RecordRejectedError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def _send(self, signal: Any, records: Sequence[Record]) -> None:
        if body := _REQUESTS[signal](records, self._resource):
            response = self._endpoint.post(self._urls[signal], gzip.compress(body, 3) if self._is_compressed else body)
            sent_ids = [*self._sent[signal], *(record.record_id for record in records)]
            self._sent[signal] = dict.fromkeys(sent_ids[-_MAX_SENT_IDS:])
            # The protocol forbids sending these again, and does not say which they were.
            if otlp.rejected_in(signal, response):
                logger.warning("pipeledger: the OTLP endpoint refused part of a batch of %s.", signal)
