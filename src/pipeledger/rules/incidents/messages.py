"""What each message says. The webhook's body is the form from which every other is made."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime

from pipeledger.model.formatting import as_sentence, counted, listed
from pipeledger.model.times import format_time
from pipeledger.rules.incidents import briefs, model
from pipeledger.rules.incidents.briefs import Brief
from pipeledger.rules.incidents.model import RECOVERED, Alert, AlertSubject, Incident, new_alert

OPENED, RESOLVED = "opened", "resolved"
SUMMARY, DIGEST = "summary", "digest"
_MAX_NAMED = 10
_MAX_AFFECTED = 1_000
_WHY_CLOSED = {
    model.SUPERSEDED: "This incident is closed, and what is still wrong continues in another.",
    model.CLOSED_BY_HAND: "This incident was closed by hand.",
    model.EXPIRED: "This incident has expired without a fix.",
    model.RETIRED: "This incident is closed, because what it was about is no longer checked.",
}
_NOT_WELL = "The alerts that were sent here have ended, but not all is well."
_STILL_OPEN = "The alerts that were sent here have ended, but the incident is still open."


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
    #: On the opening of a failure: the command that prints the plan, and the latest start that meets a deadline.
    repair_command: str | None = None
    start_by: str | None = None
    deadline_of: str | None = None
    deadline_at: str | None = None
    #: For people. No webhook gets it.
    brief: Brief | None = None

    def brief_or_default(self) -> Brief:
        return self.brief or Brief(self.message, rows=[("Owner", self.owner or "")])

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
    text, others = as_sentence(lead.message), briefs.others_of(lead, members)
    if lead.kind not in model.LATENESS and not lead.is_root:
        text += f" It comes from {_cause_name(incident, lead.cause_subject)}."
    text += "".join(f" {heading}: {listed(names, _MAX_NAMED)}." for heading, names in others.items())
    text += f" {briefs.FLAPPING}" if lead.settle_seconds else ""
    named = set(others.get("Held back", ())).union(*briefs.subjects_of(lead, members).values())
    affected = [lead.subject, *sorted(named - {lead.subject})[:_MAX_AFFECTED]]
    partitions = briefs.partitions_of(lead, members)[:_MAX_AFFECTED]
    return replace(_message(incident, lead, OPENED, text, affected), partitions=partitions)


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
    failed = next((alert for alert in left if alert.kind in (model.RUN_FAILURE, model.PARTITION_MISSING)), None)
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
        is_plain = len(reasons) == 1 and outcome != model.SUPERSEDED
        is_plain &= len(last) == 1 or outcome == model.CLOSED_BY_HAND
        why = _WHY_CLOSED[outcome]
        if outcome == model.SUPERSEDED and not reasons:
            # What is left may be closed by hand, or an alert that the destination's routes do not match.
            why = _NOT_WELL if incident.closed_at else _STILL_OPEN
            reasons = [one.resolution for one in last if one.resolution and (one.partition or one.check_name)]
            reasons = list(dict.fromkeys(reasons))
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
        partitions=briefs.partitions_of(lead, members)[:_MAX_AFFECTED],
    )


def withdrawn(message: Message, wrong_names: Collection[str]) -> Message:
    """Correct a recovery that could not be sent while it was true."""
    names = listed(sorted(wrong_names), _MAX_NAMED)
    text = f"The alerts that were sent here ended, but not for long. Failed or late again: {names}."
    well = [name for name in message.affected if name not in wrong_names]
    brief = message.brief and replace(message.brief, lead=text)
    return replace(message, message=text, brief=brief, outcome=model.SUPERSEDED, affected=well)


def summary(
    key: str,
    leads: Sequence[tuple[Incident, Alert]],
    severity: str,
    outcome: str | None = None,
    late: Sequence[str] = (),
) -> Message:
    """Tell of the incidents that were too many to send one by one, or with an `outcome`, that they have ended."""
    names = listed([f"{lead.subject} (#{incident.number})" for incident, lead in leads], 3 * _MAX_NAMED)
    subject = counted(len(leads), "more incident")
    breaches = f"Missed an SLA: {listed(late, _MAX_NAMED)}. " if late else ""
    text = f"{breaches}Too many to send one by one: {names}. To see them all: pipeledger incidents --open"
    if outcome:
        text = f"All have {'recovered' if outcome == RECOVERED else 'closed, though not all were fixed'}: {names}."
    about = AlertSubject(key, "incidents", subject, leads[0][0].project, leads[0][0].environment)
    affected = [lead.subject for _, lead in leads if outcome in (None, RECOVERED)]
    message = replace(standalone(about, SUMMARY, text, leads[0][0].opened_at, affected), severity=severity)
    return replace(message, event=RESOLVED, outcome=outcome, resolves=[key]) if outcome else message


def make_test_message(alert_id: str, project: str, environment: str, now: datetime) -> Message:
    text = "This is a test of pipeledger's alert routes. Nothing is wrong."
    about = AlertSubject(alert_id, "route", "pipeledger", project, environment)
    brief = Brief(text, rows=[("Sent at", format_time(now))])
    return replace(standalone(about, "test", text, now, [about.name]), delivery_id=alert_id, brief=brief)


def standalone(about: AlertSubject, kind: str, text: str, at: datetime, affected: Sequence[str]) -> Message:
    """Return a message that is of no one incident. Its subject's key is its id."""
    alert = new_alert(about, kind, text)._replace(
        alert_id=about.key, incident_id=about.key, opened_at=at, severity="info"
    )
    return _message(None, alert, OPENED, text, affected[:_MAX_AFFECTED])


def _cause_name(incident: Incident, name: str) -> str:
    """A queue's name, such as "default", says nothing by itself."""
    return f"the queue {name}" if incident.cause_kind == model.QUEUE_STUCK else name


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
