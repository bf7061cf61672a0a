"""Writes finished runs to meta_pipeline_runs, and the runs in flight to meta_active_runs."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from itertools import filterfalse

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model import codec
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import Failure, RunFinished, RunStarted
from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.model.times import elapsed_ms
from pipeledger.rules.cost import estimate_cost
from pipeledger.rules.error_summary import error_summary
from pipeledger.rules.precedence import PipelineRules, best_failure, merge_runs
from pipeledger.rules.rollup import AttemptSummary, Rollup, roll_up
from pipeledger.rules.slas.freshness import backfill_lag
from pipeledger.store import tables
from pipeledger.store.pipelines.declarations import pipeline_columns, tags_in
from pipeledger.store.projects import Project, ProjectId
from pipeledger.store.rows import Row, delete_in, fetch_in, save, select_all
from pipeledger.store.runs.attempt_reports import load_notes
from pipeledger.store.runs.failures import failure_row, replace_failures
from pipeledger.store.runs.queries import RunMetrics, run_metrics_in
from pipeledger.store.runs.totals import AttemptEdit, edits_by_run, load_summaries, recount_run, with_edits

_RUNS, _ACTIVE = tables.runs, tables.active_runs
_RECOUNTED_SINGLY = 20
_LABELS = select(tables.nodes.c.node_id, tables.nodes.c.map_label)


@dataclass(frozen=True)
class RunChange:
    before: RunMetrics | None
    after: RunMetrics
    ended_at: datetime
    #: It is new, or its type or period has changed, which its writes carry too.
    is_retyped: bool = False
    #: Its partition and its period's end, before and after, if those or its status have changed.
    periods: tuple[tuple[str | None, datetime | None], ...] = ()


def load_executions(connection: Connection, runs: Iterable[RunKey]) -> dict[str, Row]:
    """Return every finished execution of these native runs, by run id."""
    rows = fetch_in(connection, select_all(_RUNS), _RUNS.c.native_key, {run.native_key for run in runs})
    return {row["run_id"]: row for row in rows}


def save_runs(
    connection: Connection,
    finished: Sequence[RunFinished],
    unedited: Mapping[str, list[AttemptSummary]],
    edits: Iterable[AttemptEdit],
    outdated: Collection[str],
    withdrawn: Collection[str],
    stored: Mapping[str, Row],
    pipelines: Mapping[str, Row],
    projects: Mapping[ProjectId, Project],
    now: datetime,
) -> list[RunChange]:
    """Write the finished runs, and the totals of those whose attempts were edited.

    `unedited` has some runs' attempts from before the edits, which saves reading back what was just written.
    The totals of an `outdated` run are computed afresh. Any new record of a `withdrawn` run replaces the stored one.
    """
    edited, afresh = edits_by_run(edits), {*outdated, *(record.run.id for record in finished)}
    known = {*edited, *afresh}.intersection(stored).difference(withdrawn)
    records = {run_id: record_in(stored[run_id], _key_in(stored[run_id])) for run_id in known}
    rows, failures = [], []
    recountable = {run_id: records[run_id] for run_id in records.keys() - afresh}
    recountable |= _with_other_terminal_nodes(finished, set(withdrawn).difference(outdated), stored)
    # One query for many whole runs costs less than two for each.
    for run_id, record in recountable.items() if len(edited) <= _RECOUNTED_SINGLY else ():
        terminal = (set(one.terminal_nodes or ()) for one in (record_in(stored[run_id], record.run), record))
        if counts := recount_run(connection, stored[run_id], next(terminal), next(terminal), edited[run_id]):
            rows.append(stored[run_id] | counts._asdict() | (_record_columns(record) if run_id in withdrawn else {}))
            records.pop(run_id, None)
            finished = [other for other in finished if other is not record]
    unchanged = dict(records)
    for reported in finished:
        record = replace(reported, failed_outputs=(), skipped_outputs=()) if reported.has_unwritten else reported
        records[record.run.id] = merge_runs(records.get(record.run.id, record), record)
    attempts = {run_id: with_edits(own, edited.get(run_id, ())) for run_id, own in unedited.items()}
    attempts |= load_summaries(connection, records.keys() - attempts.keys())
    rollups = {key: roll_up(attempts[key], one.terminal_nodes, one.teardown_nodes) for key, one in records.items()}
    errors, labels = _first_errors(connection, rollups), _map_labels(connection, rollups.values())

    for run_id, record in records.items():
        pipeline, rollup, before = record.run.pipeline, rollups[run_id], stored.get(run_id)
        project = projects[pipeline.scope]
        row = _run_row(record, rollup, now)
        if before and record == unchanged.get(run_id):
            row |= {name: before[name] for name in ("owner", "layer")}
        else:
            code_json = pipelines[pipeline.key]["code_json"]
            declared = _declared(project.pipeline_rules, pipeline.name, code_json, record.owner, record.layer)
            row |= {"owner": declared.owner, "layer": declared.layer}
        row["error_summary"] = error_summary(record, rollup, errors.get(run_id), labels.get(row["failed_node_id"]))
        row["estimated_cost_usd"] = estimate_cost(row["duration_ms"], project.config.cost_per_compute_hour)
        is_expired = record.ended_at < project.kept_from("failures")
        if is_expired:
            row["failure_json"] = None
        elif record.status == "FAILURE" and not rollup.has_failed_attempt:
            failures.append(failure_row(record.run, record.failure, record.ended_at))
        if before:
            kept = ["created_at", *(["error_summary"] if is_expired else [])]
            # Only a rebuild applies a changed rate.
            kept += ["estimated_cost_usd"] if before["duration_ms"] == row["duration_ms"] else []
            row |= {name: before[name] for name in kept}
        rows.append(row)

    written = save(connection, _RUNS, rows, stored)
    had_failed = [run_id for run_id in records if stored.get(run_id, {}).get("status") == "FAILURE"]
    replace_failures(connection, had_failed, failures)
    return [_change(stored.get(row["run_id"]), row) for row in written]


def save_active_runs(
    connection: Connection,
    started: Sequence[RunStarted],
    finished: Sequence[RunFinished],
    stored: Mapping[str, Row],
    before: Mapping[str, Row],
) -> set[str]:
    """Update meta_active_runs from its rows `before`, and return the ids of the runs that it gained or changed.

    A native run is active while its newest execution has started and not ended.
    """
    ended: dict[str, list[tuple[RunKey, datetime]]] = {}
    ends = [(_key_in(row), row["run_end_at"]) for row in stored.values()] if started or before else []
    for run, ended_at in ends + [(end.run, end.ended_at) for end in finished]:
        ended.setdefault(run.native_key, []).append((run, ended_at))

    def is_over(row: Row) -> bool:
        generation = _key_in(row).generation
        return any(
            run.execution >= row["execution"] if run.generation == generation else ended_at >= row["run_start_at"]
            for run, ended_at in ended.get(row["native_key"], ())
        )

    rows = {key: row for key, row in before.items() if not is_over(row)}
    for row in filterfalse(is_over, map(_active_row, started)):
        rows[row["native_key"]] = _newer_start(row, rows.get(row["native_key"], row))
    delete_in(connection, _ACTIVE.c.native_key, before.keys() - rows.keys())
    return {row["run_id"] for row in save(connection, _ACTIVE, rows.values(), before)}


def runs_without_error(connection: Connection, run_ids: Iterable[str]) -> set[str]:
    """Return those of these failed runs for which neither the run nor its first failed attempt reported an error."""
    query = select(_RUNS.c.run_id, _RUNS.c.record_json).where(_RUNS.c.failure_json.is_(None))
    teardowns = {row["run_id"]: _teardowns_in(row) for row in fetch_in(connection, query, _RUNS.c.run_id, run_ids)}
    rollups = {key: roll_up(own, None, teardowns[key]) for key, own in load_summaries(connection, teardowns).items()}
    return teardowns.keys() - _first_errors(connection, rollups).keys()


@lru_cache(maxsize=1_024)
def _declared(
    rules: PipelineRules, name: str, code_json: str | None, owner: str | None, layer: str | None
) -> Declaration:
    return rules.declaration(name, tags_in(code_json), Declaration(owner=owner, layer=layer))


def _change(before: Row | None, after: Row) -> RunChange:
    is_retyped = before is None or any(before[name] != after[name] for name in ("run_type", "period_end"))
    is_same = before and all(before[name] == after[name] for name in ("status", "period_end", "partition"))
    periods = () if is_same else tuple((row["partition"], row["period_end"]) for row in (before, after) if row)
    metrics = run_metrics_in(before) if before else None, run_metrics_in(after)
    return RunChange(*metrics, after["run_end_at"], is_retyped, periods)


def _newer_start(first: Row, second: Row) -> Row:
    if first["execution"] != second["execution"] and _key_in(first).generation != _key_in(second).generation:
        return max(first, second, key=lambda row: (row["run_start_at"], row["execution"]))
    return max(first, second, key=_active_rank)


def _active_rank(row: Row) -> tuple[int, datetime, str]:
    rest = row["run_type"], row["period_end"], row["url"], row["partition"] or "", row["rerun_of"] or ""
    return row["execution"], row["run_start_at"], repr(rest)


def start_in(row: Row, run: RunKey) -> RunStarted:
    """Return the event that a row of meta_active_runs was made from."""
    about = row["run_start_at"], row["run_type"], row["period_end"], row["url"]
    return RunStarted(run, *about, partition=row["partition"], rerun_of=row["rerun_of"])


def _key_in(row: Row) -> RunKey:
    pipeline = PipelineId(row["pipeline_name"], row["project"], row["environment"])
    return RunKey(pipeline, row["orchestrator"], row["native_run_id"], row["execution"], row["source"])


def _key_columns(run: RunKey) -> Row:
    return pipeline_columns(run.pipeline) | {
        "run_id": run.id,
        "native_key": run.native_key,
        "orchestrator": run.orchestrator,
        "source": run.source,
        "native_run_id": run.native_run_id,
        "execution": run.execution,
    }


def _active_row(event: RunStarted) -> Row:
    return _key_columns(event.run) | {
        "run_start_at": event.started_at,
        "run_type": event.run_type,
        "period_end": event.period_end,
        "url": event.url,
        "partition": event.partition,
        **_rerun_columns(event),
    }


def _rerun_columns(event: RunStarted | RunFinished) -> Row:
    return {"rerun_of": event.rerun_of, "rerun_key": event.run.rerun_key(event.rerun_of) if event.rerun_of else None}


def _run_row(record: RunFinished, rollup: Rollup, now: datetime) -> Row:
    return _key_columns(record.run) | {
        "run_start_at": record.started_at,
        "run_end_at": record.ended_at,
        "duration_ms": elapsed_ms(record.started_at, record.ended_at),
        "status": record.status,
        **rollup.counts._asdict(),
        "created_at": now,
        "native_status": record.native_status,
        "run_type": record.run_type,
        "period_end": record.period_end,
        "url": record.url,
        "reported_at": record.reported_at,
        "backfill_lag_seconds": backfill_lag(record.run_type, record.period_end, record.ended_at),
        **_record_columns(record),
        "failure_json": codec.encode(record.failure) if record.failure else None,
        "partition": record.partition,
        "will_retry": record.will_retry,
        "logical_date": record.logical_date,
        **_rerun_columns(record),
        "failed_node_id": rollup.first_failure.node_id if rollup.first_failure else None,
        "teardowns_failed": rollup.teardowns_failed or None,
    }


def _record_columns(record: RunFinished) -> Row:
    teardowns = (record.teardown_nodes,) if record.teardown_nodes else ()
    return {
        "terminal_nodes": ",".join(sorted(record.terminal_nodes or ())) or None,
        "record_json": codec.encode((record.terminal_nodes, record.owner, record.layer, record.reporter, *teardowns)),
    }


def _with_other_terminal_nodes(
    finished: Sequence[RunFinished], withdrawn: Collection[str], stored: Mapping[str, Row]
) -> dict[str, RunFinished]:
    """Return the records that replace a stored one and differ from it in nothing else, as after a late child."""
    counts = Counter(record.run.id for record in finished)
    return {
        run_id: record
        for record in finished
        if (run_id := record.run.id) in withdrawn and counts[run_id] == 1 and run_id in stored
        if replace(record_in(stored[run_id], record.run), terminal_nodes=record.terminal_nodes) == record
    }


def reporter_of(row: Row) -> str:
    return str(codec.decode(row["record_json"])[3])


def record_in(row: Row, run: RunKey) -> RunFinished:
    terminal_nodes, owner, layer, reporter, *later = codec.decode(row["record_json"])
    return RunFinished(
        run,
        row["status"],
        row["native_status"],
        row["run_start_at"],
        row["run_end_at"],
        row["reported_at"],
        row["run_type"],
        row["period_end"],
        row["url"],
        terminal_nodes,
        owner,
        layer,
        codec.decode(row["failure_json"]) if row["failure_json"] else None,
        reporter,
        row["partition"],
        bool(row["will_retry"]),
        teardown_nodes=later[0] if later else (),
        logical_date=row["logical_date"],
        rerun_of=row["rerun_of"],
    )


def _teardowns_in(row: Row) -> tuple[str, ...]:
    return next(iter(codec.decode(row["record_json"])[4:]), ())


def _first_errors(connection: Connection, rollups: Mapping[str, Rollup]) -> dict[str, Failure]:
    """Return, by run id, the error that each run's first failed attempt reported."""
    runs = {rollup.first_failure.node_id: run_id for run_id, rollup in rollups.items() if rollup.first_failure}
    notes = load_notes(connection, runs)
    return {runs[node_id]: error for node_id, own in notes.items() if (error := best_failure(own.values()))}


def _map_labels(connection: Connection, rollups: Iterable[Rollup]) -> dict[str, str | None]:
    """Return, by node id, the labels of the first failures that are instances of a mapped node."""
    firsts = (rollup.first_failure for rollup in rollups)
    mapped = [first.node_id for first in firsts if first and first.map_key is not None]
    return {row["node_id"]: row["map_label"] for row in fetch_in(connection, _LABELS, tables.nodes.c.node_id, mapped)}
