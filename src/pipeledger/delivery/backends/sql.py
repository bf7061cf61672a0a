"""The backend over a SQL store."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import TypeVar

from sqlalchemy.engine import Connection

from pipeledger.config.settings import Settings
from pipeledger.delivery.backends.sla_states import SlaState, SlaStatesRequest
from pipeledger.delivery.batches import BATCH_BYTES
from pipeledger.delivery.column_tracing import TICK_SECONDS, trace_columns
from pipeledger.delivery.commit import Work, commit
from pipeledger.model.cursors import CursorRequest, CursorResponse
from pipeledger.model.errors import SlowTransactionError
from pipeledger.model.events import Event, OwnError
from pipeledger.model.gates import GateRequest, GateResult
from pipeledger.model.ids import DatasetId
from pipeledger.model.repairs import RepairRequest
from pipeledger.model.responses import IncidentFilter, IncidentResponse
from pipeledger.model.results import IncidentDetail, IncidentSummary, RepairPlan, SlaStatus, TickResult
from pipeledger.model.ticks import Backlog, SendCounts
from pipeledger.model.times import utc_now
from pipeledger.monitoring.anomalies.gate import judge_gate
from pipeledger.monitoring.derived import apply_stored_config
from pipeledger.monitoring.slas.status import judge_from_facts
from pipeledger.monitoring.tick import alert_failures, isolated, run_tick
from pipeledger.recorder.recorder import logger
from pipeledger.store import heartbeats, projects
from pipeledger.store.clock import server_time
from pipeledger.store.cursors import handle_cursor_request
from pipeledger.store.database import LONG_READ_SECONDS, Access, Store
from pipeledger.store.datasets.latest_schemas import latest_columns
from pipeledger.store.facts import lock_keys
from pipeledger.store.queues.inbox import remove_batches, split_batch, waiting_batches
from pipeledger.store.queues.inbox_insert import inbox_key

_Result = TypeVar("_Result")
_CLOCK_SECONDS = 60
_FIRST_EVENTS, _MOST_EVENTS = 2_000, 10_000
# Other writers wait for a transaction, so it grows only as far as it stays this short.
_TRANSACTION_SECONDS = 1.0


class SqlBackend:
    def __init__(
        self,
        settings: Settings,
        access: Access,
        describe: Callable[[BaseException], str],
        *,
        store: Store | None = None,
    ) -> None:
        """Open a store, or share `store`. `describe` formats an error with its secrets redacted."""
        self.store = store or Store(settings.store_url, settings.file.schema, access)
        self._settings = settings
        self._describe = describe
        self._project = settings.scope.project_id
        self._has_pushed_config = False
        #: When the reading expires, on the monotonic clock, and the reading.
        self._database_time: tuple[float, datetime | None] | None = None
        self._transaction_events = _FIRST_EVENTS

    @property
    def answered_at(self) -> float:
        return self.store.answered_at

    def close(self) -> None:
        self.store.close()

    def deliver(self, events: Sequence[Event]) -> None:
        """Commit the events, in smaller transactions for as long as the store is too slow for large ones."""
        while True:
            part, started = events[: self._transaction_events], time.monotonic()
            try:
                self._commit(part)
            except SlowTransactionError:
                if len(part) <= 1:
                    raise
                self._transaction_events = len(part) // 2
                continue
            self._transaction_events = _next_size(self._transaction_events, len(part), time.monotonic() - started)
            if not (events := events[len(part) :]):
                return

    def transact(self, work: Work[_Result], keys: Collection[str] | None) -> _Result:
        self.push_config()
        return commit(self.store, work, keys, self._project, self._describe)

    def drain_inbox(self, deliver: Callable[[Mapping[str, str]], None], stop_at: float) -> bool:
        inbox = inbox_key(self._project)
        while True:
            batches, large = self.store.read(partial(waiting_batches, project_key=inbox, size=BATCH_BYTES))
            if not (batches or large):
                return True
            if time.monotonic() > stop_at:
                return False
            if batches:
                deliver(batches)
                self.store.write(partial(remove_batches, ids=list(batches)), ["inbox"])
            if large:
                split = partial(split_batch, project_key=inbox, batch_id=large[0], size=BATCH_BYTES)
                self.store.write(split, ["inbox"])

    def tick(self, backlog: Backlog, now: datetime | None = None) -> TickResult:
        self.push_config()
        result = run_tick(self.store, self._settings, backlog, now, self._report)
        # Last, so that no alert waits for a parser.
        with isolated("dbt", self._report):
            trace_columns(self.store, partial(self._report, "dbt"), TICK_SECONDS)
        return result

    def alert_failures(self) -> SendCounts:
        self.push_config()
        return alert_failures(self.store, self._settings)

    def seconds_since_tick(self) -> float | None:
        last = self.store.read(heartbeats.last_tick)
        return (utc_now() - last.at).total_seconds() if last else None

    def database_time(self) -> datetime | None:
        # A host that is behind asks once for each event.
        if self._database_time is None or time.monotonic() > self._database_time[0]:
            self._database_time = time.monotonic() + _CLOCK_SECONDS, self.store.read(server_time)
        return self._database_time[1]

    def freshness(self, at: datetime | None = None) -> list[SlaStatus]:
        return self.store.read(partial(judge_from_facts, now=at or utc_now(), until=at))

    def sla_states(self, request: SlaStatesRequest) -> list[SlaState]:
        from pipeledger.delivery.backends.sql_sla_states import read_sla_states  # a task needs no reports

        return self.store.read(
            partial(read_sla_states, datasets=request.datasets, environment=self._project[1], now=utc_now())
        )

    def schemas(self, datasets: Sequence[DatasetId]) -> list[list[str] | None]:
        return self.store.read(partial(latest_columns, datasets=datasets, environment=self._project[1]))

    def gate(self, request: GateRequest) -> GateResult:
        self.push_config()
        return self.store.read(partial(judge_gate, request=request, environment=self._project[1]))

    def incidents(self, wanted: IncidentFilter) -> list[IncidentSummary]:
        from pipeledger.reports.incidents import list_incidents

        return self.store.read(partial(list_incidents, wanted=wanted, now=utc_now()))

    def incident(self, number: int) -> IncidentDetail:
        from pipeledger.reports.incidents import incident_detail

        return self.store.read(partial(incident_detail, number=number, now=utc_now()))

    def respond(self, response: IncidentResponse) -> IncidentDetail:
        from pipeledger.monitoring.incidents.responding import store_response

        store_response(self.store, response, self._settings)
        return self.incident(response.number)

    def repair(self, request: RepairRequest) -> RepairPlan:
        from pipeledger.reports.repairs import repair_plan

        return self.store.read(partial(repair_plan, request=request, now=utc_now()), deadline=LONG_READ_SECONDS)

    def cursors(self, request: CursorRequest) -> CursorResponse:
        return handle_cursor_request(self.store, request)

    def read_cursor(self, orchestrator: str) -> str | None:
        return self.store.read(partial(heartbeats.read_cursor, source=self._settings.scope.source_id(orchestrator)))

    def check_in(self, orchestrator: str, cursor: str | None) -> None:
        source = self._settings.scope.source_id(orchestrator)
        self.store.write(lambda connection: heartbeats.check_in(connection, source, cursor, utc_now()), [source.key])

    def push_config(self) -> None:
        if not self._has_pushed_config and self.config_state() == "new":
            self.store.write(partial(self._apply_config, only_if_new=True))
        self._has_pushed_config = True

    def apply_config(self) -> None:
        self.store.write(partial(self._apply_config, only_if_new=False))

    def config_state(self) -> str | None:
        declared = self._settings.file.declared
        if declared is None:
            return None
        return self.store.read(lambda connection: projects.config_state(connection, self._project, declared))

    def _commit(self, events: Sequence[Event]) -> None:
        self.transact(lambda connection: (None, events), lock_keys(events))

    def _apply_config(self, connection: Connection, *, only_if_new: bool) -> None:
        declared, now = self._settings.file.declared, utc_now()
        if declared is None or (only_if_new and projects.config_state(connection, self._project, declared) != "new"):
            return
        projects.save_config(connection, self._project, declared, now)
        apply_stored_config(connection, self._project, now)

    def _report(self, component: str, problem: Exception | str) -> None:
        message = problem if isinstance(problem, str) else self._describe(problem)
        logger.warning("pipeledger: %s", message)
        self.deliver([OwnError(component, message, utc_now(), None, *self._project)])


def _next_size(size: int, committed: int, seconds: float) -> int:
    """Return how many events the next transaction may hold, after one that committed this many in this time."""
    in_time = int(committed * _TRANSACTION_SECONDS / max(seconds, 0.001))
    if seconds < _TRANSACTION_SECONDS:
        return max(size, min(2 * committed, max(in_time, _FIRST_EVENTS), _MOST_EVENTS))
    # On a distant store even a small transaction is slow, and smaller ones would only add round trips.
    return min(size, max(in_time, _FIRST_EVENTS))
