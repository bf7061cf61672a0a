"""What the store says may be wrong: the input of detection."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from pipeledger.rules.incidents.model import AlertSubject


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
    error_type: str | None = None
    error_message: str | None = None
    error_code: str | None = None
    #: Neither the run nor its failed node has reported an error so far.
    lacks_error: bool = False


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
    #: It is a step of its own, and its failure failed a Dagster run.
    fails_run: bool
    #: Its node has succeeded since, without reporting it.
    was_skipped: bool
    #: A code location defined it at some time since it failed, and one does now.
    was_listed: bool | None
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


class ProviderFailure(NamedTuple):
    provider: AlertSubject
    error: str
    since: datetime


@dataclass(frozen=True)
class Faults:
    """Everything wrong that is not lateness."""

    failures: Sequence[Failure] = ()
    checks: Sequence[FailedCheck] = ()
    writes: Sequence[UnusualWrite] = ()
    silences: Collection[Silence] = ()
    providers: Collection[ProviderFailure] = ()
    #: The subjects of these, and their runs' pipelines.
    subjects: Mapping[str, AlertSubject] = field(default_factory=dict)
    #: The last tick of a release that had no incidents. What it had stored by then is not news.
    upgraded_at: datetime | None = None
