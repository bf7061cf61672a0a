"""Send pipeledger's records to another system. docs/providers.md says how to write a provider.

The names in ``__all__`` are public. Every submodule is private.
"""

from pipeledger.model.events import Alias, ColumnEdge, FailedCheck, Failure, Output
from pipeledger.model.ids import DatasetId
from pipeledger.providers.protocol import (
    Capability,
    Delivery,
    Descriptor,
    ObservabilityProvider,
    ProviderContext,
    RecordRejectedError,
)
from pipeledger.providers.records import (
    AttemptFinishedRecord,
    AttemptInfo,
    EventRecord,
    LogRecord,
    MetricRecord,
    Record,
    RunFinishedRecord,
    RunInfo,
    RunStartedRecord,
)

__all__ = [
    "Alias",
    "AttemptFinishedRecord",
    "AttemptInfo",
    "Capability",
    "ColumnEdge",
    "DatasetId",
    "Delivery",
    "Descriptor",
    "EventRecord",
    "FailedCheck",
    "Failure",
    "LogRecord",
    "MetricRecord",
    "ObservabilityProvider",
    "Output",
    "ProviderContext",
    "Record",
    "RecordRejectedError",
    "RunFinishedRecord",
    "RunInfo",
    "RunStartedRecord",
]
