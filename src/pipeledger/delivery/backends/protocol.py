"""The operations on a store, whether that is a database or a server."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Protocol

from pipeledger.delivery.backends.sla_states import SlaState, SlaStatesRequest
from pipeledger.model.cursors import CursorRequest, CursorResponse
from pipeledger.model.events import Event
from pipeledger.model.gates import GateRequest, GateResult
from pipeledger.model.ids import DatasetId
from pipeledger.model.repairs import RepairRequest
from pipeledger.model.responses import IncidentFilter, IncidentResponse
from pipeledger.model.results import IncidentDetail, IncidentSummary, RepairPlan, SlaStatus, TickResult
from pipeledger.model.ticks import Backlog, SendCounts

if TYPE_CHECKING:
    from pipeledger.store.database import Store


class Backend(Protocol):
    @property
    def store(self) -> "Store | None":
        """The database, for the work that a server does not offer. None over HTTP."""

    @property
    def answered_at(self) -> float:
        """When the store last answered, on the monotonic clock."""

    def deliver(self, events: Sequence[Event]) -> None:
        """Commit prepared events. Any error but a PipeledgerError means that one of them may never be stored."""

    def drain_inbox(self, deliver: Callable[[Mapping[str, str]], None], stop_at: float) -> bool:
        """Pass the inbox's encoded batches, by id, to `deliver` and delete them. Return whether it is now empty."""

    def tick(self, backlog: Backlog, now: datetime | None = None) -> TickResult: ...

    def seconds_since_tick(self) -> float | None:
        """Return how long ago any process last ticked, or None if none has."""

    def database_time(self) -> datetime | None:
        """Return the time by the database server's clock, or None if there is none to ask."""

    def alert_failures(self) -> SendCounts: ...

    def freshness(self, at: datetime | None = None) -> list[SlaStatus]:
        """Judge every SLA now, or as of another time, changing nothing."""

    def sla_states(self, request: SlaStatesRequest) -> list[SlaState]:
        """Return the stored state, with its cause, of each of these datasets that has an SLA."""

    def schemas(self, datasets: Sequence[DatasetId]) -> list[list[str] | None]:
        """Return the names of each dataset's columns, as last recorded."""

    def gate(self, request: GateRequest) -> GateResult: ...

    def incidents(self, wanted: IncidentFilter) -> list[IncidentSummary]: ...

    def incident(self, number: int) -> IncidentDetail: ...

    def respond(self, response: IncidentResponse) -> IncidentDetail:
        """Store what somebody does about an incident, and return the incident as it then is."""

    def repair(self, request: RepairRequest) -> RepairPlan: ...

    def cursors(self, request: CursorRequest) -> CursorResponse: ...

    def read_cursor(self, orchestrator: str) -> str | None: ...

    def check_in(self, orchestrator: str, cursor: str | None) -> None:
        """Record that this source has no events left to deliver, and save its cursor."""

    def push_config(self) -> None:
        """Copy the config's declarations to the store, unless it has seen this version before."""

    def close(self) -> None: ...
