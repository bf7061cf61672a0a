"""Judges SLAs from the facts, changing nothing."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from sqlalchemy.engine import Connection

from pipeledger.model.declarations import Probe
from pipeledger.model.times import EARLIEST, latest, utc_now
from pipeledger.rules.partitions.freshness import StalestPart, stalest_part
from pipeledger.rules.partitions.keys import Part
from pipeledger.rules.slas.freshness import (
    AT_RISK,
    BREACHED,
    MET,
    UNKNOWN,
    LastProbe,
    Verdict,
    due_at,
    horizon_of,
    judge,
    judge_probed,
)
from pipeledger.store.slas.node_refreshes import node_subjects
from pipeledger.store.slas.part_refreshes import part_timelines, with_counted_parts
from pipeledger.store.slas.probe_readings import anchor_key, load_last_probes
from pipeledger.store.slas.refreshes import RefreshTimeline, RunRefreshes, last_loads, load_timelines, watermarks_of
from pipeledger.store.slas.subjects import Subject
from pipeledger.store.slas.verdicts import Evaluation, StoredVerdict
from pipeledger.store.slas.watermarks import watermark_times

# How long a probe that is due may go unanswered before that is worth an alert.
_PROBE_GRACE = timedelta(minutes=5)


def judge_subjects(
    connection: Connection,
    subjects: Mapping[str, Subject],
    stored: Mapping[str, StoredVerdict],
    now: datetime,
    until: datetime | None = None,
    by_runs: RunRefreshes | None = None,
) -> dict[str, Evaluation]:
    """Judge the subjects that have an SLA. `stored` has their last verdicts; `until` hides later facts."""
    anchors = {key: anchor for key, subject in subjects.items() if (anchor := anchor_key(subject))}
    last_probes = load_last_probes(connection, anchors.values())
    lost = _lost_watermarks(connection, subjects)
    evaluations = {}
    timelines, horizon = load_timelines(connection, subjects, until, by_runs), horizon_of(max(now, utc_now()))
    early = {key: subjects[key] for key, one in timelines.items() if (one.refreshed_at or now) > horizon and not until}
    of_nodes = _first_node_deadlines(connection, subjects, until or horizon)
    loads = last_loads(connection, subjects, until or horizon)
    timelines |= load_timelines(connection, early, horizon)
    in_parts = {key: at for key in with_counted_parts(subjects) if (at := timelines[key].refreshed_at)}
    of_parts = part_timelines(connection, subjects, in_parts, until or horizon)
    for key, timeline in timelines.items():
        subject, problem = subjects[key], lost.get(key)
        sla = subject.sla
        assert sla is not None
        due = due_at(sla, timeline.refreshes, timeline.counts_from)
        stalest = _stalest_part(subject, of_parts[key], due, now) if key in of_parts else None
        due, refreshed_at, late_parts = stalest or (due, timeline.refreshed_at, None)
        verdict = Verdict(UNKNOWN, due) if problem else judge(due, now)
        if sla.probe and not (until and timeline.refreshes):
            last_probe = last_probes.get(anchors[key])
            verdict = judge_probed(due, last_probe, now)
            if verdict.state == UNKNOWN:
                problem = _probe_problem(subject, sla.probe, last_probe, due, now)
        node_due, node = of_nodes.get(key, (due, None))
        if node and (judge(node_due, now).state == BREACHED if verdict.state == UNKNOWN else node_due <= due):
            verdict, problem = judge(node_due, now), None
        else:
            node = None
        before = stored.get(key)
        if verdict.state == MET and before and (before.state, before.due_at) == (AT_RISK, verdict.due_at):
            verdict = Verdict(AT_RISK, verdict.due_at)
        empty_at = loads[key] if loads.get(key, EARLIEST) > (timeline.refreshed_at or EARLIEST) else None
        probed = last_probes.get(anchors.get(key, ""))
        left_out = empty_at, probed.future_value if probed else None, late_parts
        evaluations[key] = Evaluation(subject, refreshed_at, verdict, problem, key in early, node, *left_out)
    return evaluations


def _stalest_part(
    subject: Subject, timelines: Mapping[Part, RefreshTimeline], due: datetime, now: datetime
) -> StalestPart | None:
    sla, grid = subject.sla, subject.grid
    assert sla is not None
    assert grid is not None
    times = {part: (due_at(sla, one.refreshes, one.counts_from), one.refreshed_at) for part, one in timelines.items()}
    return stalest_part(grid, times, due, now)


def _first_node_deadlines(
    connection: Connection, subjects: Mapping[str, Subject], until: datetime
) -> dict[str, tuple[datetime, str | None]]:
    """Return, of each SLA's further deadlines, when the first falls due and for which node."""
    if not (parts := node_subjects(subjects)):
        return {}
    timelines = load_timelines(connection, {part.key: part for own in parts.values() for part in own}, until)

    def due_of(part: Subject) -> tuple[datetime, str | None]:
        assert part.sla is not None
        return due_at(part.sla, timelines[part.key].refreshes, timelines[part.key].counts_from), part.sla.node

    return {key: min(map(due_of, own)) for key, own in parts.items()}


def _probe_problem(
    subject: Subject, probe: Probe, last_probe: LastProbe | None, due: datetime, now: datetime
) -> str | None:
    if last_probe and last_probe.error:
        return last_probe.error
    waits_since = latest(subject.sla_seen_at, last_probe.started_at if last_probe else None)
    if last_probe and last_probe.read_at:
        waits_since = latest(waits_since, due, last_probe.read_at + timedelta(seconds=probe.every_seconds))
    if waits_since and now - waits_since <= _PROBE_GRACE:
        return None
    if probe.conn_id:
        return (
            f'No ticker has run its probe. The Airflow connection "{probe.conn_id}" needs a running scheduler '
            "that writes to the store's database itself, and not over HTTP."
        )
    return (
        f'No ticker has run its probe. One needs the config with the connection "{probe.connection}", '
        "and the variables in its URL."
    )


def _lost_watermarks(connection: Connection, subjects: Mapping[str, Subject]) -> dict[str, str]:
    watermarks = watermarks_of(subjects)
    known = watermark_times(connection, watermarks.values()) if watermarks else {}
    return {
        key: f'The process "{watermark.process_load}" of the project "{watermark.project_code}" has no watermark'
        + (f' "{watermark.name}".' if watermark.name else ".")
        for key, watermark in watermarks.items()
        if watermark not in known
    }
