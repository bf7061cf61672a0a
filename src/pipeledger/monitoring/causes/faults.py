"""Reads everything that is wrong apart from the SLAs."""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

from sqlalchemy.engine import Connection

from pipeledger.monitoring.causes.gaps import load_gaps
from pipeledger.monitoring.causes.overruns import load_overruns
from pipeledger.monitoring.causes.platform import Platform
from pipeledger.rules.incidents.facts import Faults, ProviderFailure, Silence
from pipeledger.rules.incidents.model import SOURCE, AlertSubject
from pipeledger.store import heartbeats
from pipeledger.store.incidents.board import silent_since
from pipeledger.store.incidents.data_faults import load_failed_checks, load_unusual_writes
from pipeledger.store.incidents.dbt_holds import awaiting_tasks
from pipeledger.store.incidents.period_failures import load_failures
from pipeledger.store.incidents.reviews import upgraded_at
from pipeledger.store.projects import load_projects
from pipeledger.store.slas.subjects import load_subjects


def load_faults(
    connection: Connection, now: datetime, providers: Collection[ProviderFailure] = (), *, skip_timed: bool = False
) -> Faults:
    """`skip_timed` leaves out what only the passing of time brings: overruns and missing partitions."""
    failures, checks = load_failures(connection, now), load_failed_checks(connection, now)
    writes = load_unusual_writes(connection, now)
    platform = Platform(connection, now)
    overruns, gaps = ([], []) if skip_timed else (load_overruns(connection, platform, now), load_gaps(connection, now))
    keys = {key for facts in (failures, checks, writes) for one in facts for key in (one.subject_key, one.pipeline_key)}
    subjects = load_subjects(connection, {*filter(None, keys), *(one.pipeline_key for one in overruns)})
    silences, upgraded = list(_silences(connection, now)), upgraded_at(connection)
    obstacles, awaiting = platform.obstacles(), awaiting_tasks(connection, failures, checks, now)
    of_platform = obstacles, overruns, awaiting
    return Faults(failures, checks, writes, silences, providers, subjects, upgraded, *of_platform, gaps)


def _silences(connection: Connection, now: datetime) -> Iterator[Silence]:
    seen = heartbeats.sources_seen(connection)
    projects = load_projects(connection, [(source.project, source.environment) for source in seen])
    alerted = silent_since(connection) if seen else {}
    for source, seen_at in seen.items():
        seconds = projects[source.project, source.environment].config.alerts.silent_after_seconds
        # A ticker whose clock is behind must not end what another has opened.
        if seconds and (now - seen_at > timedelta(seconds=seconds) or alerted.get(source.key) == seen_at):
            yield Silence(AlertSubject(source.key, SOURCE, source.source, source.project, source.environment), seen_at)
