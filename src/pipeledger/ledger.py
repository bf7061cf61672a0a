"""The Python API."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, TypeVar, get_args
from uuid import uuid4

from pipeledger.common.users import login_name
from pipeledger.config.loading import is_disabled
from pipeledger.config.settings import Options
from pipeledger.delivery import timeouts
from pipeledger.delivery.audit import audit_of
from pipeledger.delivery.backends.protocol import Backend
from pipeledger.delivery.ingestion import ingest
from pipeledger.delivery.reloading import ReloadingChannel
from pipeledger.model.errors import ConfigError
from pipeledger.model.events import Event, RunStarted, RunType
from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.model.repairs import RepairRequest
from pipeledger.model.responses import Action, IncidentFilter, IncidentResponse
from pipeledger.model.results import (
    IncidentDetail,
    IncidentSummary,
    IngestResult,
    LineageColumn,
    LineageDataset,
    RepairPlan,
    SlaStatus,
    TickResult,
)
from pipeledger.model.times import as_utc, utc_now
from pipeledger.openlineage.documents import unless_too_large
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.recorder import Recorder
from pipeledger.recorder.run import Run, finish

if TYPE_CHECKING:
    from sqlalchemy.engine import Connection

    from pipeledger.lineage.graph import Direction


_Item = TypeVar("_Item")
_FLUSH_SECONDS = 30.0


class Ledger:
    """Records runs, and checks their SLAs.

    Recording never raises: with a broken config or a dead store it logs a warning, and events wait
    on local disk. Only the audit profile changes that. The other methods do raise, since their caller
    needs the answer.
    """

    def __init__(
        self, url: str | None = None, *, config: str | os.PathLike[str] | None = None, env: str | None = None
    ) -> None:
        options = Options(url and str(url), os.fspath(config) if config else None, env)
        self._channels = None if is_disabled() else ReloadingChannel(options)
        if self._channels:
            audit_of(self._channels.current)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()

    @contextmanager
    def run(self, pipeline: str, *, run_type: RunType = "manual", period_end: datetime | None = None) -> Iterator[Run]:
        """Record the block as one run. An exception fails the run, and passes through unchanged.

        `period_end` is the end of the period whose data the run loads.
        """
        if run_type not in get_args(RunType):
            raise ConfigError(f'run_type "{run_type}" is unknown. Use one of: {", ".join(get_args(RunType))}.')
        if not isinstance(period_end, datetime | None):
            raise ConfigError(f"period_end must be a datetime, not {type(period_end).__name__}.")
        key = RunKey(PipelineId(str(pipeline)), "python", str(uuid4()))
        started = RunStarted(key, utc_now(), run_type, period_end)
        if self._channels:
            with never_raises("config", self._recorder):
                self._channels.refresh()
        audit = audit_of(self._channels.current) if self._channels else None
        files: list[Path] = []
        record = partial(self._record, files)
        if audit:
            audit.record([started])
        else:
            record([started])
        run = Run(started, record, self._recorder() if self._channels else None)
        error = None
        try:
            yield run
        except BaseException as raised:
            error = raised
            raise
        finally:
            if audit:
                audit.record(finish(run, error), error)
            elif self._channels:
                record(finish(run, error), sync=True)
                with never_raises("delivery", self._recorder):
                    self._channels.current.flush_at_run_end(files)

    def flush(self, timeout: float = _FLUSH_SECONDS) -> bool:
        """Deliver every event that waits on this host. Return whether all of them reached the store."""
        if self._channels is None:
            return True
        channel = self._channels.refresh()
        is_delivered = channel.flush(timeout)
        if is_delivered:
            channel.flush_providers(timeout, idle_timeout=timeouts.TASK_WAIT_SECONDS)
        return is_delivered

    def close(self) -> None:
        """Deliver the spool, unless the store does not answer for two seconds, and close the connections."""
        if self._channels:
            with never_raises("delivery", self._recorder):
                if self._channels.current.flush(_FLUSH_SECONDS, idle_timeout=timeouts.TASK_WAIT_SECONDS):
                    self._channels.current.flush_providers(_FLUSH_SECONDS, idle_timeout=timeouts.TASK_WAIT_SECONDS)
                self._channels.current.close()

    def tick(self, now: datetime | None = None) -> TickResult:
        """Deliver the spool, judge every SLA, open and close incidents, and send their alerts."""
        if self._channels is None:
            return TickResult(now or utc_now(), 0, 0, 0, 0, 0, 0, is_waiting=False)
        return self._channels.refresh().tick(now and as_utc(now))

    def freshness(self, at: datetime | None = None) -> list[SlaStatus]:
        """Judge every SLA now or at a given time, soonest due first. No incident is opened."""
        if self._channels is None:
            return []
        backend = self._channels.refresh().backend
        backend.push_config()
        return backend.freshness(at and as_utc(at))

    def incidents(
        self, *, is_open: bool | None = None, owner: str | None = None, limit: int = 100
    ) -> list[IncidentSummary]:
        """Return incidents: the open ones first, then newest first."""
        return (
            self._channels.refresh().backend.incidents(IncidentFilter(is_open, owner, limit=limit))
            if self._channels
            else []
        )

    def incident(self, number: int) -> IncidentDetail:
        """Return an incident with its alerts and its timeline."""
        return self._backend().incident(number)

    def ack_incident(self, number: int, *, by: str | None = None, text: str | None = None) -> IncidentDetail:
        """Take an incident, which stops its reminders and its escalation. `by` defaults to the login name."""
        return self._respond(number, "ack", by, text=text)

    def assign_incident(
        self, number: int, to: str, *, by: str | None = None, text: str | None = None
    ) -> IncidentDetail:
        """Name who should deal with an incident. Reminders go on until somebody acknowledges it."""
        return self._respond(number, "assign", by, to=to, text=text)

    def snooze_incident(
        self, number: int, duration: str | timedelta, *, by: str | None = None, text: str | None = None
    ) -> IncidentDetail:
        """Hold back an incident's updates, reminders and escalation for a time, such as "2h"."""
        spelled = f"{duration.total_seconds():.0f}s" if isinstance(duration, timedelta) else str(duration)
        return self._respond(number, "snooze", by, duration=spelled, text=text)

    def note_incident(self, number: int, text: str, *, by: str | None = None) -> IncidentDetail:
        """Add to an incident's timeline."""
        return self._respond(number, "note", by, text=text)

    def close_incident(
        self, number: int, *, by: str | None = None, text: str | None = None, expected: bool = False
    ) -> IncidentDetail:
        """Dismiss an incident's present failures and missed deadlines. `expected` accepts its unusual volume."""
        return self._respond(number, "close", by, text=text, expected=expected)

    def repair(
        self, name: str | None = None, *, incident: int | None = None, since: datetime | None = None
    ) -> RepairPlan:
        """Return the fewest reruns that repair a dataset, a pipeline or an incident, in order. None is started."""
        if not isinstance(since, datetime | None):
            raise ConfigError(f"since must be a datetime, not {type(since).__name__}.")
        if self._channels is None:
            return RepairPlan()
        channel = self._channels.refresh()
        channel.drain()
        channel.backend.push_config()
        environment = channel.recorder.settings.scope.environment
        return channel.backend.repair(RepairRequest(name, incident, since and as_utc(since), environment=environment))

    def ingest(self, events: Iterable[Mapping[str, Any]] | Mapping[str, Any]) -> IngestResult:
        """Store OpenLineage events. The valid ones are kept, and the result lists the rejected ones."""
        if self._channels is None:
            return IngestResult()
        many = map(unless_too_large, [events] if isinstance(events, Mapping) else events)
        return ingest(self._channels.refresh(), ((f"event {number}", event) for number, event in enumerate(many, 1)))

    def upstream(self, dataset: str, *, depth: int | None = None) -> list[LineageDataset]:
        """Return the datasets upstream of this one, nearest first. A dataset in a cycle is its own upstream."""
        return self._reach(dataset, "upstream", depth)

    def downstream(self, dataset: str, *, depth: int | None = None) -> list[LineageDataset]:
        """Return the datasets downstream of this one, nearest first."""
        return self._reach(dataset, "downstream", depth)

    def column_lineage(
        self,
        dataset: str,
        column: str,
        *,
        downstream: bool = False,
        indirect: bool | None = None,
        depth: int | None = None,
    ) -> list[LineageColumn]:
        """Return a column's source columns, nearest first.

        `indirect` adds join keys and filters. By default they are followed only from a column with no other use.
        """
        from pipeledger.lineage.queries import find_column_lineage

        query = partial(find_column_lineage, name=dataset, column=column, depth=depth, indirect=indirect)
        return self._read_lineage(partial(query, direction="downstream" if downstream else "upstream"))

    def _reach(self, dataset: str, direction: "Direction", depth: int | None) -> list[LineageDataset]:
        from pipeledger.lineage.queries import find_dataset_lineage  # it imports SQLAlchemy

        return self._read_lineage(partial(find_dataset_lineage, name=dataset, direction=direction, depth=depth))

    def _read_lineage(self, query: "Callable[[Connection, str], list[_Item]]") -> list[_Item]:
        if self._channels is None:
            return []
        channel = self._channels.refresh()
        if (store := channel.backend.store) is None:
            raise ConfigError("Lineage needs the database itself. From a server, read /api/v1/lineage.")
        channel.drain()
        channel.backend.push_config()
        environment = channel.recorder.settings.scope.environment
        return store.read(lambda connection: query(connection, environment))

    def _backend(self) -> Backend:
        if self._channels is None:
            raise ConfigError("PIPELEDGER_DISABLED is set, so there are no incidents.")
        return self._channels.refresh().backend

    def _respond(self, number: int, action: Action, by: str | None, **details: Any) -> IncidentDetail:
        return self._backend().respond(IncidentResponse(number, action, login_name() if by is None else by, **details))

    def _recorder(self) -> Recorder:
        assert self._channels is not None
        return self._channels.current.recorder

    def _record(self, files: list[Path], events: list[Event], *, sync: bool = False) -> None:
        if self._channels:
            with never_raises("ledger", self._recorder):
                if path := self._recorder().record(events, sync=sync):
                    files.append(path)
