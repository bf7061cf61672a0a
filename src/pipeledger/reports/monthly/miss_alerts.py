"""What the alerts of the time said of each miss."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import or_, select

from pipeledger.common.batching import chunks
from pipeledger.model.times import NEVER
from pipeledger.reports.alerts import AlertFilter, AlertRecord, list_alerts
from pipeledger.reports.monthly.model import Named
from pipeledger.reports.monthly.scope import ReportScope
from pipeledger.reports.selection import Selection
from pipeledger.rules.incidents.model import LATENESS, SLA_BREACH
from pipeledger.rules.slas.compliance import Miss
from pipeledger.store import tables
from pipeledger.store.records import Slice, read_tuples_in

_ALERT, _INCIDENT = tables.alerts.c, tables.incidents.c


class Told(NamedTuple):
    incident: int | None
    #: The breach's cause, as it stood when the alert ended. By then its root may have been mended.
    last_cause: str | None
    #: The message of the fault at its root, if that had an alert.
    fault: str | None


class _Breach(NamedTuple):
    opened_at: datetime
    alert_id: str
    due_at: datetime | None
    cause: str | None
    cause_key: str
    incident_id: str | None
    incident: int | None
    root_key: str | None


def told_of(scope: ReportScope, misses: Sequence[tuple[Named, Miss]]) -> dict[int, Told]:
    """Return what was told of each miss that had an alert, by its place in the list."""
    breaches = _breaches(scope, misses) if misses else {}
    query = select(_ALERT.incident_id, _ALERT.subject_key, _ALERT.alert_id, _ALERT.message)
    query = query.where(_ALERT.kind.not_in(LATENESS)).order_by(_ALERT.opened_at.desc())
    incident_ids = {one.incident_id for one in breaches.values() if one.incident_id}
    rows = read_tuples_in(scope.connection, query, _ALERT.incident_id, incident_ids)
    faults = {(incident_id, key): alert_id for incident_id, key, alert_id, _ in rows}
    roots = {
        place: faults.get((one.incident_id, one.cause_key)) or faults.get((one.incident_id, one.root_key))
        for place, one in breaches.items()
    }
    messages = {alert_id: message for _, _, alert_id, message in rows}
    causes = {one.alert_id: one.cause for one in breaches.values()}
    if scope.within.is_limited:
        shown = _as_shown(scope, {*causes, *filter(None, roots.values())})
        messages = {key: one.message for key, one in shown.items()}
        causes = {key: one.cause for key, one in shown.items()}
    return {
        place: Told(one.incident, causes.get(one.alert_id), messages.get(roots[place]))
        for place, one in breaches.items()
    }


def _breaches(scope: ReportScope, misses: Sequence[tuple[Named, Miss]]) -> dict[int, _Breach]:
    since = min(miss.began_at for _, miss in misses)
    own = (_ALERT[name] for name in _Breach._fields[:-2])
    query = (
        select(_ALERT.subject_key, *own, _INCIDENT.number, _INCIDENT.cause_key.label("root_key"))
        .outerjoin_from(tables.alerts, tables.incidents, _INCIDENT.incident_id == _ALERT.incident_id)
        .where(_ALERT.kind == SLA_BREACH, or_(_ALERT.resolved_at.is_(None), _ALERT.resolved_at >= since))
    )
    by_subject = defaultdict(list)
    for key, *rest in read_tuples_in(
        scope.connection, query, _ALERT.subject_key, {one.subject_key for one, _ in misses}
    ):
        by_subject[key].append(_Breach(*rest))
    found = {}
    for place, (subject, (start, end, _)) in enumerate(misses):
        alerts = by_subject[subject.subject_key]
        if during := [one for one in alerts if one.due_at == start or start <= one.opened_at < (end or NEVER)]:
            found[place] = min(during)
    return found


def _as_shown(scope: ReportScope, alert_ids: Iterable[str]) -> Mapping[str, AlertRecord]:
    """Return those of the alerts that the user may see, without what they may not."""
    allowed = Selection(pipeline_keys=scope.within.pipeline_keys, dataset_keys=scope.within.dataset_keys)
    return {
        one.alert_id: one
        for ids in chunks(alert_ids)
        for one in list_alerts(scope.connection, allowed, Slice(len(ids)), AlertFilter(alert_ids=tuple(ids)))
    }
