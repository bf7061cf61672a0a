"""Opens and closes `run_failure` and `source_silent` incidents: the two kinds that cause others."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy.engine import Connection

from pipeledger.model.times import format_time, utc_now
from pipeledger.monitoring.causes.diagnosis import Diagnosis
from pipeledger.monitoring.incidents.lifecycle import AlertCounts, new_alert, open_incidents, open_new, resolve
from pipeledger.store import heartbeats
from pipeledger.store.projects import load_projects
from pipeledger.store.runs.pipeline_runs import runs_without_error
from pipeledger.store.runs.queries import FinishedRun, failed_latest_runs, latest_runs
from pipeledger.store.slas.subjects import SOURCE, Subject, load_subjects

# Imported history should not page anyone.
_MAX_ALERT_AGE = timedelta(days=1)
# Airflow 3 ends a run before its task has reported the error, and the alert should give that.
_WAIT_FOR_ERROR = timedelta(seconds=10)


def review_failures(connection: Connection, diagnosis: Diagnosis, now: datetime) -> AlertCounts:
    incidents = open_incidents(connection, "run_failure")
    unalerted = [run for run in failed_latest_runs(connection) if run.pipeline_key not in incidents]
    failed_runs = _to_alert_on(connection, unalerted)
    subjects = load_subjects(connection, [*failed_runs, *incidents])
    failed_runs = {key: run for key, run in failed_runs.items() if not subjects[key].is_retired}
    blocked = defaultdict(list)
    for cause in diagnosis.blocked_by(failed_runs).values():
        blocked[cause.root].append(cause.path[-1].name)
    alerts = [
        replace(
            new_alert(
                replace(subjects[key], owner=subjects[key].owner or run.owner),
                "run_failure",
                f"{subjects[key].name} failed at {format_time(run.run_end_at)}. {run.error_summary}",
            ),
            cause=run.error_summary,
            url=run.url,
            affected=tuple(sorted(blocked[key])),
        )
        for key, run in failed_runs.items()
    ]
    latest = latest_runs(connection, incidents)
    resolutions = {}
    for key, incident in incidents.items():
        if key in latest and latest[key].status == "SUCCESS":
            resolutions[key] = f"{incident['subject']} succeeded at {format_time(latest[key].run_end_at)}."
        elif key not in subjects or subjects[key].is_retired:
            resolutions[key] = f"{incident['subject']} has been retired."
    return AlertCounts(open_new(connection, alerts, now), resolve(connection, incidents, resolutions, now))


def review_sources(connection: Connection, now: datetime, *, hold_new: bool) -> AlertCounts:
    incidents, seen = open_incidents(connection, "source_silent"), heartbeats.sources_seen(connection)
    projects = load_projects(connection, [(source.project, source.environment) for source in seen])
    alerts, resolutions = [], {key: f"{row['subject']} has been retired." for key, row in incidents.items()}
    for source, seen_at in seen.items():
        max_silence = projects[source.project, source.environment].config.alerts.silent_after_seconds
        if source.key in incidents:
            del resolutions[source.key]
            if seen_at > incidents[source.key]["due_at"] or max_silence is None:
                resolutions[source.key] = f"{source.source} last reported at {format_time(seen_at)}."
        elif max_silence and now - seen_at > timedelta(seconds=max_silence) and not hold_new:
            subject = Subject(source.key, SOURCE, source.source, source.project, source.environment)
            message = (
                f"{source.source} has reported nothing since {format_time(seen_at)}. "
                "Check that its scheduler or daemon is running, and can reach the store."
            )
            alerts.append(replace(new_alert(subject, "source_silent", message), due_at=seen_at))
    return AlertCounts(open_new(connection, alerts, now), resolve(connection, incidents, resolutions, now))


def _to_alert_on(connection: Connection, failed: Sequence[FinishedRun]) -> dict[str, FinishedRun]:
    """Return the failed runs to alert on: not imported history, nor runs whose error has yet to be reported."""
    recent = [run for run in failed if run.created_at - run.run_end_at <= _MAX_ALERT_AGE]
    since = utc_now() - _WAIT_FOR_ERROR
    just_ended = [run.run_id for run in recent if run.orchestrator == "airflow" and run.created_at > since]
    waiting = runs_without_error(connection, just_ended)
    return {run.pipeline_key: run for run in recent if run.run_id not in waiting}
