"""Builds alert messages: the webhook's body, from which every other format is made."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields, replace
from datetime import datetime

from pipeledger.model.formatting import counted, listed
from pipeledger.store.rows import Row

OPENED, RESOLVED = "opened", "resolved"
_MAX_NAMED = 10
_MAX_AFFECTED = 1_000


@dataclass(frozen=True)
class Message:
    #: The incident: the same for its opening and its recovery.
    id: str
    #: The same for all incidents with one cause.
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
    #: On a recovery, the id of each message that it resolves.
    resolves: Sequence[str] = ()
    is_reminder: bool = False
    #: This message to this destination: the same on every retry.
    delivery_id: str = ""

    def as_json(self) -> str:
        return json.dumps(asdict(self))


def message_in(text: str) -> Message:
    known = {field.name for field in fields(Message)}
    return Message(**{name: value for name, value in json.loads(text).items() if name in known})


def opening(incident: Row, group: Iterable[Row]) -> Message:
    """Build the first message of an incident. `group` are the open incidents with the same cause."""
    others = sorted(
        {*(row["subject"] for row in group), *json.loads(incident["affected_json"] or "[]")} - {incident["subject"]}
    )
    text = incident["message"]
    if others and incident["resolved_at"] != incident["opened_at"]:
        heading = "At risk" if incident["kind"] == "run_failure" else "Also late or at risk"
        text += f" {heading}: {listed(others, _MAX_NAMED)}."
    if incident["settle_seconds"]:
        text += " This keeps happening, so nothing more is sent until it has stayed healthy for a while."
    return _message(incident, OPENED, text, others)


def reminder(incident: Row, group: Iterable[Row]) -> Message:
    message = opening(incident, group)
    return replace(message, message=f"Still open: {message.message}", is_reminder=True)


def recovery(
    incident: Row, recovered: Sequence[Row], split_count: int, resolves: Sequence[str], now: datetime
) -> Message:
    """Build a recovery message. `recovered` are the group's closed incidents; `split_count` more are still open."""
    others = sorted({row["subject"] for row in recovered} - {incident["subject"]})
    if others or incident["resolved_at"] is None:
        text = f"{incident['cause_subject']} has recovered."
        late = sorted({row["subject"] for row in recovered} - {incident["cause_subject"]})
        text += f" No longer late or at risk: {listed(late, _MAX_NAMED)}." if late else ""
    else:
        text = incident["resolution"]
    if split_count:
        text += f" Still late, and alerted separately: {counted(split_count, 'SLA')}."
    resolved_at = max((row["resolved_at"] for row in recovered), default=now)
    return replace(_message(incident, RESOLVED, text, others), resolved_at=resolved_at.isoformat(), resolves=resolves)


def make_test_message(alert_id: str, project: str, environment: str, now: datetime) -> Message:
    blank = dict.fromkeys(("owner", "cause", "url", "runbook", "due_at", "expected_at"))
    names = {
        "kind": "test",
        "subject": "pipeledger",
        "subject_type": "route",
        "cause_subject": "pipeledger",
        "severity": "info",
    }
    ids = {"alert_id": alert_id, "group_id": alert_id, "project": project, "environment": environment, "opened_at": now}
    text = "This is a test of pipeledger's alert routes. Nothing is wrong."
    return replace(_message(blank | names | ids, OPENED, text, ()), delivery_id=alert_id)


def _message(incident: Row, event: str, text: str, others: Sequence[str]) -> Message:
    shared = "group_id kind subject subject_type project environment owner severity cause cause_subject url runbook"
    times = {name: incident[name] and incident[name].isoformat() for name in ("opened_at", "due_at", "expected_at")}
    return Message(
        id=incident["alert_id"],
        event=event,
        message=text,
        affected=[incident["subject"], *others[:_MAX_AFFECTED]],
        **{name: incident[name] for name in shared.split()},
        **times,
    )
