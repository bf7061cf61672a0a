"""What acknowledging, assigning, snoozing, noting and closing do to an incident and its alerts."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from pipeledger.model.durations import parse_duration
from pipeledger.model.errors import ConfigError
from pipeledger.model.formatting import as_sentence
from pipeledger.model.responses import IncidentResponse
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.endings import end
from pipeledger.rules.incidents.model import Alert, Incident, joint_outcome

#: As an assignee, it takes the assignment back.
NOBODY = "nobody"
_MAX_NAME_LENGTH, MAX_TEXT_LENGTH = 200, 2_000
_LONGEST_SNOOZE = timedelta(days=30)


def checked(response: IncidentResponse) -> IncidentResponse:
    """Return a response with its names trimmed, or raise ConfigError."""
    by, to = (" ".join((name or "").split()) for name in (response.by, response.to))
    text = (response.text or "").strip()
    for field, value, limit in (
        ("by", by, _MAX_NAME_LENGTH),
        ("to", to, _MAX_NAME_LENGTH),
        ("text", text, MAX_TEXT_LENGTH),
    ):
        if len(value) > limit:
            raise ConfigError(f'"{field}" is longer than {limit:,} characters. Shorten it.')
    if not by:
        raise ConfigError('"by" is empty. Give your name.')
    if response.action == "assign" and not to:
        raise ConfigError(f'An assignment needs "to": a name, or {NOBODY} to take it back.')
    if response.action == "note" and not text:
        raise ConfigError('A note needs "text".')
    if response.action == "snooze":
        _snooze_length(response)
    return replace(response, by=by, to=to or None, text=text or None)


def respond(
    incident: Incident, alerts: Sequence[Alert], response: IncidentResponse, now: datetime
) -> tuple[Incident, list[Alert]]:
    """Return the incident and its alerts after a checked response."""
    if response.expected and not expected_anomalies(alerts):
        raise ConfigError(f'Incident {incident.number} has no unusual volume. Close it without "expected".')
    # An anomaly that has expired still blocks its gate.
    if response.action == "note" or (incident.closed_at and response.expected):
        return incident, list(alerts)
    if incident.closed_at:
        outcome = model.outcome_in_words(incident.outcome)
        raise ConfigError(f"Incident {incident.number} is already over: {outcome}. Only a note can be added to it.")
    if response.action == "ack":
        at = incident.acknowledged_at if incident.acknowledged_by == response.by else now
        return replace(incident, acknowledged_by=response.by, acknowledged_at=at, snoozed_until=None), list(alerts)
    if response.action == "assign":
        return replace(incident, assignee=None if str(response.to).lower() == NOBODY else response.to), list(alerts)
    if response.action == "snooze":
        return replace(incident, snoozed_until=now + _snooze_length(response)), list(alerts)
    text = f"{response.by} closed it {'as expected' if response.expected else 'by hand'}"
    text = as_sentence(f"{text}: {response.text}" if response.text else text)
    # What flaps and has recovered need not stay well any longer.
    ended = [
        one._replace(settle_seconds=None) if one.outcome else end(one, model.CLOSED_BY_HAND, text, now)
        for one in alerts
    ]
    return replace(incident, closed_at=max(now, incident.opened_at), outcome=joint_outcome(ended)), ended


def expected_anomalies(alerts: Sequence[Alert]) -> list[str]:
    """Return the ids of the anomalies that a closing can call expected."""
    unusual = (one for one in alerts if one.kind == model.VOLUME_ANOMALY and one.outcome != model.SUPERSEDED)
    return [one.evidence or one.alert_id for one in unusual]


def _snooze_length(response: IncidentResponse) -> timedelta:
    if not response.duration:
        raise ConfigError('A snooze needs "for", such as 2h.')
    try:
        length = parse_duration(response.duration)
    except ValueError as error:
        raise ConfigError(f"The snooze {error}") from None
    if length > _LONGEST_SNOOZE:
        raise ConfigError(f"A snooze lasts {_LONGEST_SNOOZE.days}d at most. For longer, close the incident or mute it.")
    return length
