"""Each pipeline's current status. Due times are compared with the clock, so it is right even if ticks stop."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import func, or_, select
from sqlalchemy.engine import Connection

from pipeledger.model.events import CANCELLED
from pipeledger.model.results import DatasetTrouble
from pipeledger.model.search import folded
from pipeledger.monitoring.causes.faults import load_faults
from pipeledger.reports.selection import Selection, is_among
from pipeledger.reports.slow_runs import slow_runs
from pipeledger.rules.incidents.detection import detect_faults
from pipeledger.rules.incidents.model import LOAD_ERROR, QUEUE_STUCK, RUN_FAILURE, RUN_TOO_LONG, Alert, Finding
from pipeledger.rules.slas.freshness import state_by_clock, to_the_second
from pipeledger.store import tables
from pipeledger.store.records import count_rows, read_records
from pipeledger.store.slas.subjects import DATASETS, PIPELINES
from pipeledger.store.slas.verdicts import StoredVerdict, select_verdicts
from pipeledger.store.views.dropped import is_dropped
from pipeledger.store.views.parts import CRITICALITY, LAST_RUN_AT, OWNER, with_context, with_latest_run

#: Worst first. Only datasets are suspect, dropped or outdated.
TROUBLE = (
    *("BREACHED", "FAILED", "SUSPECT", "DROPPED", "STUCK", "UNKNOWN"),
    *("AT_RISK", "MISSING", "OUTDATED", "SLOW", "SILENT"),
)
#: A pipeline that has never run, and a dataset never written. Neither is late yet, but neither is on time.
UNPROVEN = ("WAITING", "UNWRITTEN")
STATES = (*TROUBLE, "CANCELLED", *UNPROVEN, "PAUSED", "OK")
_CRITICALITY_RANKS = {"High": 0, "Medium": 1}
SILENCE = timedelta(days=7)


@dataclass(frozen=True)
class SlaSummary:
    #: As it was declared: an age, a deadline, or both.
    promise: str
    state: str
    last_success_at: datetime | None
    due_at: datetime | None
    hours_overdue: float | None


@dataclass(frozen=True)
class PipelineStatus:
    pipeline_key: str
    project: str
    environment: str
    pipeline_name: str
    state: str
    owner: str | None
    layer: str | None
    business_criticality: str | None
    orchestrator: str | None
    #: Whether its orchestrator has it `active`, `paused` or `missing`.
    presence: str | None
    last_run_id: str | None
    last_run_at: datetime | None
    last_run_status: str | None
    error_summary: str | None
    running_since: datetime | None
    runs_7d: int
    success_rate_7d: float | None
    sla: SlaSummary | None

    @property
    def key(self) -> str:
        return self.pipeline_key


@dataclass(frozen=True)
class DatasetSla:
    dataset_key: str
    project: str
    environment: str
    namespace: str
    dataset_name: str
    owner: str | None
    state: str
    sla: SlaSummary

    @property
    def key(self) -> str:
        return self.dataset_key


def current_faults(connection: Connection, now: datetime) -> list[Finding]:
    """Return what is wrong apart from lateness, whether or not a tick has seen it, the newest last."""
    return sorted(detect_faults(load_faults(connection, now), now), key=lambda one: one.alert.happened_at or now)


def pipeline_statuses(
    connection: Connection,
    within: Selection,
    now: datetime,
    faults: Sequence[Finding] | None = None,
    *,
    with_idle: bool = False,
) -> list[PipelineStatus]:
    """Return the statuses of the pipelines that are not retired, worst first.

    `with_idle` adds those that only their orchestrator declares, and that have neither a run nor an SLA.
    """
    verdicts = select_verdicts(PIPELINES).where(*within.conditions(tables.sla_status))
    slas = {verdict.key: _sla_summary(verdict, now) for verdict in read_records(connection, StoredVerdict, verdicts)}
    weeks, running = _weeks(connection, within, now), _running(connection, within)
    writing = _writing(connection, within) if running else {}
    faults = current_faults(connection, now) if faults is None else faults
    failures = {one.pipeline_key: one.alert for one in faults if one.alert.kind == RUN_FAILURE}
    unloadable, stuck = _held_by(faults, LOAD_ERROR), set(_held_by(faults, QUEUE_STUCK))
    stuck |= {one.alert.subject_key for one in faults if one.alert.kind == RUN_TOO_LONG}
    gaps = {one.alert.subject_key: one.alert for one in faults if one.gap}
    slow, statuses = slow_runs(connection, within, now), []
    for row in connection.execute(_pipelines(within, {*unloadable, *stuck}, with_idle)):
        columns, failure = row._asdict(), failures.get(row.pipeline_key)
        if failure:
            columns["error_summary"] = (
                failure.cause if failure.subject_key == row.pipeline_key and not failure.partition else failure.message
            )
        if broken := unloadable.get(row.pipeline_key):
            is_shown = within.has_pipeline(broken.subject_key)
            columns["error_summary"] = broken.message if is_shown else "Its DAG file fails to load."
        trouble = "FAILED" if failure or broken else "STUCK" if row.pipeline_key in stuck else None
        if not trouble and (gap := gaps.get(row.pipeline_key)):
            trouble, columns["error_summary"] = "MISSING", gap.message
        is_cancelled, sla = columns.pop("native_status") == CANCELLED, slas.get(row.pipeline_key)
        active_at = max(filter(None, (row.last_run_at, writing.get(row.pipeline_key))), default=None)
        state = _state(trouble, is_cancelled, active_at, row.presence, sla, now)
        is_quiet = state in ("OK", "CANCELLED") or (state == "SILENT" and row.pipeline_key in running)
        if is_quiet and row.pipeline_key in slow:
            state, columns["error_summary"] = "SLOW", slow[row.pipeline_key]
        runs, successes = weeks.get(row.pipeline_key, (0, 0))
        statuses.append(
            PipelineStatus(
                **columns,
                state=state,
                running_since=running.get(row.pipeline_key),
                runs_7d=runs,
                success_rate_7d=successes / runs if runs else None,
                sla=sla,
            )
        )
    return sorted(
        statuses,
        key=lambda row: (*_urgency(row.state, row.business_criticality, row.sla), folded(row.pipeline_name), row.key),
    )


def count_dataset_slas(connection: Connection, within: Selection) -> int:
    table = tables.dataset_freshness
    return count_rows(connection, table, *within.conditions(table, "dataset_key"))


def dataset_slas(
    connection: Connection, within: Selection, now: datetime, troubles: Sequence[DatasetTrouble], *, skip_met: bool
) -> list[DatasetSla]:
    """Return the datasets that have an SLA, worst first. One that is bad, dropped or never written is not OK."""
    status, of_data = tables.dataset_freshness.c, {one.key: one.state.upper() for one in troubles}
    dropped = select(status.dataset_key).where(is_dropped(tables.dataset_freshness))
    of_data |= {key: "DROPPED" for (key,) in connection.execute(dropped)}
    is_troubled = [is_among(status.dataset_key, of_data)] if of_data else []
    is_unmet = status.state != "MET", status.due_at < to_the_second(now), status.last_success_at.is_(None)
    wanted = [or_(*is_unmet, *is_troubled)] if skip_met else []
    query = select_verdicts(DATASETS).add_columns(status.namespace, status.dataset_name, status.owner)
    query = query.where(*within.conditions(tables.dataset_freshness, "dataset_key"), *wanted)
    statuses = []
    for *columns, namespace, name, owner in connection.execute(query):
        sla = _sla_summary(verdict := StoredVerdict(*columns), now)
        identity = verdict.key, verdict.project, verdict.environment, namespace, name
        state = sla.state if sla.state != "MET" else "OK" if sla.last_success_at else "UNWRITTEN"
        state = min(state, of_data.get(verdict.key, "OK"), key=STATES.index)
        statuses.append(DatasetSla(*identity, owner, state, sla))
    return sorted(statuses, key=lambda status: (*_urgency(status.state, None, status.sla), folded(status.dataset_name)))


def _held_by(faults: Sequence[Finding], kind: str) -> dict[str, Alert]:
    alerted = (one for one in faults if one.alert.kind == kind and not one.is_quiet)
    return {key: one.alert for one in alerted if one.hold for key in one.hold.keys}


def _sla_summary(verdict: StoredVerdict, now: datetime) -> SlaSummary:
    due_at, state = verdict.due_at, state_by_clock(verdict.state, verdict.due_at, now)
    overdue = max(0.0, (to_the_second(now) - due_at) / timedelta(hours=1)) if state == "BREACHED" else None
    return SlaSummary(verdict.sla_label, state, verdict.last_success_at, due_at, overdue)


def _urgency(state: str, criticality: str | None, sla: SlaSummary | None) -> tuple[int, int, float]:
    overdue = sla.hours_overdue if sla else None
    return STATES.index(state), _CRITICALITY_RANKS.get(criticality or "", 2), -(overdue or 0)


def _state(
    trouble: str | None,
    is_cancelled: bool,
    run_at: datetime | None,
    presence: str | None,
    sla: SlaSummary | None,
    now: datetime,
) -> str:
    if sla and sla.state == "BREACHED":
        return "BREACHED"
    if trouble:
        return trouble
    if sla and sla.state != "MET":
        return sla.state
    if presence == "paused":
        return "PAUSED"
    if run_at is None:
        return "WAITING"
    if sla is None and now - run_at > SILENCE:
        return "SILENT"
    return "CANCELLED" if is_cancelled else "OK"


def _pipelines(within: Selection, held: Collection[str], with_idle: bool) -> Any:
    pipeline, health, run = tables.pipelines.c, tables.health.c, tables.runs.c
    has_sla = pipeline.pipeline_key.in_(select(tables.sla_status.c.pipeline_key))
    is_running = pipeline.pipeline_key.in_(select(tables.active_runs.c.pipeline_key))
    is_held = [is_among(pipeline.pipeline_key, held)] if held else []
    is_declared = [pipeline.presence.is_not(None)] if with_idle else []
    return (
        select(
            pipeline.pipeline_key,
            pipeline.project,
            pipeline.environment,
            pipeline.pipeline_name,
            OWNER,
            pipeline.layer,
            CRITICALITY.label("business_criticality"),
            func.coalesce(pipeline.orchestrator, run.orchestrator).label("orchestrator"),
            pipeline.presence,
            run.run_id.label("last_run_id"),
            LAST_RUN_AT.label("last_run_at"),
            run.status.label("last_run_status"),
            run.native_status,
            run.error_summary,
        )
        .select_from(with_context(with_latest_run(tables.pipelines)))
        .where(pipeline.state != "retired", *within.conditions(tables.pipelines))
        .where(or_(health.pipeline_key.is_not(None), pipeline.in_config, has_sla, is_running, *is_held, *is_declared))
    )


def _weeks(connection: Connection, within: Selection, now: datetime) -> dict[str, tuple[int, int]]:
    day = tables.daily_stats.c
    query = (
        select(day.pipeline_key, func.sum(day.runs), func.sum(day.successes))
        .where(day.date.between(now.date() - timedelta(days=6), now.date()), *within.conditions(tables.daily_stats))
        .group_by(day.pipeline_key)
    )
    return {key: (int(runs), int(successes)) for key, runs, successes in connection.execute(query)}


def _writing(connection: Connection, within: Selection) -> dict[str, datetime]:
    """Return when the runs in flight last wrote. A stream never finishes one."""
    active, write = tables.active_runs.c, tables.dataset_metrics.c
    last_write = select(func.max(write.observed_at)).where(write.run_id == active.run_id).scalar_subquery()
    query = select(active.pipeline_key, last_write).where(*within.conditions(tables.active_runs))
    return dict(sorted(((key, at) for key, at in connection.execute(query) if at), key=lambda one: one[1]))


def _running(connection: Connection, within: Selection) -> dict[str, datetime]:
    active = tables.active_runs.c
    query = select(active.pipeline_key, func.max(active.run_start_at)).where(*within.conditions(tables.active_runs))
    return {key: since for key, since in connection.execute(query.group_by(active.pipeline_key))}  # noqa: C416
