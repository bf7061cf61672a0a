"""Stores what somebody does about an incident. The next review tells the destinations."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

from sqlalchemy.engine import Connection

from pipeledger.config.settings import Settings
from pipeledger.model.responses import IncidentResponse
from pipeledger.model.times import utc_now
from pipeledger.recorder.recorder import Recorder
from pipeledger.rules.incidents.dismissals import dismissal_of
from pipeledger.rules.incidents.model import Alert
from pipeledger.rules.incidents.responses import MAX_TEXT_LENGTH, checked, expected_anomalies, respond
from pipeledger.store import tables
from pipeledger.store.database import Store
from pipeledger.store.datasets.expected_loads import expect_anomalies
from pipeledger.store.incidents import reviews
from pipeledger.store.incidents.actions import StoredAction, action_row, dismissal_row
from pipeledger.store.incidents.board import alert_changes, alerts_of, find_incident, incident_changes
from pipeledger.store.incidents.changes import Batch
from pipeledger.store.slas.subjects import load_subjects

#: The action of a closing that calls an anomaly expected.
EXPECTED = "close_expected"


def store_response(store: Store, response: IncidentResponse, settings: Settings) -> None:
    """Check, redact and store a response, or raise ConfigError."""
    keys = [tables.anomalies.name] if response.expected else []
    store.write(partial(_save, _prepared(response, settings), utc_now()), keys)


def _prepared(response: IncidentResponse, settings: Settings) -> IncidentResponse:
    response, preparer = checked(response), Recorder(settings).preparer
    text = response.text and preparer.text(response.text, MAX_TEXT_LENGTH)
    return replace(response, by=preparer.name(response.by), to=response.to and preparer.name(response.to), text=text)


def _save(response: IncidentResponse, now: datetime, connection: Connection) -> None:
    if response.action != "note":
        reviews.overtake(connection)
    before = find_incident(connection, response.number)
    alerts = list(alerts_of(connection, [before.incident_id]).values()) if response.action == "close" else []
    incident, ended = respond(before, alerts, response, now)
    batch = Batch()
    if incident != before:
        batch.update(tables.incidents, incident_changes(before, incident))
    for old, new in zip(alerts, ended, strict=True):
        if old != new:
            batch.update(tables.alerts, alert_changes(old, new))
    _dismiss(connection, [one for one in alerts if one.outcome is None], now, batch)
    action, until = EXPECTED if response.expected else response.action, incident.snoozed_until
    details = response.text, response.token_name, response.to, until if action == "snooze" else None
    batch.insert(tables.actions, action_row(StoredAction(incident.incident_id, action, now, response.by, *details)))
    batch.write(connection)
    if response.expected:
        expect_anomalies(connection, expected_anomalies(alerts))


def _dismiss(connection: Connection, alerts: Sequence[Alert], now: datetime, batch: Batch) -> None:
    slas = {key: one.sla for key, one in load_subjects(connection, {one.subject_key for one in alerts}).items()}
    for alert in alerts:
        row = dismissal_row(dismissal_of(alert, slas.get(alert.subject_key), now))
        batch.delete(tables.dismissals.c.dismissal_key, row["dismissal_key"])
        batch.insert(tables.dismissals, row)
