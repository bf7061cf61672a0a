"""All that an incident's page shows, as far as the user may see it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.ids import PipelineId
from pipeledger.model.repairs import RepairRequest
from pipeledger.model.results import DatasetTrouble, RepairPlan, TimelineEntry
from pipeledger.monitoring.troubles import current_troubles
from pipeledger.reports.alerts import AlertRecord, alerts_by_id
from pipeledger.reports.incident_list import LEADING_FIRST, IncidentRow, find_visible, rows_of
from pipeledger.reports.pipelines import current_faults
from pipeledger.reports.recipients import SentMessage, messages_of, untold_of
from pipeledger.reports.repairs import repair_plan
from pipeledger.reports.selection import Selection
from pipeledger.reports.timelines import timeline_of
from pipeledger.reports.troubles import visible
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.model import Alert, Incident
from pipeledger.rules.incidents.repairs import subjects_of
from pipeledger.store import tables
from pipeledger.store.incidents.actions import RISE
from pipeledger.store.records import read_tuples_in
from pipeledger.store.slas.dataset_refreshes import last_write_column

_ALERT = tables.alerts.c
_MOST_AFFECTED = 60
# Reading every column of thousands of alerts would take half of a page's time.
_OUTLINE = (
    *("alert_id", "kind", "subject_key", "subject", "subject_type", "project", "environment", "partition"),
    *("pipeline_name", "opened_at", "resolved_at", "outcome", "resolution", "replaces_id", "routing", "evidence"),
)
_BLANK: dict[str, Any] = dict.fromkeys(
    ("owner", "business_criticality", "runbook", "severity", "message", "cause_key", "cause_subject"), ""
)
_OF_RUNS = (model.RUN_FAILURE, model.CHECK_FAILED, model.RUN_TOO_LONG)
_ACTIONS = {
    "ack": "acknowledged it",
    "assign": "assigned it",
    "snooze": "snoozed it",
    "note": "added a note",
    "close": "closed it",
}


@dataclass(frozen=True)
class Members:
    """An incident, and an outline of each of its alerts, the leading one first."""

    incident: Incident
    alerts: list[Alert]

    def within(self, allowed: Selection) -> list[Alert]:
        return [one for one in self.alerts if allowed.has_subject(one.subject_key)]

    def lie_within(self, allowed: Selection) -> bool:
        """Tell whether the selection has the cause, every subject, and the pipelines of the runs that failed them."""
        if not allowed.is_limited:
            return True
        runs = {(one.pipeline_name, one.project, one.environment) for one in self.alerts if one.pipeline_name}
        keys = {self.incident.cause_key, *(one.subject_key for one in self.alerts)}
        return all(map(allowed.has_subject, keys | {PipelineId(*one).key for one in runs}))


@dataclass(frozen=True)
class IncidentView:
    row: IncidentRow
    #: The alert of the cause itself, which may have ended. A cause that is only late or paused has none.
    root: AlertRecord | None
    #: The run in which the cause went wrong.
    run_id: str | None
    #: The first of its alerts.
    affected: list[AlertRecord]
    left_out: int
    timeline: list[TimelineEntry]
    messages: list[SentMessage]
    untold: list[str]
    has_anomaly: bool
    #: False if some of it is hidden from this user.
    is_whole: bool


@dataclass(frozen=True)
class IncidentRepair:
    plan: RepairPlan
    #: Some steps are of pipelines that the user may not see.
    has_hidden_steps: bool
    troubles: list[DatasetTrouble]
    unsurveyed: int


def load_members(connection: Connection, allowed: Selection, number: int) -> Members:
    incident = find_visible(connection, allowed, number)
    query = select(*(_ALERT[name] for name in _OUTLINE)).where(_ALERT.incident_id == incident.incident_id)
    rows = connection.execute(query.order_by(*LEADING_FIRST)).all()
    return Members(incident, [Alert(**_BLANK, **dict(zip(_OUTLINE, row, strict=True))) for row in rows])


def concerns_only(connection: Connection, members: Members, own: Selection, *, has_source: bool) -> bool:
    """Tell whether an incident is the business of these pipelines alone. To read a dataset does not make it theirs.

    `has_source` says that they are all the pipelines of their orchestrator.
    """
    if not members.lie_within(own) or (
        not has_source and any(one.subject_type == model.SOURCE for one in members.alerts)
    ):
        return False
    dataset = tables.datasets.c
    keys = {members.incident.cause_key, *(one.subject_key for one in members.alerts)}
    query = select(dataset.dataset_key, last_write_column("pipeline_key"))
    return all(own.has_pipeline(by) for _, by in read_tuples_in(connection, query, dataset.dataset_key, keys) if by)


def view_incident(
    connection: Connection, members: Members, allowed: Selection, now: datetime, reader: str | None = None
) -> IncidentView:
    """`reader` is the user's name. Their own notes are shown to them even if other people's are not."""
    incident, alerts, is_whole = members.incident, members.within(allowed), members.lie_within(allowed)
    [row] = rows_of(connection, allowed, [incident], now)
    outline = root_of(incident, alerts)
    continued = {one.replaces_id for one in alerts}
    current = [one.alert_id for one in alerts if one.alert_id not in continued]
    root = next(iter(alerts_by_id(connection, allowed, [outline.alert_id])), None) if outline else None
    messages = messages_of(connection, [incident.incident_id])[incident.incident_id]
    timeline = timeline_of(connection, incident, alerts)
    if not is_whole:
        ids = {one.alert_id for one in alerts}
        messages = [one for one in messages if one.alert_id in ids]
        timeline = _without_others(timeline, messages, reader)
    return IncidentView(
        row,
        root,
        run_of(connection, incident, outline, allowed, now),
        alerts_by_id(connection, allowed, current[:_MOST_AFFECTED], with_deliveries=True),
        max(len(current) - _MOST_AFFECTED, 0),
        timeline,
        messages,
        untold_of(connection, alerts, allowed),
        any(one.kind == model.VOLUME_ANOMALY and one.outcome != model.SUPERSEDED for one in alerts),
        is_whole,
    )


def repair_of(connection: Connection, members: Members, allowed: Selection, now: datetime) -> IncidentRepair:
    """Work out the plan, which takes seconds if it covers thousands of datasets."""
    incident = members.incident
    plan = repair_plan(connection, RepairRequest(incident=incident.number), now)
    surveyed = current_troubles(connection, now, subjects_of(incident, members.alerts), and_below=True)
    troubles = visible(connection, surveyed.found, allowed)
    if not allowed.is_limited:
        return IncidentRepair(plan, False, troubles, surveyed.unsurveyed)
    own = [
        one
        for one in plan.steps
        if allowed.has_pipeline(PipelineId(one.pipeline, one.project, incident.environment).key)
    ]
    # Its causes and its deadline may name anything upstream or downstream.
    return IncidentRepair(RepairPlan(own, incident=incident.number), len(own) < len(plan.steps), troubles, 0)


def root_of(incident: Incident, alerts: Sequence[Alert]) -> Alert | None:
    roots = [one for one in alerts if one.subject_key == incident.cause_key and one.kind not in model.LATENESS]
    return min(roots, key=_newest_first, default=None)


def _newest_first(alert: Alert) -> tuple[bool, bool, float]:
    return alert.outcome is not None, alert.kind not in _OF_RUNS, -alert.opened_at.timestamp() if alert.opened_at else 0


def run_of(
    connection: Connection, incident: Incident, root: Alert | None, allowed: Selection, now: datetime
) -> str | None:
    """Return the run in which an incident's cause went wrong, or still hangs."""
    run, active = tables.runs.c, tables.active_runs.c
    if root and root.kind in _OF_RUNS:
        queries = [select(one.run_id, one.pipeline_key).where(one.run_id == root.evidence) for one in (run, active)]
    elif root and root.kind == model.VOLUME_ANOMALY:
        writer = select(tables.anomalies.c.run_id).where(tables.anomalies.c.anomaly_id == root.evidence)
        queries = [select(run.run_id, run.pipeline_key).where(run.run_id.in_(writer))]
    elif incident.cause_kind == model.RUN_FAILURE:  # It was too old to have an alert.
        failed = select(run.run_id, run.pipeline_key).where(
            run.pipeline_key == incident.cause_key, run.status == "FAILURE"
        )
        queries = [failed.where(run.run_end_at <= incident.opened_at).order_by(run.run_end_at.desc()).limit(1)]
    elif not (root or incident.fixed_at or incident.closed_at):
        hung = select(active.run_id, active.pipeline_key).where(active.pipeline_key == incident.cause_key)
        queries = [hung.where(active.run_start_at <= incident.opened_at).order_by(active.run_start_at).limit(1)]
    else:
        return None
    found = [tuple(row) for query in queries for row in connection.execute(query)]
    if not (found or root or incident.fixed_at or incident.closed_at) and incident.cause_kind in _OF_RUNS:
        # An asset or a check fails in some pipeline's run, which only its finding names.
        faults = (one for one in current_faults(connection, now) if one.alert.subject_key == incident.cause_key)
        found = [(one.run_id, one.pipeline_key) for one in faults if one.alert.kind == incident.cause_kind][::-1]
    return next((run_id for run_id, key in found if allowed.has_pipeline(key)), None)


def _without_others(
    timeline: Sequence[TimelineEntry], messages: Collection[SentMessage], reader: str | None
) -> list[TimelineEntry]:
    """Keep only these messages, and leave out the words of people who could see more than this user can."""
    kept = [TimelineEntry(one.at, "message", None, one.in_words) for one in messages]
    for entry in timeline:
        if entry.event in _ACTIONS and entry.by != reader:
            kept.append(replace(entry, text=f"{entry.by} {_ACTIONS[entry.event]}."))
        elif entry.event not in ("message", RISE):
            kept.append(entry)
    return sorted(kept, key=lambda entry: entry.at)
