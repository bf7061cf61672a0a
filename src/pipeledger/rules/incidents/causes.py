"""What each subject waits for: the first thing upstream that failed, hung, stopped or never started.

One pass labels the whole graph. The likeliest roots go first, and each claims all that it holds back.
"""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from pipeledger.model.times import EARLIEST
from pipeledger.rules.incidents.conditions import Condition, builds_asset, fault_of
from pipeledger.rules.incidents.model import DATASET, LOCATION, PIPELINE, QUEUE
from pipeledger.rules.slas.forecast import HORIZON

_MOST_NAMED = 6
_NO_TIME = timedelta()


class Wait(NamedTuple):
    """How a subject is reached from its root cause."""

    root: str
    #: None for the root itself.
    parent: str | None
    #: The subjects between the two, with None in place of the middle of a long path.
    through: tuple[str | None, ...]
    #: The usual duration of all of them.
    work: timedelta
    #: Something on the way has newer data to run on, so it may well run in time.
    has_new_input: bool = False


class Causes:
    def __init__(
        self,
        conditions: Mapping[str, Condition],
        upstream: Mapping[str, Collection[str]],
        now: datetime,
        asset_jobs: Collection[str] = (),
    ) -> None:
        """`asset_jobs` are the pipelines whose failure is that of some of their assets, and no others'."""
        self._conditions = conditions
        self._now = now
        self._asset_jobs = asset_jobs
        #: The datasets whose writer has failed since their last write.
        self._unwritten = {
            key
            for key, one in conditions.items()
            for writer in (upstream.get(key, ()) if one.type == DATASET else ())
            if writer in conditions and conditions[writer].failed_runs and conditions[writer].type == PIPELINE
            if self._has_failed_for(writer, key)
        }
        self._held: dict[str, list[str]] = {}
        for below in sorted(conditions):
            for above in upstream.get(below, ()):
                if above in conditions and self._may_hold_back(above, below):
                    self._held.setdefault(above, []).append(below)
        self.waits: dict[str, Wait] = {}
        for root in self._likeliest_first():
            if root not in self.waits:
                self._claim(root)

    def path_to(self, key: str) -> list[str]:
        """Return the keys from the root cause down to this one."""
        path = [key]
        while parent := self.waits[path[-1]].parent:
            path.append(parent)
        return path[::-1]

    def is_blocked(self, key: str) -> bool:
        """Tell whether something that it needs has failed, and is not expected to run again in time."""
        wait, own = self.waits[key], self._conditions[key]
        root = self._conditions[wait.root]
        if not root.failed_runs or wait.has_new_input or (wait.root == key and not self._is_unmade(own)):
            return False
        if own.due_at is None or len(root.failed_runs) > 1:
            return True
        if root.interval is None:
            # What was never refreshed is due only by its SLA's own age, and a first failure says little of that yet.
            return own.refreshed_at is not None or root.refreshed_at is not None or own.due_at - self._now <= HORIZON
        return max(root.failed_runs[-1][0] + root.interval, self._now) + wait.work > own.due_at

    def _claim(self, root: str) -> None:
        waits, conditions = self.waits, self._conditions
        waits[root] = Wait(root, None, (), conditions[root].usual_duration or _NO_TIME)
        frontier = [root]
        for above in frontier:
            wait = waits[above]
            through = () if above == root else _extended(wait.through, above)
            for below in self._held.get(above, ()):
                if below not in waits and self._passes_on(wait, above, below):
                    work = wait.work + (conditions[below].usual_duration or _NO_TIME)
                    has_new_input = wait.has_new_input or (above in self._unwritten and self._is_newer(above, below))
                    waits[below] = Wait(root, above, through, work, has_new_input)
                    frontier.append(below)

    def _passes_on(self, wait: Wait, above: str, below: str) -> bool:
        # The walk goes through an idle upstream, which is itself the cause only if it was expected to refresh.
        if wait.parent is None:
            return self._is_suspect(above, below)
        # An asset waits for its own inputs and obstacles, not for those of the other assets in its job.
        parent, conditions = self._conditions[wait.parent], self._conditions
        return not ((parent.type == DATASET or parent.hold) and builds_asset(conditions[above], conditions[below]))

    def _likeliest_first(self) -> list[str]:
        suspected = (below for above, held in self._held.items() for below in held if self._is_suspect(above, below))
        waiting = self._reached_from(suspected)

        def rank(key: str) -> tuple[object, ...]:
            one = self._conditions[key]
            broken = not one.silent_since, not one.is_grave, not one.failed_runs, one.broken_since or EARLIEST
            stopped = not one.is_stopped, not one.hold, one.type != LOCATION, one.type != QUEUE
            is_overdue = bool(one.due_at and one.due_at < self._now)
            return *broken, *stopped, key in waiting, fault_of(one, self._now) != "hung", not is_overdue, key

        def is_candidate(key: str) -> bool:
            one = self._conditions[key]
            return key not in waiting or one.is_stopped or one.broken_since is not None

        # What is left after the candidates lies in a cycle, or below one.
        return [*sorted(filter(is_candidate, self._conditions), key=rank), *self._upstream_first(waiting)]

    def _reached_from(self, keys: Iterable[str]) -> set[str]:
        found = frontier = set(keys)
        while frontier := {below for key in frontier for below in self._held.get(key, ())} - found:
            found |= frontier
        return found

    def _upstream_first(self, keys: Collection[str]) -> list[str]:
        """Order keys by reverse postorder, which puts each cycle before everything below it."""
        seen, finished = set(), []
        for start in sorted(keys, key=lambda key: (self._conditions[key].refreshed_at or EARLIEST, key)):
            if start in seen:
                continue
            seen.add(start)
            stack = [(start, iter(self._held.get(start, ())))]
            while stack:
                if below := next((key for key in stack[-1][1] if key not in seen), None):
                    seen.add(below)
                    stack.append((below, iter(self._held.get(below, ()))))
                else:
                    finished.append(stack.pop()[0])
        return finished[::-1]

    def _may_hold_back(self, above: str, below: str) -> bool:
        upper, lower = self._conditions[above], self._conditions[below]
        lower_at = lower.refreshed_at or EARLIEST
        if upper.hold:
            # What is running needs no trigger.
            return upper.type in (QUEUE, LOCATION) or lower.running_since is None
        if upper.failed_runs and not upper.is_stopped:
            return self._has_failed_for(above, below)
        if upper.silent_since or upper.is_stopped or lower.refreshed_at is None:
            return True
        # A run ends after the writes that it made, so a writer is compared by its start.
        is_writer = (upper.type, lower.type) == (PIPELINE, DATASET)
        upper_at = upper.latest.started_at if is_writer and upper.latest else upper.refreshed_at
        if (upper_at or EARLIEST) <= lower_at:
            return True
        if is_writer and upper.running_since is not None:
            # A Dagster job that has since run without this asset is as likely to be busy with another.
            return not builds_asset(upper, lower) or fault_of(upper, self._now) == "hung"
        # Newer data is no use to a reader that is skipped while its writer is failed.
        return above in self._unwritten and lower.running_since is None

    def _is_newer(self, above: str, below: str) -> bool:
        lower_at = self._conditions[below].refreshed_at
        return lower_at is not None and (self._conditions[above].refreshed_at or EARLIEST) > lower_at

    def _has_failed_for(self, above: str, below: str) -> bool:
        upper, lower = self._conditions[above], self._conditions[below]
        is_spared = below in upper.spared or (above in self._asset_jobs and builds_asset(upper, lower))
        return not is_spared and (lower.refreshed_at or EARLIEST) < upper.failed_runs[-1][0]

    def _is_suspect(self, above: str, below: str) -> bool:
        upper, lower = self._conditions[above], self._conditions[below]
        is_overdue = upper.due_at and upper.due_at < self._now
        if upper.hold or upper.broken_since or upper.running_since or upper.is_stopped or is_overdue:
            return True
        # The gaps between the runs of a Dagster job say nothing of when one of its assets is next built.
        paced = lower if builds_asset(upper, lower) else upper
        if paced.refreshed_at and paced.interval:
            return paced.refreshed_at + paced.interval <= self._now
        if lower.refreshed_at is None:
            # A stream runs for ever and never succeeds, and nobody may report the topic that it reads.
            return upper.refreshed_at is None and not (lower.running_since and upper.type == DATASET)
        return upper.type == PIPELINE

    @staticmethod
    def _is_unmade(own: Condition) -> bool:
        """Tell whether a dataset's last attempt failed. A pipeline's own failure says all that a warning would."""
        return own.type == DATASET and (own.refreshed_at or EARLIEST) < own.failed_runs[-1][0]


def _extended(through: tuple[str | None, ...], key: str) -> tuple[str | None, ...]:
    longer, half = (*through, key), _MOST_NAMED // 2
    return longer if len(longer) <= _MOST_NAMED else (*longer[:half], None, *longer[-half:])
