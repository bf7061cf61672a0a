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
    #: What did not count as a refresh: empty loads, or a probe's values that are in the future.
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
class IncidentDetail(IncidentSummary):
    """An incident with all that has happened in it."""

    #: The log of its cause.
    url: str | None
    runbook: str | None
    alerts: list[IncidentAlert]
    #: Oldest first.
    timeline: list[TimelineEntry]
