"""The monthly report's records. Their fields are its JSON and its CSV."""

from dataclasses import dataclass
from datetime import date, datetime


@dataclass(frozen=True)
class Named:
    """A pipeline or a dataset."""

    subject_key: str
    subject_type: str
    subject: str
    project: str
    environment: str
    namespace: str | None


@dataclass(frozen=True)
class SlaFigures:
    #: Summed over the SLAs, where there are several.
    days: int
    days_met: int
    days_before_declared: int
    compliance_rate: float | None
    #: Those that were excused whole are not counted.
    misses: int
    #: Within the month. The excused minutes are among them.
    minutes_late: float
    excused_minutes: float


@dataclass(frozen=True)
class TeamSlas(SlaFigures):
    #: None for what has no owner, and in the total.
    owner: str | None
    slas: int
    slas_missed: int
    #: Those that it missed, longest first.
    missed: list[Named]


@dataclass(frozen=True)
class SubjectSla(SlaFigures, Named):
    #: All that it had in the month.
    owner: str | None
    sla: str
    met: bool


@dataclass(frozen=True)
class SlaMiss(Named):
    owner: str | None
    sla: str
    began_at: datetime
    #: None while it is open.
    ended_at: datetime | None
    #: Its whole length, up to now if it is open.
    minutes: float
    #: The part of that in the month.
    minutes_late: float
    excused_minutes: float
    #: Some of that part came before the SLA was declared.
    before_declared: bool
    cause_kind: str
    cause: str
    incident: int | None
    run_id: str | None


@dataclass(frozen=True)
class TeamIncidents:
    owner: str | None
    incidents: int
    acknowledged: int
    never_acknowledged: int
    median_minutes_to_acknowledge: float | None
    max_minutes_to_acknowledge: float | None
    recovered: int
    still_open: int
    #: Closed by hand, expired, retired, or continued by another.
    ended_otherwise: int
    median_minutes_to_recover: float | None
    max_minutes_to_recover: float | None


@dataclass(frozen=True)
class ErrorGroup:
    error_type: str
    #: The message, with a mark for each id, time and number.
    pattern: str
    failures: int
    first_at: datetime
    last_at: datetime
    #: The last message, as it was.
    example: str
    #: Those with the most failures first.
    pipelines: list[Named]


@dataclass(frozen=True)
class FlakyTask(Named):
    owner: str | None
    node_name: str
    runs: int
    #: Those in which it failed, and then succeeded on a later try.
    flaky_runs: int
    failed_tries: int
    lost_ms: int


@dataclass(frozen=True)
class SlowingPipeline(Named):
    owner: str | None
    days: int
    first_duration_ms: int
    last_duration_ms: int
    ms_per_day: int
    #: False after a single step up.
    is_still_rising: bool
    #: When it will first miss an SLA, if within a year. Then that SLA or else any that it has, and whose it is.
    misses_from: date | None
    sla: str | None
    sla_subject: str | None


@dataclass(frozen=True)
class CostFigures:
    runs: int
    duration_ms: int
    cost_usd: float | None
    #: The part of each in which no task ran. None if that is not known.
    queued_ms: int | None
    queued_cost_usd: float | None


@dataclass(frozen=True)
class TeamCost(CostFigures):
    owner: str | None


@dataclass(frozen=True)
class PipelineCost(CostFigures, Named):
    owner: str | None


@dataclass(frozen=True)
class AssetCost(Named):
    owner: str | None
    runs: int
    duration_ms: int
    cost_usd: float | None


@dataclass(frozen=True)
class MonthlyReport:
    month: str
    starts_at: datetime
    #: The present, for the current month.
    ends_at: datetime
    is_partial: bool
    generated_at: datetime
    project: str | None
    environment: str | None
    owner: str | None
    #: What makes its figures less than whole.
    notes: list[str]
    slas: TeamSlas
    slas_by_team: list[TeamSlas]
    slas_by_subject: list[SubjectSla]
    misses: list[SlaMiss]
    incidents: TeamIncidents
    incidents_by_team: list[TeamIncidents]
    failures: int
    errors: list[ErrorGroup]
    flaky_tasks: list[FlakyTask]
    slowing: list[SlowingPipeline]
    cost: TeamCost
    cost_by_team: list[TeamCost]
    cost_by_pipeline: list[PipelineCost]
    cost_by_asset: list[AssetCost]
    #: For each list that was cut, how many rows it lacks.
    left_out: dict[str, int]
