"""What each message says. The webhook's body is the form from which every other is made."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime

from pipeledger.model.formatting import as_sentence, counted, listed
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.briefs import Brief
from pipeledger.rules.incidents.model import RECOVERED, Alert, AlertSubject, Incident, new_alert

OPENED, RESOLVED = "opened", "resolved"
SUMMARY = "summary"
_MAX_NAMED = 10
_MAX_AFFECTED = 1_000
_WHY_CLOSED = {
    model.SUPERSEDED: "This incident is closed, and what is still wrong continues in another.",
    model.CLOSED_BY_HAND: "This incident was closed by hand.",
    model.EXPIRED: "This incident has expired without a fix.",
    model.RETIRED: "This incident is closed, because what it was about is no longer checked.",
}
_STILL_OPEN = "The alerts that were sent here have ended, but the incident is still open."
_OTHERS = (
    ("Also failed", (model.RUN_FAILURE, model.CHECK_FAILED)),
    ("Also failing to load", (model.LOAD_ERROR,)),
    ("Also stuck", (model.QUEUE_STUCK,)),
    ("Also running too long", (model.RUN_TOO_LONG,)),
    ("Also unusual", (model.VOLUME_ANOMALY,)),
    ("Also late", (model.SLA_BREACH,)),
    ("At risk", (model.SLA_AT_RISK,)),
)


@dataclass(frozen=True)
class Message:
    #: The alert: the same for its opening, its updates and its closing.
    id: str
    #: The incident.
    group_id: str
    event: str
    kind: str
    subject: str
    subject_type: str
    project: str
    environment: str
    owner: str | None
    severity: str
    message: str
    cause: str | None
    #: The name of the root cause, which may be the subject.
    cause_subject: str
    affected: Sequence[str]
    url: str | None
    runbook: str | None
    opened_at: str
    resolved_at: str | None = None
    due_at: str | None = None
    expected_at: str | None = None
    #: On a closing, the id of each message that it answers.
    resolves: Sequence[str] = ()
    is_reminder: bool = False
    #: This message to this destination: the same on every retry.
    delivery_id: str = ""
    #: The incident's number.
    incident: int | None = None
    #: On a closing. Only `recovered` means that all is well.
    outcome: str | None = None
    is_update: bool = False
    #: Those of the subject that it is about.
    partitions: Sequence[str] = ()
    page_url: str | None = None
    #: For people. No webhook gets it.
    brief: Brief | None = None

    def webhook_body(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "brief"}

    def as_json(self) -> str:
        return json.dumps(self.webhook_body() | ({"brief": vars(self.brief)} if self.brief else {}))


_FIELDS = {field.name for field in fields(Message)}


def message_in(text: str) -> Message:
    stored = {name: value for name, value in json.loads(text).items() if name in _FIELDS}
    brief = stored.pop("brief", None)
    message = Message(**stored, brief=brief and Brief(**brief))
    is_first_release = message.event == RESOLVED and message.outcome is None
    return replace(message, outcome=outcome_in(message.message)) if is_first_release else message


def outcome_in(text: str) -> str:
    """Return how an alert or a message of the first release ended, which that said only in words."""
    if text.endswith(("has been retired.", "no longer has a freshness SLA.")):
        return model.RETIRED
    return model.SUPERSEDED if "gone on to miss its SLA" in text or "alerted separately" in text else RECOVERED


def opening(incident: Incident, lead: Alert, members: Sequence[Alert]) -> Message:
    """Tell of one alert, and of the incident's other open `members`."""
    text, named = as_sentence(lead.message), {lead.subject}
    if lead.kind not in model.LATENESS and not lead.is_root:
        text += f" It comes from {_cause_name(incident, lead.cause_subject)}."
    of_others = sorted(one.name for alert in (members if lead.held_json else ()) for one in alert.held)
    if held := list(dict.fromkeys([*(one.name for one in lead.held), *of_others])):
        text += f" Held back: {listed(held, _MAX_NAMED)}."
    partitions = _partitions(lead, members)
    if others := [partition for partition in partitions if partition != lead.partition]:
        text += f" Other partitions: {listed(others, _MAX_NAMED)}."
    checks = {one.check_name for one in members if one.subject_key == lead.subject_key} - {lead.check_name}
    if other_checks := sorted(filter(None, checks)):
        text += f" Other failed checks: {listed(other_checks, _MAX_NAMED)}."
    below = set(json.loads(lead.affected_json or "[]"))
    lists = {heading: {one.subject for one in members if one.kind in kinds} for heading, kinds in _OTHERS}
    if lead.kind in (model.VOLUME_ANOMALY, model.SCHEMA_CHANGE):
        lists["Downstream"] = below
    elif lead.outcome is None:
        lists["At risk"] |= below
    for heading, names in lists.items():
        if unnamed := sorted(names - named - {lead.cause_subject}):
            text += f" {heading}: {listed(unnamed, _MAX_NAMED)}."
        named.update(names)
    if lead.settle_seconds:
        text += " This keeps happening, so it is closed only once it has stayed healthy for a while."
    affected = [lead.subject, *sorted(named.union(held) - {lead.subject})[:_MAX_AFFECTED]]
    return replace(_message(incident, lead, OPENED, text, affected), partitions=partitions[:_MAX_AFFECTED])


def restated(incident: Incident, sent: Alert, lead: Alert, members: Sequence[Alert], lead_in: str) -> Message:
    """Tell how an incident stands now, under the id of an alert that was sent."""
    message = opening(incident, lead, members)
    return replace(message, id=sent.alert_id, message=f"{lead_in} {message.message}")


def cause_fixed(incident: Incident, sent: Alert, left: Sequence[Alert]) -> Message:
    late = sorted({alert.subject for alert in left if alert.kind == model.SLA_BREACH})
    wrong = sorted({alert.subject for alert in left}.difference(late))
    text = f"The cause, {_cause_name(incident, incident.cause_subject)}, is fixed."
    text += f" Still late: {listed(late, _MAX_NAMED)}." if late else ""
    text += f" Still to be rerun: {listed(wrong, _MAX_NAMED)}." if wrong else ""
    failed = next((alert for alert in left if alert.kind == model.RUN_FAILURE), None)
    text += f" {as_sentence(failed.message)}" if failed else ""
    message = _message(incident, left[0], OPENED, text, [*late, *wrong][:_MAX_AFFECTED])
    return replace(message, id=sent.alert_id, cause_subject=incident.cause_subject, is_update=True)


def closing(incident: Incident, lead: Alert, members: Sequence[Alert], outcome: str, wrong: Collection[str]) -> Message:
    """Close a thread whose `members` have all ended. `wrong` are the keys of the subjects that are failed or late."""
    replaced = {alert.replaces_id for alert in members}
    last = sorted((one for one in members if one.alert_id not in replaced), key=lambda one: _iso(one.resolved_at))
    unwell = {one.subject for one in last if one.outcome != RECOVERED or one.subject_key in wrong}
    well = sorted({one.subject for one in last} - unwell, key=lambda name: (name != lead.subject, name))
    if outcome != RECOVERED:
        reasons = list(dict.fromkeys(one.resolution for one in last if one.outcome == outcome and one.resolution))
        still = sorted({one.subject for one in members if one.subject_key in wrong})
        is_plain = len(last) == len(reasons) == 1 and outcome != model.SUPERSEDED
        # What is left may be an alert of this incident that the destination's routes do not match.
        has_stayed = outcome == model.SUPERSEDED and not (reasons or incident.closed_at)
        why = _STILL_OPEN if has_stayed else _WHY_CLOSED[outcome]
        text = reasons[0] if is_plain else " ".join([why, *reasons[:3]])
        text += f" Still failed or late: {listed(still, _MAX_NAMED)}." if still else ""
    elif len(well) == 1:
        same = [one for one in last if one.kind == lead.kind] or last
        is_warning = lead.kind == model.SLA_AT_RISK and same[-1].kind == model.SLA_BREACH
        text = f"{lead.subject} is no longer late." if is_warning else str(same[-1].resolution)
    elif incident.cause_subject in well:
        rest = [name for name in well if name != incident.cause_subject]
        own = next(one for one in last if one.subject == incident.cause_subject)
        text = str(own.resolution) if own.kind in model.OBSTACLES else f"{own.subject} has recovered."
        text += f" Also well again: {listed(rest, _MAX_NAMED)}."
    else:
        text = f"Well again: {listed(well, _MAX_NAMED)}."
        text += (
            "" if incident.cause_key in wrong else f" The cause was {_cause_name(incident, incident.cause_subject)}."
        )
    return replace(
        _message(incident, lead, RESOLVED, text, well[:_MAX_AFFECTED]),
        cause_subject=incident.cause_subject,
        outcome=outcome,
        resolved_at=_iso(last[-1].resolved_at if last else lead.resolved_at) or None,
        partitions=_partitions(lead, members)[:_MAX_AFFECTED],
    )


def withdrawn(message: Message, wrong_names: Collection[str]) -> Message:
    """Correct a recovery that could not be sent while it was true."""
    names = listed(sorted(wrong_names), _MAX_NAMED)
    text = f"The alerts that were sent here ended, but not for long. Failed or late again: {names}."
    well = [name for name in message.affected if name not in wrong_names]
    return replace(message, message=text, outcome=model.SUPERSEDED, affected=well)


def summary(key: str, leads: Sequence[tuple[Incident, Alert]], severity: str, outcome: str | None = None) -> Message:
    """Tell of the incidents that were too many to send one by one, or with an `outcome`, that they have ended."""
    names = listed([f"{lead.subject} (#{incident.number})" for incident, lead in leads], 3 * _MAX_NAMED)
    subject = counted(len(leads), "more incident")
    text = f"Too many to send one by one: {names}. To see them all: pipeledger alerts --open"
    if outcome:
        text = f"All have {'recovered' if outcome == RECOVERED else 'closed, though not all were fixed'}: {names}."
    about = AlertSubject(key, "incidents", subject, leads[0][0].project, leads[0][0].environment)
    alert = new_alert(about, SUMMARY, text)._replace(alert_id=key, incident_id=key, severity=severity)
    affected = [lead.subject for _, lead in leads[:_MAX_AFFECTED] if outcome in (None, RECOVERED)]
    message = _message(None, alert._replace(opened_at=leads[0][0].opened_at), OPENED, text, affected)
    return replace(message, event=RESOLVED, outcome=outcome, resolves=[key]) if outcome else message


def make_test_message(alert_id: str, project: str, environment: str, now: datetime) -> Message:
    text = "This is a test of pipeledger's alert routes. Nothing is wrong."
    alert = new_alert(AlertSubject(alert_id, "route", "pipeledger", project, environment), "test", text)
    alert = alert._replace(alert_id=alert_id, incident_id=alert_id, opened_at=now, severity="info")
    return replace(_message(None, alert, OPENED, text, [alert.subject]), delivery_id=alert_id)


def _cause_name(incident: Incident, name: str) -> str:
    """A queue's name, such as "default", says nothing by itself."""
    return f"the queue {name}" if incident.cause_kind == model.QUEUE_STUCK else name


def _partitions(lead: Alert, members: Iterable[Alert]) -> list[str]:
    own = (
        one
        for one in (lead, *members)
        if one.partition and (one.subject_key, one.kind) == (lead.subject_key, lead.kind)
    )
    return sorted({str(one.partition) for one in own})


def _message(incident: Incident | None, alert: Alert, event: str, text: str, affected: Sequence[str]) -> Message:
    shared = "kind subject subject_type project environment owner severity cause cause_subject url runbook"
    return Message(
        id=alert.alert_id,
        group_id=incident.incident_id if incident else alert.incident_id,
        incident=incident.number if incident else None,
        event=event,
        message=text,
        affected=affected,
        opened_at=_iso(alert.opened_at),
        due_at=_iso(alert.due_at) or None,
        expected_at=_iso(alert.expected_at) or None,
        **{name: getattr(alert, name) for name in shared.split()},
    )


def _iso(moment: datetime | None) -> str:
    return moment.isoformat() if moment else ""
