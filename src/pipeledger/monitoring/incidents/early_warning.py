"""Marks an SLA as AT_RISK while its work is forecast to end late, an upstream has failed, or it says so itself."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import or_
from sqlalchemy.engine import Connection

from pipeledger.model.declarations import TABLE_MAX_TIMESTAMP
from pipeledger.monitoring.causes.dependencies import DependencyGraph
from pipeledger.monitoring.causes.diagnosis import Surroundings
from pipeledger.monitoring.incidents.forecast_inputs import load_histories
from pipeledger.rules.slas.forecast import HORIZON, Forecaster
from pipeledger.rules.slas.freshness import AT_RISK, MET, warn_at
from pipeledger.store.projects import load_projects
from pipeledger.store.records import read_records
from pipeledger.store.slas.subjects import PIPELINE, SUBJECT_TABLES
from pipeledger.store.slas.verdicts import StoredVerdict, select_verdicts

# The rest wait for the next tick, soonest due first.
_MAX_FORECASTS_PER_TICK = 200
# A warning is withdrawn only with this much to spare, so that one near the line does not flap.
_SAFE_MARGIN = timedelta(minutes=30)
# A forecast must miss by this share of the time that is left, since a distant one is less sure.
_CLEAR_MISS = 0.15

#: A verdict before and after its forecast.
Forecast = tuple[StoredVerdict, StoredVerdict]


def due_for_forecast(connection: Connection, now: datetime) -> dict[str, StoredVerdict]:
    found = []
    for kind in SUBJECT_TABLES:
        status = kind.status.c
        is_time = or_(status.next_forecast_at.is_(None), status.next_forecast_at <= now)
        waiting = select_verdicts(kind).where(is_time).limit(_MAX_FORECASTS_PER_TICK)
        is_near = or_(status.due_at <= now + HORIZON, status.sla_json.like('%"warn_after_seconds"%'))
        # A probe reads its table only when the SLA is due, so until then there is nothing to forecast from.
        soon = status.state == MET, is_near, status.freshness_anchor != TABLE_MAX_TIMESTAMP
        found += read_records(connection, StoredVerdict, waiting.where(*soon).order_by(status.due_at))
        at_risk = waiting.where(status.state == AT_RISK).order_by(status.next_forecast_at)
        found += read_records(connection, StoredVerdict, at_risk)
    return {verdict.key: verdict for verdict in found}


def is_held_by_failure(verdict: StoredVerdict) -> bool:
    """Tell whether a failure upstream put it at risk. No forecast can end that, so none is due before the SLA is."""
    return verdict.state == AT_RISK and verdict.next_forecast_at == verdict.due_at


def forecast(
    connection: Connection,
    around: Surroundings,
    verdicts: Mapping[str, StoredVerdict],
    blocked: Collection[str],
    now: datetime,
) -> list[Forecast]:
    """Return those of these verdicts that a forecast, or being `blocked` by a failure, changes."""
    projects = load_projects(connection, {(one.project, one.environment) for one in verdicts.values()})
    wanted = [one for one in verdicts.values() if projects[one.project, one.environment].config.alerts.early_warning]
    warnings = _warning_times(around, wanted)
    distant = {key for key in warnings if verdicts[key].due_at > now + HORIZON and key not in blocked}
    # A failure can block or free thousands at once. Those that have to wait keep no expected time.
    near = (one for one in wanted if one.key not in distant)
    chosen = sorted(near, key=lambda one: (one.due_at, one.key))[: 4 * _MAX_FORECASTS_PER_TICK]
    producers = {one.key: _producers(around.graph, one.key) for one in chosen}
    datasets = [one for one in chosen if one.subject_type != PIPELINE]
    pipelines, writers = set().union(*producers.values()), {key for one in datasets for key in producers[one.key]}
    by_node = {one.key: one.sla_node for one in chosen if one.sla_node}
    histories = load_histories(connection, around.graph, pipelines, writers, by_node, now) if chosen else {}
    for one in datasets:
        known = producers[one.key] & histories.keys()
        producers[one.key] = {key for key in known if histories[key].foretells(one.key, one.last_success_at)}
    forecaster, is_wanted = Forecaster(histories, now), {one.key for one in wanted}

    forecasts = []
    for key, verdict in verdicts.items():
        due_at, state = verdict.due_at, MET
        expected_at = max(
            filter(None, (forecaster.finish(one, due_at) for one in producers.get(key, ()))), default=None
        )
        if key in by_node:
            expected_at = forecaster.node_finish(key, by_node[key], due_at)
        margin = _SAFE_MARGIN if verdict.state == AT_RISK else (now - due_at) * _CLEAR_MISS
        # A forecast moves by less than three minutes a minute, so it cannot pass the due time sooner.
        next_at = now + (due_at - expected_at) / 3 if expected_at else due_at
        if key in is_wanted and key in blocked:
            state, next_at = AT_RISK, due_at
        elif expected_at and expected_at + margin > due_at:
            state, next_at = AT_RISK, min(now, due_at - timedelta.resolution)
        elif key in warnings and warnings[key] <= now:
            state, next_at, expected_at = AT_RISK, min(now, due_at - timedelta.resolution), None
        elif key in distant:
            next_at = min(due_at - HORIZON, warnings[key])
        elif key in is_wanted and key not in producers:
            next_at = now
        elif key in warnings:
            next_at = min(next_at, warnings[key])
        after = replace(verdict, state=state, next_forecast_at=next_at, expected_at=expected_at)
        if after != verdict:
            forecasts.append((verdict, after))
    return forecasts


def _warning_times(around: Surroundings, verdicts: Collection[StoredVerdict]) -> dict[str, datetime]:
    slas = {key: subject.sla for key, subject in around.load([one.key for one in verdicts]).items()}
    times = {one.key: warn_at(sla, one.last_success_at) for one in verdicts if (sla := slas.get(one.key))}
    return {key: at for key, at in times.items() if at}


def _producers(graph: DependencyGraph, key: str) -> set[str]:
    """Return the pipelines whose success refreshes a subject."""
    return {key} if key in graph.pipelines else graph.upstream.get(key, set()) & graph.pipelines
