"""Which rows of each table are past their retention. What is open, and the current state of anything, never is.

Each function returns a condition for each table, in the order in which their rows can be deleted.
"""

from collections.abc import Mapping
from datetime import date, datetime
from functools import partial
from typing import Any

from sqlalchemy import and_, case, exists, func, or_, select, true

from pipeledger.model.times import start_of
from pipeledger.rules.retention import StoreAge
from pipeledger.store import tables
from pipeledger.store.datasets.current_edges import EDGE_TABLES
from pipeledger.store.incidents.outbox import UNSENT
from pipeledger.store.projects import ProjectId
from pipeledger.store.seeks import may_have_rows

Conditions = dict[Any, Any]

# A run that is still active after this long was killed without reporting its end.
ABANDONED_DAYS = 30
#: The columns whose rows go when the row that they name does.
DELETED_WITH = {
    tables.nodes: (tables.notes.c.node_id,),
    tables.runs: (tables.guard.c.run_id, tables.run_links.c.run_id),
    tables.alerts: (tables.deliveries.c.alert_id,),
    tables.incidents: (tables.actions.c.incident_id,),
}
_RUN, _NODE, _WRITE = tables.runs.c, tables.nodes.c, tables.dataset_metrics.c
_ALERT, _DELIVERY, _INCIDENT = tables.alerts.c, tables.deliveries.c, tables.incidents.c
_OTHER_ALERT, _OTHER_DELIVERY = tables.alerts.alias("other_alert").c, tables.deliveries.alias("other_delivery").c
_OTHER_INCIDENT = tables.incidents.alias("other_incident").c
_WRITER = ("kind", "pipeline_key", "node_name")
#: The run behind an open alert stays, or its failure would be taken for over.
STILL_FAILED = select(_ALERT.evidence).where(_ALERT.resolved_at.is_(None), _ALERT.evidence.is_not(None))


def expired_rows(project: ProjectId, horizons: Mapping[str, date], age: StoreAge) -> Conditions:
    """Return the conditions on a project's documented tables."""
    rules: dict[Any, tuple[str, Any]] = {
        tables.daily_stats: ("daily_stats", lambda at: tables.daily_stats.c.date < at.date()),
        tables.failures: ("failures", lambda at: tables.failures.c.timestamp < at),
        tables.own_errors: ("observability_errors", lambda at: tables.own_errors.c.timestamp < at),
        tables.anomalies: ("anomalies", _old_anomaly),
        tables.dataset_metrics: ("metrics", _old_write),
        tables.nodes: ("nodes", _old_node),
        tables.runs: ("runs", lambda at: and_(_RUN.run_end_at < at, _RUN.run_id.not_in(STILL_FAILED))),
        tables.checks: ("checks", lambda at: closed_before(tables.checks.c.checked_at, at)),
        tables.asset_failures: ("runs", lambda at: closed_before(tables.asset_failures.c.failed_at, at)),
        tables.costs: ("costs", lambda at: tables.costs.c.date < at.date()),
        tables.sla_history: ("sla_history", lambda at: tables.sla_history.c.date < at.date()),
        tables.deliveries: ("deliveries", finished_delivery),
        tables.alerts: ("alerts", finished_alert),
        tables.incidents: ("alerts", _finished_incident),
    }
    abandoned = tables.active_runs.c.run_start_at < start_of(age.days_ago(ABANDONED_DAYS))
    return _of_project(project, _conditions(rules, horizons) | {tables.active_runs: abandoned})


def expired_private_rows(project: ProjectId, horizons: Mapping[str, date]) -> Conditions:
    note, term = tables.notes.c, tables.sla_terms.c
    rules: dict[Any, tuple[str, Any]] = {
        # These events hold errors too, and by then no related event is still to come.
        tables.openlineage_runs: ("failures", lambda at: tables.openlineage_runs.c.last_at < at),
        # From then on the facts of their runs are refused anyway.
        tables.openlineage_expired: ("nodes", lambda at: tables.openlineage_expired.c.last_at < at),
        tables.dbt_invocations: ("runs", lambda at: tables.dbt_invocations.c.reported_at < at),
        tables.asset_skips: ("runs", lambda at: tables.asset_skips.c.skipped_at < at),
        tables.stream_spans: ("metrics", lambda at: tables.stream_spans.c.ended_at < at),
        tables.volume_checks: ("metrics", lambda at: tables.volume_checks.c.observed_at < at),
        tables.expected_loads: ("metrics", lambda at: tables.expected_loads.c.observed_at < at),
        tables.bad_marks: ("metrics", lambda at: tables.bad_marks.c.marked_at < at),
        tables.notes: ("nodes", lambda at: and_(note.reported_at < at, ~exists().where(_NODE.node_id == note.node_id))),
        tables.shared_details: ("nodes", partial(_unused_detail, project)),
        tables.sla_misses: ("sla_history", lambda at: tables.sla_misses.c.ended_at < at),
        tables.sla_terms: ("sla_history", lambda at: and_(term.valid_to < at, term.tally_from.is_(None))),
    }
    # The run that expired these edges may be gone, and then nothing would keep them expired.
    for edges in EDGE_TABLES:
        rules[edges] = ("nodes", lambda at, edge=edges.c: and_(~edge.is_current, edge.last_seen_at < at))
    conditions = _of_project(project, _conditions(rules, horizons))
    if "schemas" in horizons:
        in_use = select(_WRITE.schema_id).where(_WRITE.schema_id.is_not(None)).distinct()
        conditions[tables.schemas] = tables.schemas.c.schema_id.not_in(in_use)
    return conditions


def expired_control_rows(horizons: Mapping[str, date]) -> Conditions:
    """Return the conditions on the control tables, which belong to no one project."""
    step, execution = tables.etl_steps.c, tables.control_executions.c
    rules: dict[Any, tuple[str, Any]] = {
        tables.etl_logs: ("control", _old_log),
        tables.etl_steps: (
            "control",
            lambda at: exists().where(execution.execution_key == step.ExecutionKey, _old_execution(at)),
        ),
        tables.control_executions: ("control", _old_execution),
    }
    return _conditions(rules, horizons)


def expired_shared_rows(horizons: Mapping[str, date], age: StoreAge) -> Conditions:
    """Return the conditions on the private tables that belong to no one project."""
    rules: dict[Any, tuple[str, Any]] = {
        tables.run_names: ("runs", lambda at: tables.run_names.c.pinned_on < at.date()),
        tables.readings: ("sla_history", _old_reading),
        tables.mutes: ("sla_history", lambda at: tables.mutes.c.ends_at < at),
    }
    has_expired = tables.ended_sessions.c.expires_at < start_of(age.days_ago(1))
    return _conditions(rules, horizons) | {tables.ended_sessions: has_expired}


def within(table: Any, project: ProjectId) -> Any:
    if table is tables.notes:
        return table.c.pipeline_key.in_(pipelines_of(project))
    if table is tables.deliveries:
        return exists().where(_ALERT.alert_id == table.c.alert_id, within(tables.alerts, project))
    return and_(table.c.project == project[0], table.c.environment == project[1])


def pipelines_of(project: ProjectId) -> Any:
    return select(tables.pipelines.c.pipeline_key).where(within(tables.pipelines, project))


def finished_alert(at: datetime) -> Any:
    has_unsent = exists().where(_OTHER_DELIVERY.alert_id == _ALERT.alert_id, _OTHER_DELIVERY.status.in_(UNSENT))
    return and_(_ALERT.resolved_at < at, _was_over(func.coalesce(_ALERT.incident_id, _ALERT.group_id), at), ~has_unsent)


def finished_delivery(at: datetime) -> Any:
    return and_(_DELIVERY.queued_at < at, _was_over(_DELIVERY.group_id, at))


def outdated_schema(at: datetime) -> Any:
    """Match the old writes that have a schema, except each writer's last: the next change is measured from it."""
    later = tables.dataset_metrics.alias("later").c
    same_writer = (func.coalesce(later[name], "") == func.coalesce(_WRITE[name], "") for name in _WRITER)
    is_replaced = exists().where(
        later.dataset_key == _WRITE.dataset_key,
        later.observed_at > _WRITE.observed_at,
        later.observed_at < at,
        later.schema_id.is_not(None),
        later.column_count > 0,
        *same_writer,
    )
    return and_(_WRITE.observed_at < at, _WRITE.schema_id.is_not(None), is_replaced)


def _conditions(rules: Mapping[Any, tuple[str, Any]], horizons: Mapping[str, date]) -> Conditions:
    return {table: rule(start_of(horizons[kind])) for table, (kind, rule) in rules.items() if kind in horizons}


def _of_project(project: ProjectId, conditions: Conditions) -> Conditions:
    return {table: and_(within(table, project), condition) for table, condition in conditions.items()}


def closed_before(time: Any, at: datetime) -> Any:
    # An equality would have SQLite walk every closed row for each batch.
    return and_(time < at, time.table.c.is_open != true())


def _old_write(at: datetime) -> Any:
    """Match old writes, except a dataset's last refresh, however old: its SLA counts from there."""
    later = tables.dataset_metrics.alias("later").c
    is_outdated = exists().where(
        later.dataset_key == _WRITE.dataset_key,
        later.refreshed_at > _WRITE.refreshed_at,
        later.backfill_lag_seconds == 0,
        # An SLA that needs rows counts from the last write that had any.
        or_(_WRITE.row_count == 0, may_have_rows(later.row_count)),
    )
    # Without its last drop, a table would seem to exist again.
    is_followed = exists().where(later.dataset_key == _WRITE.dataset_key, later.observed_at > _WRITE.observed_at)
    is_no_refresh = and_(_WRITE.refreshed_at.is_(None), or_(_WRITE.kind != "drop", is_followed))
    return and_(_WRITE.observed_at < at, is_no_refresh | is_outdated)


def _unused_detail(project: ProjectId, at: datetime) -> Any:
    # OpenLineage events use shared details too, and may be kept for longer than nodes.
    events, needed_until = tables.openlineage_runs, tables.shared_details.c.needed_until
    oldest = select(func.min(events.c.last_at)).where(within(events, project)).scalar_subquery()
    return and_(needed_until < at, or_(oldest.is_(None), needed_until < oldest))


def _old_node(at: datetime) -> Any:
    run_end = select(_RUN.run_end_at).where(_RUN.run_id == _NODE.run_id).scalar_subquery()
    return func.coalesce(run_end, _NODE.reported_at) < at


def _old_anomaly(at: datetime) -> Any:
    """Match old anomalies, except those of a dataset's last write."""
    anomaly = tables.anomalies.c
    is_outdated = exists().where(_WRITE.dataset_key == anomaly.dataset_key, _WRITE.observed_at > anomaly.observed_at)
    return and_(anomaly.observed_at < at, is_outdated)


def _old_reading(at: datetime) -> Any:
    """Match a probe's old readings, except the last of them, which held on the first day that is kept."""
    reading, later = tables.readings.c, tables.readings.alias("later").c
    return exists().where(
        later.anchor_key == reading.anchor_key, later.newest_value > reading.newest_value, later.newest_value < at
    )


def _was_over(incident_id: Any, at: datetime) -> Any:
    """Match an incident, or a group of the first release, that had ended by then and about which nothing is owed."""
    is_owed = or_(_OTHER_DELIVERY.status.in_(UNSENT), _OTHER_DELIVERY.awaits_recovery == true())
    is_unadopted = and_(_OTHER_ALERT.incident_id.is_(None), _OTHER_ALERT.resolved_at.is_(None))
    closed_at = _OTHER_INCIDENT.closed_at
    return and_(
        ~exists().where(_OTHER_INCIDENT.incident_id == incident_id, or_(closed_at.is_(None), closed_at >= at)),
        incident_id.not_in(select(_OTHER_ALERT.group_id).where(is_unadopted)),
        incident_id.not_in(select(_OTHER_DELIVERY.group_id).where(is_owed)),
        incident_id.not_in(select(tables.threads.c.group_id)),
    )


def _finished_incident(at: datetime) -> Any:
    """Match old incidents, except the newest, from which the next takes its number."""
    is_elsewhere = or_(_ALERT.project != _INCIDENT.project, _ALERT.environment != _INCIDENT.environment)
    has_kept_alert = exists().where(
        _ALERT.incident_id == _INCIDENT.incident_id,
        or_(is_elsewhere, _ALERT.resolved_at.is_(None), _ALERT.resolved_at >= at),
    )
    newest = select(func.max(_OTHER_INCIDENT.number)).scalar_subquery()
    return and_(_was_over(_INCIDENT.incident_id, at), ~has_kept_alert, _INCIDENT.number < newest)


def _old_log(at: datetime) -> Any:
    """Match old log rows, except each watermark's last move among them, which held on the first day that is kept."""
    log, later = tables.etl_logs.c, tables.etl_logs.alias("later").c
    has_moved_on = exists().where(
        later.ParameterKey == log.ParameterKey,
        later.LogTimeUTC > log.LogTimeUTC,
        later.LogTimeUTC < at,
        later.FreshAsOf.is_not(None),
    )
    return and_(log.LogTimeUTC < at, or_(log.FreshAsOf.is_(None), has_moved_on))


def _old_execution(at: datetime) -> Any:
    """Match old executions that have ended, except a process's last, and one that last did a task.

    That one keeps a monthly task from being queued twice in its month.
    """
    execution = tables.control_executions.c
    other, last = (tables.control_executions.alias(name).c for name in ("other", "last_one"))
    done, later = tables.etl_steps.alias("done").c, tables.etl_steps.alias("later").c
    # The CASE hides the status from the planner, which would otherwise walk every step that is done.
    done_on, later_on = (case((step.Status == "DONE", step.ProcessingDate)) for step in (done, later))
    is_done_later = exists().where(
        later.TaskKey == done.TaskKey, later.ProcessingDate > done.ProcessingDate, later_on.is_not(None)
    )
    newest = select(other.process_key, func.max(other.created_at).label("at")).group_by(other.process_key).subquery()
    is_newest = and_(last.process_key == newest.c.process_key, last.created_at == newest.c.at)
    return and_(
        execution.updated_at < at,
        execution.run_status.is_not(None),
        execution.execution_key.not_in(select(last.execution_key).where(is_newest)),
        ~exists().where(done.ExecutionKey == execution.execution_key, done_on.is_not(None), ~is_done_later),
    )
