"""What was closed by hand opens no alert until it happens again. Its subject is still not called well."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from pipeledger.model.declarations import Sla
from pipeledger.model.ids import stable_id
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.gaps import without_dismissed
from pipeledger.rules.incidents.model import Alert, AlertKey, Finding
from pipeledger.rules.slas.deadlines import deadlines_from
from pipeledger.rules.slas.resolution import deadline_slas


@dataclass(frozen=True)
class Dismissal:
    key: AlertKey
    alert_id: str
    #: Of the run, write, deadline or outage that was dismissed.
    occurrence_id: str
    #: The next deadline. Missing that one is news. Of missing partitions: when the last of them was due.
    lasts_until: datetime | None

    def covers(self, alert: Alert, now: datetime) -> bool:
        if alert.kind == model.PARTITION_MISSING:
            return (alert.began_at or now) <= (self.lasts_until or now)
        return self.occurrence_id == _occurrence_of(alert) and now <= (self.lasts_until or now)


def dismissal_of(alert: Alert, sla: Sla | None, now: datetime) -> Dismissal:
    until = alert.due_at if alert.kind == model.SLA_AT_RISK else None
    if alert.kind == model.PARTITION_MISSING:
        until = alert.happened_at
    if alert.kind == model.SLA_BREACH and sla:
        deadlines = (next(deadlines_from(one, now), None) for one in deadline_slas(sla))
        until = min(filter(None, deadlines), default=None)
    return Dismissal(alert.key, alert.alert_id, _occurrence_of(alert), until)


def marked(findings: Sequence[Finding], dismissals: Mapping[AlertKey, Dismissal], now: datetime) -> Sequence[Finding]:
    def is_dismissed(alert: Alert) -> bool:
        return alert.key in dismissals and dismissals[alert.key].covers(alert, now)

    if not dismissals:
        return findings
    return [replace(one, is_dismissed=True) if is_dismissed(one.alert) and not one.gap else one for one in findings]


def quieted(findings: Sequence[Finding], dismissals: Mapping[AlertKey, Dismissal], now: datetime) -> Sequence[Finding]:
    def narrowed(one: Finding) -> Finding:
        until = dismissals[one.alert.key].lasts_until if one.gap and one.alert.key in dismissals else None
        return without_dismissed(one, until) if until else one

    found = map(narrowed, marked(findings, dismissals, now))
    return [replace(one, is_quiet=True, is_waiting=False) if one.is_dismissed else one for one in found]


def spent(
    dismissals: Iterable[Dismissal], findings: Iterable[Finding], unjudged: Collection[str], now: datetime
) -> Iterator[Dismissal]:
    """Yield those whose fault has ended or happened again. `unjudged` are the subjects that this review cannot see."""
    found = {one.alert.key: one.alert for one in findings}
    for one in dismissals:
        if one.key in found:
            lasts = one.covers(found[one.key], now)
        else:
            # A forecast may come and go before its deadline.
            is_pending = one.key.kind == model.SLA_AT_RISK and now <= (one.lasts_until or now)
            lasts = is_pending or one.key.subject_key in unjudged
        if not lasts:
            yield one


def _occurrence_of(alert: Alert) -> str:
    if alert.kind == model.LOAD_ERROR:  # an orchestrator does not say since when
        return stable_id(alert.error_type)
    times = (at and int(at.timestamp()) for at in (alert.due_at, None if alert.evidence else alert.began_at))
    return stable_id(alert.evidence, alert.node_name, *times)
