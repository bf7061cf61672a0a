"""Opens and closes `sla_breach`, `sla_at_risk` and `sla_unknown` incidents."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy.engine import Connection

from pipeledger.model.times import format_time
from pipeledger.monitoring.causes.diagnosis import Cause, Diagnosis
from pipeledger.monitoring.incidents.early_warning import Risk
from pipeledger.monitoring.incidents.lifecycle import (
    AlertCounts,
    NewAlert,
    mark_cause_ended,
    new_alert,
    open_incidents,
    open_new,
    resolve,
    split_off,
)
from pipeledger.monitoring.slas.status import update_slas
from pipeledger.rules.slas.freshness import AT_RISK, BREACHED, MET, UNKNOWN
from pipeledger.store.rows import Row
from pipeledger.store.slas.subjects import Subject, load_subjects
from pipeledger.store.slas.verdicts import Evaluation, StoredVerdict, load_verdicts, verdicts_where

_KINDS = {BREACHED: "sla_breach", AT_RISK: "sla_at_risk", UNKNOWN: "sla_unknown"}
# Once a cause has ended, the subjects that it blocked get this long, plus twice their usual run time, to catch up.
_CATCH_UP_TIME = timedelta(minutes=15)


def review_slas(
    connection: Connection,
    diagnosis: Diagnosis,
    judged: Mapping[str, Evaluation],
    risks: Mapping[str, Risk],
    now: datetime,
    *,
    hold_new: bool,
) -> AlertCounts:
    """Open and close SLA incidents. `judged` are the subjects that this tick has judged from the facts."""
    open_now = {state: open_incidents(connection, kind) for state, kind in _KINDS.items()}
    bad = verdicts_where(connection, _KINDS.keys())
    new = set() if hold_new else {key for key, verdict in bad.items() if key not in open_now[verdict.state]}
    changed = {key for state, rows in open_now.items() for key in rows if key not in bad or bad[key].state != state}
    subjects = load_subjects(connection, new | changed)
    # Never alert on a derived row alone: check it against the facts first.
    unchecked = {key: subjects[key] for key in new - judged.keys()}
    judged = {**judged, **update_slas(connection, unchecked, now)}
    verdicts = load_verdicts(connection, subjects)

    ongoing = {key: row for key, row in open_now[BREACHED].items() if key not in changed}
    _split_off_outlasting(connection, diagnosis, ongoing, bad, now)
    new = {key for key in new if verdicts[key].state == bad[key].state}
    causes = diagnosis.causes_of([key for key in new if verdicts[key].state != UNKNOWN])
    alerts = []
    # A root cause comes before the subjects that it blocks, so that they can refer to its alert.
    for key in sorted(new, key=lambda key: (len(causes[key].keys) if key in causes else 0, verdicts[key].due_at, key)):
        subject, verdict = subjects[key], verdicts[key]
        if verdict.state == BREACHED:
            alerts.append(_breach(subject, verdict, causes[key]))
        elif verdict.state == AT_RISK and key in risks:
            alerts.append(_warning(subject, verdict, causes[key], risks[key]))
        elif problem := judged[key].problem:
            message = f"It is not known whether {subject.name} meets its SLA ({verdict.sla_label}). {problem}"
            alerts.append(replace(new_alert(subject, "sla_unknown", message), cause=problem))
    counts = AlertCounts(open_new(connection, alerts, now))
    for state, rows in open_now.items():
        texts = {key: _resolution(state, rows[key], verdicts.get(key), hold_new) for key in changed & rows.keys()}
        counts += AlertCounts(0, resolve(connection, rows, {key: text for key, text in texts.items() if text}, now))
    return counts


def _resolution(state: str, incident: Row, verdict: StoredVerdict | None, hold_new: bool) -> str | None:
    name = incident["subject"]
    if verdict is None:
        return f"{name} no longer has a freshness SLA."
    if state == UNKNOWN:
        return f"The SLA of {name} can be judged again: it is {verdict.state.lower().replace('_', ' ')}."
    if verdict.state == BREACHED:
        return None if hold_new else f"{name} has gone on to miss its SLA."
    if verdict.state == UNKNOWN:
        return None
    if state == AT_RISK:
        return f"{name} is no longer at risk. {_last_refresh(verdict)}" if verdict.state == MET else None
    # With the same due time, "met" only means that this ticker's clock is behind another's.
    is_refreshed = verdict.due_at != incident["due_at"]
    return f"{name} meets its SLA ({verdict.sla_label}) again. {_last_refresh(verdict)}" if is_refreshed else None


def _split_off_outlasting(
    connection: Connection,
    diagnosis: Diagnosis,
    breaches: Mapping[str, Row],
    verdicts: Mapping[str, StoredVerdict],
    now: datetime,
) -> None:
    """Give a breach its own alert once it has outlasted the cause that it was grouped under."""
    grouped = {key: row for key, row in breaches.items() if row["cause_key"] != key}
    ended, to_split = [], []
    for key, cause in diagnosis.causes_of(grouped).items():
        incident = grouped[key]
        if cause.root == incident["cause_key"] and not incident["cause_ended_at"]:
            continue
        work = sum((step.usual_duration or timedelta() for step in cause.path), timedelta())
        ended_at = incident["cause_ended_at"] or _refreshed_at(diagnosis, incident, now)
        if cause.is_broken or now > ended_at + _CATCH_UP_TIME + 2 * work:
            to_split.append((incident, _breach(diagnosis.subjects[key], verdicts[key], cause)))
        if not incident["cause_ended_at"]:
            ended.append(incident | {"cause_ended_at": ended_at})
    mark_cause_ended(connection, ended)
    split_off(connection, to_split, now)


def _refreshed_at(diagnosis: Diagnosis, incident: Row, now: datetime) -> datetime:
    """Return when the old cause ended, as far as that is known."""
    root = diagnosis.conditions.get(incident["cause_key"])
    at = root.refreshed_at if root else None
    return at if at and incident["opened_at"] <= at <= now else now


def _breach(subject: Subject, verdict: StoredVerdict, cause: Cause) -> NewAlert:
    when = format_time(verdict.due_at)
    message = f"{subject.name} missed its SLA ({verdict.sla_label}) at {when}. {_last_refresh(verdict)}"
    return _with_cause(new_alert(subject, "sla_breach", message), verdict, cause)


def _warning(subject: Subject, verdict: StoredVerdict, cause: Cause, risk: Risk) -> NewAlert:
    message = f"{subject.name} is at risk of missing its SLA ({verdict.sla_label}) at {format_time(verdict.due_at)}."
    if risk.expected_at and risk.expected_at > verdict.due_at:
        message += f" It is expected at {format_time(risk.expected_at)}."
    elif risk.expected_at:
        message += f" With a rerun now, it is expected at {format_time(risk.expected_at)}."
    return replace(
        _with_cause(new_alert(subject, "sla_at_risk", message), verdict, cause), expected_at=risk.expected_at
    )


def _with_cause(alert: NewAlert, verdict: StoredVerdict, cause: Cause) -> NewAlert:
    return replace(
        alert,
        message=f"{alert.message} {cause.text}",
        cause=cause.text,
        url=cause.url,
        due_at=verdict.due_at,
        root=(cause.root, cause.path[0].name),
    )


def _last_refresh(verdict: StoredVerdict) -> str:
    at = verdict.last_success_at
    return f"It was last refreshed at {format_time(at)}." if at else "It has no refresh on record."
