"""Marks an SLA as AT_RISK while the remaining work is forecast to finish late, or an upstream has failed."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sqlalchemy import or_
from sqlalchemy.engine import Connection

from pipeledger.model.declarations import TABLE_MAX_TIMESTAMP
from pipeledger.monitoring.causes.diagnosis import Diagnosis
from pipeledger.monitoring.incidents.forecast_inputs import load_histories
from pipeledger.monitoring.incidents.lifecycle import open_incidents
from pipeledger.rules.slas.forecast import Forecaster
from pipeledger.rules.slas.freshness import AT_RISK, MET
from pipeledger.store.projects import load_projects
from pipeledger.store.records import read_records, read_records_in
from pipeledger.store.slas.subjects import SUBJECT_TABLES
from pipeledger.store.slas.verdicts import StoredVerdict, save_forecasts, select_verdicts, verdicts_where

# The rest wait for the next tick, soonest due first.
_MAX_FORECASTS_PER_TICK = 200
# No work is forecast to take longer, so what is due later is not looked at.
_HORIZON = timedelta(hours=12)
# A warning is withdrawn only with this much to spare, so that one near the line does not flap.
_SAFE_MARGIN = timedelta(minutes=30)
# A forecast must miss by this share of the time that is left, since a distant one is less sure.
_CLEAR_MISS = 0.15


@dataclass(frozen=True)
class Risk:
    #: None with too little history.
    expected_at: datetime | None


def review_risks(connection: Connection, diagnosis: Diagnosis, now: datetime) -> dict[str, Risk]:
    """Forecast the candidate SLAs, store their states, and return those that are at risk."""
    blocked = diagnosis.blocked_by(open_incidents(connection, "run_failure"))
    verdicts = _candidates(connection, blocked, now)
    scopes = {key: (verdict.project, verdict.environment) for key, verdict in verdicts.items()}
    projects = load_projects(connection, scopes.values())
    wanted = {key for key, scope in scopes.items() if projects[scope].config.alerts.early_warning}
    producers = {key: _producers(diagnosis, key) for key in wanted}
    histories = load_histories(connection, diagnosis.graph, set().union(*producers.values()), now) if wanted else {}
    forecaster = Forecaster(histories, now)

    risks, updates = {}, []
    for key, verdict in verdicts.items():
        due_at = verdict.due_at
        finishes = [forecaster.finish(producer, due_at) for producer in producers.get(key, ())]
        expected_at = max(filter(None, finishes), default=None)
        margin = _SAFE_MARGIN if verdict.state == AT_RISK else (now - due_at) * _CLEAR_MISS
        if key in wanted and (key in blocked or (expected_at and expected_at + margin > due_at)):
            risks[key] = Risk(expected_at)
        # A forecast moves by less than three minutes a minute, so it cannot pass the due time sooner.
        next_at = now + (due_at - expected_at) / 3 if expected_at else due_at
        updates.append(replace(verdict, state=AT_RISK if key in risks else MET, next_forecast_at=next_at))
    save_forecasts(connection, [update for update in updates if update != verdicts[update.key]])
    return risks


def _candidates(connection: Connection, blocked: Collection[str], now: datetime) -> dict[str, StoredVerdict]:
    found = list(verdicts_where(connection, [AT_RISK]).values())
    for kind in SUBJECT_TABLES:
        status = kind.status.c
        met = select_verdicts(kind).where(status.state == MET)
        is_time = or_(status.next_forecast_at.is_(None), status.next_forecast_at <= now)
        # A probe reads its table only when the SLA is due, so until then there is nothing to forecast from.
        soon = met.where(is_time, status.due_at <= now + _HORIZON, status.freshness_anchor != TABLE_MAX_TIMESTAMP)
        found += read_records_in(connection, StoredVerdict, met, status[kind.key], blocked)
        found += read_records(connection, StoredVerdict, soon.order_by(status.due_at).limit(_MAX_FORECASTS_PER_TICK))
    return {verdict.key: verdict for verdict in found}


def _producers(diagnosis: Diagnosis, key: str) -> set[str]:
    """Return the pipelines whose success refreshes a subject."""
    graph = diagnosis.graph
    return {key} if key in graph.pipelines else graph.upstream.get(key, set()) & graph.pipelines
