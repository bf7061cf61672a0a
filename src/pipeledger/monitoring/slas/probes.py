"""Runs the probes that are due, each in a thread of its own and once across all tickers."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.common.threads import BackgroundCall
from pipeledger.config import host_connections
from pipeledger.config.variables import expand
from pipeledger.model.cutting import cut
from pipeledger.model.declarations import TABLE_MAX_TIMESTAMP, Probe
from pipeledger.model.errors import ConfigError
from pipeledger.model.preparation import SUMMARY_LIMIT
from pipeledger.model.redaction import Redactor
from pipeledger.model.times import utc_now
from pipeledger.model.urls import hide_password
from pipeledger.monitoring.slas.evaluation import judge_subjects
from pipeledger.rules.slas.freshness import LastProbe, needs_probing
from pipeledger.store.database import Store
from pipeledger.store.projects import ProjectId
from pipeledger.store.slas.probe_query import Newest, read_newest, read_newest_through
from pipeledger.store.slas.probe_readings import (
    anchor_key,
    last_readings,
    load_last_probes,
    save_last_probes,
    save_reading,
)
from pipeledger.store.slas.subjects import SUBJECT_TABLES, load_subjects
from pipeledger.store.slas.terms import invalidate_history

# Each holds a connection to the warehouse. The rest wait for the next tick, longest unread first.
_MAX_PROBES_PER_TICK = 64
_LOCK = ["probes"]


@dataclass(frozen=True)
class _Due:
    probe: Probe
    #: Empty for an Airflow connection.
    url: str
    zone: str
    subject_keys: tuple[str, ...]
    last: LastProbe | None


def run_probes(store: Store, connections: Mapping[str, str], project: ProjectId, now: datetime | None) -> None:
    """Run the probes that are due. `connections` has this process's URLs by name, with unexpanded variables."""
    urls = _expand_urls(connections)
    started_at = now or utc_now()
    due = store.read(partial(_find_due, urls, project, started_at)) if urls or host_connections.opener else {}
    if not (claimed := due and store.write(partial(_claim, due, started_at), _LOCK)):
        return
    calls = {
        key: BackgroundCall(partial(_run_probe, due, started_at), "pipeledger-probe") for key, due in claimed.items()
    }
    for key, call in calls.items():
        call.wait(call.started_at + claimed[key].probe.timeout_seconds - time.monotonic())
    answers = {key: call.result() for key, call in calls.items() if call.done()}
    store.write(partial(_save, claimed, answers, started_at, now or utc_now()))


def _expand_urls(connections: Mapping[str, str]) -> dict[str, str]:
    urls = {}
    for name, text in connections.items():
        with suppress(ConfigError):  # another ticker may have the variable
            urls[name] = expand(text, "A connection")
    return urls


def _find_due(urls: Mapping[str, str], project: ProjectId, now: datetime, connection: Connection) -> dict[str, _Due]:
    keys: list[str] = []
    for kind in SUBJECT_TABLES:
        status = kind.status.c
        probed = select(status[kind.key]).where(status.freshness_anchor == TABLE_MAX_TIMESTAMP)
        ours = probed.where(status.project == project[0], status.environment == project[1])
        keys += connection.execute(ours).scalars()
    subjects = load_subjects(connection, keys)
    last_probes = load_last_probes(connection, filter(None, map(anchor_key, subjects.values())))
    due: dict[str, _Due] = {}
    for evaluation in judge_subjects(connection, subjects, {}, now).values():
        sla, key = evaluation.subject.sla, anchor_key(evaluation.subject)
        if (
            sla
            and sla.probe
            and key
            and (host_connections.opener if sla.probe.conn_id else sla.probe.connection in urls)
        ):
            every, last = timedelta(seconds=sla.probe.every_seconds), last_probes.get(key)
            if needs_probing(evaluation.verdict.state, last, every, now):
                sharing = (*(due[key].subject_keys if key in due else ()), evaluation.subject.key)
                zone = sla.probe.timezone or sla.timezone
                due[key] = _Due(sla.probe, "" if sla.probe.conn_id else urls[sla.probe.connection], zone, sharing, last)
    by_wait = sorted(due.items(), key=lambda item: item[1].last.started_at.timestamp() if item[1].last else 0)
    return dict(by_wait[:_MAX_PROBES_PER_TICK])


def _claim(due: Mapping[str, _Due], now: datetime, connection: Connection) -> dict[str, _Due]:
    """Claim the probes that no other ticker has started meanwhile."""
    current = load_last_probes(connection, due)
    ours = {key: probe for key, probe in due.items() if current.get(key) == probe.last}
    started = {key: replace(probe.last or LastProbe(now), started_at=now) for key, probe in ours.items()}
    save_last_probes(connection, started)
    return ours


def _run_probe(due: _Due, now: datetime) -> Newest | str:
    """Return the newest time in the table, or the reason why it could not be read."""
    try:
        if due.probe.conn_id and host_connections.opener:
            return read_newest_through(host_connections.opener(due.probe.conn_id), due.probe, due.zone, now)
        return read_newest(due.url, due.probe, due.zone, now)
    except Exception as error:
        reason = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
        return cut(Redactor().text(hide_password(reason or type(error).__name__, due.url)), SUMMARY_LIMIT)


def _save(
    claimed: Mapping[str, _Due],
    answers: Mapping[str, Newest | str],
    started_at: datetime,
    now: datetime,
    connection: Connection,
) -> None:
    last_probes, known = {}, last_readings(connection, claimed, None)
    for key, due in claimed.items():
        answer = answers.get(key, f"no answer within {due.probe.timeout_seconds} s.")
        if isinstance(answer, str):
            error = f"The probe of {due.probe.table}.{due.probe.column} failed: {answer}"
            last_probes[key] = LastProbe(started_at, due.last.read_at if due.last else None, error)
            continue
        last_probes[key] = LastProbe(started_at, started_at, future_value=answer.future_value)
        # An emptied table is no fresher than it was, and a time from a clock that is a little ahead counts as now.
        if newest := answer.at or (known[key].at if key in known else None):
            save_reading(connection, key, min(newest, now), started_at)
            invalidate_history(connection, due.subject_keys, min(newest, known[key].at if key in known else now).date())
    save_last_probes(connection, last_probes)
