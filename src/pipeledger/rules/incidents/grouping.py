"""Group: puts each finding into the incident of its root cause, and opens, fixes and closes the incidents."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from pipeledger.model.times import EARLIEST
from pipeledger.rules.incidents import flapping, model
from pipeledger.rules.incidents.cascades import STALE_AFTER
from pipeledger.rules.incidents.conditions import BROKEN, Condition, fault_of
from pipeledger.rules.incidents.diagnosis import Cause, Diagnosis
from pipeledger.rules.incidents.endings import end
from pipeledger.rules.incidents.gaps import continuing, has_relapsed
from pipeledger.rules.incidents.model import SUPERSEDED, Alert, AlertKey, Finding, Incident
from pipeledger.rules.incidents.progress import advance

_BLOCKING = (model.RUN_FAILURE, model.SOURCE_SILENT, model.LOAD_ERROR, model.QUEUE_STUCK)
_STORED_FROM = Alert._fields.index("alert_id")


@dataclass(frozen=True)
class Board:
    """The incidents that are open or recent, and their alerts, by id."""

    alerts: Mapping[str, Alert]
    incidents: Mapping[str, Incident]
    last_number: int = 0

    def of_open_incidents(self) -> list[Alert]:
        return [alert for alert in self.alerts.values() if not self.incidents[alert.incident_id].closed_at]


def group(
    board: Board,
    findings: Sequence[Finding],
    diagnosis: Diagnosis,
    blocked: Mapping[str, Finding],
    now: datetime,
    new_id: Callable[[], str],
) -> Board:
    """Return the board with an open alert for each finding that is not quiet. `board` has the endings already."""
    grouping = _Grouping(board, diagnosis, now, new_id)
    grouping.set_holes_apart(findings)
    grouping.place_faults([one for one in findings if one.alert.kind not in model.LATENESS], blocked)
    grouping.place_lateness([one for one in findings if one.alert.kind in model.LATENESS])
    return grouping.board()


def replaced_failures(open_alerts: Iterable[Alert], findings: Collection[Finding]) -> dict[str, Alert]:
    """Return, by subject, the failures that turned out to be those of its assets or of its periods."""
    own = {one.alert.key for one in findings}
    runs = {(key, run) for one in findings for key in _coarser_subjects(one) for run in (one.run_id, None)}
    return {
        alert.subject_key: alert
        for alert in open_alerts
        if alert.kind == model.RUN_FAILURE and not alert.partitions_json
        if alert.key not in own and (alert.subject_key, alert.evidence) in runs
    }


class _Grouping:
    def __init__(self, board: Board, diagnosis: Diagnosis, now: datetime, new_id: Callable[[], str]) -> None:
        self._diagnosis, self._now, self._new_id = diagnosis, now, new_id
        self._alerts, self._incidents = dict(board.alerts), dict(board.incidents)
        self._number = board.last_number
        self._open = {alert.key: alert for alert in board.alerts.values() if alert.outcome is None}
        self._earlier: dict[AlertKey, list[Alert]] = defaultdict(list)
        for alert in board.alerts.values():
            if alert.outcome not in (None, SUPERSEDED):
                self._earlier[alert.key].append(alert)
        with_roots = {
            one.incident_id for one in board.alerts.values() if one.is_root and one.kind not in model.LATENESS
        }
        #: The incident that something with each trait joins.
        self._by_trait: dict[Hashable, str] = {
            (one.cause_key, _family(one.cause_kind)): one.incident_id
            for one in sorted(board.incidents.values(), key=lambda one: one.number)
            if not (one.closed_at or one.fixed_at or one.incident_id in with_roots)
        }
        for key, obstacle in diagnosis.obstacles.items():
            if obstacle.alert.outage_key and (home := self._by_trait.get((key, _family(obstacle.alert.kind)))):
                self._by_trait[obstacle.alert.outage_key] = home
        self._homes: dict[Finding, str] = {}
        #: An incident is made with its first alert, so a quiet root that nothing joins has none.
        self._unmade: dict[str, Incident] = {}
        self._root_alerts: dict[str, str] = {}
        self._broken: set[str] = set()
        self._new: list[str] = []
        #: The gaps that are news although their subject has an alert, and the incident of each that is late now.
        self._relapsed: set[Finding] = set()
        self._late_homes: dict[str, str] = {}

    def set_holes_apart(self, findings: Iterable[Finding]) -> None:
        """Let nothing new join an incident of which only old holes are left, since those may stay for weeks."""
        holes = set()
        for one in findings:
            if one.gap and (stored := self._open.get(one.alert.key)):
                if has_relapsed(one.gap, stored, STALE_AFTER):
                    self._relapsed.add(one)
                is_old = not one.gap.is_current and self._now - (stored.happened_at or self._now) > STALE_AFTER
                if is_old or one in self._relapsed:
                    holes.add(stored.alert_id)
        if holes:
            stale = {self._alerts[alert_id].incident_id for alert_id in holes}
            stale -= {one.incident_id for one in self._open.values() if one.alert_id not in holes}
            self._by_trait = {trait: home for trait, home in self._by_trait.items() if home not in stale}

    def place_faults(self, faults: Sequence[Finding], blocked: Mapping[str, Finding]) -> None:
        faults = sorted(faults, key=lambda fault: (fault.alert.began_at or self._now, fault.alert.subject))
        replaced = replaced_failures(self._open.values(), faults)
        self._keep_in_place(faults)
        at_risk: dict[Finding, list[Condition]] = defaultdict(list)
        for key, failure in blocked.items():
            at_risk[self._diagnosis.first_fault(failure)].append(self._diagnosis.conditions[key])
        for fault in faults:
            old = next(filter(None, map(replaced.get, _coarser_subjects(fault))), None)
            if old and fault.alert.key not in self._open:
                self._homes[fault] = old.incident_id
            elif fault.alert.key not in self._open and self._is_quiet(fault):
                continue
            self._put(_endangering(self._with_root(fault), at_risk.get(fault, ())), self._home_of(fault), old)
        by_period = {fault.alert.subject_key for fault in faults if fault.alert.partitions_json}
        for key, old in replaced.items():
            text = f"Its {'periods' if key in by_period else 'assets'} now have alerts of their own."
            self._alerts[old.alert_id] = end(old, SUPERSEDED, text, self._now)

    def place_lateness(self, findings: Iterable[Finding]) -> None:
        diagnosis = self._diagnosis
        causes = {
            one: diagnosis.of_gap(one) if one.gap else diagnosis.of_lateness(one.alert.subject_key) for one in findings
        }
        previous = {one: None if one in self._relapsed else self._predecessor(one.alert) for one in causes}
        origins = {one: diagnosis.gap_causes.origin_of(one)[0] for one in causes if one.gap}
        waiting_for: dict[str, str] = {}

        def order(one: Finding) -> tuple[object, ...]:
            # What is already placed goes first, then each root, so that the others can join them.
            is_below = causes[one].key != one.alert.subject_key, origins.get(one, one) is not one
            return previous[one] is None, *is_below, one.alert.due_at, one.alert.subject

        for finding in sorted(causes, key=order):
            alert, cause, before = finding.alert, causes[finding], previous[finding]
            if finding.is_quiet and (alert.key not in self._open or finding in self._relapsed):
                continue
            if before and (finding.is_quiet or not self._must_move(before, cause)):
                home = before.incident_id
                self._let_others_join(cause, home)
            elif not (home := self._home_of_its_kin(alert, origins.get(finding), cause)):
                home = self._home_of_lateness(alert, cause, waiting_for)
            if finding.gap:
                if origins[finding].gap:
                    self._homes.setdefault(origins[finding], home)
                alert = continuing(alert, before) if before and before.incident_id == home else alert
            if not finding.gap or finding.gap.is_current:
                self._late_homes.setdefault(alert.subject_key, home)
            if cause.key not in waiting_for and self._is_part_of(cause.key, alert, home):
                waiting_for[cause.key] = home
            explained = alert._replace(
                message=f"{alert.message} {cause.text}".rstrip(),
                cause=cause.text or None,
                url=cause.url,
                cause_key=cause.key,
                cause_subject=cause.name,
            )
            self._put(explained, home, before)
            if alert.kind == model.SLA_BREACH:
                self._end_warnings(alert)

    def board(self) -> Board:
        for alert_id in self._new:
            alert = self._alerts[alert_id]
            root = self._root_alerts.get(alert.incident_id)
            if root and root != alert_id and not (alert.is_root and alert.kind not in model.LATENESS):
                self._alerts[alert_id] = alert._replace(cause_alert_id=root)
        self._continue_gaps()
        members: dict[str, list[Alert]] = defaultdict(list)
        for alert in self._alerts.values():
            members[alert.incident_id].append(alert)
        conditions = self._diagnosis.conditions
        incidents = {
            key: advance(one, members[key], conditions.get(one.cause_key), self._now)
            for key, one in self._incidents.items()
        }
        return Board(self._alerts, incidents, self._number)

    def _continue_gaps(self) -> None:
        """Let a new failure continue the missing partitions of its incident that have now been tried."""
        new = [self._alerts[alert_id] for alert_id in self._new]
        failures = {one.incident_id: one for one in new if one.kind == model.RUN_FAILURE and not one.replaces_id}
        for one in list(self._alerts.values()) if failures else ():
            is_tried = one.kind == model.PARTITION_MISSING and one.outcome == SUPERSEDED and one.key not in self._open
            if is_tried and one.resolved_at == self._now and (failure := failures.pop(one.incident_id, None)):
                self._alerts[failure.alert_id] = failure._replace(replaces_id=one.alert_id)

    def _keep_in_place(self, faults: Sequence[Finding]) -> None:
        """Decide which open faults stay in their incident, and let others join those that are roots."""
        stored = {fault: self._open[fault.alert.key] for fault in faults if fault.alert.key in self._open}
        outages: dict[tuple[str, str | None], set[str]] = defaultdict(set)
        for fault, alert in stored.items():
            if alert.is_root and alert.outage_key and alert.outage_key == fault.alert.outage_key:
                outages[alert.incident_id, alert.outage_key].add(alert.subject_key)
        for fault, alert in stored.items():
            parent = self._diagnosis.cascades.parents.get(fault, (None,))[0]
            if alert.kind == model.LOAD_ERROR:
                stays = not self._has_new_error(fault.alert, alert)
            elif alert.evidence in (None, fault.alert.evidence):
                # Its cause may be reported after it.
                is_news = parent and not (parent.alert.outcome or parent.alert.key in self._open or parent.is_quiet)
                stays = not (alert.is_root and is_news)
            else:
                others = outages[alert.incident_id, alert.outage_key]
                stays = parent is None and alert.is_root and (not others or alert.outage_key == fault.alert.outage_key)
            if stays:
                self._homes[fault] = alert.incident_id
                # A root that nobody has rerun for long must not swallow what is news.
                is_recent = self._now - (fault.alert.happened_at or self._now) <= STALE_AFTER
                if alert.is_root and parent is None and is_recent and alert.kind != model.VOLUME_ANOMALY:
                    self._by_trait |= dict.fromkeys(_traits(fault), alert.incident_id)

    def _has_new_error(self, alert: Alert, stored: Alert) -> bool:
        """Tell whether a file's error has changed its type, for the first time lately. It may differ at each load."""
        if alert.error_type == stored.error_type:
            return False
        moved = (one for one in self._alerts.values() if one.key == alert.key and one.outcome == SUPERSEDED)
        return all(self._now - (one.resolved_at or EARLIEST) > STALE_AFTER for one in moved)

    def _home_of(self, fault: Finding) -> str:
        chain = [fault]
        while chain[-1] not in self._homes and (link := self._diagnosis.cascades.parents.get(chain[-1])):
            chain.append(link[0])
        top = chain[-1]
        home = self._homes.get(top) or top.alert.incident_id or self._home_of_root(top, fault.alert)
        self._homes |= dict.fromkeys(chain, home)
        return home

    def _home_of_root(self, root: Finding, first: Alert) -> str:
        """Return a root's incident. `first` is the alert that asks, since a root may have none."""
        alert, traits, stored = root.alert, _traits(root), self._open.get(root.alert.key)
        homes = [self._flapping_home(alert), *map(self._by_trait.get, reversed(traits))]
        if stored:  # It is leaving, and only its outage or its step can keep it.
            by_subject = self._by_trait.get(traits[0])
            homes = [None if by_subject == stored.incident_id else by_subject, *map(self._by_trait.get, traits[1:])]
        elif alert.kind == model.RUN_TOO_LONG:  # A breach may have been first to show that it hangs.
            late = self._incidents.get(self._by_trait.get((alert.subject_key, _family(None)), ""))
            homes.append(late.incident_id if late and late.cause_kind is None else None)
        cause = alert.subject_key, alert.subject, alert.kind
        home = next(filter(None, homes), None) or self._reserve(first, *cause, is_fixed=alert.outcome is not None)
        self._by_trait[traits[0]] = home
        for trait in traits:
            self._by_trait.setdefault(trait, home)
        return home

    def _with_root(self, fault: Finding) -> Alert:
        alert, stored = fault.alert, self._open.get(fault.alert.key)
        root = self._diagnosis.cascades.root_of(fault).alert
        is_unchanged = stored and stored.evidence in (None, alert.evidence)
        if stored and is_unchanged and self._home_of(fault) == stored.incident_id:
            root = stored
        return alert._replace(
            cause_key=root.cause_key if root.alert_id else root.subject_key,
            cause_subject=root.cause_subject if root.alert_id else root.subject,
        )

    def _predecessor(self, alert: Alert) -> Alert | None:
        """Return the open alert that a late subject already has."""
        kinds = (alert.kind, model.SLA_AT_RISK) if alert.kind == model.SLA_BREACH else (alert.kind,)
        return next(filter(None, (self._open.get(AlertKey(kind, alert.subject_key)) for kind in kinds)), None)

    def _must_move(self, alert: Alert, cause: Cause) -> bool:
        """Tell whether a late subject now has a cause of another incident. Waiting for a rerun is none."""
        incident = self._incidents[alert.incident_id]
        if not cause.is_broken:
            return False
        # A fault with no alert, such as one that was closed by hand, has no incident to draw it to.
        if (unalerted := self._unalerted(cause)) and (unalerted.alert.happened_at or self._now) <= (
            alert.opened_at or EARLIEST
        ):
            return False
        # A run that waited in the queue only looks hung. A sensor that fails on and off has had one fault.
        if (incident.cause_kind, cause.fault) == (model.QUEUE_STUCK, "hung"):
            return False
        if (incident.cause_kind, incident.cause_key) == (model.TRIGGER_STOPPED, cause.key):
            return False
        if cause.finding and cause.finding.alert.subject_key == alert.subject_key:
            return True
        return not (alert.incident_id in self._broken or self._is_still_stalled(incident))

    def _unalerted(self, cause: Cause) -> Finding | None:
        fault = cause.finding
        if fault is None or not fault.is_quiet or fault.is_waiting or fault.hold:
            return None
        root = self._diagnosis.first_fault(fault).alert
        return None if root.incident_id or {fault.alert.key, root.key} & self._placed else fault

    def _let_others_join(self, cause: Cause, incident_id: str) -> None:
        """Where a late subject's cause has no alert, what else is late for it belongs in the same incident."""
        if (fault := self._unalerted(cause)) and self._incidents[incident_id].cause_key == cause.key:
            for trait in _traits(self._diagnosis.first_fault(fault)):
                self._by_trait.setdefault(trait, incident_id)

    @cached_property
    def _placed(self) -> set[AlertKey]:
        """The keys of the open alerts, once the faults are placed."""
        return {one.key for one in self._alerts.values() if one.outcome is None}

    def _is_part_of(self, cause_key: str, late: Alert, incident_id: str) -> bool:
        """Tell whether an incident accounts for what one of its late subjects waits for. It may have other inputs."""
        incident = self._incidents.get(incident_id) or self._unmade[incident_id]
        return (
            cause_key in (late.subject_key, incident.cause_key)
            or (incident_id, cause_key) in self._members
            or self._held_back.get(cause_key) == incident_id
        )

    @cached_property
    def _members(self) -> set[tuple[str, str]]:
        return {(one.incident_id, one.subject_key) for one in self._alerts.values()}

    def _is_still_stalled(self, incident: Incident) -> bool:
        """Tell whether an incident's cause is still broken without an alert of its own, as a hung run is."""
        own = None if incident.fixed_at else self._diagnosis.conditions.get(incident.cause_key)
        if own is None or fault_of(own, self._now) not in BROKEN:
            return False
        failure = self._diagnosis.failure_of(incident.cause_key)
        return failure is None or self._home_of(failure) == incident.incident_id

    def _home_of_its_kin(self, alert: Alert, origin: Finding | None, cause: Cause) -> str:
        """Return the incident of the same missing partitions, or of the subject's own other lateness, or else ""."""
        if cause.is_broken and (cause.finding or alert.key in self._open):
            return ""
        of_origin = self._homes.get(origin) if origin else None
        if origin and origin.gap and not origin.gap.is_current:
            return of_origin or ""
        has_gap = origin is not None or AlertKey(model.PARTITION_MISSING, alert.subject_key) in self._gap_keys
        return of_origin or (self._late_homes.get(alert.subject_key, "") if has_gap else "")

    @cached_property
    def _gap_keys(self) -> set[AlertKey]:
        return {fault.alert.key for fault in self._diagnosis.faults if fault.gap}

    def _home_of_lateness(self, alert: Alert, cause: Cause, waiting_for: Mapping[str, str]) -> str:
        if cause.finding:
            rerun = None if cause.is_broken else self._held_back.get(alert.subject_key)
            return rerun or self._home_of(cause.finding)
        trait = cause.key, _family(None)
        homes = [self._by_trait.get(trait), self._flapping_home(alert)]
        if not cause.is_broken:
            homes += [waiting_for.get(cause.key), self._held_back.get(alert.subject_key)]
        if home := next(filter(None, homes), None):
            return home
        self._by_trait[trait] = self._reserve(alert, cause.key, cause.name, None, is_fixed=cause.is_mended)
        return self._by_trait[trait]

    @cached_property
    def _held_back(self) -> dict[str, str]:
        """The subjects that have not refreshed since an open incident's cause broke above them, by key."""
        conditions = self._diagnosis.conditions
        faults = [one for one in self._alerts.values() if one.kind in _BLOCKING and one.outcome == model.RECOVERED]
        held = {one.subject_key: {key for _, _, key in one.held} & conditions.keys() for one in faults}
        mended = [(one.began_at or self._now, one.subject_key, one.incident_id) for one in faults]
        for one in self._incidents.values():
            cause = conditions.get(one.cause_key)
            if one.cause_kind is None and cause and cause.refreshed_at != one.cause_refreshed_at:
                mended.append((one.opened_at, one.cause_key, one.incident_id))
        found: dict[str, str] = {}
        seen: set[str] = set()
        for since, key, incident_id in sorted(mended, reverse=True):
            frontier = [] if self._incidents[incident_id].closed_at else [key]
            for above in frontier:
                for below in {*self._diagnosis.below(above), *held.get(above, ())} - seen:
                    seen.add(below)
                    frontier.append(below)
                    if (conditions[below].refreshed_at or EARLIEST) < since:
                        found[below] = incident_id
        return found

    def _end_warnings(self, breach: Alert) -> None:
        if warning := self._open.get(AlertKey(model.SLA_AT_RISK, breach.subject_key)):
            text = f"{breach.subject} has gone on to miss its SLA."
            self._alerts[warning.alert_id] = end(warning, SUPERSEDED, text, self._now)

    def _flapping_home(self, alert: Alert) -> str | None:
        unsettled = (one for one in self._earlier.get(alert.key, ()) if not one.has_settled(self._now))
        return next((one.incident_id for one in unsettled), None)

    def _is_quiet(self, fault: Finding) -> bool:
        """A run whose alert has ended opens no other, even for a ticker whose clock has not reached the fix."""
        evidence, earlier = fault.alert.evidence, self._earlier.get(fault.alert.key, ())
        same = (one for one in earlier if (one.evidence, one.node_name) == (evidence, fault.alert.node_name))
        is_over = any(one.outcome != model.RETIRED for one in same)
        return fault.is_quiet or (evidence is not None and is_over)

    def _reserve(self, alert: Alert, cause_key: str, name: str, kind: str | None, *, is_fixed: bool) -> str:
        incident_id, cause = self._new_id(), self._diagnosis.conditions.get(cause_key)
        refreshed_at = cause.refreshed_at if cause else None
        about = alert.project, alert.environment, cause_key, name, kind
        self._unmade[incident_id] = Incident(
            incident_id, 0, *about, "info", self._now, refreshed_at, self._now if is_fixed else None
        )
        return incident_id

    def _put(self, alert: Alert, incident_id: str, continued: Alert | None) -> None:
        """Update the open alert of a finding, or open one. One that changes its incident gets a new id."""
        if incident := self._unmade.pop(incident_id, None):
            self._number += 1
            self._incidents[incident_id] = replace(incident, number=self._number)
        stored = self._open.get(alert.key)
        if stored and stored.incident_id == incident_id:
            placed = Alert(*alert[:_STORED_FROM], *stored[_STORED_FROM:])  # type: ignore[arg-type]
        else:
            if stored:
                text = f"It continues in incident {self._incidents[incident_id].number}."
                self._alerts[stored.alert_id] = end(stored, SUPERSEDED, text, self._now)
            is_continued = continued and continued is not stored and continued.incident_id == incident_id
            placed = alert._replace(
                # An anomaly's first alert has its id, so that a write that is judged again alerts once.
                alert_id=(alert.kind == model.VOLUME_ANOMALY and not stored and alert.evidence) or self._new_id(),
                incident_id=incident_id,
                opened_at=self._now,
                replaces_id=continued.alert_id if continued and is_continued else None,
                settle_seconds=self._settling_seconds(alert),
            )
            self._new.append(placed.alert_id)
        self._alerts[placed.alert_id] = placed
        if placed.is_root and placed.kind != model.SLA_AT_RISK:
            self._root_alerts.setdefault(incident_id, placed.alert_id)
            if placed.kind in (*_BLOCKING, model.RUN_TOO_LONG):
                self._broken.add(incident_id)

    def _settling_seconds(self, alert: Alert) -> int | None:
        if alert.kind in (model.VOLUME_ANOMALY, model.SLA_UNKNOWN, model.AUDIT_GAP):
            return None
        times = (one.opened_at or EARLIEST for one in self._earlier.get(alert.key, ()))
        wait = flapping.settling_time([at for at in times if self._now - flapping.WINDOW < at <= self._now], self._now)
        return int(wait.total_seconds()) if wait else None


def _endangering(alert: Alert, subjects: Collection[Condition]) -> Alert:
    if not subjects:
        return alert
    due_times = {one.name: one.due_at.isoformat() for one in subjects if one.due_at}
    return alert._replace(
        affected_json=json.dumps(sorted(one.name for one in subjects)), at_risk_json=json.dumps(due_times)
    )


def _family(kind: str | None) -> str:
    """A subject that is late, hung or stopped and then fails has had one fault."""
    return model.RUN_FAILURE if kind in (None, model.SOURCE_SILENT) else str(kind)


def _traits(root: Finding) -> list[Hashable]:
    """Return what a root has in common with the other roots of its incident: its subject, its step or its outage."""
    alert = root.alert
    traits: list[Hashable] = [(alert.subject_key, _family(alert.kind))]
    if _is_asset_failure(root):
        traits.append((root.run_id, root.node_name))
    return [*traits, alert.outage_key] if alert.outage_key else traits


def _is_asset_failure(fault: Finding) -> bool:
    return fault.alert.kind == model.RUN_FAILURE and fault.alert.subject_type == model.DATASET


def _coarser_subjects(fault: Finding) -> list[str]:
    """Return the subjects whose failure as a whole this one may be a part of."""
    is_of_period = fault.alert.kind == model.RUN_FAILURE and fault.alert.partitions_json
    of_pipeline = [fault.pipeline_key] if fault.pipeline_key and _is_asset_failure(fault) else []
    return [*of_pipeline, *([fault.alert.subject_key] if is_of_period else ())]
