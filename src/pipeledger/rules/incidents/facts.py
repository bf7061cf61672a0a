"""What the store says may be wrong: the input of detection."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from pipeledger.model.platform import InFlight
from pipeledger.rules.incidents.model import AlertSubject
from pipeledger.rules.partitions.gaps import Gap
from pipeledger.rules.partitions.grid import Grid
from pipeledger.rules.partitions.keys import Part
from pipeledger.rules.partitions.periods import Period


class Failure(NamedTuple):
    """A failed run, or its failure to make one asset."""

    #: Of the row in meta_asset_failures, if it is of an asset.
    row_id: str | None
    subject_key: str
    partition: str | None
    node_name: str | None
    failed_at: datetime
    #: The first later success of the same thing.
    fixed_at: datetime | None
    run_id: str
    pipeline_key: str
    orchestrator: str
    started_at: datetime | None
    ended_at: datetime
    stored_at: datetime
    will_retry: bool | None
    run_owner: str | None
    url: str | None
    summary: str | None
    period_end: datetime | None
    #: The row of meta_failures that has its error, where dbt gave each model's.
    failure_id: str | None = None
    error_type: str | None = None
    error_message: str | None = None
    error_code: str | None = None
    #: Neither the run nor its failed node has reported an error so far.
    lacks_error: bool = False
    #: Known where its subject has declared periods.
    period: Period | None = None
    part: Part = ()
    #: Set where those make it the failure of one partition, which its run did not name.
    grid: Grid | None = None


class FailedCheck(NamedTuple):
    row_id: str
    subject_key: str
    name: str
    partition: str | None
    severity: str
    detail: str | None
    failed_at: datetime
    stored_at: datetime
    #: When it next passed.
    fixed_at: datetime | None
    run_id: str
    pipeline_key: str
    node_name: str
    started_at: datetime | None
    url: str | None
    #: Its failure failed its node, and so its run: it blocks in Dagster, or is one of dbt's tests.
    fails_run: bool
    #: Its node has succeeded since, without reporting it.
    was_skipped: bool
    #: A code location defined it at some time since it failed, and one does now.
    was_listed: bool | None
    #: Its node failed only because of dbt's tables.
    is_of_dbt: bool = False
    is_listed: bool = False


class UnusualWrite(NamedTuple):
    """An anomaly that no normal write has followed."""

    anomaly_id: str
    subject_key: str
    kind: str
    partition: str | None
    observed_at: datetime
    detail: str
    project: str
    run_id: str | None
    pipeline_key: str | None
    node_name: str | None
    started_at: datetime | None
    url: str | None
    #: It is recent, of the newest period, and has had no alert.
    is_news: bool


class Silence(NamedTuple):
    source: AlertSubject
    seen_at: datetime


class Lateness(NamedTuple):
    """An SLA that is not plainly met."""

    key: str
    state: str
    sla_label: str
    due_at: datetime
    refreshed_at: datetime | None
    expected_at: datetime | None = None
    #: Why it is UNKNOWN. None while a probe's result is still pending.
    problem: str | None = None
    #: The node that `due_at` is for.
    node: str | None = None
    #: What did not count as a refresh.
    note: str | None = None


class ProviderFailure(NamedTuple):
    provider: AlertSubject
    error: str
    since: datetime


class Overrun(NamedTuple):
    """A run or a node that is past its time limit."""

    pipeline_key: str
    run_id: str
    run_started_at: datetime
    work: InFlight
    limit: timedelta
    is_learnt: bool
    #: Of a run: the node that has been running longest.
    busy_node: InFlight | None
    is_paused: bool
    #: The assets whose limit it is.
    assets: Sequence[AlertSubject]

    @property
    def passed_at(self) -> datetime:
        return self.work.started_at + self.limit


class Unloadable(NamedTuple):
    """A DAG file or a code location that fails to load."""

    subject: AlertSubject
    source_key: str
    noun: str
    error: str
    since: datetime
    held: Sequence[AlertSubject]
    url: str | None


class SlowQueue(NamedTuple):
    """A queue that has work waiting, or had until that was failed or removed."""

    subject: AlertSubject
    source_key: str
    #: What waits in it: a task or a run.
    noun: str
    since: datetime
    waited: timedelta
    limit: timedelta | None
    #: This wait has an open alert.
    is_alerted: bool
    moved_at: datetime | None
    waiting: int
    #: The pipelines whose runs may be taking up its slots.
    running: Sequence[str]
    held: Sequence[AlertSubject]
    url: str | None


class IdleTrigger(NamedTuple):
    """A schedule or sensor that is off or, with an error, whose ticks fail."""

    subject: AlertSubject
    error: str | None
    since: datetime | None
    held: Sequence[AlertSubject]
    url: str | None


class Obstacles(NamedTuple):
    locations: Sequence[Unloadable] = ()
    queues: Sequence[SlowQueue] = ()
    triggers: Sequence[IdleTrigger] = ()


@dataclass(frozen=True)
class Faults:
    """Everything wrong that is not the lateness of an SLA."""

    failures: Sequence[Failure] = ()
    checks: Sequence[FailedCheck] = ()
    writes: Sequence[UnusualWrite] = ()
    silences: Collection[Silence] = ()
    providers: Collection[ProviderFailure] = ()
    #: The subjects of these, and their runs' pipelines.
    subjects: Mapping[str, AlertSubject] = field(default_factory=dict)
    #: The last tick of a release that had no incidents. What it had stored by then is not news.
    upgraded_at: datetime | None = None
    obstacles: Obstacles = field(default_factory=Obstacles)
    overruns: Sequence[Overrun] = ()
    #: The ids of the runs and checks that dbt-ol reported, and that the task which ran it may still report instead.
    awaiting_tasks: Collection[str] = ()
    gaps: Sequence[tuple[AlertSubject, Gap]] = ()
