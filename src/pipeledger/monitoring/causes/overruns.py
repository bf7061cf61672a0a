"""Reads which runs and nodes have passed their time limits, and what has become of those that had."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import func, select
from sqlalchemy.engine import Connection

from pipeledger.model.declarations import AUTO, NONE
from pipeledger.model.durations import parse_duration
from pipeledger.model.ids import Orchestrator, PipelineId, RunKey, SourceId
from pipeledger.model.platform import InFlight
from pipeledger.model.times import EARLIEST
from pipeledger.monitoring.causes.platform import Platform
from pipeledger.rules.incidents.facts import Overrun
from pipeledger.rules.incidents.model import Alert
from pipeledger.rules.incidents.overruns import AUTO_MARGIN, RunProgress, learnt_limit
from pipeledger.store import tables
from pipeledger.store.records import read_records, read_records_in, select_for
from pipeledger.store.runs.durations import node_durations, recent_successes
from pipeledger.store.runs.queries import latest_runs

_ACTIVE, _PIPELINE, _RUN, _NODE = tables.active_runs.c, tables.pipelines.c, tables.runs.c, tables.nodes.c
# A script that is this far past its limit when it is first seen was killed long ago.
_NEWS_FOR = timedelta(days=7)


@dataclass(frozen=True)
class _Run:
    run_id: str
    native_key: str
    pipeline_key: str
    pipeline_name: str
    project: str
    environment: str
    source: str
    orchestrator: Orchestrator
    native_run_id: str
    run_type: str
    run_start_at: datetime
    url: str | None
    limits_json: str | None
    presence: str | None


_RUNS = select_for(
    _Run, tables.active_runs, limits_json=_PIPELINE.limits_json, presence=_PIPELINE.presence
).outerjoin_from(tables.active_runs, tables.pipelines, _PIPELINE.pipeline_key == _ACTIVE.pipeline_key)


def load_overruns(connection: Connection, platform: Platform, now: datetime) -> list[Overrun]:
    runs = read_records(connection, _Run, _RUNS.where(_PIPELINE.limits_json.is_not(None)))
    with_own = {key for key, work in platform.in_flight.items() if any(one.max_duration for one in work)}
    runs += read_records_in(connection, _Run, _RUNS, _ACTIVE.native_key, with_own - {run.native_key for run in runs})
    limited = [(run, *pair) for run in runs for pair in _limited_work(run, platform, now)]
    # Only what has run for a while can be past a learnt limit, so most histories are never read.
    to_learn = {run.pipeline_key for run, _, limit, elapsed in limited if limit == AUTO and elapsed > AUTO_MARGIN}
    learnt = _learnt_limits(connection, to_learn)
    overruns = []
    for run, work, text, elapsed in limited:
        limit = learnt.get((run.pipeline_key, work.node_name)) if text == AUTO else parse_duration(text)
        if limit and elapsed > limit:
            busy = None if work.node_name else platform.busy_node(run.native_key)
            assets = platform.held(SourceId(run.project, run.environment, run.source), (), work.datasets)
            overrun = Overrun(
                run.pipeline_key,
                run.run_id,
                run.run_start_at,
                work,
                limit,
                text == AUTO,
                busy,
                run.presence == "paused",
                assets,
            )
            overruns.append((run, overrun))
    # With no orchestrator to ask, a run that a later one has overtaken was most likely killed without reporting.
    unconfirmed = {run.pipeline_key for run, _ in overruns if run.native_key not in platform.in_flight}
    last_start = {key: one.run_start_at or EARLIEST for key, one in latest_runs(connection, unconfirmed).items()}
    return [
        one
        for run, one in overruns
        if run.native_key in platform.in_flight
        or (run.run_start_at > last_start.get(run.pipeline_key, EARLIEST) and now - one.passed_at < _NEWS_FOR)
    ]


def run_progress(connection: Connection, alert: Alert, platform: Platform, now: datetime) -> RunProgress:
    """Return what has become of the run of a `run_too_long` alert."""
    since = alert.began_at or EARLIEST
    run_id = _current_run_id(connection, alert, since)
    ended = select(_RUN.status, _RUN.native_status, _RUN.run_end_at).where(_RUN.run_id == run_id)
    status, native_status, ended_at = connection.execute(ended).first() or (None, None, None)
    node_done_at = None
    if alert.node_name:
        of_node = _NODE.run_id == run_id, _NODE.node_name == alert.node_name, _NODE.status == "SUCCESS"
        done = select(func.max(_NODE.run_end_at)).where(*of_node, _NODE.run_end_at >= since)
        node_done_at = connection.execute(done).scalar()
    active = next(iter(read_records(connection, _Run, _RUNS.where(_ACTIVE.run_id == run_id))), None)
    is_confirmed = active is not None and active.native_key in platform.in_flight
    later = None if is_confirmed else latest_runs(connection, [alert.subject_key]).get(alert.subject_key)
    if later and (later.run_start_at or EARLIEST) > (active.run_start_at if active else since):
        if later.status == "SUCCESS":
            return RunProgress(False, False, status, native_status, ended_at, node_done_at, later.run_end_at)
        active = None
    is_active = active is not None and (is_confirmed or now - since < _NEWS_FOR)
    work, until = _work_of(active, platform, now) if active else ([], now)
    is_unchanged = any(one.node_name == alert.node_name and one.started_at < since < until for one in work)
    return RunProgress(is_active, is_unchanged, status, native_status, ended_at, node_done_at)


def _current_run_id(connection: Connection, alert: Alert, since: datetime) -> str | None:
    """Return the id that an alert's run has now. From Airflow 3.2, clearing a task in a running run changes it."""
    active = select(_ACTIVE.run_id).where(_ACTIVE.pipeline_key == alert.subject_key, _ACTIVE.run_start_at < since)
    ended = select(_RUN.run_id).where(
        _RUN.pipeline_key == alert.subject_key, _RUN.run_end_at >= since, _RUN.run_start_at < since
    )
    ids: list[str] = [one for query in (active, ended) for one in sorted(connection.execute(query).scalars())]
    return (
        ids[0] if ids and alert.evidence not in ids and not _has_ended(connection, alert.evidence) else alert.evidence
    )


def _has_ended(connection: Connection, run_id: str | None) -> bool:
    return connection.execute(select(_RUN.run_id).where(_RUN.run_id == run_id)).first() is not None


def _work_of(run: _Run, platform: Platform, now: datetime) -> tuple[Sequence[InFlight], datetime]:
    """Return the run and its running nodes, and until when they are known to have run."""
    until = platform.known_until.get(SourceId(run.project, run.environment, run.source))
    work = platform.in_flight.get(run.native_key)
    if work is None and until is None:
        key = RunKey(PipelineId(run.pipeline_name), run.orchestrator, run.native_run_id)
        work = [InFlight(key, run.run_start_at, url=run.url)]
    return work or (), until or now


def _limited_work(run: _Run, platform: Platform, now: datetime) -> Iterator[tuple[InFlight, str, timedelta]]:
    """Yield the run and those of its running nodes that have a limit, each with that and how long it has taken."""
    limits: Mapping[str | None, str] = dict(json.loads(run.limits_json or "[]"))
    work, until = _work_of(run, platform, now)
    for one in work:
        limit = limits.get(one.node_name) or one.max_duration or NONE
        # A backfill may cover many periods at once, so no usual run says how long it should take.
        if limit != NONE and (limit, run.run_type) != (AUTO, "backfill"):
            yield one, limit, until - one.started_at


def _learnt_limits(connection: Connection, keys: Collection[str]) -> dict[tuple[str, str | None], timedelta | None]:
    """Return the limits by pipeline key and node name, which is None for the run as a whole."""
    runs = recent_successes(connection, keys)
    durations: dict[tuple[str, str | None], list[timedelta]] = {}
    for run in runs:
        durations.setdefault((run.pipeline_key, None), []).append(run.run_end_at - run.run_start_at)
    of_nodes = node_durations(connection, [run.run_id for run in runs])
    return {key: learnt_limit(own) for key, own in (*durations.items(), *of_nodes.items())}
