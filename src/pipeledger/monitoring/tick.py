"""Every step of a tick, in order. None of them computes under a lock that recording needs for more than a moment.

The caller, `Channel.tick`, drains its host's spool and the inbox first, and flushes the providers afterwards.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial

from pipeledger.common.batching import chunks
from pipeledger.config.settings import Settings
from pipeledger.model.errors import PipeledgerError
from pipeledger.model.results import TickResult
from pipeledger.model.ticks import Backlog, SendCounts
from pipeledger.model.times import utc_now
from pipeledger.monitoring.alerts.destinations import routes_of
from pipeledger.monitoring.alerts.digests import queue_digests
from pipeledger.monitoring.alerts.sending import send_heartbeat, send_outbox
from pipeledger.monitoring.anomalies.review import BUDGET_SECONDS, judge_writes
from pipeledger.monitoring.causes.gaps import check_partitions
from pipeledger.monitoring.future_times import reset_future_times
from pipeledger.monitoring.incidents.assessment import Occasion
from pipeledger.monitoring.incidents.audit_gaps import alert_on_gaps
from pipeledger.monitoring.recompute import rebuild
from pipeledger.monitoring.review import has_new_faults, review_alerts
from pipeledger.monitoring.slas.history import update_history
from pipeledger.monitoring.slas.outages import record_tick
from pipeledger.monitoring.slas.probes import run_probes
from pipeledger.monitoring.slas.status import judge_all
from pipeledger.monitoring.troubles import refresh_troubles
from pipeledger.store import guard, heartbeats, tables
from pipeledger.store.database import Store
from pipeledger.store.owners import outdated_owners, update_owners
from pipeledger.store.slas.verdicts import count_slas
from pipeledger.summaries.health import slide_windows, windows_behind

#: Stores one of pipeledger's own errors, given the component that had it.
ReportError = Callable[[str, Exception | str], None]

_SUBJECTS_AT_ONCE = 200
# Writes are judged before the alerts, so that a failure can name the anomaly that caused it. But only for this long
# on a tick, and between ticks. What the rest shows is told at the next review.
_JUDGING_SECONDS, _QUICK_JUDGING_SECONDS = 5.0, 1.0


def run_tick(
    store: Store, settings: Settings, backlog: Backlog, now: datetime | None, report: ReportError
) -> TickResult:
    file, project = settings.file, settings.scope.project_id
    routes, schema_changes = routes_of(settings), 0

    with isolated("clocks", report):
        reset_future_times(store, utc_now())
    for key in store.read(partial(guard.pipelines_to_retry, now=utc_now())):
        with isolated("derived_tables", report):
            store.write(partial(rebuild, keys=[key], now=utc_now()), [key])
    with isolated("probes", report):
        run_probes(store, dict(file.connections), project, now)
    with isolated("anomalies", report):
        schema_changes = judge_writes(store, now, _JUDGING_SECONDS)
    clock = utc_now()
    at, previous = now or clock, store.read(heartbeats.last_tick)
    is_waiting = store.write(partial(record_tick, backlog=backlog, clock=clock, now=at), [tables.ticks.name])
    judged = judge_all(store, at)
    with isolated("partitions", report):
        check_partitions(store, min(at, clock))
    if file.is_audited:
        store.write(lambda connection: alert_on_gaps(connection, *project, at), [tables.alerts.name])
    counts = review_alerts(store, settings, routes, Occasion(at, judged, is_waiting))
    with isolated("digests", report):
        queue_digests(store, settings, routes, at)
    sent = send_outbox(store, routes, now)
    with isolated("anomalies", report):
        schema_changes += judge_writes(store, now, BUDGET_SECONDS - _JUDGING_SECONDS)
    behind = chunks(store.read(partial(windows_behind, now=at)), _SUBJECTS_AT_ONCE)
    store.write_each((partial(slide_windows, keys=keys, now=at) for keys in behind), keys=None)
    if not previous or (previous.at.date(), previous.at.hour) != (clock.date(), clock.hour):
        with isolated("owners", report):
            outdated = chunks(store.read(outdated_owners), _SUBJECTS_AT_ONCE)
            store.write_each((partial(update_owners, pipelines=keys, datasets=keys) for keys in outdated), keys=None)
    with isolated("sla_history", report):
        # History stops at the real time, even if the tick was asked to judge a later one.
        update_history(store, min(at, utc_now()))
    try:
        refresh_troubles(store, utc_now())
    except Exception as error:  # even a statement that runs out of time, since no alert rests on this
        report("troubles", error)
    if file.heartbeat_url and (failure := send_heartbeat(file.heartbeat_url)):
        report("heartbeat", f"The heartbeat was not sent. {failure}")
    changes = counts.opened + schema_changes, counts.resolved
    return TickResult(at, store.read(count_slas), counts.breached, *changes, sent.sent, sent.failed, is_waiting)


def alert_failures(store: Store, settings: Settings) -> SendCounts:
    """Alert on failed runs and checks and on their recoveries, which need not wait for a tick."""
    routes = routes_of(settings)
    if store.read(partial(has_new_faults, settings=settings, routes=routes, now=utc_now())):
        with suppress(Exception):  # The tick judges the same writes, and reports what goes wrong.
            judge_writes(store, seconds=_QUICK_JUDGING_SECONDS)
        review_alerts(store, settings, routes, Occasion(utc_now(), judged=None, is_waiting=False))
    return send_outbox(store, routes)


@contextmanager
def isolated(component: str, report: ReportError) -> Iterator[None]:
    """Report a step's error and continue, so that one failing step does not block every alert."""
    try:
        yield
    except PipeledgerError:
        raise
    except Exception as error:
        report(component, error)
