"""Links a failure or an anomaly to the one that its run read: an input that was failed or anomalous at its start.

A fault of the orchestrator is the cause of the runs that it loses or delays.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import lru_cache

from pipeledger.model.times import EARLIEST
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.conditions import Condition
from pipeledger.rules.incidents.gap_causes import overlap
from pipeledger.rules.incidents.model import Alert, AlertKey, Finding

#: An older fault no longer explains a new one by likeness alone.
STALE_AFTER = timedelta(hours=12)
# Airflow notices a dead worker's tasks only when their heartbeats have been missing for five minutes.
_LOST_WITHIN = timedelta(minutes=15)
_CONTAGIOUS = (model.RUN_FAILURE, model.CHECK_FAILED, model.VOLUME_ANOMALY, model.SCHEMA_CHANGE)


class Cascades:
    def __init__(
        self,
        faults: Sequence[Finding],
        ended: Sequence[Finding],
        conditions: Mapping[str, Condition],
        upstream: Mapping[str, Collection[str]],
        open_alerts: Mapping[AlertKey, Alert],
    ) -> None:
        """`ended` are the faults of open incidents that have been fixed. A run may have started before that."""
        self._conditions, self._upstream, self._open = conditions, upstream, open_alerts
        self._by_subject: dict[str, list[Finding]] = {}
        self._checks_by_run: dict[str | None, list[Finding]] = {}
        for fault in sorted((*faults, *ended), key=_age):
            if fault.alert.kind in _CONTAGIOUS and not fault.alert.is_warning:
                self._by_subject.setdefault(fault.alert.subject_key, []).append(fault)
                if fault.alert.kind == model.CHECK_FAILED and fault.run_id:
                    self._checks_by_run.setdefault(fault.run_id, []).append(fault)
        self._obstacles = [fault for fault in faults if fault.alert.kind in (model.LOAD_ERROR, model.QUEUE_STUCK)]
        #: The fault that each one came from, and the dataset that carried it, if that is neither's subject.
        self.parents: dict[Finding, tuple[Finding, str | None]] = {}
        self._roots: dict[Finding, Finding] = {}
        # Newest first, so that a cycle is broken at its oldest fault.
        for fault in sorted(faults, key=_age, reverse=True):
            if fault.alert.kind in (*_CONTAGIOUS, model.RUN_TOO_LONG):
                self._link(fault)

    def root_of(self, fault: Finding) -> Finding:
        chain = []
        while above := self._roots.get(fault):
            chain.append(fault)
            fault = above
        self._roots |= dict.fromkeys(chain, fault)
        return fault

    def _link(self, fault: Finding) -> None:
        stored = self._open.get(fault.alert.key)
        candidates = [
            link
            for link in self._candidates(fault)
            if self.root_of(link[0]) is not fault
            and not self._has_lived_with(link[0], fault)
            # What was closed by hand is the last explanation, and none for an outage.
            and not (link[0].is_dismissed and fault.alert.outage_key)
            # What was already wrong for a reason of its own is not explained by something later.
            and not (stored and stored.is_root and _age(link[0]) > _age(fault))
        ]
        if candidates:
            home = stored and stored.incident_id
            link = min(
                candidates, key=lambda link: (self._incident_of(link[0]) != home, link[0].is_dismissed, _age(link[0]))
            )
            self.parents[fault], self._roots[fault] = link, link[0]

    def _has_lived_with(self, other: Finding, fault: Finding) -> bool:
        """Tell whether a failed subject has succeeded since a long-standing fault began, which is then not to blame."""
        own, since = self._conditions.get(fault.alert.subject_key), other.alert.began_at or EARLIEST
        has_succeeded = (
            fault.alert.kind == model.RUN_FAILURE and own is not None and (own.refreshed_at or EARLIEST) > since
        )
        return has_succeeded and _start_of(fault) - since > STALE_AFTER

    def _candidates(self, fault: Finding) -> Iterator[tuple[Finding, str | None]]:
        alert = fault.alert
        yield from ((obstacle, None) for obstacle in self._obstacles if _comes_from(fault, obstacle))
        if alert.kind == model.RUN_TOO_LONG:
            return
        if alert.kind == model.RUN_FAILURE:
            for check in self._checks_by_run.get(fault.run_id, ()):
                if alert.subject_type == model.PIPELINE or check.alert.key[1:] == alert.key[1:]:
                    yield check, None
        for key in self._inputs(fault):
            yield from ((other, None) for other in self._by_subject.get(key, ()) if _was_wrong_for(other, fault))
            dataset = self._conditions.get(key)
            if dataset is None or dataset.type != model.DATASET:
                continue
            for writer in self._upstream.get(key, ()):
                for other in self._by_subject.get(writer, ()):
                    is_writer = other.alert.subject_type == model.PIPELINE and not self._was_spared(writer, key)
                    if is_writer and _was_wrong_for(other, fault) and not _was_written(dataset, other, fault):
                        yield other, key

    def _was_spared(self, writer: str, dataset: str) -> bool:
        return writer in self._conditions and dataset in self._conditions[writer].spared

    def _inputs(self, fault: Finding) -> set[str]:
        key = fault.alert.subject_key
        inputs = set(self._upstream.get(key, ()))
        if fault.alert.subject_type == model.DATASET:
            inputs = {one for one in inputs if one in self._conditions and self._conditions[one].type == model.DATASET}
            if key in self._conditions and not self._conditions[key].is_asset_based:
                inputs.update(self._upstream.get(fault.pipeline_key or "", ()))
        return inputs - {key}

    def _incident_of(self, fault: Finding) -> str:
        return (fault.alert if fault.alert.outcome else self._open.get(fault.alert.key, fault.alert)).incident_id


def _age(fault: Finding) -> tuple[datetime, str, str, str, str]:
    alert = fault.alert
    return alert.began_at or EARLIEST, alert.kind, alert.subject, alert.partition or "", alert.check_name or ""


def _start_of(fault: Finding) -> datetime:
    return fault.started_at or fault.alert.happened_at or EARLIEST


def _comes_from(fault: Finding, obstacle: Finding) -> bool:
    alert, hold, since = fault.alert, obstacle.hold, obstacle.alert.began_at or EARLIEST
    if hold is None or (alert.began_at or EARLIEST) < since:
        return False
    is_held = alert.subject_key in hold.keys
    if alert.kind == model.RUN_TOO_LONG:
        return is_held and hold.fault == "queued" and alert.node_name is None
    if alert.kind != model.RUN_FAILURE:
        return False
    if hold.fault == "load_error":
        return is_held and (fault.is_lost or _start_of(fault) >= since)
    # A task that was running when its worker died waits in no queue.
    is_near = (alert.project, alert.environment) == (obstacle.alert.project, obstacle.alert.environment)
    is_near &= (alert.began_at or since) - since <= _LOST_WITHIN
    return hold.has_stopped and fault.is_lost and (is_held or is_near)


def _was_wrong_for(other: Finding, fault: Finding) -> bool:
    """Tell whether `other` was wrong when the run of `fault` started, or earlier in that run."""
    above, below = other.alert, fault.alert
    read_at = below.happened_at if fault.run_id and other.run_id == fault.run_id else _start_of(fault)
    if above.began_at is None or read_at is None or above.began_at > read_at:
        return False
    is_over = above.outcome is not None and (above.fixed_at or EARLIEST) <= read_at
    if above.partitions_json or below.partitions_json:  # The key of a declared period is not spelled as others are.
        return not is_over and not (other.period and fault.period and not overlap(other.period, fault.period))
    return not is_over and _overlap(above.partition, below.partition)


def _was_written(dataset: Condition, writer: Finding, reader: Finding) -> bool:
    """Tell whether the dataset was written in its writer's failed run, or since, and before it was read."""
    at = dataset.refreshed_at
    return at is not None and writer.started_at is not None and writer.started_at < at <= _start_of(reader)


def _overlap(one: str | None, other: str | None) -> bool:
    """Tell whether one partition holds the other: a day its hours, or a date its regions."""
    if one is None or other is None:
        return True
    first, second = _parts(one), _parts(other)
    return first <= second or second <= first


@lru_cache(maxsize=10_000)
def _parts(partition: str) -> frozenset[str]:
    """Split a partition into its dimensions. One that starts with a date also counts as that date."""
    dimensions = partition.split("|")
    return frozenset([*dimensions, *(part[:10] for part in dimensions if part[4:5] == part[7:8] == "-")])
