"""How an alert ends once the facts no longer call for it. It has recovered only where a fact shows that."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from pipeledger.model.times import EARLIEST, format_time
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.detection import NEWS_AGE, PARTITION_LIFE, last_refresh, with_partition
from pipeledger.rules.incidents.facts import Lateness
from pipeledger.rules.incidents.model import EXPIRED, RECOVERED, RETIRED, Alert, AlertKey, AlertSubject
from pipeledger.rules.slas.freshness import BREACHED, MET, UNKNOWN
from pipeledger.rules.slas.wording import in_words


@dataclass(frozen=True)
class Aftermath:
    """What is known of the subjects of the alerts that may have ended."""

    #: Without those that are gone.
    subjects: Mapping[str, AlertSubject]
    #: Each one's last success, passed check, normal write or report.
    last_well_at: Mapping[AlertKey, datetime]
    slas: Mapping[str, Lateness]
    #: The failures of periods that are no longer declared.
    undeclared: Collection[AlertKey] = ()


def end_alerts(alerts: Iterable[Alert], facts: Aftermath, now: datetime) -> list[Alert]:
    """Return those of these alerts that have ended, as they did."""
    ended = []
    for alert in alerts:
        if alert.kind in (*model.LATENESS, model.SLA_UNKNOWN):
            ending = _sla_ending(alert, facts.slas.get(alert.subject_key))
            fixed_at = None
        else:
            ending = _fault_ending(alert, facts, now)
            fixed_at = facts.last_well_at.get(alert.key) if ending[0] == RECOVERED else None
        if ending:
            ended.append(end(alert, *ending, now)._replace(fixed_at=fixed_at))
    return ended


def end(alert: Alert, outcome: str, resolution: str, now: datetime) -> Alert:
    return alert._replace(outcome=outcome, resolution=resolution, resolved_at=max(now, alert.opened_at or now))


def _sla_ending(alert: Alert, sla: Lateness | None) -> tuple[str, str] | None:
    name = alert.subject
    if sla is None:
        return RETIRED, f"{name} no longer has a freshness SLA."
    # A breach replaces the alert before it, so that one lasts until the breach has opened.
    if sla.state in (UNKNOWN, BREACHED):
        return None
    if alert.kind == model.SLA_UNKNOWN:
        return RECOVERED, f"The SLA of {name} can be judged again: it is {sla.state.lower().replace('_', ' ')}."
    if alert.kind == model.SLA_AT_RISK:
        text = f"{name} is no longer at risk. {last_refresh(sla.refreshed_at)}"
        return (RECOVERED, text) if sla.state == MET else None
    # With the same due time, "met" only means that this ticker's clock is behind another's.
    if sla.due_at == alert.due_at:
        return None
    refresh = f" {last_refresh(sla.refreshed_at)}" if sla.refreshed_at else ""
    return RECOVERED, f"{name} meets its SLA ({in_words(sla.sla_label)}) again.{refresh}"


def _fault_ending(alert: Alert, facts: Aftermath, now: datetime) -> tuple[str, str]:
    name, subject = with_partition(alert.subject, alert.partition), facts.subjects.get(alert.subject_key)
    if alert.kind == model.AUDIT_GAP:
        return RECOVERED, f'The provider "{name}" is no longer failing.'
    if subject is None or subject.is_retired:
        return RETIRED, f"{alert.subject} has been retired."
    if alert.key in facts.undeclared:
        return RETIRED, f"{alert.subject} no longer has the partition {alert.partition} declared."
    well_at, wrong_at = facts.last_well_at.get(alert.key), alert.happened_at or alert.due_at or EARLIEST
    # A run that is marked as a success afterwards keeps its end.
    when = format_time(well_at) if well_at and well_at >= wrong_at else None
    if alert.kind == model.SOURCE_SILENT:
        if when and well_at != wrong_at:
            return RECOVERED, f"{name} last reported at {when}."
        return RETIRED, f"{name} is no longer checked for silence."
    if alert.kind == model.VOLUME_ANOMALY:
        if when:
            return RECOVERED, f"{name} had a normal volume at {when}."
        if now - wrong_at >= NEWS_AGE:
            return (
                EXPIRED,
                f"A day has passed since the unusual write of {name}, with no normal one by the same writer.",
            )
        return RETIRED, f"The write of {name} is no longer judged unusual."
    if when:
        did = f'passed its check "{alert.check_name}"' if alert.check_name else "succeeded"
        return RECOVERED, f"{name} {did} at {when}."
    if alert.partition and now - wrong_at >= PARTITION_LIFE:
        return EXPIRED, f"{name} has not succeeded in the {PARTITION_LIFE.days} days since it failed."
    if alert.check_name:
        return RETIRED, f'{alert.subject} no longer has the check "{alert.check_name}".'
    return EXPIRED, f"The failure of {name} is no longer on record."
