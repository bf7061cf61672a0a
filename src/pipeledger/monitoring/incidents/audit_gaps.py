"""The audit profile's incidents: a record that may be missing, and a durable provider that is failing."""

from datetime import datetime, timedelta

from sqlalchemy import or_, select
from sqlalchemy.engine import Connection

from pipeledger.config.settings import Settings
from pipeledger.model.ids import stable_id
from pipeledger.model.times import format_time
from pipeledger.monitoring.incidents.lifecycle import NewAlert, open_incidents, open_new, open_one_offs, resolve
from pipeledger.rules.incidents.routing import AlertLabels
from pipeledger.store import tables
from pipeledger.store.queues.provider_outbox import Subscriber, failing_durable_providers
from pipeledger.store.rows import fetch

_KIND = "audit_gap"
# The components whose failure means that a record did not reach the outbox, or did not at once.
_RECORDING = ("airflow_listener", "audit", "delivery", "ledger", "spool", "sweep")
# Long enough for the errors of an outage, which arrive only when it is over.
_LOOK_BACK = timedelta(days=7)


def review_audit(connection: Connection, settings: Settings, now: datetime) -> None:
    project = settings.scope.project_id
    _review_gaps(connection, *project, now)
    names = settings.file.declared.providers if settings.file.declared else ()
    failing = failing_durable_providers(connection, [Subscriber(*project, name) for name in names])
    incidents = {
        key: incident
        for key, incident in open_incidents(connection, _KIND).items()
        if (incident["project"], incident["environment"]) == project
    }
    alerts = [
        NewAlert(
            AlertLabels(_KIND, "provider", row["provider"], None, "High"),
            key,
            *project,
            f"{row['last_error']} It has been failing since {format_time(row['failing_since'])}.",
        )
        for key, row in failing.items()
        if key not in incidents
    ]
    open_new(connection, alerts, now)
    recovered = {
        key: f'The provider "{incident["subject"]}" is no longer failing.'
        for key, incident in incidents.items()
        if key not in failing
    }
    resolve(connection, incidents, recovered, now)


def _review_gaps(connection: Connection, project: str, environment: str, now: datetime) -> None:
    """Open one incident for each component and day. A gap has no recovery."""
    error = tables.own_errors.c
    query = (
        select(error.component, error.error_message, error.timestamp)
        .where(
            error.timestamp > now - _LOOK_BACK,
            error.project == project,
            error.environment == environment,
            or_(error.component.in_(_RECORDING), error.component.like("dagster%")),
        )
        .order_by(error.timestamp.desc())
    )
    alerts = {}
    for row in fetch(connection, query):
        subject_key = stable_id("component", project, environment, row["component"])
        alerts[stable_id(_KIND, subject_key, row["timestamp"].date())] = NewAlert(
            AlertLabels(_KIND, "component", row["component"], None, "High"),
            subject_key,
            project,
            environment,
            f"Records may be missing or late since {format_time(row['timestamp'])}: {row['error_message']}",
        )
    open_one_offs(connection, alerts, now)
