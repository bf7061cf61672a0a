"""Reads what the orchestrators last reported of themselves, and finds the subjects that it concerns."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import cached_property

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.ids import DatasetId, PipelineId, SourceId, stable_id
from pipeledger.model.platform import REPEAT_SECONDS, InFlight, LoadError, Waiting
from pipeledger.model.times import EARLIEST, latest
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.facts import IdleTrigger, Obstacles, SlowQueue, Unloadable
from pipeledger.rules.incidents.model import AlertSubject
from pipeledger.rules.incidents.obstacles import PlatformState
from pipeledger.rules.stalls import Stall
from pipeledger.store import tables
from pipeledger.store.datasets.code_declarations import names_declared_in
from pipeledger.store.datasets.names import look_up
from pipeledger.store.incidents.board import obstructed_since
from pipeledger.store.pipelines.platform_reports import StoredReport, load_reports
from pipeledger.store.projects import load_projects
from pipeledger.store.runs.queries import latest_runs
from pipeledger.store.slas.subjects import Subject, load_subjects

_FRESH_FOR = timedelta(seconds=3 * REPEAT_SECONDS)


class Platform:
    def __init__(self, connection: Connection, now: datetime) -> None:
        self._connection, self._now = connection, now
        reports = load_reports(connection)
        newest = {one.source: one.report.reported_at for one in reports}
        # A code location that no longer loads leaves a report behind, and the others speak for it.
        self._reports = [one for one in reports if newest[one.source] - one.report.reported_at <= _FRESH_FOR]
        #: How far each source's reports reach. Nothing is known to have waited or run for longer.
        self.known_until = {source: min(now, at + _FRESH_FOR) for source, at in newest.items()}

    @cached_property
    def in_flight(self) -> dict[str, list[InFlight]]:
        """Each running run and its running nodes, oldest first, by the run's native key."""
        distinct = {(one.run.native_key, one.node_name): one for got in self._reports for one in got.report.in_flight}
        found: dict[str, list[InFlight]] = {}
        for (key, _), one in sorted(distinct.items(), key=lambda pair: (pair[1].started_at, pair[0][1] or "")):
            found.setdefault(key, []).append(one)
        return found

    def busy_node(self, native_key: str) -> InFlight | None:
        """Return the node of a run that has been running or waiting longest."""
        return next((one for one in self.in_flight.get(native_key, ()) if one.node_name), None)

    def obstacles(self) -> Obstacles:
        return Obstacles(list(self._locations()), list(self._queues()), list(self._triggers()))

    def state(self) -> PlatformState:
        pipeline = tables.pipelines.c
        missing = self._connection.execute(select(pipeline.pipeline_key).where(pipeline.presence == "missing"))
        broken = {_location(one.source, error).key for one in self._reports for error in one.report.load_errors}
        environments = {one.environment for one in self.known_until}
        return PlatformState(environments, self._moved_at, set(missing.scalars()), broken)

    @cached_property
    def _moved_at(self) -> dict[str, datetime]:
        found: dict[str, datetime] = {}
        for source, report, _ in self._reports:
            for queue in report.queues:
                key = _subject(source, model.QUEUE, queue.name).key
                if moved_at := latest(found.get(key), queue.moved_at):
                    found[key] = moved_at
        return found

    @cached_property
    def _alerted(self) -> dict[str, datetime]:
        return obstructed_since(self._connection)

    def _locations(self) -> Iterator[Unloadable]:
        errors = {
            _location(one.source, error): (one, error) for one in self._reports for error in one.report.load_errors
        }
        for subject, (stored, error) in errors.items():
            source, report, _ = stored
            is_file = report.orchestrator == "airflow"
            keys = {*(one.key for one in error.pipelines), *(() if is_file else self._assets_of(source, error))}
            since = self._alerted.get(subject.key) or min(report.reported_at, self._now)
            noun = "DAG file" if is_file else "code location"
            known = load_subjects(self._connection, keys).values()
            if (held := [one for one in known if not one.is_retired]) or not known:
                yield Unloadable(subject, source.key, noun, error.message, since, held, error.url)

    def _assets_of(self, source: SourceId, error: LoadError) -> set[str]:
        # Its project may differ from the reporter's, and may be its own name.
        projects = {source.project, error.location.rpartition("@")[2], *(one.project for one in error.pipelines)}
        sources = [SourceId(project, source.environment, source.source) for project in projects]
        names = names_declared_in(self._connection, sources, error.location)
        return {one.key for one in look_up(self._connection, names).values()}

    def _queues(self) -> Iterator[SlowQueue]:
        by_queue: dict[AlertSubject, list[tuple[StoredReport, Stall]]] = {}
        for stored in self._reports:
            for stall in stored.stalls:
                by_queue.setdefault(_subject(stored.source, model.QUEUE, stall.queue), []).append((stored, stall))
        scopes = {(subject.project, subject.environment) for subject in by_queue}
        projects = load_projects(self._connection, scopes) if scopes else {}
        for subject, parts in by_queue.items():
            source, report, _ = parts[0][0]
            stalls = sorted((stall for _, stall in parts), key=lambda stall: stall.since)
            queues = (queue for stored, _ in parts for queue in stored.report.queues if queue.name == subject.name)
            waiting = sorted((one for queue in queues for one in queue.waiting), key=lambda one: one.since or self._now)
            if not (held := self._still_held(stalls, waiting)):
                continue
            seconds = projects[subject.project, subject.environment].config.alerts.queued_after_seconds
            datasets = [dataset for one in held for dataset in one.datasets]
            yield SlowQueue(
                subject,
                source.key,
                "task" if report.orchestrator == "airflow" else "run",
                stalls[0].since,
                max(stall.waited(self.known_until[source]) for stall in stalls),
                timedelta(seconds=seconds) if seconds else None,
                # A ticker whose clock is behind must not end what another has opened.
                stalls[0].since <= self._alerted.get(subject.key, EARLIEST),
                self._moved_at.get(subject.key),
                sum(one.count for one in waiting),
                # Airflow's runs take no slot, and the tasks of a dead worker look as if they ran.
                []
                if report.orchestrator == "airflow"
                else sorted({one.run.pipeline.name for got, _ in parts for one in got.report.in_flight}),
                self.held(source, [one.pipeline for one in held], datasets),
                next((one.url for one in (*waiting, *held) if one.url), None),
            )

    def _still_held(self, stalls: Sequence[Stall], waiting: Iterable[Waiting]) -> list[Waiting]:
        """Leave out what no longer waits and has succeeded since, as a task does once its queue is put right."""
        held = [(one, one.since or stall.since) for stall in stalls for one in stall.waiting]
        gone = {one.pipeline.key for one, _ in held} - {one.pipeline.key for one in waiting}
        done = {
            key: run.run_end_at for key, run in latest_runs(self._connection, gone).items() if run.status == "SUCCESS"
        }
        return [one for one, since in held if done.get(one.pipeline.key, EARLIEST) < since]

    def _triggers(self) -> Iterator[IdleTrigger]:
        for source, report, _ in self._reports:
            for one in report.triggers:
                subject = _subject(source, one.kind, one.name, report.location)
                yield IdleTrigger(
                    subject, one.message, one.since, self.held(source, one.pipelines, one.datasets), one.url
                )

    def held(self, source: SourceId, pipelines: Iterable[PipelineId], datasets: Sequence[DatasetId]) -> list[Subject]:
        found = look_up(self._connection, {one.key(source.environment) for one in datasets})
        keys = {*(one.key for one in pipelines), *(one.key for one in found.values())}
        return [one for one in load_subjects(self._connection, keys).values() if not one.is_retired]


def _location(source: SourceId, error: LoadError) -> AlertSubject:
    project = error.pipelines[0].project if error.pipelines else source.project
    return _subject(SourceId(project, source.environment, source.source), model.LOCATION, error.location)


def _subject(source: SourceId, kind: str, name: str, location: str = "") -> AlertSubject:
    return AlertSubject(stable_id(kind, source.key, location, name), kind, name, source.project, source.environment)
