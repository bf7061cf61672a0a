"""`openlineage`: runs and attempts as OpenLineage events, for a catalog such as Marquez or DataHub."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeledger.openlineage.emission import events_of
from pipeledger.providers import Capability, Delivery, Descriptor, EventRecord, ObservabilityProvider, ProviderContext
from pipeledger.providers.builtin.endpoints import Endpoint, HttpUrl
from pipeledger.providers.builtin.transport_config import Confirmation, prepared
from pipeledger.providers.builtin.transports import open_transport, run_event
from pipeledger.providers.records import fact_of

_DELIVERIES = {
    Confirmation.ALWAYS: Delivery.durable(flush_guarantee="on_emit"),
    # The config may still call it durable, for a transport that is known to raise when it fails.
    Confirmation.UNKNOWN: Delivery(flush_guarantee="on_emit", offline_buffering=True),
    Confirmation.NEVER: Delivery(flush_guarantee="none", offline_buffering=True),
}


class OpenLineageProvider(ObservabilityProvider):
    descriptor = Descriptor(Capability.LIFECYCLE_EVENTS | Capability.LINEAGE, _DELIVERIES[Confirmation.ALWAYS])

    def __init__(
        self,
        url: HttpUrl | None = None,
        endpoint: str = "api/v1/lineage",
        api_key: str | None = None,
        namespace: str | None = None,
        ca_file: Path | None = None,
        transport: dict[str, Any] | None = None,
    ) -> None:
        """Send to `url`, or else through `transport`: the config of any of openlineage-python's transports."""
        if (url is None) == (transport is None):
            raise ValueError('it needs either "url" or "transport", and not both.')
        self._url = f"{url.rstrip('/')}/{endpoint.lstrip('/')}" if url else None
        self._headers = {"Content-Type": "application/json"}
        if api_key:
            self._headers["Authorization"] = f"Bearer {api_key}"
        self._namespace, self._ca_file = namespace, ca_file
        self._transport_config, confirmation = ({}, Confirmation.ALWAYS) if url else prepared(transport)
        self.descriptor = replace(self.descriptor, delivery=_DELIVERIES[confirmation])

    async def start(self, context: ProviderContext) -> None:
        self._namespace = self._namespace or context.project
        self._endpoint = Endpoint(self._headers, self._ca_file and context.folder / self._ca_file.expanduser())
        self._transport: Any = self._transport_config and open_transport(self._transport_config)

    async def emit_event(self, record: EventRecord) -> None:
        for event in events_of(fact_of(record), self._namespace or ""):
            if self._url:
                self._endpoint.post(self._url, json.dumps(event).encode())
            else:
                self._transport.emit(run_event(event))

    async def close(self) -> None:
        if self._transport:
            self._transport.close()
