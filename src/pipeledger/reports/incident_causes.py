"""Whose an incident's cause is. It has no alert of its own if it is paused or idle, or was old when it was stored."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import and_, exists, or_, select
from sqlalchemy.engine import Connection

from pipeledger.model.owners import split_owners
from pipeledger.model.search import Search
from pipeledger.reports.owners import current_owners
from pipeledger.reports.selection import Selection, is_among
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.model import Incident
from pipeledger.rules.incidents.routing import matches_owner
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in
from pipeledger.store.slas.subjects import SUBJECT_TABLES, load_subjects

_INCIDENT, _ALERT, _OWNER = tables.incidents.c, tables.alerts.c, tables.owners.c
_IS_OF_CAUSE = _ALERT.incident_id == _INCIDENT.incident_id, _ALERT.subject_key == _INCIDENT.cause_key
_HAS_NO_ALERT = ~exists().where(*_IS_OF_CAUSE)
# A queue that has no alert is only slow so far.
_HEADINGS = model.HEADINGS | {model.TRIGGER_STOPPED: "Trigger stopped", model.QUEUE_STUCK: "Waiting in the queue"}


@dataclass(frozen=True)
class IncidentCause:
    key: str
    name: str
    owners: list[str]
    has_alert: bool
    #: These two are of a pipeline or a dataset that has no alert.
    type: str | None = None
    runbook: str | None = None


def causes_of(connection: Connection, allowed: Selection, incidents: Sequence[Incident]) -> dict[str, IncidentCause]:
    """Return the causes that the user may see, by incident. One that has no alert has its present owners."""
    shown = {one.incident_id: one for one in incidents if allowed.has_subject(one.cause_key)}
    query = select(_INCIDENT.incident_id, _ALERT.owner).join_from(tables.incidents, tables.alerts, and_(*_IS_OF_CAUSE))
    alerted: dict[str, set[str]] = defaultdict(set)
    for key, owner in read_tuples_in(connection, query.distinct(), _INCIDENT.incident_id, shown):
        alerted[key].update(split_owners(owner))
    keys = {one.cause_key for key, one in shown.items() if key not in alerted}
    subjects, owners = load_subjects(connection, keys), current_owners(connection, keys)

    def cause(incident: Incident) -> IncidentCause:
        key, name = incident.cause_key, incident.cause_subject
        if incident.incident_id in alerted:
            return IncidentCause(key, name, sorted(alerted[incident.incident_id]), True)
        declared = (subjects[key].type, subjects[key].runbook) if key in subjects else ()
        return IncidentCause(key, name, sorted(split_owners(owners.get(key))), False, *declared)

    return {key: cause(one) for key, one in shown.items()}


def cause_title(incident: Incident, name: str) -> str:
    """Title an incident by a cause that has no alert."""
    return f"{_HEADINGS[incident.cause_kind]}: {name}" if incident.cause_kind else f"Waiting for {name}"


def has_selected_cause(connection: Connection, within: Selection, owner: str | None = None) -> Any:
    """Return the SQL for the incidents whose cause is selected and has no alert. `owner` may be a pattern."""
    either = (
        exists().where(kind.declared.c[kind.key] == _INCIDENT.cause_key, *within.conditions(kind.declared, kind.key))
        for kind in SUBJECT_TABLES
    )
    conditions = [or_(*either), _HAS_NO_ALERT]
    if owner:
        known = connection.execute(select(_OWNER.owner_key, _OWNER.owner).distinct())
        keys = {key for key, name in known if matches_owner(name, [owner.strip()])}
        conditions.insert(0, _INCIDENT.cause_key.in_(select(_OWNER.subject_key).where(_OWNER.owner_key.in_(keys))))
    return and_(*conditions)


def has_matching_cause(connection: Connection, allowed: Selection, typed: str) -> Any:
    """Return the SQL for the incidents whose cause has no alert, and has these words in its name and owners."""
    query = select(_INCIDENT.cause_key, _INCIDENT.cause_subject).where(_HAS_NO_ALERT).distinct()
    names = {key: name for key, name in connection.execute(query) if allowed.has_subject(key)}
    search, owners = Search(typed), current_owners(connection, names)
    keys = [key for key, name in names.items() if search.matches(name, owners.get(key))]
    return and_(is_among(_INCIDENT.cause_key, keys), _HAS_NO_ALERT)


def unfixed_causes(connection: Connection, within: Selection) -> list[tuple[str, str, str | None]]:
    """Return each open incident whose selected cause has no alert and is not fixed, with the cause's key and kind."""
    query = select(_INCIDENT.incident_id, _INCIDENT.cause_key, _INCIDENT.cause_kind).where(
        _INCIDENT.closed_at.is_(None), _INCIDENT.fixed_at.is_(None), has_selected_cause(connection, within)
    )
    return [tuple(row) for row in connection.execute(query.where(has_alert_within(within.permitted())))]


def has_alert_within(within: Selection, *conditions: Any) -> Any:
    selected = within.conditions(tables.alerts, "subject_key")
    return exists().where(_ALERT.incident_id == _INCIDENT.incident_id, *selected, *conditions)
