"""Gives a run whose id was used before a key of its own. An ordinary run costs no statement here."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TypeVar

from sqlalchemy.engine import Connection

from pipeledger.model.events import CANCELLED, AttemptReported, Failure, RunFinished, RunStarted
from pipeledger.model.ids import EXECUTIONS_PER_GENERATION, RunKey
from pipeledger.rules.generations import Execution, execution_at, generation_of, ran_during, replaced_at
from pipeledger.store import tables
from pipeledger.store.dialects import lock_datasets
from pipeledger.store.rows import Row, delete_in, fetch_by, fetch_in, select_all
from pipeledger.store.runs.attempt_reports import load_notes
from pipeledger.store.runs.attempts import report_in
from pipeledger.store.runs.openlineage_retractions import Retractions
from pipeledger.store.runs.pipeline_runs import reporter_of, start_in

_DELETED = Failure("RunDeleted", "It had not ended when another run took its id.")
_NODE = tables.nodes.c
_Fact = TypeVar("_Fact", RunStarted, AttemptReported, RunFinished)


@dataclass
class RunEvents:
    started: list[RunStarted] = field(default_factory=list)
    reports: list[AttemptReported] = field(default_factory=list)
    finished: list[RunFinished] = field(default_factory=list)


def load_active(connection: Connection, events: RunEvents, stored: Mapping[str, Row]) -> dict[str, Row]:
    """Return the active rows of runs that start or end, and of those that go on after a stored end."""
    keys = {event.run.native_key for group in (events.started, events.finished) for event in group}
    if stored:
        ends = {row["native_key"]: row["run_end_at"] for row in sorted(stored.values(), key=_end)}
        dated = ((one.run.native_key, one.run_began_at) for one in events.reports)
        keys |= {key for key, began_at in dated if began_at and began_at > ends.get(key, began_at)}
    return fetch_by(connection, tables.active_runs.c.native_key, keys)


def with_generations(
    connection: Connection,
    events: RunEvents,
    stored: Mapping[str, Row],
    active: Mapping[str, Row],
    retracted: Retractions,
) -> RunEvents:
    """Return the events under their final keys. What was stored under the wrong run is added to `retracted`."""
    placed, of_id = RunEvents(), defaultdict[str, RunEvents](RunEvents)
    for name, group in vars(events).items():
        for event in group:
            getattr(of_id[event.run.native_key] if event.run_began_at else placed, name).append(event)
    if not of_id:
        return events
    ended = defaultdict(list)
    for row in stored.values():
        # OpenLineage has times of its own for the same run.
        if row["native_key"] in of_id and reporter_of(row) != "openlineage":
            ended[row["native_key"]].append(Execution(row["execution"], row["run_start_at"], row["run_end_at"]))
    for key, own in of_id.items():
        runs = _RunsOfOneId(connection, own, ended[key])
        runs.place(active.get(key), retracted)
        for name, group in vars(runs.placed).items():
            getattr(placed, name).extend(group)
    return placed


class _RunsOfOneId:
    def __init__(self, connection: Connection, events: RunEvents, ended: Sequence[Execution]) -> None:
        self._connection, self._events, self._stored = connection, events, ended
        self._known = list(ended)
        self._run: RunKey = (events.finished or events.started or events.reports)[0].run
        self.placed = RunEvents()

    def place(self, active: Row | None, retracted: Retractions) -> None:
        in_flight = [self._start_in(active)] if active else []
        self._end_deleted(in_flight)
        self._known += [_execution(start) for start in in_flight if self._is_another_run(start)]
        for record in sorted(self._events.finished, key=lambda record: record.ended_at):
            self._add_end(self._in_generation(record, record.run.execution))
        for start in sorted(self._events.started, key=lambda start: start.started_at):
            self.placed.started.append(self._in_generation(start, start.run.execution))
            self._known += [_execution(self.placed.started[-1])] if self._known else []
        self.placed.reports += map(self._attempt, self._events.reports)
        generations = {one.generation for one in self._known}
        if len(generations) > 1 and generations != {one.generation for one in self._stored}:
            self._move_strays(retracted)

    def _is_another_run(self, active: RunStarted) -> bool:
        """Tell whether a run in flight is clearly not one that ended. OpenLineage may have given it another start."""
        if active.run.generation or self._stored:
            return bool(active.run.generation) or all(one.generation for one in self._stored)
        return any(record.ended_at < active.started_at for record in self._events.finished)

    def _add_end(self, record: RunFinished) -> None:
        self.placed.finished.append(replace(record, run_began_at=None))
        self._known.append(Execution(record.run.execution, record.started_at, record.ended_at))

    def _in_generation(self, event: _Fact, clear_number: int | None) -> _Fact:
        assert event.run_began_at is not None
        generation = generation_of(self._known, clear_number, event.run_began_at)
        number = generation * EXECUTIONS_PER_GENERATION + event.run.execution
        return replace(event, run=replace(event.run, execution=number)) if generation else event

    def _attempt(self, report: AttemptReported) -> AttemptReported:
        if not self._known:
            return report
        placed = self._in_generation(report, None if report.execution_is_guess else report.run.execution)
        # A run that is queued again with no clear still has its earlier tries.
        started_at = report.outcome.started_at if report.outcome and report.attempt else None
        if started_at and report.run_began_at and started_at < report.run_began_at:
            earlier = ran_during(self._known, started_at)
            if earlier and earlier.generation != placed.run.generation:
                return replace(report, run=self._key(earlier), execution_is_guess=True)
        return placed

    def _end_deleted(self, in_flight: Iterable[RunStarted]) -> None:
        """End the runs that were deleted in flight. One with no attempt is just replaced."""
        ends = [Execution(one.run.execution, one.started_at, one.ended_at) for one in self._events.finished]
        ends += self._stored
        others = [*ends, *map(_execution, self._events.started)]
        starts = [*in_flight, *sorted(self._events.started, key=lambda start: start.started_at)]
        for start in starts:
            until = replaced_at(_execution(start), others)
            if until is None or ran_during([*ends, *self._known], start.started_at):
                continue
            keyed = self._in_generation(start, start.run.execution) if start.run_began_at else start
            times = [row["run_end_at"] for row in self._nodes_of([keyed.run])]
            times += [report.outcome.ended_at for report in self._events.reports if report.outcome]
            if ended_at := max((at for at in times if at and start.started_at <= at < until), default=None):
                # Reported as of its start, so that its real end wins if that still comes.
                span, about = (start.started_at, ended_at, start.started_at), (start.run_type, start.period_end)
                self._add_end(RunFinished(keyed.run, "FAILURE", CANCELLED, *span, *about, start.url, failure=_DELETED))

    def _move_strays(self, retracted: Retractions) -> None:
        """Move the attempts and notes that were stored before it was known that the id had another run."""
        rows = self._nodes_of(map(self._key, self._known))
        notes = load_notes(self._connection, [row["node_id"] for row in rows])
        node_ids, note_ids = [], []
        for row in rows:
            report, moved = report_in(row, self._run), []
            for note_id, note in notes.get(row["node_id"], {}).items():
                if to := self._other_run(report.run, note.reported_at):
                    note_ids.append(note_id)
                    since = None if note.since == note.reported_at else note.since
                    said = replace(report, outcome=None, failure=note.failure, detail=note.detail, detail_since=since)
                    moved.append(replace(said, run=to, reported_at=note.reported_at))
            if to := self._other_run(report.run, row["run_start_at"] or row["reported_at"]):
                node_ids.append(row["node_id"])
                moved.append(replace(report, run=to, execution_is_guess=True))
            if moved:
                self.placed.reports += moved
                retracted.attempts.append(report)
                retracted.shrunk_run_ids.add(row["run_id"])
        if node_ids or note_ids:
            lock_datasets(self._connection)
            delete_in(self._connection, tables.notes.c.note_id, note_ids)
            for column in (_NODE.node_id, tables.failures.c.node_id):
                delete_in(self._connection, column, node_ids)

    def _other_run(self, run: RunKey, at: datetime) -> RunKey | None:
        execution = execution_at(self._known, at)
        return None if execution.generation == run.generation else self._key(execution)

    def _nodes_of(self, runs: Iterable[RunKey]) -> list[Row]:
        return fetch_in(self._connection, select_all(tables.nodes), _NODE.run_id, {run.id for run in runs})

    def _key(self, execution: Execution) -> RunKey:
        return replace(self._run, execution=execution.number)

    def _start_in(self, row: Row) -> RunStarted:
        run = replace(self._run, execution=row["execution"])
        return start_in(row, run)


def _execution(start: RunStarted) -> Execution:
    return Execution(start.run.execution, start.started_at, start.started_at)


def _end(row: Row) -> datetime:
    ended_at: datetime = row["run_end_at"]
    return ended_at
