"""Checks each step of an event's path from a pipeline to an alert, changing nothing."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from typing import Literal

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.common.supported import UNREADABLE_TABLES, why_unsupported
from pipeledger.config.loading import is_disabled, load_settings
from pipeledger.config.settings import Options, Settings
from pipeledger.config.urls import sqlite_path
from pipeledger.config.variables import expand
from pipeledger.delivery.audit import check_profile
from pipeledger.delivery.backends.http import HttpBackend
from pipeledger.delivery.rehearsal import rehearse_recording
from pipeledger.model.errors import ConfigError, PipeledgerError, missing_extra
from pipeledger.model.formatting import ago, counted
from pipeledger.model.ids import SourceId
from pipeledger.model.times import EARLIEST, utc_now
from pipeledger.model.urls import scheme_of, store_label
from pipeledger.providers.loading import MissingVariableError, configured_entries, load
from pipeledger.recorder.recorder import Recorder
from pipeledger.reports.declarations import unmatched_entries
from pipeledger.reports.ledger_health import spool_notes
from pipeledger.reports.selection import Selection
from pipeledger.reports.status import read_status
from pipeledger.reports.unparsed_sql import unparsed_sql
from pipeledger.store import heartbeats, tables
from pipeledger.store.database import Store
from pipeledger.store.write_check import find_damage

_TRIAL_BYTES = 256 * 1024


@dataclass(frozen=True)
class Check:
    topic: str
    verdict: Literal["OK", "WARN", "FAIL"]
    message: str


def check_setup(options: Options) -> list[Check]:
    settings = load_settings(options, remember=False)
    checks = list(_config(settings))
    if settings.url:
        checks += _store(settings)
    return [*checks, *_spool(settings), *_routes(settings), *_providers(settings), *_plugins()]


def _config(settings: Settings) -> Iterator[Check]:
    if is_disabled():
        yield Check("config", "WARN", "PIPELEDGER_DISABLED is set, so nothing is recorded.")
    if settings.problem:
        effect = "Pipelines use the last valid config." if settings.url else "Events wait in the spool."
        yield Check("config", "FAIL", f"{settings.problem}\n{effect}")
    elif settings.config_path is None:
        yield Check("config", "OK", "There is no file, so the defaults apply. To write one: pipeledger init")
    else:
        yield Check("config", "OK", f"{settings.config_path} is valid.")
    yield from (Check("config", "WARN", warning) for warning in settings.file.warnings)


def _store(settings: Settings) -> Iterator[Check]:
    path = sqlite_path(settings.store_url)
    if path and (problem := _why_unwritable(path) or _why_unwritable(path.parent)):
        yield Check("store", "FAIL", f"{path} cannot be written: {problem}.")
        return
    try:
        yield from _server(settings) if scheme_of(settings.store_url) in ("http", "https") else _database(settings)
    except PipeledgerError as error:
        yield Check("store", "FAIL", str(error))


def _server(settings: Settings) -> Iterator[Check]:
    # With no declarations, delivering nothing changes nothing.
    undeclared = replace(settings, file=replace(settings.file, declared=None))
    HttpBackend(undeclared, Recorder(settings).describe).deliver([])
    message = f"{store_label(settings.store_url)} takes events. To check its database, run doctor on that server."
    yield Check("store", "OK", message)


def _database(settings: Settings) -> Iterator[Check]:
    # The made-up run must not be left out by `ignore` or `only`.
    recorder = Recorder(replace(settings, scope=replace(settings.scope, ignore=(), only=())))
    with closing(Store(settings.store_url, settings.file.schema, "existing")) as store:
        if store.revision() is None:
            if failure := _rehearse(store.rehearse_creation, recorder):
                yield failure
            else:
                message = f"There is no ledger at {store.label} yet. The first recorded run creates it."
                yield Check("store", "WARN", message)
            return
        if damage := store.read(find_damage, deadline=None):
            message = f"{store.label} is damaged: {damage}. Restore a backup, or use sqlite3's .recover command."
            yield Check("store", "FAIL", message)
            return
        works = Check("store", "OK", f"{store.label} answers, can be written, and its tables are up to date.")
        yield _rehearse(partial(rehearse_recording, store, recorder.preparer), recorder) or works
        yield from store.read(lambda connection: list(_contents(connection, settings)))


def _rehearse(write: Callable[[], None], recorder: Recorder) -> Check | None:
    try:
        write()
    except Exception as error:
        reason = recorder.describe(getattr(error, "orig", error)).partition("\n")[0]
        advice = "Check that it is not read-only, full or locked, and that this user may write every meta_ table."
        return Check("store", "FAIL", f"A trial write failed. {reason}\n{advice}")
    return None


def _contents(connection: Connection, settings: Settings) -> Iterator[Check]:
    status = read_status(connection, settings, Selection(), utc_now())
    for note in status.notes:
        has_stopped = note.topic == "ticks" and status.last_tick_at
        if note.topic != "spool":
            yield Check(note.topic, "FAIL" if has_stopped else "WARN", note.message)
    if status.last_tick_at and all(note.topic != "ticks" for note in status.notes):
        yield Check("ticks", "OK", f"The last tick was {ago(status.last_tick_at, status.at)}.")
    for source, seen_at in heartbeats.sources_seen(connection).items():
        yield Check("sources", "OK", f"{source.source} last reported {ago(seen_at, status.at)}.")
    yield from _airflows_tables(connection, settings)
    yield from (Check("config", "WARN", message) for message in unmatched_entries(connection, settings))
    yield from (Check("sql", "WARN", message) for message in unparsed_sql(connection))


def _airflows_tables(connection: Connection, settings: Settings) -> Iterator[Check]:
    """Only the courier reads Airflow's database, and it checks in again once it can."""
    error, scope = tables.own_errors.c, settings.scope
    seen_at = heartbeats.sources_seen(connection).get(SourceId(scope.project, scope.environment, "airflow"), EARLIEST)
    query = select(error.error_message).where(
        error.timestamp > seen_at,
        error.project == scope.project,
        error.environment == scope.environment,
        error.error_message.startswith(UNREADABLE_TABLES),
    )
    if message := connection.execute(query.order_by(error.timestamp.desc()).limit(1)).scalar():
        yield Check("airflow", "FAIL", message)


def _spool(settings: Settings) -> Iterator[Check]:
    notes = spool_notes(settings)
    if problem := _why_unwritable(settings.spool_folder):
        effect = "Events would be lost. Mend that, or set PIPELEDGER_HOME."
        yield Check("spool", "FAIL", f"{settings.spool_folder} cannot be written: {problem}. {effect}")
    elif Recorder(settings).spool.is_full():
        message = "The spool is full, so events are dropped. Run pipeledger tick, or raise system.spool_max_mb."
        yield Check("spool", "FAIL", message)
    elif not notes:
        yield Check("spool", "OK", "Nothing waits.")
    yield from (Check("spool", "WARN", note.message) for note in notes)


def _routes(settings: Settings) -> Iterator[Check]:
    routes = settings.file.routes
    problems: list[Check] = []
    for text in (text for route in routes for text in route.to):
        try:
            if scheme_of(expand(text, "A route")) not in ("http", "https") and not find_spec("apprise"):
                problems.append(Check("routes", "FAIL", str(missing_extra("alerts", "An Apprise route"))))
        except ConfigError as error:
            problems.append(Check("routes", "WARN", f"{error} Only a process that ticks needs it."))
    if not routes:
        yield Check("routes", "WARN", "This config has no alerts.routes, so this process tells nobody.")
    elif not problems:
        yield Check("routes", "OK", f"{counted(len(routes), 'route')}. To try them: pipeledger alerts test")
    yield from dict.fromkeys(problems)


def _providers(settings: Settings) -> Iterator[Check]:
    try:
        check_profile(settings)
        entries = () if settings.problem else configured_entries(settings)
    except ConfigError as error:
        yield Check("providers", "FAIL", str(error))
        return
    for entry in entries:
        try:
            mode = load(entry).descriptor.delivery.mode
        except ConfigError as error:
            yield Check("providers", "WARN" if isinstance(error, MissingVariableError) else "FAIL", str(error))
        else:
            yield Check("providers", "OK", f"{entry.name} loads, with {mode.replace('_', '-')} delivery.")


def _plugins() -> Iterator[Check]:
    airflow, dagster = _version("apache-airflow"), _version("dagster")
    if airflow and (problem := why_unsupported("Airflow", airflow)):
        yield Check("airflow", "FAIL", problem)
    elif airflow and "pipeledger" not in metadata.entry_points(group="airflow.plugins").names:
        yield Check("airflow", "FAIL", "The plugin's entry point is missing. Install pipeledger with pip.")
    elif airflow:
        message = f"Airflow {airflow} loads the plugin. Settings in its [pipeledger] section are not checked here."
        yield Check("airflow", "OK", message)
    if dagster and (problem := why_unsupported("Dagster", dagster)):
        yield Check("dagster", "FAIL", problem)
    elif dagster:
        yield Check("dagster", "OK", f"Dagster {dagster} is installed. pipeledger_definitions() records its runs.")
    if not (airflow or dagster):
        yield Check("plugins", "OK", "Neither Airflow nor Dagster is installed in this environment.")


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _why_unwritable(path: Path) -> str | None:
    """Return why the path cannot be written or, if it does not exist, created. None if it can."""
    nearest = next(parent for parent in (path, *path.parents) if os.path.lexists(parent))
    if nearest == path and not path.is_dir():
        return None if os.access(path, os.W_OK) else "it is read-only for this user"
    try:
        # Only a write finds a full disk or a quota. The file has no name.
        with TemporaryFile(dir=nearest) as file:
            file.write(os.urandom(_TRIAL_BYTES))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        return error.strerror
    return None
