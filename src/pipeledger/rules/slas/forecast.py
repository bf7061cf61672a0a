"""Forecasts a pipeline's next success from its own runs and those of its upstreams."""

from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import dropwhile, pairwise
from operator import not_
from statistics import median

from pipeledger.model.times import EARLIEST

#: No work is forecast to take longer, so what is due later is not looked at.
HORIZON = timedelta(hours=12)
#: With fewer successful runs than this, there is no forecast.
FEWEST_RUNS = 5
# What is overdue tends to stay so: each minute of delay so far predicts this much more.
_FURTHER_DELAY = 0.5
_USUALLY = 0.8
_ZERO = timedelta()


@dataclass(frozen=True)
class PastRun:
    started_at: datetime
    ended_at: datetime
    #: When each node succeeded. Needed only while the pipeline is running, or where a node is forecast.
    node_ends: Mapping[str, datetime] = field(default_factory=dict)
    #: The keys of the datasets that it wrote. Needed only where one of those is forecast.
    outputs: Collection[str] = ()


@dataclass(frozen=True)
class PipelineHistory:
    """One pipeline's recent runs, and the run in flight."""

    #: Its recent successes, oldest first, without partial reruns.
    runs: Sequence[PastRun]
    refreshed_at: datetime | None
    running_since: datetime | None = None
    #: When each node of the run in flight succeeded.
    node_ends: Mapping[str, datetime] = field(default_factory=dict)
    upstream: Collection[str] = ()

    def foretells(self, dataset: str, refreshed_at: datetime | None) -> bool:
        """Tell whether its runs say when a dataset refreshes. Runs of one Dagster job can build different assets."""
        wrote = list(dropwhile(not_, (dataset in run.outputs for run in self.runs)))
        is_current = refreshed_at is None or self.runs[-1].started_at <= refreshed_at
        return is_current and sum(wrote) >= _USUALLY * len(wrote)


class Forecaster:
    def __init__(self, histories: Mapping[str, PipelineHistory], now: datetime) -> None:
        self._histories = histories
        self._now = now
        self._finishes: dict[tuple[str, datetime], datetime | None] = {}
        self._work: dict[str, timedelta] = {}
        self._intervals = {key: _interval(history) for key, history in histories.items()}

    def finish(self, key: str, due_at: datetime) -> datetime | None:
        """Return the expected finish, or None with too little history. `due_at` decides which upstreams count."""
        # Upstreams first, with a stack of our own: a chain can be deeper than Python's.
        stack = [(key, False)]
        while stack:
            current, has_inputs = stack.pop()
            history = self._histories.get(current)
            if has_inputs and history:
                self._finishes[current, due_at] = self._finish(current, history, due_at)
            elif (current, due_at) not in self._finishes:
                self._finishes[current, due_at] = None  # ends a cycle
                if history and len(history.runs) >= FEWEST_RUNS:
                    stack += [(current, True), *((above, False) for above in self._awaited(history, due_at))]
        return self._finishes[key, due_at]

    def node_finish(self, key: str, node: str, due_at: datetime) -> datetime | None:
        """Return a node's expected finish: that of its run, less the time that usually follows the node."""
        if (finish := self.finish(key, due_at)) is None:
            return None
        tails = [run.ended_at - run.node_ends[node] for run in self._histories[key].runs if node in run.node_ends]
        return max(self._now, finish - _median(tails)) if len(tails) >= FEWEST_RUNS else None

    def _awaited(self, history: PipelineHistory, due_at: datetime) -> list[str]:
        return [key for key in history.upstream if self._is_awaited(key, history, due_at)]

    def _finish(self, key: str, history: PipelineHistory, due_at: datetime) -> datetime:
        if key not in self._work:
            spans = [run.ended_at - self._ready_at(history, run.started_at, run.ended_at) for run in history.runs]
            self._work[key] = _median(spans)
        work, awaited = self._work[key], [self._finishes[above, due_at] for above in self._awaited(history, due_at)]
        # Once a node has succeeded, the run is past any wait for its upstreams.
        if not history.node_ends and (inputs_at := max(filter(None, awaited), default=None)):
            return inputs_at + work
        if history.running_since is None:
            could_start_at = self._ready_at(history, self._usual_start(history) or self._now, self._now)
            return self._now + (self._now - could_start_at) * _FURTHER_DELAY + work
        since, left = self._ready_at(history, history.running_since, self._now), work
        for node, ended_at in history.node_ends.items():
            tails = [run.ended_at - run.node_ends[node] for run in history.runs if node in run.node_ends]
            if len(tails) >= FEWEST_RUNS and (tail := _median(tails)) <= left:
                since, left = ended_at, tail
        overrun = self._now - (since + left)
        return max(since + left, self._now + overrun * _FURTHER_DELAY, self._now + self._rest(history, since, left))

    def _rest(self, history: PipelineHistory, since: datetime, left: timedelta) -> timedelta:
        """Return the usual work after the node that is running now, with that node's own overrun."""
        ahead = [
            _median(tails)
            for node in history.runs[-1].node_ends.keys() - history.node_ends.keys()
            if len(tails := [run.ended_at - run.node_ends[node] for run in history.runs if node in run.node_ends])
            >= FEWEST_RUNS
        ]
        after = max((tail for tail in ahead if tail <= left), default=_ZERO)
        return after + max(_ZERO, self._now - (since + left - after)) * _FURTHER_DELAY

    def _is_awaited(self, key: str, downstream: PipelineHistory, due_at: datetime) -> bool:
        """Tell whether an upstream has no new data yet, and is running or usually starts before `due_at`."""
        upstream = self._histories.get(key)
        if upstream is None or (upstream.refreshed_at or EARLIEST) > (downstream.refreshed_at or EARLIEST):
            return False
        interval = self._intervals[key]
        return upstream.running_since is not None or (
            interval is not None and upstream.runs[-1].started_at + interval < due_at
        )

    def _ready_at(self, history: PipelineHistory, started_at: datetime, until: datetime) -> datetime:
        """Return when a run could begin its own work: its start, or the last upstream success up to `until`."""
        ready_at = started_at
        for upstream in filter(None, map(self._histories.get, history.upstream)):
            ends = sorted({*(run.ended_at for run in upstream.runs), upstream.refreshed_at or EARLIEST})
            if index := bisect_right(ends, until):
                ready_at = max(ready_at, ends[index - 1])
        return ready_at

    def _usual_start(self, history: PipelineHistory) -> datetime | None:
        """Return when the next run would usually have started, if that is past."""
        if (interval := _interval(history)) is None:
            return None
        last = history.runs[-1].started_at
        drifts = [(run.started_at - last + interval / 2) % interval - interval / 2 for run in history.runs[-7:]]
        usual = last + _median(drifts)
        periods = (self._now - usual) // interval
        return usual + periods * interval if periods >= 1 else None


def _interval(history: PipelineHistory) -> timedelta | None:
    gaps = [later.started_at - earlier.started_at for earlier, later in pairwise(history.runs)]
    return _median(gaps) or None if gaps else None


def _median(durations: Sequence[timedelta]) -> timedelta:
    return timedelta(seconds=median(duration.total_seconds() for duration in durations))
