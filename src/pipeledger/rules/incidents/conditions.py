"""The state of a pipeline, a dataset, a source or a part of the orchestrator, as far as it can make something late."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from pipeledger.model.durations import format_duration
from pipeledger.model.events import CANCELLED
from pipeledger.model.times import format_time
from pipeledger.rules.incidents.model import DATASET, PIPELINE, Hold

Fault = Literal[
    "silent",
    "failed",
    "missing",
    "paused",
    "hung",
    "running",
    "check",
    "volume",
    "schema",
    "not_started",
    "not_written",
    "empty",
    "partitions",
    "load_error",
    "queued",
    "off",
    "tick_failed",
]
#: The faults that somebody has to fix, unlike being slow or idle.
BROKEN = ("silent", "failed", "missing", "paused", "hung", "load_error", "queued", "off", "tick_failed")

# A run has hung once it has taken this many times its usual duration, and at least this long.
_HUNG_FACTOR, _HUNG_AFTER = 3, timedelta(minutes=15)


@dataclass(frozen=True, slots=True)
class LatestRun:
    status: str
    native_status: str
    started_at: datetime
    ended_at: datetime
    nodes_failed: int
    error_summary: str | None
    url: str | None


@dataclass(frozen=True, slots=True)
class Condition:
    type: str
    name: str
    refreshed_at: datetime | None = None
    #: The time between its last two refreshes.
    interval: timedelta | None = None
    due_at: datetime | None = None
    presence: str | None = None
    #: Its latest run, or the latest of `failed_runs`.
    latest: LatestRun | None = None
    #: (start, end) of the first and the last run that have failed since it was last well.
    failed_runs: tuple[tuple[datetime, datetime], ...] = ()
    #: Keys of the datasets that it writes, and that the failed run was not building.
    spared: frozenset[str] = frozenset()
    #: However long ago, and whether or not it has been fixed.
    last_failed_at: datetime | None = None
    running_since: datetime | None = None
    running_url: str | None = None
    #: Sentences about the node that has been running longest, and about a time limit that has passed.
    running_node: str | None = None
    overrun: str | None = None
    usual_duration: timedelta | None = None
    silent_since: datetime | None = None
    #: A Dagster job, whose runs can build unrelated assets, or a dataset whose inputs are declared in code.
    is_asset_based: bool = False
    #: Its recent refreshes, oldest first. Read only where something below it may have missed its turn.
    refreshes: tuple[datetime, ...] = ()
    #: Of a dataset's failure.
    partition: str | None = None
    #: Of a part of the orchestrator. It is `is_grave` if it calls for an alert.
    hold: Hold | None = None
    is_grave: bool = False
    #: Its last load, if that had no rows and its SLA needs some.
    empty_load_at: datetime | None = None
    #: The parts that `refreshed_at` is of, if others have been written since.
    late_parts: str | None = None

    @property
    def next_turn(self) -> datetime | None:
        """When its next run would usually have started."""
        if self.refreshed_at is None or self.interval is None:
            return None
        return self.refreshed_at + self.interval - (self.usual_duration or timedelta())

    @property
    def is_stopped(self) -> bool:
        return self.presence in ("paused", "missing")

    @property
    def broken_since(self) -> datetime | None:
        return self.silent_since or (self.failed_runs[0][1] if self.failed_runs else None)

    @property
    def url(self) -> str | None:
        if self.running_since and not self.failed_runs:
            return self.running_url
        return self.latest.url if self.latest else None


def has_hung(duration: timedelta, usual: timedelta | None) -> bool:
    return usual is not None and duration > max(usual * _HUNG_FACTOR, _HUNG_AFTER)


def builds_asset(upper: Condition, lower: Condition) -> bool:
    return upper.is_asset_based and lower.is_asset_based and (upper.type, lower.type) == (PIPELINE, DATASET)


def fault_of(root: Condition, now: datetime) -> Fault:
    if root.hold:
        return root.hold.fault
    if root.silent_since:
        return "silent"
    if root.failed_runs:
        return "failed"
    if root.is_stopped:
        return "missing" if root.presence == "missing" else "paused"
    if root.running_since:
        return "hung" if root.overrun or has_hung(now - root.running_since, root.usual_duration) else "running"
    if root.empty_load_at:
        return "empty"
    return "not_started" if root.type == "pipeline" else "not_written"


def describe(root: Condition, who: str) -> str:
    """Say what is wrong with a root cause, in whole sentences about `who`."""
    if root.hold:
        return root.hold.text
    if root.silent_since:
        return f"{who} has reported nothing since {format_time(root.silent_since)}."
    sentences = []
    if root.presence == "missing":
        sentences.append(f"{who} is gone from its orchestrator: look for an import error or a deleted file.")
    elif root.presence == "paused":
        sentences.append(f"{who} is paused.")
    if root.failed_runs and root.latest:
        sentences.append(_failure(root.latest, f"{who} (partition {root.partition})" if root.partition else who))
    if root.overrun:
        sentences.append(root.overrun)
    elif root.running_since:
        usual = f", and usually takes {format_duration(root.usual_duration)}" if root.usual_duration else ""
        sentences.append(f"{who} has been running since {format_time(root.running_since)}{usual}.")
        sentences += filter(None, [root.running_node])
    return " ".join(sentences) or _idleness(root, who)


def _failure(latest: LatestRun, who: str) -> str:
    when = format_time(latest.ended_at)
    if latest.native_status == CANCELLED:
        return f"{who} was cancelled at {when}."
    verb = f"failed at {when}" if latest.status == "FAILURE" else f"ended at {when} with a failed node"
    return f"{who} {verb}: {latest.error_summary}"


def _idleness(root: Condition, who: str) -> str:
    if root.empty_load_at:
        return f"{who} loads no rows: look at its source, filter or watermark."
    if root.type != "pipeline":
        since = f"since {format_time(root.refreshed_at)}" if root.refreshed_at else "yet"
        return f"{who} has not been written {f'for {root.late_parts} ' if root.late_parts else ''}{since}."
    if root.latest is None and root.refreshed_at is None:
        return f"{who} has never run."
    last_at = root.latest.ended_at if root.latest else root.refreshed_at
    assert last_at is not None
    return f"{who} has not started since its run that ended at {format_time(last_at)}."
