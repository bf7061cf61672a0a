"""The request and response bodies of the worker API. Fields may be added, with defaults."""

from dataclasses import dataclass
from datetime import datetime

from pipeledger.model.ids import DatasetId

INCIDENTS_PATH = "/api/v1/incidents"
REPAIR_PATH = "/api/v1/repair"
WORKER_PATH = "/api/v1/worker"
#: The most events in one request, on any route.
REQUEST_EVENTS = 100_000
TOO_MANY_EVENTS = f"The request is over the limit of {REQUEST_EVENTS:,} events. Send them in several requests."


@dataclass(frozen=True)
class TickRequest:
    saw_outage: bool = False
    is_behind: bool = False
    now: datetime | None = None


@dataclass(frozen=True)
class TickAge:
    seconds: float | None


@dataclass(frozen=True)
class FreshnessRequest:
    at: datetime | None = None


@dataclass(frozen=True)
class SchemasRequest:
    datasets: tuple[DatasetId, ...]


@dataclass(frozen=True)
class CheckIn:
    source: str
    cursor: str | None = None


@dataclass(frozen=True)
class ConfigRequest:
    #: An encoded ProjectConfig, which holds no secret.
    declared: str


@dataclass(frozen=True)
class Receipt:
    #: Why the server rejected the request, if it did.
    refusal: str | None
