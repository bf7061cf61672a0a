"""Reads one snapshot, and runs the detect and group steps on it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from uuid import uuid4

from sqlalchemy.engine import Connection

from pipeledger.config.settings import Settings
from pipeledger.monitoring.causes.diagnosis import Surroundings
from pipeledger.monitoring.causes.gaps import load_aftermaths
from pipeledger.monitoring.causes.overruns import run_progress
from pipeledger.monitoring.causes.platform import Platform
from pipeledger.monitoring.incidents.downstream import with_downstream
from pipeledger.monitoring.incidents.early_warning import Forecast, due_for_forecast, forecast, is_held_by_failure
from pipeledger.monitoring.slas.status import judge_again
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.detection import detect_lateness
from pipeledger.rules.incidents.dismissals import Dismissal, quieted, spent
from pipeledger.rules.incidents.endings import Aftermath, end, end_alerts
from pipeledger.rules.incidents.facts import Lateness
from pipeledger.rules.incidents.gaps import gap_ending
from pipeledger.rules.incidents.grouping import Board, group, replaced_failures
from pipeledger.rules.incidents.model import Alert, AlertKey, AlertSubject, Finding, Wrong
from pipeledger.rules.incidents.obstacles import obstacle_ending
from pipeledger.rules.incidents.overruns import overrun_ending
from pipeledger.rules.slas.freshness import AT_RISK, BREACHED, MET, UNKNOWN, horizon_of, note_on, state_by_clock
from pipeledger.store import heartbeats
from pipeledger.store.database import Work
from pipeledger.store.incidents.actions import load_dismissals
from pipeledger.store.incidents.board import unadopted_keys
from pipeledger.store.incidents.period_failures import period_fixes
from pipeledger.store.incidents.recoveries import last_well_at
from pipeledger.store.slas.verdicts import Evaluation, StoredVerdict, forecast_updates, load_verdicts, unmet_verdicts

_SLA_KINDS = {BREACHED: model.SLA_BREACH, AT_RISK: model.SLA_AT_RISK, UNKNOWN: model.SLA_UNKNOWN}


@dataclass(frozen=True)
class Occasion:
    now: datetime
    #: The SLAs that this tick has judged from the facts. None between ticks, when only faults open alerts.
    judged: Mapping[str, Evaluation] | None
    #: Events from an outage may still be on their way, so nothing is newly called late or silent.
    is_waiting: bool

    @property
    def holds_lateness(self) -> bool:
        return self.is_waiting or self.judged is None


@dataclass(frozen=True)
class Assessment:
    board: Board
    wrong: Wrong
    verdicts: Mapping[str, StoredVerdict]
    verdict_updates: Sequence[Work]
    #: The dismissals whose fault has ended or happened again.
    spent: Sequence[Dismissal]


def assess(
    connection: Connection, settings: Settings, board: Board, faults: Sequence[Finding], occasion: Occasion
) -> Assessment:
    now, around = occasion.now, Surroundings(connection, occasion.now)
    dismissals = load_dismissals(connection)
    undismissed, faults = faults, quieted(faults, dismissals, now)
    open_alerts = {alert.key: alert for alert in board.alerts.values() if alert.outcome is None}
    verdicts, judged, updates = _checked_verdicts(connection, open_alerts, occasion)
    board = _with(board, _ended_faults(connection, settings, around, open_alerts, faults, now))

    failed = {one.alert.subject_key for one in faults if one.alert.kind == model.RUN_FAILURE}
    failed |= {one.pipeline_key for one in faults if one.alert.kind == model.RUN_FAILURE and one.pipeline_key}
    below = around.load(around.graph.descendants(failed) | failed) if failed else {}
    exposed = {key: subject for key, subject in below.items() if subject.sla_json}
    soon = {} if occasion.judged is None else due_for_forecast(connection, now)
    causes = {one.cause_key for one in board.incidents.values() if not (one.closed_at or one.fixed_at)}
    of_faults = {key for one in faults if not one.hold for key in (one.alert.subject_key, one.pipeline_key) if key}
    late = {key for key, verdict in verdicts.items() if verdict.state != UNKNOWN}
    diagnosis = around.diagnose(of_faults.union(exposed, late, causes), faults, board.of_open_incidents())
    blocked = diagnosis.blocked(exposed)
    if occasion.judged is not None:
        met = load_verdicts(connection, {key: exposed[key] for key in blocked if key not in verdicts})
        forecasts = _forecasts(connection, around, {**met, **verdicts}, soon, blocked, now)
        verdicts |= {after.key: after for _, after in forecasts}
        updates += forecast_updates(forecasts)
        if unseen := {after.key for _, after in forecasts if after.state == AT_RISK} - diagnosis.conditions.keys():
            diagnosis = around.diagnose(unseen.union(diagnosis.conditions), faults, board.of_open_incidents())

    slas = {key: _lateness(verdict, judged.get(key)) for key, verdict in verdicts.items() if verdict.state != MET}
    subjects = around.load(slas)
    lateness = detect_lateness((slas[key] for key in subjects), subjects, hold=occasion.holds_lateness)
    lateness = quieted(lateness, dismissals, now)
    board = _with(board, _ended_lateness(connection, around, open_alerts, lateness, verdicts, now))
    findings = [*faults, *lateness]
    if taken := unadopted_keys(connection):
        findings = [replace(one, is_quiet=True) if one.alert.key in taken else one for one in findings]
    grouped = group(board, findings, diagnosis, blocked, now, lambda: str(uuid4()))
    opened = [alert for key, alert in grouped.alerts.items() if key not in board.alerts]
    grouped = _with(grouped, with_downstream(connection, opened))
    wrong: dict[str, bool] = {}
    # Partitions that somebody has given up on would rule out every recovery for weeks.
    for one in (one for one in findings if one.alert.rules_out_recovery and not (one.gap and one.is_dismissed)):
        wrong[one.alert.subject_key] = (
            wrong.get(one.alert.subject_key) or not one.is_waiting or one.alert.key in open_alerts
        )
    unjudged = {key for key, sla in slas.items() if sla.state == UNKNOWN}
    unjudged |= {key.subject_key for key in dismissals if key.kind == model.AUDIT_GAP and not settings.file.is_audited}
    over = spent(dismissals.values(), [*undismissed, *lateness], unjudged, now)
    return Assessment(grouped, wrong, verdicts, updates, list(over))


def _checked_verdicts(
    connection: Connection, open_alerts: Collection[AlertKey], occasion: Occasion
) -> tuple[dict[str, StoredVerdict], Mapping[str, Evaluation], list[Work]]:
    """Return the unmet verdicts. No alert opens on a derived row alone, so the new ones are judged from the facts."""
    now, verdicts = occasion.now, unmet_verdicts(connection, occasion.now)
    for key, verdict in verdicts.items():
        if (state := state_by_clock(verdict.state, verdict.due_at, now)) != verdict.state:
            verdicts[key] = replace(verdict, state=state)
    if occasion.judged is None or occasion.is_waiting:
        return verdicts, occasion.judged or {}, []
    new = {key for key, verdict in verdicts.items() if AlertKey(_SLA_KINDS[verdict.state], key) not in open_alerts}
    judged, updates = judge_again(connection, new - occasion.judged.keys(), now)
    for key, one in judged.items():
        state, due_at = one.verdict.state, one.verdict.due_at
        node = one.due_node or (one.subject.sla.node if one.subject.sla else None)
        verdicts[key] = replace(
            verdicts[key],
            state=state,
            due_at=due_at,
            last_success_at=one.refreshed_at,
            sla_node=node,
            late_parts=one.late_parts,
        )
    return verdicts, {**occasion.judged, **judged}, updates


def _forecasts(
    connection: Connection,
    around: Surroundings,
    verdicts: Mapping[str, StoredVerdict],
    soon: Mapping[str, StoredVerdict],
    blocked: Collection[str],
    now: datetime,
) -> list[Forecast]:
    """Forecast the SLAs whose turn it is, and those that a failure has just blocked or freed."""
    candidates = {key: verdicts.get(key, verdict) for key, verdict in soon.items()}
    candidates |= {key: one for key, one in verdicts.items() if (key in blocked) != is_held_by_failure(one)}
    return forecast(
        connection, around, {key: one for key, one in candidates.items() if one.state in (MET, AT_RISK)}, blocked, now
    )


def _ended_faults(
    connection: Connection,
    settings: Settings,
    around: Surroundings,
    open_alerts: Mapping[AlertKey, Alert],
    faults: Sequence[Finding],
    now: datetime,
) -> list[Alert]:
    # A queue that is quiet has moved since its alert, and now has other work waiting.
    lasting = {one.alert.key for one in faults if not ((one.hold and one.is_quiet) or (one.gap and one.is_dismissed))}
    lasting |= {alert.key for alert in replaced_failures(open_alerts.values(), faults).values()}
    # Another node that is past its limit is news, once the first has finished.
    slow = {one.alert.key: one.alert.node_name for one in faults if one.alert.kind == model.RUN_TOO_LONG}
    lasting -= {key for key, node in slow.items() if key in open_alerts and open_alerts[key].node_name != node}
    gone = [
        alert
        for key, alert in open_alerts.items()
        if key not in lasting and alert.kind not in _SLA_KINDS.values()
        # Only a process of its own audited project looks at a provider.
        if alert.kind != model.AUDIT_GAP
        or (settings.file.is_audited and (alert.project, alert.environment) == settings.scope.project_id)
    ]
    of_platform = [alert for alert in gone if alert.kind in (*model.OBSTACLES, model.RUN_TOO_LONG)]
    ended = _ended_on_platform(connection, of_platform, faults, now) if of_platform else []
    ended += _ended_gaps(connection, [alert for alert in gone if alert.kind == model.PARTITION_MISSING], now)
    others = (*model.OBSTACLES, model.RUN_TOO_LONG, model.PARTITION_MISSING)
    if not (gone := [alert for alert in gone if alert.kind not in others]):
        return ended
    subjects: dict[str, AlertSubject] = {**around.load({alert.subject_key for alert in gone})}
    well_at = last_well_at(connection, [alert for alert in gone if not alert.partitions_json], horizon_of(now))
    of_periods = [alert for alert in gone if alert.partitions_json]
    fixes = period_fixes(connection, of_periods, horizon_of(now))
    well_at |= {key: at for key, at in fixes.items() if at}
    undeclared = {alert.key for alert in of_periods} - fixes.keys()
    for source, seen_at in heartbeats.sources_seen(connection).items():
        subjects[source.key] = AlertSubject(source.key, model.SOURCE, source.source, source.project, source.environment)
        well_at[AlertKey(model.SOURCE_SILENT, source.key)] = seen_at
    return ended + end_alerts(gone, Aftermath(subjects, well_at, {}, undeclared), now)


def _ended_gaps(connection: Connection, alerts: Sequence[Alert], now: datetime) -> list[Alert]:
    facts = load_aftermaths(connection, alerts, now) if alerts else {}
    return [end(alert, *ending, now) for alert in alerts if (ending := gap_ending(alert, facts.get(alert.subject_key)))]


def _ended_on_platform(
    connection: Connection, alerts: Sequence[Alert], faults: Sequence[Finding], now: datetime
) -> list[Alert]:
    platform, pending = Platform(connection, now), {one.run_id for one in faults if one.is_waiting}
    state, ended = platform.state(), []
    for alert in alerts:
        if alert.kind == model.RUN_TOO_LONG:
            ending = overrun_ending(alert, run_progress(connection, alert, platform, now), alert.evidence in pending)
        else:
            ending = obstacle_ending(alert, state, now)
        if ending:
            ended.append(end(alert, *ending[:2], now)._replace(fixed_at=ending[2]))
    return ended


def _ended_lateness(
    connection: Connection,
    around: Surroundings,
    open_alerts: Mapping[AlertKey, Alert],
    findings: Sequence[Finding],
    verdicts: Mapping[str, StoredVerdict],
    now: datetime,
) -> list[Alert]:
    lasting = {one.alert.key for one in findings}
    gone = [alert for key, alert in open_alerts.items() if key not in lasting and alert.kind in _SLA_KINDS.values()]
    keys = {alert.subject_key for alert in gone}
    known = {**load_verdicts(connection, around.load(keys - verdicts.keys())), **verdicts}
    return end_alerts(gone, Aftermath({}, {}, {key: _lateness(known[key], None) for key in keys & known.keys()}), now)


def _lateness(verdict: StoredVerdict, judged: Evaluation | None) -> Lateness:
    times = verdict.due_at, verdict.last_success_at, verdict.expected_at
    problem = judged.problem if judged else None
    note = note_on(verdict.empty_load_at, verdict.future_value, verdict.late_parts)
    return Lateness(verdict.key, verdict.state, verdict.sla_label, *times, problem, verdict.sla_node, note)


def _with(board: Board, alerts: Sequence[Alert]) -> Board:
    return replace(board, alerts={**board.alerts, **{one.alert_id: one for one in alerts}}) if alerts else board
