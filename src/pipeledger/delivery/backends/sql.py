"""The backend over a SQL store."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TypeVar

from sqlalchemy.engine import Connection

from pipeledger.config.settings import Settings
from pipeledger.config.variables import expand
from pipeledger.model.cursors import CursorRequest, CursorResponse
from pipeledger.model.errors import ConfigError, PipeledgerError
from pipeledger.model.events import Event, OwnError
from pipeledger.model.gates import GateRequest, GateResult
from pipeledger.model.times import utc_now
from pipeledger.monitoring import recompute
from pipeledger.monitoring.alerts.destinations import Routes
from pipeledger.monitoring.alerts.outbox import queue_messages
from pipeledger.monitoring.alerts.sending import SendCounts, send_outbox
from pipeledger.monitoring.alerts.transports import ping
from pipeledger.monitoring.anomalies.gate import judge_gate
from pipeledger.monitoring.anomalies.review import judge_writes
from pipeledger.monitoring.causes.diagnosis import Diagnosis
from pipeledger.monitoring.derived import apply_changes
from pipeledger.monitoring.incidents.audit_gaps import review_audit
from pipeledger.monitoring.incidents.failures import review_failures
from pipeledger.monitoring.slas import status as sla
from pipeledger.monitoring.slas.history import update_history
from pipeledger.monitoring.slas.probes import run_probes
from pipeledger.monitoring.tick import Backlog, Judged, judge_everything
from pipeledger.recorder.recorder import logger
from pipeledger.store import guard, heartbeats, projects
from pipeledger.store.cursors import handle_cursor_request
from pipeledger.store.database import Access, Store
from pipeledger.store.datasets.current_edges import follow_retirements
from pipeledger.store.datasets.merging import DatasetChanges, regroup
from pipeledger.store.facts import Changes, lock_keys, write_facts
from pipeledger.store.pipelines.declarations import apply_pipeline_rules

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class TickResult:
    """What `Ledger.tick()` did."""

    at: datetime
    slas: int
    breached: int
    opened: int
    resolved: int
    sent: int
    failed_to_send: int
    #: New breaches were held back, because events from an outage may still be on their way.
    is_waiting: bool


class _DerivedError(Exception):
    """The facts could be written, but a derived table could not."""


class SqlBackend:
    def __init__(
        self,
        settings: Settings,
        access: Access,
        describe: Callable[[BaseException], str],
        *,
        store: Store | None = None,
    ) -> None:
        """`describe` puts an error into words that are safe to store. `store` is one to share."""
        self.store = store or Store(settings.store_url, settings.file.schema, access)
        self._settings = settings
        self._describe = describe
        self._project = (settings.scope.project, settings.scope.environment)
        self._has_pushed_config = False

    @property
    def answered_at(self) -> float:
        """When the store last answered a statement, on the monotonic clock."""
        return self.store.answered_at

    def close(self) -> None:
        self.store.close()

    def deliver(self, events: Sequence[Event]) -> None:
        """Commit prepared events with their derived updates. If those fail, the facts still go in."""
        self.transact(lambda connection: (None, events), lock_keys(events))

    def transact(
        self, work: Callable[[Connection], tuple[_Result, Sequence[Event]]], keys: Collection[str] | None
    ) -> _Result:
        """Commit `work` with the prepared events that it returns. It may be run more than once."""

        def commit(write: Callable[[Connection, Sequence[Event]], None], connection: Connection) -> _Result:
            result, events = work(connection)
            if events:
                write(connection, events)
            return result

        self.push_config()
        try:
            return self.store.write(partial(commit, self._write_all), keys)
        except _DerivedError as error:
            assert error.__cause__ is not None
            alone = partial(self._write_facts_alone, self._describe(error.__cause__))
            return self.store.write(partial(commit, alone), None)

    def tick(self, backlog: Backlog, now: datetime | None = None) -> TickResult:
        self.push_config()
        self._retry_unapplied()
        file = self._settings.file
        routes = Routes(file.routes)
        self._apart("probes", partial(run_probes, self.store, dict(file.connections), self._project, now))

        def judge(connection: Connection) -> Judged:
            judged = judge_everything(connection, backlog, now)
            if file.is_audited:
                review_audit(connection, self._settings, judged.at)
            queue_messages(connection, routes, self._project, judged.at)
            return judged

        judged = self.store.write(judge)
        if anomalies := self._apart("anomalies", partial(judge_writes, self.store, now)) or 0:
            self.store.write(partial(queue_messages, routes=routes, own=self._project, now=now or utc_now()))
        sent = send_outbox(self.store, routes, now)
        # History is of what has happened, whatever time the tick was asked to judge.
        tally = partial(update_history, now=min(judged.at, utc_now()))
        self._apart("sla_history", partial(self.store.write, tally))
        if file.heartbeat_url:
            self._beat(file.heartbeat_url)
        opened, resolved = judged.counts.opened + anomalies, judged.counts.resolved
        return TickResult(
            judged.at, judged.slas, judged.breached, opened, resolved, sent.sent, sent.failed, judged.is_waiting
        )

    def alert_failures(self) -> SendCounts:
        """Tell of failed runs and their recoveries without waiting for a tick."""
        self.push_config()
        routes = Routes(self._settings.file.routes)

        def review(connection: Connection) -> None:
            now = utc_now()
            review_failures(connection, Diagnosis(connection, now), now)
            queue_messages(connection, routes, self._project, now)

        self.store.write(review)
        return send_outbox(self.store, routes)

    def freshness(self, at: datetime | None = None) -> list[sla.SlaStatus]:
        """Judge every SLA now, or as things stood at another time, changing nothing."""
        return self.store.read(partial(sla.judge_from_facts, now=at or utc_now(), until=at))

    def gate(self, request: GateRequest) -> GateResult:
        self.push_config()
        return self.store.read(partial(judge_gate, request=request, environment=self._project[1]))

    def cursors(self, request: CursorRequest) -> CursorResponse:
        return handle_cursor_request(self.store, request)

    def read_cursor(self, orchestrator: str) -> str | None:
        return self.store.read(partial(heartbeats.read_cursor, source=self._source(orchestrator)))

    def check_in(self, orchestrator: str, cursor: str | None) -> None:
        """Say that this source has delivered all that it has, and how far it has read."""
        source = self._source(orchestrator)
        self.store.write(lambda connection: heartbeats.check_in(connection, source, cursor, utc_now()), [source.key])

    def push_config(self) -> None:
        """Copy the config's declarations to the store, unless it has seen this version before."""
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

    def _apply_config(self, connection: Connection, *, only_if_new: bool) -> None:
        declared, now = self._settings.file.declared, utc_now()
        if declared is None or (only_if_new and projects.config_state(connection, self._project, declared) != "new"):
            return
        projects.save_config(connection, self._project, declared, now)
        project = projects.load_projects(connection, [self._project])[self._project]
        changed = apply_pipeline_rules(connection, self._project, project, now)
        follow_retirements(connection, changed)
        datasets = DatasetChanges()
        regroup(connection, self._project[1], None, datasets, now)
        apply_changes(connection, Changes(redeclared=frozenset(changed), datasets=datasets), now)

    def _source(self, orchestrator: str) -> heartbeats.SourceId:
        return heartbeats.SourceId(*self._project, self._settings.scope.source_of(orchestrator))

    def _write_all(self, connection: Connection, events: Sequence[Event]) -> None:
        now = utc_now()
        changes = write_facts(connection, events, now)
        try:
            apply_changes(connection, changes, now)
        except Exception as error:
            if getattr(error, "connection_invalidated", False):
                raise
            raise _DerivedError from error

    def _write_facts_alone(self, message: str, connection: Connection, events: Sequence[Event]) -> None:
        now = utc_now()
        changes = write_facts(
            connection, [*events, OwnError("derived_tables", message, now, None, *self._project)], now
        )
        guard.mark_failed(connection, [change.after.run_id for change in changes.runs], message, now)

    def _retry_unapplied(self) -> None:
        for key in self.store.read(lambda connection: guard.pipelines_to_retry(connection, utc_now())):
            rebuild = partial(recompute.rebuild, keys=[key], now=utc_now())
            self._apart("derived_tables", partial(self.store.write, rebuild, [key]))

    def _beat(self, text: str) -> None:
        try:
            problem = failure.reason if (failure := ping(expand(text, "alerts.heartbeat_url"))) else None
        except ConfigError as error:
            problem = str(error)
        if problem:
            self._note("heartbeat", f"The heartbeat was not sent. {problem}")

    def _apart(self, component: str, work: Callable[[], _Result]) -> _Result | None:
        """A fault in one part of a tick must not cost every pipeline its alerts."""
        try:
            return work()
        except PipeledgerError:
            raise
        except Exception as error:
            self._note(component, self._describe(error))
            return None

    def _note(self, component: str, message: str) -> None:
        logger.warning("pipeledger: %s", message)
        self.deliver([OwnError(component, message, utc_now(), None, *self._project)])
