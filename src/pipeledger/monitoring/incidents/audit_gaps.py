"""The audit profile's alerts: a record that may be missing, and a durable provider that is failing."""

from datetime import datetime, timedelta

from sqlalchemy import or_, select
from sqlalchemy.engine import Connection

from pipeledger.config.settings import Settings
from pipeledger.model.ids import stable_id
from pipeledger.model.times import format_time
from pipeledger.rules.incidents.facts import ProviderFailure
from pipeledger.rules.incidents.model import AUDIT_GAP, AlertSubject, new_alert
from pipeledger.store import tables
from pipeledger.store.incidents.board import add_one_offs
from pipeledger.store.queues.provider_outbox import Subscriber, failing_durable_providers

# The components whose failure means that a record did not reach the outbox, or did not at once.
_RECORDING = ("airflow_listener", "audit", "delivery", "ledger", "spool", "sweep")
# Long enough for the errors of an outage, which arrive only when it is over.
_LOOK_BACK = timedelta(days=7)


def failing_providers(connection: Connection, settings: Settings) -> list[ProviderFailure]:
    if not (settings.file.is_audited and settings.file.declared):
        return []
    project = settings.scope.project_id
    subscribers = [Subscriber(*project, name) for name in settings.file.declared.providers]
    return [
        ProviderFailure(
            AlertSubject(key, "provider", row["provider"], *project, criticality="High"),
            row["last_error"],
            row["failing_since"],
        )
        for key, row in sorted(failing_durable_providers(connection, subscribers).items())
    ]


def alert_on_gaps(connection: Connection, project: str, environment: str, now: datetime) -> None:
    """Store one alert for each component and day. A gap has no recovery."""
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
    alerts = []
    for component, message, at in connection.execute(query):
        key = stable_id("component", project, environment, component)
        subject = AlertSubject(key, "component", component, project, environment, criticality="High")
        alert = new_alert(subject, AUDIT_GAP, f"Records may be missing or late since {format_time(at)}: {message}")
        alerts.append(alert._replace(alert_id=stable_id(AUDIT_GAP, key, at.date())))
    add_one_offs(connection, alerts, now)
