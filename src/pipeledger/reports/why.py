"""Why a pipeline or a dataset is late or wrong."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import PurePosixPath

from sqlalchemy.engine import Connection

from pipeledger.model.results import DatasetTrouble
from pipeledger.monitoring.causes.diagnosis import Surroundings
from pipeledger.monitoring.causes.faults import load_faults
from pipeledger.monitoring.causes.platform import Platform
from pipeledger.reports.selection import Selection
from pipeledger.rules.incidents.conditions import Condition
from pipeledger.rules.incidents.detection import anomaly_finding, detect_faults
from pipeledger.rules.incidents.diagnosis import FAULT_KINDS, Diagnosis
from pipeledger.rules.incidents.dismissals import marked
from pipeledger.rules.incidents.inquiry import Answer, Inquiry
from pipeledger.rules.incidents.model import (
    CHECK_FAILED,
    DATASET,
    LOAD_ERROR,
    LOCATION,
    PIPELINE,
    QUEUE_STUCK,
    RUN_FAILURE,
    SOURCE,
    SOURCE_SILENT,
    TRIGGER_STOPPED,
    Finding,
)
from pipeledger.rules.incidents.obstacles import obstacle_findings
from pipeledger.rules.slas.freshness import state_by_clock
from pipeledger.store.incidents.actions import load_dismissals
from pipeledger.store.incidents.board import load_open_alerts
from pipeledger.store.incidents.data_faults import load_latest_anomalies
from pipeledger.store.slas.verdicts import load_verdicts

_WITH_ERROR = (RUN_FAILURE, CHECK_FAILED, LOAD_ERROR, TRIGGER_STOPPED)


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
    #: Its own bad or missing data, and then that upstream of it. Only `explain_fully` looks for these.
    troubles: list[DatasetTrouble] = field(default_factory=list)


def explain(connection: Connection, key: str, now: datetime) -> Explanation:
    return explain_all(connection, [key], now)[key]


def explain_all(connection: Connection, keys: Collection[str], now: datetime) -> dict[str, Explanation]:
    """Explain these subjects, from one diagnosis."""
    around = Surroundings(connection, now, only_of=keys)
    if not (keys := around.load(keys)):
        return {}
    scope = around.graph.ancestors(keys).union(keys)
    faults = load_faults(connection, now)
    own = [one for one in detect_faults(faults, now) if _concerns(one, scope)]
    findings = marked(own, load_dismissals(connection), now)
    examined = {key for one in findings for key in (one.alert.subject_key, one.pipeline_key) if key in scope}
    examined |= {one.alert.subject_key for one in findings if one.alert.held_json and not one.hold}
    examined |= {one.alert.subject_key for one in findings if one.pipeline_key in keys}
    diagnosis = around.diagnose(examined.union(keys), findings, load_open_alerts(connection, FAULT_KINDS))
    # An old anomaly pages nobody, but the data is no better until its writer's next load.
    writes = load_latest_anomalies(connection, scope, now)
    around.load({write.pipeline_key for write in writes if write.pipeline_key})
    lingering = [anomaly_finding(write, around.subjects) for write in writes]
    verdicts = load_verdicts(connection, {key: one for key, one in around.subjects.items() if one.sla_json})
    states = {key: state_by_clock(verdict.state, verdict.due_at, now) for key, verdict in verdicts.items()}
    inquiry = Inquiry(diagnosis, states, lingering, now)
    return {
        key: _explanation(
            around,
            diagnosis,
            key,
            states.get(key),
            verdicts[key].due_at if key in verdicts else None,
            inquiry.answer(key),
        )
        for key in keys
    }


def explain_obstacle(connection: Connection, name: str, within: Selection, now: datetime) -> Explanation | None:
    """Explain the DAG file, code location, queue or trigger of this name, if it is holding anything back."""
    for one in obstacle_findings(Platform(connection, now).obstacles()):
        alert, path = one.alert, PurePosixPath(one.alert.subject)
        is_named = name in (alert.subject, path.name, path.stem)
        if one.hold and is_named and within.has_scope(alert.project, alert.environment):
            step = CauseStep(alert.subject_key, alert.subject_type, alert.subject, alert.owner, None)
            error = alert.cause if alert.kind in _WITH_ERROR else None
            found = one.hold.fault, alert.message, [step], alert.owner, error, alert.url, None
            return Explanation(alert.subject, alert.subject_type, None, None, *found)
    return None


def explain_within(connection: Connection, within: Selection, key: str, now: datetime) -> Explanation | None:
    """Explain a subject, or return None if the explanation would name something outside the selection."""
    found = explain(connection, key, now)
    return found if is_within(found, within) else None


def is_within(found: Explanation, within: Selection) -> bool:
    # What is said of a queue or a trigger names nothing else. A file's error may quote any of its DAGs.
    steps = (step for step in found.path if step.type in (PIPELINE, DATASET, SOURCE, LOCATION))
    return all((within.has_dataset if step.type == DATASET else within.has_pipeline)(step.key) for step in steps)


def _concerns(finding: Finding, scope: Collection[str]) -> bool:
    alert = finding.alert
    if finding.hold:
        return alert.kind == QUEUE_STUCK or not finding.hold.keys.isdisjoint(scope)
    if any(one.key in scope for one in alert.held):
        return True
    return alert.subject_key in scope or finding.pipeline_key in scope or alert.kind == SOURCE_SILENT


def _explanation(
    around: Surroundings,
    diagnosis: Diagnosis,
    key: str,
    state: str | None,
    due_at: datetime | None,
    answer: Answer | None,
) -> Explanation:
    subject = around.subjects[key]
    if answer is None:
        return Explanation(subject.name, subject.type, state, due_at, None, None, [], None, None, None, None)
    cause, subjects = answer.cause, around.load(answer.path)
    steps = []
    for step in answer.path:
        known = diagnosis.conditions.get(step) or Condition(subjects[step].type, subjects[step].name)
        steps.append(
            CauseStep(
                step, known.type, known.name, subjects[step].owner if step in subjects else None, known.refreshed_at
            )
        )
    alert = cause.finding.alert if cause.finding else None
    failed = diagnosis.conditions[cause.key].latest if cause.fault == "failed" and alert is None else None
    error = failed.error_summary if failed else alert.cause if alert and alert.kind in _WITH_ERROR else None
    owner = next(filter(None, (*(step.owner for step in steps), alert and alert.owner)), None)
    runbook = subjects[cause.key].runbook if cause.key in subjects else None
    found = cause.fault, cause.text, steps, owner, error, cause.url or (alert.url if alert else None), runbook
    return Explanation(subject.name, subject.type, state, due_at, *found)
