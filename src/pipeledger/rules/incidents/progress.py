"""How an incident stands, given its alerts: its severity, whether its cause is fixed, and whether it is over."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from pipeledger.model.times import EARLIEST
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.conditions import BROKEN, Condition, fault_of
from pipeledger.rules.incidents.model import Alert, Incident, highest_severity, joint_outcome, severity_rank


def advance(incident: Incident, alerts: Sequence[Alert], cause: Condition | None, now: datetime) -> Incident:
    is_over = all(alert.has_settled(now) for alert in alerts)
    if incident.closed_at and is_over:
        return incident
    # A risk that comes of a fault sends no message, so it must not take the incident from whoever has it.
    of_faults = highest_severity([alert for alert in alerts if alert.kind != model.SLA_AT_RISK] or alerts)
    before = incident.fault_severity or incident.severity
    if severity_rank(of_faults) > severity_rank(before):
        incident = replace(incident, acknowledged_by=None, acknowledged_at=None, snoozed_until=None)
    return replace(
        incident,
        severity=max(incident.severity, highest_severity(alerts), key=severity_rank),
        fault_severity=max(before, of_faults, key=severity_rank),
        fixed_at=_fixed_at(incident, alerts, cause, now),
        closed_at=max(now, incident.opened_at) if is_over else None,
        outcome=joint_outcome(alerts) if is_over else None,
    )


def _fixed_at(incident: Incident, alerts: Sequence[Alert], cause: Condition | None, now: datetime) -> datetime | None:
    replaced = {alert.replaces_id for alert in alerts}
    faults = (alert for alert in alerts if alert.kind not in model.LATENESS and alert.alert_id not in replaced)
    roots = [alert for alert in faults if alert.is_root and alert.outcome != model.SUPERSEDED]
    if roots:
        if any(root.outcome != model.RECOVERED for root in roots):
            return None
        return max(incident.opened_at, *(min(root.fixed_at or now, root.resolved_at or now) for root in roots))
    if cause is None and incident.cause_kind in model.OBSTACLES:
        return incident.fixed_at or max(incident.opened_at, now)
    if incident.fixed_at or cause is None:
        return incident.fixed_at
    is_wrong = any(alert.outcome is None and alert.subject_key == incident.cause_key for alert in alerts)
    is_wrong |= fault_of(cause, now) in BROKEN
    if is_wrong or not cause.refreshed_at or cause.refreshed_at <= (incident.cause_refreshed_at or EARLIEST):
        return None
    return max(incident.opened_at, min(cause.refreshed_at, now))
