"""A base for the providers that treat every kind of record alike."""

from abc import abstractmethod

from pipeledger.providers import Capability, EventRecord, LogRecord, MetricRecord, ObservabilityProvider, Record

EVERYTHING = (
    Capability.LIFECYCLE_EVENTS | Capability.LINEAGE | Capability.LOGS | Capability.METRICS | Capability.BATCHING
)


class UniformProvider(ObservabilityProvider):
    @abstractmethod
    def emit(self, record: Record) -> str | None:
        """Send or buffer a record. Return a link to its run in the backend, or None."""

    async def emit_event(self, record: EventRecord) -> str | None:
        return self.emit(record)

    async def emit_log(self, record: LogRecord) -> None:
        self.emit(record)

    async def emit_metric(self, record: MetricRecord) -> None:
        self.emit(record)
