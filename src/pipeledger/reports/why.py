"""Why a pipeline or a dataset is late or wrong."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.monitoring.causes.diagnosis import Cause, Diagnosis
from pipeledger.reports.pipelines import state_by_clock
from pipeledger.reports.selection import Selection
from pipeledger.store.slas.verdicts import load_verdicts

_ALWAYS_REPORTED = ("silent", "failed", "missing", "paused", "hung")


@dataclass(frozen=True)
class CauseStep:
    key: str
    type: str
    name: str
    owner: str | None
    refreshed_at: datetime | None


@dataclass(frozen=True)
class Explanation:
    subject: str
    subject_type: str
    #: Of its SLA, if it has one.
    state: str | None
    due_at: datetime | None
    #: None if nothing is wrong.
    fault: str | None
    cause: str | None
    #: From the root cause down to the subject.
    path: list[CauseStep]
    #: Of the root cause.
    owner: str | None
    error: str | None
    url: str | None
    runbook: str | None


def explain(connection: Connection, key: str, now: datetime) -> Explanation:
    diagnosis = Diagnosis(connection, now, only_of=key)
    late = diagnosis.causes_of([key])[key]
    subject = diagnosis.subjects[key]
    verdict = load_verdicts(connection, {key: subject}).get(key)
    state = state_by_clock(verdict.state, verdict.due_at, now) if verdict else None
    is_late = state not in (None, "MET") or late.fault in _ALWAYS_REPORTED or _is_overdue(late, now)
    cause = _likelier_cause(late if is_late else None, diagnosis.anomaly_above(late.root if is_late else key))
    steps = [
        CauseStep(step_key, condition.type, condition.name, _owner(diagnosis, step_key), condition.refreshed_at)
        for step_key, condition in (zip(cause.keys, cause.path, strict=True) if cause else ())
    ]
    failed = late.path[0].latest if is_late and late.fault == "failed" else None
    root = diagnosis.subjects.get(cause.root) if cause else None
    return Explanation(
        subject.name,
        subject.type,
        state,
        verdict.due_at if verdict else None,
        cause.fault if cause else None,
        cause.text if cause else None,
        steps,
        next((step.owner for step in steps if step.owner), None),
        failed.error_summary if failed else None,
        (cause.url or late.url) if cause else None,
        root.runbook if root else None,
    )


def explain_within(connection: Connection, within: Selection, key: str, now: datetime) -> Explanation | None:
    """Explain a subject, or return None if the explanation would name something outside the selection."""
    found = explain(connection, key, now)
    visible = ((within.has_dataset if step.type == "dataset" else within.has_pipeline)(step.key) for step in found.path)
    return found if all(visible) else None


def _is_overdue(cause: Cause, now: datetime) -> bool:
    """Return whether a subject with no SLA has gone well past its usual interval between refreshes."""
    own = cause.path[-1]
    if own.due_at:
        return False
    return bool(own.interval and own.refreshed_at and now > own.refreshed_at + 1.5 * own.interval)


def _likelier_cause(late: Cause | None, anomalous: Cause | None) -> Cause | None:
    """Choose the likelier root cause: an anomaly upstream of a failure and before it, since gates fail on those."""
    if late is None or anomalous is None:
        return late or anomalous
    anomaly, failed_at = anomalous.path[0].anomaly, late.path[0].broken_since
    if not (anomaly and failed_at and anomaly.at <= failed_at):
        return late
    keys, path = anomalous.keys + late.keys[1:], anomalous.path + late.path[1:]
    return Cause(keys, path, anomalous.fault, f"{anomalous.text} {late.text}", is_broken=True)


def _owner(diagnosis: Diagnosis, key: str) -> str | None:
    return diagnosis.subjects[key].owner if key in diagnosis.subjects else None
