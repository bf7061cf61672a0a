"""Every step of a tick, in order.

The caller, `Channel.tick`, drains its host's spool and the inbox first, and flushes the providers afterwards.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial

from sqlalchemy.engine import Connection

from pipeledger.config.settings import Settings
from pipeledger.model.errors import PipeledgerError
from pipeledger.model.results import TickResult
from pipeledger.model.ticks import Backlog, SendCounts
from pipeledger.model.times import utc_now
from pipeledger.monitoring.alerts.destinations import Routes
from pipeledger.monitoring.alerts.outbox import queue_messages
from pipeledger.monitoring.alerts.sending import send_outbox
from pipeledger.monitoring.alerts.transports import send_heartbeat
from pipeledger.monitoring.anomalies.review import judge_writes
from pipeledger.monitoring.causes.diagnosis import Diagnosis
from pipeledger.monitoring.incidents.audit_gaps import review_audit
from pipeledger.monitoring.incidents.breaches import review_slas
from pipeledger.monitoring.incidents.early_warning import review_risks
from pipeledger.monitoring.incidents.failures import review_failures, review_sources
from pipeledger.monitoring.recompute import rebuild
from pipeledger.monitoring.slas.history import update_history
from pipeledger.monitoring.slas.outages import record_tick
from pipeledger.monitoring.slas.probes import run_probes
from pipeledger.monitoring.slas.status import judge_all
from pipeledger.rules.slas.freshness import BREACHED
from pipeledger.store import guard
from pipeledger.store.database import Store
from pipeledger.store.slas.verdicts import count_slas, verdicts_where
from pipeledger.summaries.health import slide_windows

#: Stores one of pipeledger's own errors, given the component that had it.
ReportError = Callable[[str, Exception | str], None]


def run_tick(
    store: Store, settings: Settings, backlog: Backlog, now: datetime | None, report: ReportError
) -> TickResult:
    file, project = settings.file, settings.scope.project_id
    routes, anomalies = Routes(file.routes), 0

    for key in store.read(partial(guard.pipelines_to_retry, now=utc_now())):
        with _isolated("derived_tables", report):
            store.write(partial(rebuild, keys=[key], now=utc_now()), [key])
    with _isolated("probes", report):
        run_probes(store, dict(file.connections), project, now)
    result = store.write(partial(_judge_and_queue, settings, routes, backlog, now))
    with _isolated("anomalies", report):
        anomalies = judge_writes(store, now)
    if anomalies:
        store.write(partial(queue_messages, routes=routes, own=project, now=now or utc_now()))
    sent = send_outbox(store, routes, now)
    with _isolated("sla_history", report):
        # History stops at the real time, even if the tick was asked to judge a later one.
        store.write(partial(update_history, now=min(result.at, utc_now())))
    if file.heartbeat_url and (failure := send_heartbeat(file.heartbeat_url)):
        report("heartbeat", f"The heartbeat was not sent. {failure.reason}")
    return replace(result, opened=result.opened + anomalies, sent=sent.sent, failed_to_send=sent.failed)


def _judge_and_queue(
    settings: Settings, routes: Routes, backlog: Backlog, now: datetime | None, connection: Connection
) -> TickResult:
    """Judge every SLA, open and close incidents, and queue their messages: one transaction, under every lock."""
    # The clock is read under the lock, so that ticks take effect in the order of their times.
    clock = utc_now()
    now = now or clock
    is_waiting = record_tick(connection, backlog, clock, now)
    slide_windows(connection, now)
    judged = judge_all(connection, now)
    counts = review_sources(connection, now, hold_new=is_waiting)
    diagnosis = Diagnosis(connection, now)
    counts += review_failures(connection, diagnosis, now)
    risks = review_risks(connection, diagnosis, now)
    counts += review_slas(connection, diagnosis, judged, risks, now, hold_new=is_waiting)
    if settings.file.is_audited:
        review_audit(connection, settings, now)
    queue_messages(connection, routes, settings.scope.project_id, now)
    breached = len(verdicts_where(connection, [BREACHED]))
    return TickResult(now, count_slas(connection), breached, counts.opened, counts.resolved, 0, 0, is_waiting)


def alert_failures(store: Store, settings: Settings) -> SendCounts:
    """Run only the steps that alert on failed runs and their recoveries, which need not wait for a tick."""
    routes = Routes(settings.file.routes)

    def review(connection: Connection) -> None:
        now = utc_now()
        review_failures(connection, Diagnosis(connection, now), now)
        queue_messages(connection, routes, settings.scope.project_id, now)

    store.write(review)
    return send_outbox(store, routes)


@contextmanager
def _isolated(component: str, report: ReportError) -> Iterator[None]:
    """Report a step's error and continue, so that one failing step does not block every alert."""
    try:
        yield
    except PipeledgerError:
        raise
    except Exception as error:
        report(component, error)
