"""The one answer about a cause, which alerts, `why`, `status` and the pages all give."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from pipeledger.model.formatting import as_sentence
from pipeledger.model.times import EARLIEST
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.cascades import Cascades
from pipeledger.rules.incidents.causes import Causes
from pipeledger.rules.incidents.conditions import BROKEN, Condition, Fault, LatestRun, builds_asset, describe, fault_of
from pipeledger.rules.incidents.gap_causes import GapCauses
from pipeledger.rules.incidents.mending import Mishap, awaiting_rerun, late_input, mishap_of
from pipeledger.rules.incidents.model import Alert, AlertSubject, Finding, new_alert

FAULT_KINDS: dict[str, Fault] = {
    model.RUN_FAILURE: "failed",
    model.SOURCE_SILENT: "silent",
    model.CHECK_FAILED: "check",
    model.VOLUME_ANOMALY: "volume",
    model.SCHEMA_CHANGE: "schema",
    model.RUN_TOO_LONG: "hung",
    model.LOAD_ERROR: "load_error",
    model.QUEUE_STUCK: "queued",
}
_MOST_NAMED = 6


@dataclass(frozen=True, slots=True)
class Cause:
    key: str
    name: str
    fault: Fault
    text: str
    url: str | None
    #: The fault that the subject has or waits for, which may itself come from the root's.
    finding: Finding | None
    #: Somebody has to fix it: it is not merely slow or idle.
    is_broken: bool
    #: The root is well again, and only a rerun is missing.
    is_mended: bool = False


class Diagnosis:
    def __init__(
        self,
        faults: Sequence[Finding],
        stored: Iterable[Alert],
        conditions: Mapping[str, Condition],
        upstream: Mapping[str, Collection[str]],
        now: datetime,
    ) -> None:
        """`stored` are the alerts of the open incidents. `conditions` has the subjects and all their ancestors."""
        self.faults, self.upstream, self._now = faults, upstream, now
        alerts = [alert for alert in stored if alert.kind in FAULT_KINDS]
        self._open = {alert.key: alert for alert in alerts if alert.outcome is None}
        self._ended = [Finding(alert) for alert in alerts if alert.outcome == model.RECOVERED]
        self._failures: dict[str, list[Finding]] = {}
        self._asset_jobs: dict[str, Finding] = {}
        for fault in sorted(faults, key=lambda fault: (fault.alert.began_at or EARLIEST, fault.alert.subject)):
            if fault.alert.kind in (model.RUN_FAILURE, model.SOURCE_SILENT) and not _is_passed(fault, conditions):
                self._failures.setdefault(fault.alert.subject_key, []).append(fault)
                if fault.pipeline_key:
                    self._asset_jobs.setdefault(fault.pipeline_key, fault)
        self.conditions = dict(conditions)
        for key, failures in self._failures.items():
            self._asset_jobs.pop(key, None)
            if key in conditions:
                self.conditions[key] = _failed(conditions[key], failures)
        #: The faults of the orchestrator, by their own keys.
        self.obstacles = {fault.alert.subject_key: fault for fault in faults if fault.hold}
        self._overruns = {fault.alert.subject_key: fault for fault in faults if fault.alert.kind == model.RUN_TOO_LONG}
        self._add_platform()
        self._mishaps = {key: found for key, one in self.conditions.items() if (found := mishap_of(key, one))}
        self._late_inputs: dict[str, tuple[Mishap, list[str]] | None] = {}
        ended = [*self._ended, *self._unalerted_failures()]
        self.cascades = Cascades(faults, ended, self.conditions, upstream, self._open)

    @cached_property
    def causes(self) -> Causes:
        return Causes(self.conditions, self.upstream, self._now, self._asset_jobs)

    def of_lateness(self, key: str) -> Cause:
        """Return why a subject is, or would be, late."""
        wait = self.causes.waits[key]
        root = self.conditions[wait.root]
        fault, finding = fault_of(root, self._now), self._finding_of(wait.root)
        text = self._describe_wait(key)
        if finding and root.hold:
            # A queue that is only slow so far needs nobody yet.
            is_broken = root.is_grave or fault != "queued"
            return Cause(wait.root, root.name, fault, text, finding.alert.url, finding, is_broken)
        late = self._late_input(wait.root)
        if mishap := late[0] if late else self._mishap_behind(wait.root):
            name, who = self.conditions[mishap.key].name, "it" if wait.root == key else root.name
            text = (
                f"{as_sentence(text)} Before that, {name} {mishap.words}. That is over, and {who} has yet to be rerun."
            )
            return Cause(mishap.key, name, fault, text, root.url, None, is_broken=False, is_mended=True)
        first = finding and self.first_fault(finding)
        if first is None or first.alert.subject_key == wait.root:
            return Cause(wait.root, root.name, fault, text, root.url, finding, fault in BROKEN)
        return self._from_fault(first, f"{as_sentence(text)} {_before_that(first)}", finding)

    def of_fault(self, fault: Finding) -> Cause:
        """Return the cause of anything but an SLA's lateness."""
        if fault.gap:
            cause = self.of_gap(fault)
            return replace(cause, text=f"{fault.alert.message} {cause.text}".rstrip())
        first = self.first_fault(fault)
        is_own = first.alert.key[1:] == fault.alert.key[1:]
        own = fault.hold.text if fault.hold else fault.alert.message
        text = own if is_own else f"{as_sentence(own)} {_before_that(first)}"
        return self._from_fault(first, text, fault)

    def of_gap(self, finding: Finding) -> Cause:
        """Return why partitions are missing. Its text is empty if nothing on record says."""
        origin, path = self.gap_causes.origin_of(finding)
        alert, names = origin.alert, [self.conditions[key].name for key in path[1:-1]]
        through = f", through {' → '.join(names[:_MOST_NAMED])}{' → …' * (len(names) > _MOST_NAMED)}" if names else ""
        text = f"It waits for {alert.subject}{through}. " if len(path) > 1 else ""
        text += "" if origin is finding else as_sentence(alert.message)
        if origin.gap is None:
            first = self.first_fault(origin)
            return self._from_fault(first, text if first is origin else f"{text} {_before_that(first)}", origin)
        if late := self._stoppage_behind(origin):
            return replace(late, text=f"{text} {late.text}".lstrip())
        return Cause(alert.subject_key, alert.subject, "partitions", text, None, None, is_broken=False)

    @cached_property
    def gap_causes(self) -> GapCauses:
        def above(key: str) -> list[str]:
            return [one for one in self.upstream.get(key, ()) if self.depends_on(key, one)]

        return GapCauses(self.faults, above, self.below)

    def failure_of(self, key: str) -> Finding | None:
        """Return the failure that keeps a subject from refreshing."""
        if failures := self._failures.get(key):
            return _last(failures)
        return self._asset_jobs.get(key) if self.conditions[key].failed_runs else None

    def depends_on(self, below: str, above: str) -> bool:
        """Tell whether an edge can carry a fault. An asset does not depend on all that its job reads."""
        upper, lower = self.conditions.get(above), self.conditions[below]
        return upper is not None and (above in self._failures or not builds_asset(upper, lower))

    def first_fault(self, fault: Finding) -> Finding:
        """Return the first fault of a cascade, which may have been fixed."""
        return self.cascades.root_of(fault)

    def path_to(self, key: str) -> list[str]:
        """Return the keys from the cause of a subject's lateness down to it."""
        path = self.causes.path_to(key)[::-1]
        if (finding := self._finding_of(path[-1])) is not None:
            path += self.cascade_to(finding)[::-1]
        elif found := self._late_input(path[-1]):
            path += found[1][::-1]
        elif mishap := self._mishap_behind(path[-1]):
            while path[-1] != mishap.key:
                path.append(self._awaiting_rerun[path[-1]][1])
        return list(dict.fromkeys(reversed(path)))

    def cascade_to(self, fault: Finding) -> list[str]:
        """Return the keys from the first fault of a cascade down to this one."""
        if fault.gap:
            origin, below = self.gap_causes.origin_of(fault)
            if origin.gap is None:
                return list(dict.fromkeys([*self.cascade_to(origin), *below]))
            return list(dict.fromkeys([*(self.path_to(below[0]) if self._stoppage_behind(origin) else ()), *below]))
        path = [fault.alert.subject_key]
        while link := self.cascades.parents.get(fault):
            fault = link[0]
            path += filter(None, (link[1], fault.alert.subject_key))
        return list(dict.fromkeys(reversed(path)))

    def blocked(self, keys: Iterable[str]) -> dict[str, Finding]:
        """Return those of these subjects that an alerted failure will make late, each with that failure."""
        found = {}
        for key in keys:
            failure = self.failure_of(self.causes.waits[key].root) if self.causes.is_blocked(key) else None
            if failure and (not failure.is_quiet or failure.alert.key in self._open):
                found[key] = failure
        return found

    def below(self, key: str) -> Sequence[str]:
        return self._downstream.get(key, ())

    def _stoppage_behind(self, finding: Finding) -> Cause | None:
        """Return what a subject with missing partitions waits for, unless later ones have come regardless."""
        gap, key = finding.gap, finding.alert.subject_key
        if gap is None or not gap.is_current:
            return None
        late, has_stopped = (
            self.of_lateness(key),
            (self.conditions[key].refreshed_at or EARLIEST) < gap.missing[-1][0].end,
        )
        # The failure of one period holds back no other, unless nothing has run since.
        is_of_period = late.finding is not None and late.finding.alert.partition is not None
        return late if has_stopped or (late.is_broken and not is_of_period) else None

    def _add_platform(self) -> None:
        """Make each obstacle a subject, upstream of what it holds back, and mark what is past its time limit."""
        if self.obstacles:
            self.upstream = upstream = dict(self.upstream)
        for key, fault in self.obstacles.items():
            assert fault.hold is not None
            for held in fault.hold.keys & self.conditions.keys():
                upstream[held] = {key, *upstream.get(held, ())}
            about = fault.alert.subject_type, fault.alert.subject
            self.conditions[key] = Condition(*about, hold=fault.hold, is_grave=not fault.is_quiet)
        for key in self._overruns.keys() & self.conditions.keys():
            alert, since = self._overruns[key].alert, self._overruns[key].started_at
            overrun = {"running_since": since, "running_url": alert.url, "overrun": alert.message}
            self.conditions[key] = replace(self.conditions[key], **overrun)  # type: ignore[arg-type]

    def _finding_of(self, root: str) -> Finding | None:
        overrun = self._overruns.get(root) if fault_of(self.conditions[root], self._now) == "hung" else None
        return self.failure_of(root) or self.obstacles.get(root) or overrun

    def _describe_wait(self, key: str) -> str:
        wait = self.causes.waits[key]
        root, names = self.conditions[wait.root], [self.conditions[one].name if one else "…" for one in wait.through]
        if wait.root == key or (root.hold and not names):
            return describe(root, root.name if root.partition else "It")
        first = self.conditions[str(wait.through[0])] if root.hold else root
        between = " → ".join(names[1:] if root.hold else names)
        what = f"the {first.type} {first.name}" if first.name == self.conditions[key].name else first.name
        parts = self.conditions[key].late_parts
        who = f"For {parts}, it" if parts else "It"
        return f"{who} waits for {what}{f', through {between}' if between else ''}. {describe(root, root.name)}"

    @cached_property
    def _downstream(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for below in sorted(self.conditions):
            for above in self.upstream.get(below, ()):
                if self.depends_on(below, above):
                    found.setdefault(above, []).append(below)
        return found

    @cached_property
    def _awaiting_rerun(self) -> dict[str, tuple[Mishap, str]]:
        return awaiting_rerun(self._mishaps.values(), self.conditions, self.below)

    def _mishap_behind(self, root: str) -> Mishap | None:
        """Return the mended fault that an idle subject has not been rerun since."""
        one, found = self.conditions[root], self._awaiting_rerun.get(root)
        is_idle = fault_of(one, self._now) not in BROKEN
        return found[0] if found and is_idle and (one.refreshed_at or EARLIEST) < found[0].at else None

    def _late_input(self, root: str) -> tuple[Mishap, list[str]] | None:
        """Return the input that came too late for an idle subject, where no failure or hang on record explains it."""

        def above(key: str) -> list[str]:
            return [one for one in self.upstream.get(key, ()) if self.depends_on(key, one)]

        if root not in self._late_inputs:
            is_unexplained = fault_of(self.conditions[root], self._now) not in BROKEN and not self._mishap_behind(root)
            self._late_inputs[root] = late_input(root, self.conditions, above) if is_unexplained else None
        return self._late_inputs[root]

    def _unalerted_failures(self) -> Iterator[Finding]:
        """Yield the failures that were fixed before any tick saw them. A run may have read their output meanwhile."""
        alerted = {fault.alert.subject_key for fault in self._ended}
        for key, mishap in self._mishaps.items():
            one = self.conditions[key]
            if key not in alerted and one.type == model.PIPELINE and mishap.at == one.last_failed_at:
                subject = AlertSubject(key, one.type, one.name, "", "")
                alert = new_alert(subject, model.RUN_FAILURE, f"{one.name} {mishap.words}.")
                yield Finding(alert._replace(began_at=mishap.at, fixed_at=one.refreshed_at, outcome=model.RECOVERED))

    @staticmethod
    def _from_fault(first: Finding, text: str, finding: Finding | None) -> Cause:
        alert, fault = first.alert, first.hold.fault if first.hold else FAULT_KINDS[first.alert.kind]
        return Cause(alert.subject_key, alert.subject, fault, text, alert.url, finding, is_broken=True)


def _before_that(first: Finding) -> str:
    if first.hold:
        return first.hold.text
    text = first.alert.message
    if first.alert.outcome is None:
        return f"Before that, {text}"
    return f"Before that, {as_sentence(text)} That has been fixed, so a rerun may be enough."


def _is_passed(failure: Finding, conditions: Mapping[str, Condition]) -> bool:
    """Tell whether later periods have refreshed the subject of a failed one, which then makes nothing late."""
    alert, own = failure.alert, conditions.get(failure.alert.subject_key)
    return bool(alert.partitions_json and own and (own.refreshed_at or EARLIEST) > (alert.happened_at or EARLIEST))


def _last(failures: Iterable[Finding]) -> Finding:
    return max(failures, key=lambda fault: fault.alert.happened_at or EARLIEST)


def _failed(condition: Condition, failures: Sequence[Finding]) -> Condition:
    """Return a condition with its open failures, which a success of another period or partition does not hide."""
    last, began_at = _last(failures), failures[0].alert.began_at
    alert = last.alert
    if alert.happened_at is None or began_at is None:
        return replace(condition, silent_since=began_at)
    times = last.started_at or alert.happened_at, alert.happened_at
    runs = (times,) if began_at == alert.happened_at else ((began_at, began_at), times)
    latest = LatestRun("FAILURE", "failed", *times, 1, alert.cause, alert.url)
    return replace(condition, latest=latest, failed_runs=runs, partition=alert.partition)
