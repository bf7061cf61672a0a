"""Keeps the derived tables in step with the facts, under the guard."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date, datetime

from sqlalchemy.engine import Connection

from pipeledger.model.times import start_of
from pipeledger.monitoring.incidents.transfer import transfer_incidents
from pipeledger.monitoring.slas.status import apply_declarations, update_slas
from pipeledger.rules.partitions.progress import can_fall_due
from pipeledger.store import guard
from pipeledger.store.datasets.current_edges import apply_retirements
from pipeledger.store.datasets.merging import DatasetChanges, regroup
from pipeledger.store.facts import Changes
from pipeledger.store.owners import update_owners
from pipeledger.store.pipelines.declarations import StoredPipeline, apply_pipeline_rules, load_pipelines
from pipeledger.store.projects import ProjectId, load_projects
from pipeledger.store.queues.partition_changes import ALL_PERIODS, queue_changes
from pipeledger.store.runs.pipeline_runs import RunChange
from pipeledger.store.runs.queries import RunMetrics
from pipeledger.store.slas.standings import Standing
from pipeledger.store.slas.subjects import load_subjects, subject_of
from pipeledger.store.slas.terms import invalidate_history
from pipeledger.summaries.daily import Day, day_of, update_days
from pipeledger.summaries.health import load_recent_days, update_health


def apply_changes(connection: Connection, changes: Changes, now: datetime) -> None:
    """Update the derived tables: add each new run exactly once, and recompute what a corrected run affects."""
    counted = _counted(changes.runs, changes.removed_runs)
    keys = {*changes.redeclared, *changes.node_ends, *(run.pipeline_key for run in counted)}
    pipelines = {key: changes.pipelines[key] for key in keys & changes.pipelines.keys()}
    pipelines |= load_pipelines(connection, keys - pipelines.keys())
    standings = _update_summaries(connection, changes, keys, pipelines, now)

    datasets = changes.datasets
    # A pipeline that declares no owner has those of its latest run.
    by_runs = changes.owned_by_runs.union(key for key, standing in standings.items() if standing.has_owners)
    undeclared = {key for key in by_runs if key not in pipelines or not pipelines[key].owner}
    update_owners(connection, changes.redeclared | undeclared, datasets.redeclared)
    transfer_incidents(connection, datasets.moves)
    subjects = {key: subject_of(pipeline) for key, pipeline in pipelines.items()}
    redeclared = apply_declarations(connection, changes.redeclared | datasets.redeclared, now)
    queue_changes(connection, [(key, ALL_PERIODS) for key, one in redeclared.items() if can_fall_due(one.grid)])
    subjects |= redeclared
    subjects |= load_subjects(connection, datasets.written.keys() - subjects.keys())
    # A new declaration may have removed a verdict since it was read.
    standings = {key: standings[key] for key in standings.keys() - changes.redeclared}
    update_slas(connection, subjects, now, standings)
    _invalidate_histories(connection, changes, {key for key in subjects if subjects[key].sla_json}, standings, now)


def apply_stored_config(connection: Connection, project: ProjectId, now: datetime) -> None:
    """Bring a project's pipelines and datasets, and their derived tables, in line with its stored config."""
    changed = apply_pipeline_rules(connection, project, load_projects(connection, [project])[project], now)
    apply_retirements(connection, changed)
    datasets = DatasetChanges()
    regroup(connection, project[1], None, datasets, now)
    apply_changes(connection, Changes(redeclared=frozenset(changed), datasets=datasets), now)


def _update_summaries(
    connection: Connection, changes: Changes, keys: set[str], pipelines: Mapping[str, StoredPipeline], now: datetime
) -> dict[str, Standing]:
    if not keys:
        return {}
    scopes = {pipeline.id.scope for pipeline in pipelines.values()}
    projects = {**changes.projects, **load_projects(connection, scopes - changes.projects.keys())}
    new = [change.after.run_id for change in changes.runs if not change.before]
    won = guard.claim(connection, new, now, are_unclaimed=changes.are_unclaimed)
    added, recount = [], {run.pipeline_key for run in changes.removed_runs}
    stale = set(map(day_of, changes.removed_runs))
    for change in changes.runs:
        before, after = change.before, change.after
        if after.run_id in won:
            added.append(after)
        elif before != after:
            stale |= {day_of(after), day_of(before or after)}
            if before is None or before.succeeded != after.succeeded:
                recount.add(after.pipeline_key)

    def is_kept(day: Day) -> bool:
        pipeline = pipelines.get(day[0])
        return not pipeline or start_of(day[1]) >= projects[pipeline.id.scope].kept_from("daily_stats")

    days = load_recent_days(connection, keys, now.date())
    kept = [run for run in added if is_kept(day_of(run))]
    update_days(connection, kept, set(filter(is_kept, stale)), pipelines, days)
    return update_health(connection, keys, pipelines, added, recount, days, now)


def _counted(changes: Iterable[RunChange], removed: Iterable[RunMetrics]) -> list[RunMetrics]:
    return [*(run for change in changes for run in (change.before, change.after) if run), *removed]


def _invalidate_histories(
    connection: Connection, changes: Changes, with_sla: set[str], standings: Mapping[str, Standing], now: datetime
) -> None:
    first_days = {key: at.date() for key, at in (*changes.node_ends.items(), *changes.datasets.written.items())}
    others = [one for one in changes.runs if not _is_on_time(one, standings.get(one.after.pipeline_key), now)]
    for run in _counted(others, changes.removed_runs):
        first_days[run.pipeline_key] = min(run.day, first_days.get(run.pipeline_key, run.day))
    by_day: dict[date, list[str]] = defaultdict(list)
    for key in first_days.keys() & with_sla:
        by_day[first_days[key]].append(key)
    for day, outdated in by_day.items():
        invalidate_history(connection, outdated, day)


def _is_on_time(change: RunChange, standing: Standing | None, now: datetime) -> bool:
    """Tell whether a new run of today comes between the last refresh and a due time ahead: no lateness changes."""
    verdict = standing.verdict if standing else None
    if change.before or verdict is None or verdict.last_success_at is None or change.after.day != now.date():
        return False
    return verdict.last_success_at <= change.ended_at <= now <= verdict.due_at
