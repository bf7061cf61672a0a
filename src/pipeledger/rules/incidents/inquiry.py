"""Answers "why?" for any subject, with or without an alert. It is well only if nothing at or above it is wrong."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from pipeledger.model.formatting import as_sentence
from pipeledger.model.times import EARLIEST
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.conditions import BROKEN, fault_of
from pipeledger.rules.incidents.diagnosis import Cause, Diagnosis
from pipeledger.rules.incidents.model import Finding
from pipeledger.rules.slas.freshness import MET

# With no SLA, a subject is late after this many of its usual intervals.
_OVERDUE_INTERVALS = 1.5


@dataclass(frozen=True)
class Answer:
    cause: Cause
    #: The keys from the root cause down to the subject.
    path: Sequence[str]


class Inquiry:
    def __init__(
        self, diagnosis: Diagnosis, states: Mapping[str, str], lingering: Iterable[Finding], now: datetime
    ) -> None:
        """`states` are those of the SLAs. `lingering` are the anomalies in latest writes, however old."""
        self._diagnosis, self._states, self._now = diagnosis, states, now
        self._faults: dict[str, list[Finding]] = {}
        self._of_runs: dict[str | None, list[Finding]] = {}
        for fault in sorted((*diagnosis.faults, *lingering), key=_gravity):
            self._faults.setdefault(fault.alert.subject_key, []).append(fault)
            self._of_runs.setdefault(fault.pipeline_key, []).append(fault)
        overruns = (fault for fault in diagnosis.faults if fault.alert.kind == model.RUN_TOO_LONG)
        self._slow_assets = {asset.key: fault for fault in overruns for asset in fault.alert.held}

    def answer(self, key: str, *, by_pace: bool = True) -> Answer | None:
        """`by_pace` takes a subject with no SLA for late if it has fallen behind its own pace."""
        own = self._faults.get(key, [])
        is_due = self._states.get(key, MET) != MET
        gap = next((fault for fault in own if fault.gap), None)
        found = self._answer(key, own, is_due=is_due, is_behind=by_pace and self._is_overdue(key))
        if gap is None or found is None or gap.alert.message in found.cause.text:
            return found
        return replace(found, cause=replace(found.cause, text=f"{as_sentence(found.cause.text)} {gap.alert.message}"))

    def of_own(self, key: str, kinds: Collection[str]) -> Answer | None:
        """Explain the gravest of a subject's own faults of these kinds, whatever else is wrong."""
        return next((self._of_fault(one) for one in self._faults.get(key, ()) if one.alert.kind in kinds), None)

    def of_lateness(self, key: str) -> Answer:
        return Answer(self._diagnosis.of_lateness(key), self._diagnosis.path_to(key))

    def ways_down(self, key: str) -> dict[str, str]:
        """Return a subject and all that it depends on, nearest first, each with the next step down to it."""
        below, order = {key: key}, [key]
        for lower in order:
            for above in sorted(self._diagnosis.upstream.get(lower, ())):
                if above not in below and self._diagnosis.depends_on(lower, above):
                    below[above] = lower
                    order.append(above)
        return below

    def _answer(self, key: str, own: Sequence[Finding], *, is_due: bool, is_behind: bool) -> Answer | None:
        # That comes before a failure of its own, since no rerun would get past it.
        if self._diagnosis.obstacles and self._is_obstructed(key, has_fault=bool(own)):
            return self.of_lateness(key)
        if not is_due and own and own[0].alert.kind in (model.RUN_FAILURE, model.CHECK_FAILED, model.PARTITION_MISSING):
            return self._of_fault(own[0])
        if not own and key in self._slow_assets:
            found = self._of_fault(self._slow_assets[key])
            return replace(found, path=[*found.path, key])
        of_assets = [fault for fault in self._of_runs.get(key, ()) if fault.alert.rules_out_recovery]
        if is_due or (not of_assets and (is_behind or self._diagnosis.of_lateness(key).is_broken)):
            return self.of_lateness(key)
        if own:
            return self._of_fault(own[0])
        if of_assets:
            found = self._of_fault(of_assets[0])
            return replace(found, path=[*(step for step in found.path if step != key), key])
        return self._above(key)

    def _above(self, key: str) -> Answer | None:
        """Return the gravest thing upstream that is wrong, though it holds nothing back yet."""
        order = list(below := self.ways_down(key))
        if faults := [self._faults[above][0] for above in order if above in self._faults]:
            found = self._of_fault(min(faults, key=_gravity))
        elif late := next((above for above in order[1:] if self._is_wrong(above)), None):
            found, name = self.of_lateness(late), self._diagnosis.conditions[late].name
            found = replace(found, cause=replace(found.cause, text=f"Upstream, {name} is held up. {found.cause.text}"))
        else:
            return None
        path = list(found.path)
        while path[-1] != key:
            path.append(below[path[-1]])
        return replace(found, path=path)

    def _of_fault(self, fault: Finding) -> Answer:
        return Answer(self._diagnosis.of_fault(fault), self._diagnosis.cascade_to(fault))

    def _is_obstructed(self, key: str, *, has_fault: bool) -> bool:
        root = self._diagnosis.conditions[self._diagnosis.causes.waits[key].root]
        return root.is_grave or (root.hold is not None and not has_fault and key not in self._of_runs)

    def _is_wrong(self, key: str) -> bool:
        condition = self._diagnosis.conditions[key]
        # The failure of a Dagster job is that of some of its assets, which speak for themselves.
        is_broken = fault_of(condition, self._now) in BROKEN and not (condition.failed_runs and key in self._of_runs)
        return is_broken or self._states.get(key, MET) != MET

    def _is_overdue(self, key: str) -> bool:
        own = self._diagnosis.conditions[key]
        if own.due_at or not (own.interval and own.refreshed_at):
            return False
        return self._now > own.refreshed_at + _OVERDUE_INTERVALS * own.interval


def _gravity(fault: Finding) -> tuple[object, ...]:
    alert = fault.alert
    is_blocking = alert.rules_out_recovery or alert.kind in (model.SOURCE_SILENT, model.LOAD_ERROR)
    return (
        not is_blocking,
        bool(alert.is_warning),
        bool(fault.gap),
        alert.began_at or EARLIEST,
        alert.kind,
        alert.partition or "",
    )
