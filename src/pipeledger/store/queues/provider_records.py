"""Writes the providers' outbox in the transaction that writes the facts.

A record is a difference between the facts before and after a batch. So a repeated event makes none, and
nothing has to remember what was sent.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from uuid import uuid4

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model import codec
from pipeledger.model.events import AttemptReported, Detail, Outcome, RunFinished, RunStarted, Scalar
from pipeledger.model.ids import RunKey
from pipeledger.model.times import EARLIEST
from pipeledger.rules.precedence import best_failure, merge_details
from pipeledger.store import tables
from pipeledger.store.projects import ProjectId
from pipeledger.store.queues.provider_outbox import Kind, OutboxEntry, Subscriber, append
from pipeledger.store.rows import Row, fetch_by, fetch_in
from pipeledger.store.runs.attempt_reports import load_notes
from pipeledger.store.runs.pipeline_runs import load_executions, record_in, start_in

_Fact = RunStarted | AttemptReported | RunFinished
#: The values that a record carries besides its event.
_Extras = tuple[tuple[str, Scalar], ...]
#: Kind, event, extras, and whether it supersedes an earlier record.
_Change = tuple[Kind, _Fact, _Extras, bool]

_TOTALS = (
    "nodes_total", "nodes_succeeded", "nodes_failed", "nodes_skipped", "rows_processed", "error_summary",
    "owner", "layer",
)  # fmt: skip
_NODES = tables.nodes.c


@dataclass
class _Facts:
    """A snapshot of the facts that providers receive. Runs are by run id, attempts by node id."""

    starts: dict[str, RunStarted] = field(default_factory=dict)
    ends: dict[str, tuple[RunFinished, _Extras]] = field(default_factory=dict)
    attempts: dict[str, tuple[AttemptReported, _Extras]] = field(default_factory=dict)


class ProviderRecords:
    """Queues a batch's records. Create it before the runs and attempts are written, and call `finish` afterwards."""

    def __init__(
        self, connection: Connection, events: Sequence[_Fact], providers: Mapping[ProjectId, Collection[str]]
    ) -> None:
        self._connection = connection
        self._subscribers = {
            project: [Subscriber(*project, name) for name in sorted(names)] for project, names in providers.items()
        }
        events = [event for event in events if self._subscribers.get(event.run.pipeline.scope)]
        self._runs = {event.run.native_key: event.run for event in events}
        self._owners = {event.node_id: event.run for event in events if isinstance(event, AttemptReported)}
        self._owners |= self._unconfirmed({event.run for event in events if isinstance(event, RunFinished)})
        self._before = self._read()
        unknown = {event.run.id for event in events} - self._before.starts.keys() - self._before.ends.keys()
        confirmed = select(_NODES.run_id).where(_NODES.reporter == "orchestrator").distinct()
        #: Runs whose start has not been reported, but was inferred from an attempt.
        self._inferred = {row["run_id"] for row in fetch_in(connection, confirmed, _NODES.run_id, unknown)}

    def finish(self, now: datetime) -> None:
        after = self._read()
        attempts: dict[RunKey, list[_Change]] = {}
        for node_id, (report, extras) in sorted(after.attempts.items(), key=lambda item: _order(item[1][0])):
            changes = _attempt_changes(self._before.attempts.get(node_id), report, extras)
            attempts.setdefault(report.run, []).extend(changes)
        runs = [*(start.run for start in after.starts.values()), *(end.run for end, _ in after.ends.values())]
        entries = []
        for run in sorted(dict.fromkeys([*runs, *attempts]), key=lambda run: run.execution):
            has_ended = run.id in self._before.ends
            for kind, fact, extras, supersedes in self._run_changes(run, after, attempts.get(run, [])):
                text = codec.encode((fact, extras))
                entry = OutboxEntry(str(uuid4()), kind, supersedes or has_ended, supersedes, now, text)
                entries += [(subscriber, entry) for subscriber in self._subscribers[run.pipeline.scope]]
        if entries:
            append(self._connection, entries)

    def _run_changes(self, run: RunKey, after: _Facts, attempts: Sequence[_Change]) -> Iterator[_Change]:
        old_start, old_end = self._before.starts.get(run.id), self._before.ends.get(run.id)
        start, end = after.starts.get(run.id), after.ends.get(run.id)
        has_begun = bool(old_start or old_end or run.id in self._inferred)
        if start and start != old_start:
            yield "run_started", start, (), has_begun
        elif end and not has_begun:
            record = end[0]
            about = record.started_at or record.ended_at, record.run_type, record.period_end, record.url
            yield "run_started", RunStarted(run, *about, partition=record.partition), (), False
        elif attempts and not has_begun:
            first = min(_order(fact)[0] for _, fact, _, _ in attempts if isinstance(fact, AttemptReported))
            yield "run_started", RunStarted(run, first), (("is_inferred", True),), False
        # Added after the comparison, so that learning a run's period corrects none of its attempts.
        period = _period_of(end[0] if end else start)
        yield from ((kind, fact, extras + period, supersedes) for kind, fact, extras, supersedes in attempts)
        if end and (old_end is None or _comparable(end) != _comparable(old_end)):
            yield "run_finished", *end, old_end is not None

    def _unconfirmed(self, runs: Collection[RunKey]) -> dict[str, RunKey]:
        """Find the attempts that only their task has reported. The end of their run releases them."""
        by_id = {run.id: run for run in runs}
        query = select(_NODES.node_id, _NODES.run_id).where(_NODES.reporter != "orchestrator")
        rows = fetch_in(self._connection, query, _NODES.run_id, by_id)
        return {row["node_id"]: by_id[row["run_id"]] for row in rows}

    def _read(self) -> _Facts:
        facts = _Facts()
        for row in fetch_by(self._connection, tables.active_runs.c.native_key, self._runs).values():
            run = _execution(self._runs[row["native_key"]], row)
            facts.starts[run.id] = start_in(row, run)
        for run_id, row in load_executions(self._connection, self._runs.values()).items():
            record = record_in(row, _execution(self._runs[row["native_key"]], row))
            facts.ends[run_id] = record, tuple((name, row[name]) for name in _TOTALS)
        # A task's own report waits for the orchestrator's, which would correct the times of nearly every one.
        settled = {
            node_id: row
            for node_id, row in fetch_by(self._connection, _NODES.node_id, self._owners).items()
            if row["reporter"] == "orchestrator" or row["run_id"] in facts.ends
        }
        notes = load_notes(self._connection, settled)
        for node_id, row in settled.items():
            own = notes.get(node_id, {}).values()
            report = AttemptReported(
                _execution(self._owners[node_id], row),
                row["node_name"],
                row["attempt"],
                row["reporter"],
                row["reported_at"],
                Outcome(row["status"], row["native_status"], row["run_start_at"], row["run_end_at"], row["url"]),
                row["map_key"],
                best_failure(own) if row["status"] == "FAILURE" else None,
                merge_details(own),
            )
            facts.attempts[node_id] = report, (("rows_processed", row["rows_processed"]),)
        return facts


def _attempt_changes(
    snapshot: tuple[AttemptReported, _Extras] | None, report: AttemptReported, extras: _Extras
) -> Iterator[_Change]:
    # An attempt that has moved to another execution is new to that one.
    earlier = snapshot[0] if snapshot and snapshot[0].run == report.run else None
    known = earlier.detail if earlier else Detail()
    bare = replace(report, failure=None)
    known_lines, known_metrics = set(known.logs), dict(known.metrics)
    for line in report.detail.logs:
        if line not in known_lines:
            yield "log", replace(bare, detail=Detail(logs=(line,))), (), False
    for name, value in report.detail.metrics:
        if name not in known_metrics or known_metrics[name] != value:
            yield "metric", replace(bare, detail=Detail(metrics=((name, value),))), (), name in known_metrics
    current = _without_logs(report), extras
    if not (snapshot and earlier) or _comparable(current) != _comparable((_without_logs(earlier), snapshot[1])):
        yield "attempt_finished", *current, earlier is not None


def _period_of(run: RunStarted | RunFinished | None) -> _Extras:
    if run is None or not (run.partition or run.period_end):
        return ()
    return ("partition", run.partition), ("period_end", run.period_end.isoformat() if run.period_end else None)


def _without_logs(report: AttemptReported) -> AttemptReported:
    return replace(report, detail=replace(report.detail, logs=()))


def _comparable(snapshot: tuple[AttemptReported | RunFinished, _Extras]) -> object:
    """Return a fact without its reporter and report time, for comparison."""
    fact = replace(snapshot[0], reported_at=EARLIEST)
    return replace(fact, reporter="task") if isinstance(fact, AttemptReported) else fact, snapshot[1]


def _order(report: AttemptReported) -> tuple[datetime, str, str, int]:
    assert report.outcome is not None
    at = report.outcome.started_at or report.outcome.ended_at or report.reported_at
    return at, report.node_name, report.map_key or "", report.attempt


def _execution(run: RunKey, row: Row) -> RunKey:
    return run if run.execution == row["execution"] else replace(run, execution=row["execution"])
