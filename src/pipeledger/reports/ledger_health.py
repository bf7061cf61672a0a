"""Problems with the ledger itself, so that a report with no alerts is not mistaken for a healthy one."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import func, select
from sqlalchemy.engine import Connection

from pipeledger.config.settings import Settings
from pipeledger.model.formatting import ago, counted
from pipeledger.model.times import format_time
from pipeledger.recorder.spool import Spool
from pipeledger.reports.selection import Selection
from pipeledger.rules.slas.freshness import note_on
from pipeledger.store import heartbeats, projects, tables
from pipeledger.store.incidents.outbox import ABANDONED, REFUSED, UNSENT
from pipeledger.store.mutes import EVERYTHING, load_mutes
from pipeledger.store.records import count_rows
from pipeledger.store.slas.subjects import SUBJECT_TABLES

#: Ticks further apart than this have stopped.
TICK_GAP = timedelta(minutes=10)
_RECENT = timedelta(days=1)
# A message this new may still be on its first try, so it does not count as stuck.
_SENDING = timedelta(minutes=1)


@dataclass(frozen=True)
class Notice:
    #: `platform`, `ticks`, `spool`, `alerts`, `errors`, `probes` or `config`.
    topic: str
    message: str


def store_notes(connection: Connection, within: Selection, now: datetime, *, has_slas: bool) -> list[Notice]:
    return [
        *_tick_notes(connection, now, has_slas),
        *_sla_notes(connection, within),
        *_mute_notes(connection, now),
        *_alert_notes(connection, within, now),
        *_error_notes(connection, within, now),
    ]


def config_notes(connection: Connection, settings: Settings) -> list[Notice]:
    declared, scope = settings.file.declared, settings.scope
    if declared is None:
        return []
    messages = {
        "superseded": "is an older version than the one in the store, so its declarations are not in use. "
        "To go back to it, run: pipeledger config apply",
        "new": "is not in the store yet. The next run or tick applies it, or run: pipeledger config apply",
    }
    message = messages.get(projects.config_state(connection, scope.project_id, declared))
    return [Notice("config", f"{settings.config_path} {message}")] if message else []


def spool_notes(settings: Settings) -> list[Notice]:
    spool = Spool(settings.spool_folder, settings.file.spool_max_mb)
    state = spool.state()
    waiting = state.waiting + Spool(settings.holding_folder, settings.file.spool_max_mb).state().waiting
    messages = []
    if waiting:
        verb = "waits" if waiting == 1 else "wait"
        messages.append(
            f"{counted(waiting, 'event')} {verb} in this host's spool, so the store is behind. "
            "To deliver the spool now, run: pipeledger tick"
        )
    if state.dropped:
        messages.append(f"The spool was full or not writable, and dropped {counted(state.dropped, 'event')}.")
    if state.set_aside:
        messages.append(
            f"What could not be stored was set aside, with the reason, in {spool.set_aside_folder} "
            f"({counted(state.set_aside, 'file')})."
        )
    return [Notice("spool", message) for message in messages]


def _tick_notes(connection: Connection, now: datetime, has_slas: bool) -> Iterator[Notice]:
    last = heartbeats.last_tick(connection)
    fix = "Start Airflow's scheduler or Dagster's daemon, or run: pipeledger watch"
    if last is None and has_slas:
        yield Notice("ticks", f"No tick has run yet, so no breach is reported. {fix}")
    elif last and now - last.at > TICK_GAP:
        yield Notice("ticks", f"Ticks have stopped: the last was {ago(last.at, now)}, so no breach is reported. {fix}")


def _sla_notes(connection: Connection, within: Selection) -> Iterator[Notice]:
    for kind in SUBJECT_TABLES:
        declared = kind.declared.c
        query = select(declared[f"{kind.type}_name"], declared.sla_problem).where(declared.sla_problem.is_not(None))
        for name, problem in connection.execute(query.where(*within.conditions(kind.declared, kind.key)).limit(5)):
            yield Notice("config", f"{name}: {problem}")
        status = kind.status.c
        query = select(status[f"{kind.type}_name"], status.future_value).where(status.future_value.is_not(None))
        for name, value in connection.execute(query.where(*within.conditions(kind.status, kind.key)).limit(5)):
            yield Notice("probes", f"{name}: {note_on(None, value)}")


def _mute_notes(connection: Connection, now: datetime) -> Iterator[Notice]:
    for mute in load_mutes(connection, now):
        if mute.starts_at <= now:
            what = "All alerts are" if mute.pattern == EVERYTHING else f'Alerts for "{mute.pattern}" are'
            yield Notice("alerts", f"{what} muted until {format_time(mute.ends_at)}. {mute.reason or ''}".strip())


def _alert_notes(connection: Connection, within: Selection, now: datetime) -> Iterator[Notice]:
    alert, delivery = tables.alerts.c, tables.deliveries.c
    ours = within.conditions(tables.alerts, "subject_key")
    is_open = alert.resolved_at.is_(None)
    if count := count_rows(connection, tables.alerts, alert.routing == "unrouted", is_open, *ours):
        yield Notice(
            "alerts",
            f"Nobody has been told of {counted(count, 'unrouted alert')}. "
            "Add a route under alerts.routes, in the config of the process that ticks.",
        )
    if count := count_rows(connection, tables.alerts, alert.routing == "shadow", is_open, *ours):
        yield Notice("alerts", f"alerts.shadow is on, so nobody has been told of {counted(count, 'open alert')}.")
    if count := count_rows(connection, tables.alerts, alert.routing == "waiting", is_open, *ours):
        yield Notice(
            "alerts",
            f"Nobody has been told yet of {counted(count, 'open alert')}, whose routes have hours, an after or only "
            "a digest. To see which: pipeledger alerts explain NAME",
        )
    is_delayed = delivery.last_error.is_not(None) | (delivery.next_attempt_at < now - _SENDING)
    is_stuck = delivery.status.in_(UNSENT) & is_delayed
    was_given_up = delivery.status.in_([ABANDONED, REFUSED]) & is_open
    undelivered = (
        select(delivery.destination, func.count(), func.max(delivery.last_error))
        .join_from(tables.deliveries, tables.alerts, alert.alert_id == delivery.alert_id)
        .where(delivery.status.in_([*UNSENT, ABANDONED, REFUSED]), is_stuck | was_given_up, *ours)
        .group_by(delivery.destination)
        .order_by(delivery.destination)
    )
    for destination, count, error in connection.execute(undelivered):
        reason = error or "no process that knows this destination has ticked."
        yield Notice("alerts", f"{counted(count, 'undelivered alert message')} for {destination}: {reason}")


def _error_notes(connection: Connection, within: Selection, now: datetime) -> Iterator[Notice]:
    error = tables.own_errors.c
    recent = [error.timestamp >= now - _RECENT, *within.conditions(tables.own_errors)]
    newest = select(error.timestamp, error.component, error.error_message).where(*recent)
    if row := connection.execute(newest.order_by(error.timestamp.desc()).limit(1)).first():
        count = count_rows(connection, tables.own_errors, *recent)
        yield Notice(
            "errors",
            f"pipeledger itself had {counted(count, 'error')} in the last day (see meta_observability_errors). "
            f"The latest, {ago(row.timestamp, now)} in {row.component}: {row.error_message}",
        )
