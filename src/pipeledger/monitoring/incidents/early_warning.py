"""Marks an SLA as AT_RISK while the work still to do will not fit, or an upstream has failed."""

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
from pipeledger.store.slas.subjects import BOTH
from pipeledger.store.slas.verdicts import StoredVerdict, save_forecasts, select_verdicts, verdicts_where

# The rest wait for the next tick, soonest due first.
_FORECASTS_FOR_A_TICK = 200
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
    """Store which SLAs are at risk, and return those that were looked at and are."""
    blocked = diagnosis.held_back_by(open_incidents(connection, "run_failure"))
    verdicts = _candidates(connection, blocked, now)
    projects = load_projects(connection, [(one.project, one.environment) for one in verdicts.values()])
    wanted = {
        key for key, one in verdicts.items() if projects[one.project, one.environment].config.alerts.early_warning
    }
    makers = {key: _makers(diagnosis, key) for key in wanted}
    forecaster = Forecaster(
        load_histories(connection, diagnosis.graph, set().union(*makers.values()), now) if wanted else {}, now
    )

    risks, updates = {}, []
    for key, verdict in verdicts.items():
        due_at = verdict.due_at
        finishes = [forecaster.finish(maker, due_at) for maker in makers.get(key, ())]
        expected_at = max(filter(None, finishes), default=None)
        margin = _SAFE_MARGIN if verdict.state == AT_RISK else (now - due_at) * _CLEAR_MISS
        if key in wanted and (key in blocked or (expected_at and expected_at + margin > due_at)):
            risks[key] = Risk(expected_at)
        # A forecast moves by less than three minutes a minute, so it cannot pass the due time sooner.
        next_at = now + (due_at - expected_at) / 3 if expected_at else due_at
        updates.append(replace(verdict, state=AT_RISK if key in risks else MET, next_forecast_at=next_at))
    save_forecasts(connection, [one for one in updates if one != verdicts[one.key]])
    return risks


def _candidates(connection: Connection, blocked: Collection[str], now: datetime) -> dict[str, StoredVerdict]:
    found = list(verdicts_where(connection, [AT_RISK]).values())
    for kind in BOTH:
        status = kind.status.c
        met = select_verdicts(kind).where(status.state == MET)
        is_time = or_(status.next_forecast_at.is_(None), status.next_forecast_at <= now)
        # A probe sees its table only once that is due, so until then nothing shows the work to be done.
        soon = met.where(is_time, status.due_at <= now + _HORIZON, status.freshness_anchor != TABLE_MAX_TIMESTAMP)
        found += read_records_in(connection, StoredVerdict, met, status[kind.key], blocked)
        found += read_records(connection, StoredVerdict, soon.order_by(status.due_at).limit(_FORECASTS_FOR_A_TICK))
    return {one.key: one for one in found}


def _makers(diagnosis: Diagnosis, key: str) -> set[str]:
    """Return the pipelines whose success refreshes a subject."""
    graph = diagnosis.graph
    return {key} if key in graph.pipelines else graph.upstream.get(key, set()) & graph.pipelines
