"""`opentelemetry`: traces, metrics and logs, over OTLP/HTTP."""

import gzip
from collections.abc import Mapping, Sequence
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field

from pipeledger.common.http import Response
from pipeledger.model.errors import PipeledgerError
from pipeledger.providers import (
    Capability,
    Delivery,
    Descriptor,
    ObservabilityProvider,
    ProviderContext,
    Record,
    RecordRejectedError,
)
from pipeledger.providers.builtin import otlp
from pipeledger.providers.builtin.endpoints import Endpoint, HttpUrl, status_error
from pipeledger.providers.builtin.otlp_settings import SIGNALS, ExportSettings, export_settings
from pipeledger.providers.builtin.uniform import UniformProvider
from pipeledger.providers.errors import BatchRejectedError, PartlyAcceptedError
from pipeledger.providers.loading import MissingVariableError, hide_secrets
from pipeledger.providers.signals import HasSignals

_REQUESTS = {"traces": otlp.traces_request, "metrics": otlp.metrics_request, "logs": otlp.logs_request}
_DESCRIPTOR = Descriptor(
    Capability.TRACES | Capability.METRICS | Capability.LOGS | Capability.BATCHING,
    Delivery(batch_size=200, offline_buffering=True),
)
# The protocol forbids a retry after any other status.
_RETRYABLE_STATUSES = (429, 502, 503, 504)
_UNSUPPORTED_STATUSES = (404, 405, 501)

_Signals = Annotated[
    Sequence[Literal["traces", "metrics", "logs"]],
    Field(min_length=1),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]


class OpenTelemetryProvider(HasSignals, ObservabilityProvider):
    descriptor = _DESCRIPTOR

    def __init__(
        self,
        endpoint: HttpUrl | None = None,
        headers: dict[str, str] | None = None,
        signals: _Signals | None = None,
        resource: dict[str, str] | None = None,
        link: HttpUrl | None = None,
        compression: Literal["none", "gzip"] | None = None,
        ca_file: Path | None = None,
    ) -> None:
        if endpoint and urlsplit(endpoint).path.rstrip("/").endswith(tuple(f"/v1/{signal}" for signal in SIGNALS)):
            raise ValueError('endpoint must end before /v1/. To send one signal alone, set "signals".')
        found = {signal: one for signal in signals or SIGNALS if (one := export_settings(signal, endpoint))}
        if not found or (signals and found.keys() != set(signals)):
            raise MissingVariableError('it needs "endpoint", or OTEL_EXPORTER_OTLP_ENDPOINT in this process.')
        self._exporters = {}
        for signal, settings in found.items():
            is_compressed = compression == "gzip" if compression else settings.is_compressed
            given = replace(settings, headers={**settings.headers, **(headers or {})}, is_compressed=is_compressed)
            self._exporters[signal] = _Exporter(signal, given, resource or {}, link, ca_file)
        longest_call = max(settings.timeout_seconds for settings in found.values()) + 20
        self.descriptor = replace(_DESCRIPTOR, delivery=replace(_DESCRIPTOR.delivery, timeout_seconds=longest_call))

    def by_signal(self) -> Mapping[str, ObservabilityProvider]:
        return self._exporters

    def signals_of(self, kind: str, supersedes: bool) -> set[str]:
        if kind == "metric":
            return {"metrics"}
        return set(SIGNALS) if kind in ("attempt_finished", "run_finished") and not supersedes else {"logs"}


class _Exporter(UniformProvider):
    """Sends one signal."""

    descriptor = _DESCRIPTOR

    def __init__(
        self, signal: str, settings: ExportSettings, attributes: dict[str, str], link: str | None, ca_file: Path | None
    ) -> None:
        self._signal, self._settings = signal, settings
        self._attributes, self._link, self._ca_file = attributes, link, ca_file
        self._who = f"Its {signal} endpoint"
        self._records: list[Record] = []

    async def start(self, context: ProviderContext) -> None:
        settings = self._settings
        defaults = {
            "service.name": "pipeledger",
            "service.namespace": context.project,
            "deployment.environment.name": context.environment,
        }
        self._resource = otlp.resource_of(defaults | self._attributes)
        headers = {"Content-Type": "application/x-protobuf", **settings.headers}
        if settings.is_compressed:
            headers["Content-Encoding"] = "gzip"
        ca_file = context.folder / self._ca_file.expanduser() if self._ca_file else settings.ca_file
        self._endpoint = Endpoint(headers, ca_file, settings.timeout_seconds, settings.client_certificate)

    def emit(self, record: Record) -> str | None:
        self._records.append(record)
        run = record.run
        return self._link and self._link.replace("{trace_id}", run.trace_id).replace("{run_id}", run.run_id)

    async def flush(self) -> None:
        records, self._records = self._records, []
        body, count = _REQUESTS[self._signal](records, self._resource)
        if not count:
            return
        body = gzip.compress(body, 3) if self._settings.is_compressed else body
        response = self._endpoint.request(self._settings.url, body)
        if not response.is_ok:
            raise self._error(response)
        rejected, reason = otlp.rejected_in(self._signal, response.body)
        reason = hide_secrets(reason, self._settings.headers.values()) or "it gave no reason."
        if rejected >= count:
            raise BatchRejectedError(f"{self._who} refused all of a batch: {reason}")
        if rejected > 0:
            raise PartlyAcceptedError(f"{self._who} refused part of a batch: {reason}")

    def _error(self, response: Response) -> PipeledgerError:
        error = status_error(response.status, response.headers.get("Retry-After"), self._who)
        if response.status in _RETRYABLE_STATUSES:
            return error
        if response.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            return RecordRejectedError(str(error))  # the sender tries each half of the batch
        advice = f' If it takes no {self._signal}, leave them out of "signals".'
        return BatchRejectedError(f"{error}{advice if response.status in _UNSUPPORTED_STATUSES else ''}")
