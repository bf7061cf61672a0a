"""Marks an SLA as AT_RISK while the work still to do will not fit, or an upstream has failed."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import or_, select
from sqlalchemy.engine import Connection

from pipeledger.monitoring.causes.diagnosis import Diagnosis
from pipeledger.monitoring.incidents.forecast_inputs import load_histories
from pipeledger.monitoring.incidents.lifecycle import open_incidents
from pipeledger.rules.slas.forecast import Forecaster
from pipeledger.rules.slas.freshness import AT_RISK, MET
from pipeledger.store.projects import load_projects
from pipeledger.store.rows import Row, fetch, fetch_in, save
from pipeledger.store.slas.subjects import BOTH, SubjectTables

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
    rows = _candidates(connection, blocked, now)
    projects = load_projects(connection, [(row["project"], row["environment"]) for _, row in rows.values()])
    wanted = {
        key
        for key, (_, row) in rows.items()
        if projects[row["project"], row["environment"]].config.alerts.early_warning
    }
    makers = {key: _makers(diagnosis, key) for key in wanted}
    forecaster = Forecaster(
        load_histories(connection, diagnosis.graph, set().union(*makers.values()), now) if wanted else {}, now
    )

    risks, updates = {}, defaultdict(list)
    for key, (kind, row) in rows.items():
        due_at = row["due_at"]
        finishes = [forecaster.finish(maker, due_at) for maker in makers.get(key, ())]
        expected_at = max(filter(None, finishes), default=None)
        margin = _SAFE_MARGIN if row["state"] == AT_RISK else (now - due_at) * _CLEAR_MISS
        if key in wanted and (key in blocked or (expected_at and expected_at + margin > due_at)):
            risks[key] = Risk(expected_at)
        # A forecast moves by less than three minutes a minute, so it cannot pass the due time sooner.
        next_at = now + (due_at - expected_at) / 3 if expected_at else due_at
        updates[kind].append({kind.key: key, "state": AT_RISK if key in risks else MET, "next_forecast_at": next_at})
    for kind, changed in updates.items():
        save(connection, kind.status, changed, {key: row for key, (_, row) in rows.items()})
    return risks


def _candidates(
    connection: Connection, blocked: Collection[str], now: datetime
) -> Mapping[str, tuple[SubjectTables, Row]]:
    found: dict[str, tuple[SubjectTables, Row]] = {}
    for kind in BOTH:
        status = kind.status.c
        names = (kind.key, "project", "environment", "state", "due_at", "next_forecast_at")
        query = select(*(status[name] for name in names))
        is_time = or_(status.next_forecast_at.is_(None), status.next_forecast_at <= now)
        met = query.where(status.state == MET)
        # A probe sees its table only once that is due, so until then nothing shows the work to be done.
        soon = met.where(is_time, status.due_at <= now + _HORIZON, status.freshness_anchor != "table_max_timestamp")
        rows = [
            *fetch(connection, query.where(status.state == AT_RISK)),
            *fetch_in(connection, met, status[kind.key], blocked),
            *fetch(connection, soon.order_by(status.due_at).limit(_FORECASTS_FOR_A_TICK)),
        ]
        found |= {row[kind.key]: (kind, row) for row in rows}
    return found


def _makers(diagnosis: Diagnosis, key: str) -> set[str]:
    """Return the pipelines whose success refreshes a subject."""
    graph = diagnosis.graph
    return {key} if key in graph.pipelines else graph.upstream.get(key, set()) & graph.pipelines
