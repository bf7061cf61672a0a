"""Why something is late or wrong: the first thing upstream that failed, hung, paused, never started or shrank."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from pipeledger.model.durations import format_duration
from pipeledger.model.events import CANCELLED
from pipeledger.model.times import EARLIEST, format_time

Fault = Literal[
    "silent", "failed", "missing", "paused", "hung", "running", "volume", "schema", "not_started", "not_written"
]

# A run has hung once it has taken this many times its usual duration, and at least this long.
_HUNG_FACTOR, _HUNG_AFTER = 3, timedelta(minutes=15)
_MOST_NAMED = 6


@dataclass(frozen=True)
class LatestRun:
    status: str
    native_status: str
    started_at: datetime
    ended_at: datetime
    nodes_failed: int
    error_summary: str | None
    url: str | None


@dataclass(frozen=True)
class Anomaly:
    """An anomaly in a dataset's latest write."""

    kind: Literal["volume", "schema"]
    at: datetime
    detail: str
    url: str | None


@dataclass(frozen=True)
class Condition:
    """The current state of one pipeline, dataset or source."""

    type: str
    name: str
    refreshed_at: datetime | None = None
    #: The time between its last two refreshes.
    interval: timedelta | None = None
    due_at: datetime | None = None
    presence: str | None = None
    latest: LatestRun | None = None
    #: (start, end) of the runs that have failed since its last refresh.
    failed_runs: tuple[tuple[datetime, datetime], ...] = ()
    #: Keys of the datasets that it writes, and that the failed run was not building.
    spared: frozenset[str] = frozenset()
    running_since: datetime | None = None
    running_url: str | None = None
    usual_duration: timedelta | None = None
    silent_since: datetime | None = None
    anomaly: Anomaly | None = None

    @property
    def is_stopped(self) -> bool:
        return self.presence in ("paused", "missing")

    @property
    def broken_since(self) -> datetime | None:
        return self.silent_since or (self.failed_runs[0][1] if self.failed_runs else None)


class Causes:
    def __init__(
        self, conditions: Mapping[str, Condition], upstream: Mapping[str, Collection[str]], now: datetime
    ) -> None:
        self._conditions = conditions
        self._upstream = upstream
        self._now = now

    def path_to(self, key: str) -> list[str]:
        """Return the keys from the root cause of its lateness down to this one."""
        # The walk goes through an idle upstream, which is itself the cause only if it was expected to refresh.
        paths = self._paths(key, self._may_hold_back)
        suspects = [path for path in paths.values() if len(path) == 1 or self._is_suspect(path[0], path[1])]
        keys = {path[0] for path in suspects}

        def rank(path: list[str]) -> tuple[object, ...]:
            above = keys.intersection(self._upstream.get(path[0], ())).difference(path)
            return *self._priority(path[0]), bool(above), -len(path), path

        return min(suspects, key=rank)

    def path_to_anomaly(self, key: str) -> list[str] | None:
        """Return the keys from the first dataset upstream whose latest write is an anomaly, if there is one."""
        anomalous = [
            (anomaly.at, -len(path), path)
            for path in self._paths(key, lambda above, below: True).values()
            if (anomaly := self._conditions[path[0]].anomaly)
        ]
        return min(anomalous)[2] if anomalous else None

    def is_blocked(self, key: str) -> bool:
        """Tell whether something upstream has failed, and is not expected to run again in time."""
        if key not in self._conditions:
            return False
        path = self.path_to(key)
        root, due_at = self._conditions[path[0]], self._conditions[key].due_at
        if len(path) == 1 or not root.failed_runs:
            return False
        if root.interval is None or due_at is None or len(root.failed_runs) > 1:
            return True
        work = sum((self._conditions[one].usual_duration or timedelta() for one in path), timedelta())
        return max(root.failed_runs[-1][0] + root.interval, self._now) + work > due_at

    def _paths(self, key: str, follows: Callable[[str, str], bool]) -> dict[str, list[str]]:
        paths, frontier = {key: [key]}, [key]
        for below in frontier:
            for above in sorted(self._upstream.get(below, ())):
                if above not in paths and follows(above, below):
                    paths[above] = [above, *paths[below]]
                    frontier.append(above)
        return paths

    def _may_hold_back(self, above: str, below: str) -> bool:
        upper, lower = self._conditions[above], self._conditions[below]
        lower_at = lower.refreshed_at or EARLIEST
        if upper.failed_runs:
            return below not in upper.spared and lower_at < upper.failed_runs[-1][0]
        if upper.silent_since or upper.is_stopped or lower.refreshed_at is None:
            return True
        # A run ends after the writes that it made, so a writer is compared by its start.
        is_writer = (upper.type, lower.type) == ("pipeline", "dataset")
        upper_at = upper.latest.started_at if is_writer and upper.latest else upper.refreshed_at
        return (upper_at or EARLIEST) <= lower_at or (is_writer and upper.running_since is not None)

    def _is_suspect(self, above: str, below: str) -> bool:
        upper, lower = self._conditions[above], self._conditions[below]
        if upper.broken_since or upper.running_since or upper.is_stopped or (upper.due_at and upper.due_at < self._now):
            return True
        if upper.refreshed_at and upper.interval:
            return upper.refreshed_at + upper.interval <= self._now
        if lower.refreshed_at is None:
            return upper.refreshed_at is None
        return upper.type == "pipeline"

    def _priority(self, key: str) -> tuple[object, ...]:
        root = self._conditions[key]
        return not root.silent_since, not root.failed_runs, root.broken_since or EARLIEST, not root.is_stopped


def fault_of(root: Condition, now: datetime) -> Fault:
    if root.silent_since:
        return "silent"
    if root.failed_runs:
        return "failed"
    if root.is_stopped:
        return "missing" if root.presence == "missing" else "paused"
    if root.running_since:
        usual = root.usual_duration
        has_hung = usual is not None and now - root.running_since > max(usual * _HUNG_FACTOR, _HUNG_AFTER)
        return "hung" if has_hung else "running"
    return "not_started" if root.type == "pipeline" else "not_written"


def explain(path: Sequence[Condition], now: datetime) -> str:
    """Say what is wrong with the root of a path, in whole sentences."""
    root = path[0]
    return f"{_lead_in(path)}{' '.join(_sentences(root, 'It' if len(path) == 1 else root.name, now))}"


def explain_anomaly(path: Sequence[Condition]) -> str:
    root, anomaly = path[0], path[0].anomaly
    assert anomaly is not None
    what = "had an unusual volume" if anomaly.kind == "volume" else "changed its schema"
    return f"{root.name} {what} at {format_time(anomaly.at)}: {anomaly.detail}"


def _lead_in(path: Sequence[Condition]) -> str:
    if len(path) == 1:
        return ""
    between = [one.name for one in path[1:-1]]
    if len(between) > _MOST_NAMED:
        between[_MOST_NAMED // 2 : -_MOST_NAMED // 2] = ["…"]
    return f"It waits for {path[0].name}" + (f", through {' → '.join(between)}. " if between else ". ")


def _sentences(root: Condition, who: str, now: datetime) -> list[str]:
    if root.silent_since:
        return [f"{who} has reported nothing since {format_time(root.silent_since)}."]
    sentences = []
    if root.presence == "missing":
        sentences.append(f"{who} is gone from its orchestrator: look for an import error or a deleted file.")
    elif root.presence == "paused":
        sentences.append(f"{who} is paused.")
    if root.failed_runs and root.latest:
        sentences.append(_failure(root.latest, who))
    if root.running_since:
        usual = f", and usually takes {format_duration(root.usual_duration)}" if root.usual_duration else ""
        sentences.append(f"{who} has been running since {format_time(root.running_since)}{usual}.")
    return sentences or [_idleness(root, who)]


def _failure(latest: LatestRun, who: str) -> str:
    when = format_time(latest.ended_at)
    if latest.native_status == CANCELLED:
        return f"{who} was cancelled at {when}."
    verb = f"failed at {when}" if latest.status == "FAILURE" else f"ended at {when} with a failed node"
    return f"{who} {verb}: {latest.error_summary}"


def _idleness(root: Condition, who: str) -> str:
    if root.type != "pipeline":
        since = f"since {format_time(root.refreshed_at)}" if root.refreshed_at else "yet"
        return f"{who} has not been written {since}."
    if root.latest is None and root.refreshed_at is None:
        return f"{who} has never run."
    last_at = root.latest.ended_at if root.latest else root.refreshed_at
    assert last_at is not None
    return f"{who} has not started since its run that ended at {format_time(last_at)}."
