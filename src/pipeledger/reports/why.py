"""Why a pipeline or a dataset is late or wrong."""

from collections.abc import Collection, Sequence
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
from pipeledger.rules.incidents.diagnosis import FAULT_KINDS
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
from pipeledger.store.slas.subjects import load_subjects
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
    #: The state that `status` and the pages show.
    status: str | None = None


class Case:
    """One diagnosis of some subjects and of all that lies upstream of them."""

    def __init__(self, connection: Connection, keys: Collection[str], now: datetime) -> None:
        self._around = around = Surroundings(connection, now, only_of=keys)
        keys = around.load(keys)
        scope = around.graph.ancestors(keys).union(keys)
        faults = load_faults(connection, now)
        own = [one for one in detect_faults(faults, now) if _concerns(one, scope)]
        findings = marked(own, load_dismissals(connection), now)
        examined = {key for one in findings for key in (one.alert.subject_key, one.pipeline_key) if key in scope}
        examined |= {one.alert.subject_key for one in findings if one.alert.held_json and not one.hold}
        examined |= {one.alert.subject_key for one in findings if one.pipeline_key in keys}
        self._diagnosis = around.diagnose(examined.union(keys), findings, load_open_alerts(connection, FAULT_KINDS))
        # An old anomaly pages nobody, but the data is no better until its writer's next load.
        writes = load_latest_anomalies(connection, scope, now)
        around.load({write.pipeline_key for write in writes if write.pipeline_key})
        lingering = [anomaly_finding(write, around.subjects) for write in writes]
        self.subjects = around.subjects
        verdicts = load_verdicts(connection, {key: one for key, one in self.subjects.items() if one.sla_json})
        self._due_times = {key: verdict.due_at for key, verdict in verdicts.items()}
        self._states = {key: state_by_clock(verdict.state, verdict.due_at, now) for key, verdict in verdicts.items()}
        self.inquiry = Inquiry(self._diagnosis, self._states, lingering, now)

    def explain(self, key: str, answer: Answer | None) -> Explanation:
        subject = self.subjects[key]
        about = subject.name, subject.type, self._states.get(key), self._due_times.get(key)
        if answer is None:
            return Explanation(*about, None, None, [], None, None, None, None)
        cause, steps = answer.cause, self.steps(answer.path)
        alert = cause.finding.alert if cause.finding else None
        failed = self._diagnosis.conditions[cause.key].latest if cause.fault == "failed" and alert is None else None
        error = failed.error_summary if failed else alert.cause if alert and alert.kind in _WITH_ERROR else None
        owner = next(filter(None, (*(step.owner for step in steps), alert and alert.owner)), None)
        runbook = self.subjects[cause.key].runbook if cause.key in self.subjects else None
        url = cause.url or (alert.url if alert else None)
        return Explanation(*about, cause.fault, cause.text, steps, owner, error, url, runbook)

    def steps(self, path: Sequence[str]) -> list[CauseStep]:
        subjects, steps = self._around.load(path), []
        for key in path:
            known = self._diagnosis.conditions.get(key) or Condition(subjects[key].type, subjects[key].name)
            owner = subjects[key].owner if key in subjects else None
            steps.append(CauseStep(key, known.type, known.name, owner, known.refreshed_at))
        return steps


def explain_all(connection: Connection, keys: Collection[str], now: datetime) -> dict[str, Explanation]:
    """Explain these subjects, from one diagnosis."""
    if not (keys := load_subjects(connection, keys)):
        return {}
    case = Case(connection, keys, now)
    return {key: case.explain(key, case.inquiry.answer(key)) for key in keys}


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
