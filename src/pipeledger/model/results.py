"""What the public API returns. Fields may be added, with defaults, and never renamed or removed."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any


@dataclass(frozen=True)
class TickResult:
    """What `Ledger.tick()` did."""

    at: datetime
    slas: int
    breached: int
    opened: int
    resolved: int
    sent: int
    failed_to_send: int
    #: New breaches were held back, because events from an outage may still be on their way.
    is_waiting: bool


@dataclass(frozen=True)
class SlaStatus:
    """One SLA, as `Ledger.freshness()` judged it."""

    subject: str
    subject_type: str
    project: str
    environment: str
    owner: str | None
    freshness_sla: str | None
    state: str
    due_at: datetime
    hours_overdue: float | None
    last_success_at: datetime | None
    due_by: str | None = None
    #: The whole SLA in words, with its deadline and calendar.
    sla: str = ""
    namespace: str | None = None
    #: Why the state is UNKNOWN.
    problem: str | None = None
    #: What did not count as a refresh: empty loads, or a probe's values in the future. Or that it was dropped.
    note: str | None = None


@dataclass(frozen=True)
class Rejection:
    """An OpenLineage event that was not stored."""

    place: str
    reason: str


@dataclass
class IngestResult:
    """What `Ledger.ingest()` did."""

    accepted: int = 0
    rejected: int = 0
    #: The first thousand.
    rejections: list[Rejection] = field(default_factory=list)


@dataclass(frozen=True)
class LineageDataset:
    """A dataset upstream or downstream of another."""

    namespace: str
    name: str
    #: 1 for a direct neighbour.
    depth: int
    key: str
    owner: str | None = None


@dataclass(frozen=True)
class LineageColumn:
    """A column upstream or downstream of another."""

    namespace: str
    name: str
    #: "*" where every column of the dataset is shaped by a filter or a join.
    column: str
    depth: int
    key: str
    owner: str | None = None
    #: `direct`, or `indirect` for a join key or a filter.
    kind: str = "direct"


@dataclass(frozen=True)
class Difference:
    """A stored value of a derived table that differs from what the facts give."""

    table: str
    project: str
    environment: str
    pipeline: str
    #: The date or run id, where the table has more than one row for a pipeline.
    row: str | None
    column: str
    stored: Any
    expected: Any


@dataclass(frozen=True)
class RebuildResult:
    runs: int
    live_claims: int


@dataclass(frozen=True)
class IncidentSummary:
    """An incident, as `Ledger.incidents()` lists it."""

    number: int
    incident_id: str
    project: str
    environment: str
    #: `open`, `acknowledged`, `snoozed` or `closed`.
    state: str
    severity: str
    #: These three are of its leading alert: the cause's, while that is open.
    kind: str
    subject: str
    message: str
    cause_subject: str
    owners: list[str]
    open_alerts: int
    opened_at: datetime
    closed_at: datetime | None
    outcome: str | None
    acknowledged_by: str | None
    acknowledged_at: datetime | None
    assignee: str | None
    snoozed_until: datetime | None
    #: What is wrong and with what, such as "Run failed: extract". It names the cause until that is fixed.
    title: str
    #: Those of `owners` whose pipeline or dataset is the cause.
    cause_owners: list[str]


@dataclass(frozen=True)
class IncidentAlert:
    """One alert of an incident."""

    alert_id: str
    kind: str
    subject: str
    partition: str | None
    owner: str | None
    severity: str
    message: str
    opened_at: datetime
    resolved_at: datetime | None
    outcome: str | None


@dataclass(frozen=True)
class TimelineEntry:
    """Something that happened in an incident."""

    at: datetime
    #: `opened` or `ended` for alerts, `message`, an action such as `ack`, or `rise` when that cleared one.
    event: str
    #: Who took an action.
    by: str | None
    text: str


@dataclass(frozen=True)
class DatasetTrouble:
    """What is suspect, failed, missing or outdated in one dataset, or in one pipeline's runs."""

    key: str
    name: str
    owner: str | None
    #: The worst of its states, in that order.
    state: str
    #: By state: how many partitions have it. A table that is rebuilt whole counts as one.
    counts: dict[str, int]
    #: Whole sentences: the partitions, the reason and the origin.
    message: str
    #: Where its worst trouble began, which may be the subject itself.
    origin_key: str
    origin: str
    #: For a shell. It prints the plan.
    command: str
    #: Of the other origins that the message names.
    other_origin_keys: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class IncidentDetail(IncidentSummary):
    """An incident with all that has happened in it."""

    #: The log of its cause.
    url: str | None
    runbook: str | None
    alerts: list[IncidentAlert]
    #: Oldest first.
    timeline: list[TimelineEntry]
    #: The datasets at and below its subjects that have bad or missing data now, worst first.
    troubles: list[DatasetTrouble] = field(default_factory=list)
    #: How many more may have, and have yet to be looked at.
    unsurveyed: int = 0
    #: Sentences: the alerts that nobody was told of, and why.
    untold: list[str] = field(default_factory=list)
    #: The run in which its cause went wrong, and its orchestrator's id for that run.
    run_id: str | None = None
    native_run_id: str | None = None


@dataclass(frozen=True)
class PartitionStatus:
    """One partition of a dataset or a pipeline."""

    #: None for a table that is rebuilt whole.
    partition: str | None
    period_end: datetime | None
    #: `present`, `missing`, `failed`, `suspect`, `outdated` or `not_due`.
    state: str
    #: Why it is suspect or outdated, as a sentence.
    reason: str | None = None
    written_at: datetime | None = None
    #: When it is overdue, if it has no write.
    due_at: datetime | None = None
    #: The two halves of its key, such as "2026-12-23" and "region=eu".
    period: str | None = None
    part: str | None = None


@dataclass(frozen=True)
class RepairStep:
    """The reruns of one pipeline."""

    number: int
    pipeline: str
    orchestrator: str
    datasets: list[str]
    #: Empty where all is rebuilt whole.
    partitions: list[str]
    #: For a shell. None if none is known, or the step needs none.
    command: str | None
    #: The numbers of the steps that must have finished first.
    after: list[int]
    expected_seconds: int | None
    owner: str | None
    project: str = ""
    runs: int = 1
    #: The orchestrator starts it once the steps before it have finished.
    starts_by_itself: bool = False
    note: str | None = None
    #: Its partitions in few words, such as "2026-12-23 to 2026-12-25".
    ranges: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class RepairPlan:
    """What `Ledger.repair()` returns. It has no steps when nothing needs a rerun."""

    steps: list[RepairStep] = field(default_factory=list)
    #: The latest start that meets every deadline which can still be met, and the one that decides it.
    start_by: datetime | None = None
    deadline_of: str | None = None
    deadline_at: datetime | None = None
    #: What went wrong first, as sentences.
    causes: list[str] = field(default_factory=list)
    incident: int | None = None
