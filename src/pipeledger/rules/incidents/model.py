"""Alerts, which are single things that are wrong, and incidents, which are the alerts that share a root cause."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from pipeledger.rules.incidents.routing import SEVERITIES, AlertLabels, Held, severity
from pipeledger.rules.partitions.gaps import Gap
from pipeledger.rules.partitions.keys import Part
from pipeledger.rules.partitions.periods import Period

PIPELINE, DATASET, SOURCE = "pipeline", "dataset", "source"
#: A DAG file or a code location, and a queue. A schedule and a sensor are types of subject too.
LOCATION, QUEUE = "location", "queue"

RUN_FAILURE, CHECK_FAILED, SOURCE_SILENT, AUDIT_GAP = "run_failure", "check_failed", "source_silent", "audit_gap"
VOLUME_ANOMALY, SCHEMA_CHANGE = "volume_anomaly", "schema_change"
SLA_BREACH, SLA_AT_RISK, SLA_UNKNOWN = "sla_breach", "sla_at_risk", "sla_unknown"
LOAD_ERROR, QUEUE_STUCK, RUN_TOO_LONG = "load_error", "queue_stuck", "run_too_long"
#: Of an incident's cause only. No alert has this kind.
TRIGGER_STOPPED = "trigger_stopped"
PARTITION_MISSING = "partition_missing"
#: The faults of the orchestrator itself.
OBSTACLES = (LOAD_ERROR, QUEUE_STUCK, TRIGGER_STOPPED)
#: The kinds whose cause is what their subject waits for.
LATENESS = (SLA_BREACH, SLA_AT_RISK, PARTITION_MISSING)

#: Each kind of message, in words.
HEADINGS = {
    "sla_breach": "SLA breached",
    "sla_at_risk": "SLA at risk",
    "sla_unknown": "SLA unknown",
    "partition_missing": "Partitions missing",
    "run_failure": "Run failed",
    "run_too_long": "Running too long",
    "load_error": "Load error",
    "queue_stuck": "Queue stuck",
    "check_failed": "Check failed",
    "volume_anomaly": "Unusual volume",
    "schema_change": "Schema changed",
    "source_silent": "Source silent",
    "audit_gap": "Audit gap",
    "summary": "Also open",
    "digest": "Daily digest",
    "test": "Test",
}

RECOVERED, SUPERSEDED, CLOSED_BY_HAND = "recovered", "superseded", "closed_by_hand"
EXPIRED, RETIRED = "expired", "retired"
#: Whether anybody was told of an alert, or why not. It is EXPIRED if it ended before a route took it.
UNROUTED, ROUTED, MUTED, SHADOW = "unrouted", "routed", "muted", "shadow"
#: Its only routes wait: for their hours, for their `after`, or for their digest.
WAITING = "waiting"

#: The keys of the subjects that are failed or breached, each with False if its only alert has yet to open.
Wrong = Mapping[str, bool]

_OUTCOMES = (SUPERSEDED, CLOSED_BY_HAND, EXPIRED, RETIRED, RECOVERED)
_SEVERITY_RANKS = {name: rank for rank, name in enumerate(SEVERITIES)}


@dataclass(frozen=True)
class AlertSubject:
    """What an alert is about: a pipeline, a dataset, a source, or a part of the orchestrator or of pipeledger."""

    key: str
    type: str
    name: str
    project: str
    environment: str
    namespace: str | None = None
    owner: str | None = None
    criticality: str | None = None
    runbook: str | None = None
    is_retired: bool = False


class AlertKey(NamedTuple):
    """At most one alert with this key is open."""

    kind: str
    subject_key: str
    partition: str | None = None
    check_name: str | None = None


class Alert(NamedTuple):
    """A row of meta_alerts. A storm copies tens of thousands, which is several times quicker with a tuple."""

    kind: str
    subject_key: str
    subject: str
    subject_type: str
    project: str
    environment: str
    owner: str | None
    business_criticality: str | None
    runbook: str | None
    severity: str
    message: str
    cause_key: str
    cause_subject: str
    cause: str | None = None
    url: str | None = None
    partition: str | None = None
    check_name: str | None = None
    #: Of the run that failed a dataset, so that the pipeline's routes match too.
    pipeline_name: str | None = None
    #: A warning-level check.
    is_warning: bool | None = None
    due_at: datetime | None = None
    expected_at: datetime | None = None
    #: The id of the newest run or anomaly that shows it.
    evidence: str | None = None
    #: When it first went wrong, and when it last did.
    began_at: datetime | None = None
    happened_at: datetime | None = None
    #: The same for the failures of one outage.
    outage_key: str | None = None
    #: The node that is past its time limit.
    node_name: str | None = None
    #: See `held`.
    held_json: str | None = None
    #: Of missing partitions, or the failure of a declared period: see `NamedPartitions`.
    partitions_json: str | None = None

    alert_id: str = ""
    incident_id: str = ""
    opened_at: datetime | None = None
    cause_alert_id: str | None = None
    #: The alert of the same incident that this one continues, as a breach does its warning.
    replaces_id: str | None = None
    #: Set while it flaps: how long it must stay well before its closing is sent.
    settle_seconds: int | None = None
    #: The names of what was at risk or downstream when it opened.
    affected_json: str | None = None
    #: When each of those that were at risk was due, by name.
    at_risk_json: str | None = None
    #: The names of the dashboards below a dataset that failed.
    dashboards_json: str | None = None
    routing: str = UNROUTED
    #: None while it is open.
    outcome: str | None = None
    resolution: str | None = None
    resolved_at: datetime | None = None
    #: When the run or write that ended it happened.
    fixed_at: datetime | None = None

    @property
    def key(self) -> AlertKey:
        return AlertKey(self.kind, self.subject_key, self.partition, self.check_name)

    @property
    def labels(self) -> AlertLabels:
        subject = self.kind, self.subject_type, self.subject, self.owner, self.business_criticality
        return AlertLabels(*subject, self.pipeline_name, bool(self.is_warning), self.held, self.severity)

    @property
    def held(self) -> Sequence[Held]:
        """What a DAG file, a code location or a queue holds back."""
        return list(map(Held._make, json.loads(self.held_json))) if self.held_json else ()

    @property
    def is_root(self) -> bool:
        return self.cause_key == self.subject_key

    @property
    def error_type(self) -> str:
        return (self.cause or "").replace(":", " ").partition(" ")[0]

    @property
    def rules_out_recovery(self) -> bool:
        """Whether it means that its subject is failed or late."""
        return self.kind in (RUN_FAILURE, SLA_BREACH, CHECK_FAILED, PARTITION_MISSING) and not self.is_warning

    def has_settled(self, now: datetime) -> bool:
        """Return whether it has ended, and for long enough if it flaps."""
        if self.outcome is None or self.resolved_at is None:
            return False
        is_flapping = self.settle_seconds and self.outcome == RECOVERED
        return not is_flapping or now >= self.resolved_at + timedelta(seconds=self.settle_seconds or 0)


class Hold(NamedTuple):
    """How a fault of the orchestrator holds subjects back."""

    fault: Literal["load_error", "queued", "off", "tick_failed"]
    keys: frozenset[str]
    #: What is wrong, in words that name none of them.
    text: str
    #: Of a queue: it has started nothing since work began to wait.
    has_stopped: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class Finding:
    """An alert that the facts call for now, with what grouping needs to know of its run."""

    alert: Alert
    #: It is shown, and opens no alert: it is old, or its alert has to wait.
    is_quiet: bool = False
    run_id: str | None = None
    pipeline_key: str | None = None
    node_name: str | None = None
    started_at: datetime | None = None
    #: It is quiet only for now. It will open an alert or pass, within minutes.
    is_waiting: bool = False
    #: It failed with no error of its own, as a task does whose worker is gone.
    is_lost: bool = False
    hold: Hold | None = None
    #: Somebody closed it by hand.
    is_dismissed: bool = False
    gap: Gap | None = None
    #: Of a failure. If its subject declares none, it starts as it ends.
    period: Period | None = None
    part: Part = ()


@dataclass(frozen=True, slots=True)
class Incident:
    """A row of meta_incidents."""

    incident_id: str
    number: int
    project: str
    environment: str
    cause_key: str
    cause_subject: str
    #: The kind of the fault that is its cause. None if the cause is only late, hung or paused.
    cause_kind: str | None
    severity: str
    opened_at: datetime
    #: Of a cause that is no alert: its last refresh when the incident opened. A later one fixes it.
    cause_refreshed_at: datetime | None = None
    fixed_at: datetime | None = None
    closed_at: datetime | None = None
    outcome: str | None = None
    acknowledged_by: str | None = None
    acknowledged_at: datetime | None = None
    assignee: str | None = None
    snoozed_until: datetime | None = None
    #: Its severity without the risks that come of a fault.
    fault_severity: str | None = None

    def is_snoozed(self, now: datetime) -> bool:
        return self.snoozed_until is not None and now < self.snoozed_until

    def needs_somebody(self, now: datetime) -> bool:
        """Tell whether reminders and escalation go on."""
        return not (self.closed_at or self.acknowledged_at or self.is_snoozed(now))


def new_alert(subject: AlertSubject, kind: str, message: str) -> Alert:
    about = subject.key, subject.name, subject.type, subject.project, subject.environment
    declared = subject.owner, subject.criticality, subject.runbook
    return Alert(kind, *about, *declared, severity(kind, subject.criticality), message, subject.key, subject.name)


def severity_rank(name: str) -> int:
    return _SEVERITY_RANKS[name]


def highest_severity(alerts: Iterable[Alert]) -> str:
    return max({alert.severity for alert in alerts}, key=severity_rank, default="info")


def joint_outcome(alerts: Iterable[Alert]) -> str:
    """Return how these ended alerts ended together. One that another of them continues has no say."""
    ended = list(alerts)
    replaced = {alert.replaces_id for alert in ended}
    return worst_outcome({alert.outcome for alert in ended if alert.alert_id not in replaced})


def outcome_in_words(outcome: str | None) -> str:
    return str(outcome).replace("_", " ")


def worst_outcome(outcomes: Collection[str | None]) -> str:
    return next((outcome for outcome in _OUTCOMES if outcome in outcomes), SUPERSEDED)
