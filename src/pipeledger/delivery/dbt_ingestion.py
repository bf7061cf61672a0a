"""Delivers a folder of dbt's artifacts to the store. They are durable, so they skip the spool."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from pipeledger.common.collector import gc_paused
from pipeledger.dbt import artifacts
from pipeledger.dbt.files import read_folder
from pipeledger.dbt.folders import Target, read_target
from pipeledger.dbt.results import BUILDING, command_of
from pipeledger.dbt.runs import run_events
from pipeledger.delivery.channel import Channel
from pipeledger.delivery.ingestion import refuse_future
from pipeledger.model.errors import ConfigError
from pipeledger.model.events import DatasetReported, Event, OwnError
from pipeledger.model.ids import DEFAULT


@dataclass
class DbtIngested:
    """What one folder held."""

    folder: str
    project: str | None = None
    namespace: str | None = None
    #: When its last run ended. An old time shows that dbt has since stopped before writing results.
    ran_at: datetime | None = None
    tables: int = 0
    built: int = 0
    failed: int = 0
    tests: int = 0
    tests_failed: int = 0
    observed: int = 0
    #: How many of its files were stored.
    files: int = 0
    notes: list[str] = field(default_factory=list)
    #: Why each of the others was not. Each begins with its file.
    problems: list[str] = field(default_factory=list)


@gc_paused()
def ingest_folder(
    channel: Channel, folder: Path, files: Sequence[Path], namespace: str | None = None, pipeline: str | None = None
) -> DbtIngested:
    """Store all of a folder that can be used. Raise if the store is down."""
    result = DbtIngested(str(folder))
    manifest, others, problems = read_folder(folder, files)
    try:
        if manifest:
            target = read_target(manifest, others, os.environ, namespace)
            problems += target.problems
            events = _events(channel, target, pipeline)
            channel.deliver_directly(events)
            channel.deliver_directly(target.queries())
            result.files = 1 + len(others) - len(target.problems)
            _count(result, target)
            result.notes = [event.message for event in events if isinstance(event, OwnError)]
            result.notes += _notes(target, others, is_named=namespace is not None)
    except ConfigError as error:
        problems.append(error)
    result.notes = [channel.recorder.describe(note) for note in result.notes]
    result.problems = [channel.recorder.describe(problem) for problem in problems]
    return result


def _events(channel: Channel, target: Target, pipeline: str | None) -> list[Event]:
    project, manifest = target.project, target.manifest
    events = [*target.declarations(), *target.observations]
    runs = [run_events(pipeline or project.name, artifact, results) for artifact, results in target.invocations]
    try:
        refuse_future([*events[:1], *target.observations, *(run[-1] for run in runs)], channel)
    except ValueError as error:
        raise ConfigError(f"{manifest.path.parent}: {error}") from None
    return [*events, *(event for run in runs for event in run)]


def _count(result: DbtIngested, target: Target) -> None:
    project = target.project
    result.project, result.namespace, result.tables = project.name, project.warehouse.namespace, len(project.tables)
    result.observed = len({one.output.dataset for one in target.observations if isinstance(one, DatasetReported)})
    for artifact, results in target.invocations:
        result.ran_at = artifact.generated_at
        result.built += sum(built.status == "SUCCESS" for built in results.built.values())
        result.failed += sum(built.status == "FAILURE" for built in results.built.values())
        result.tests += len(results.checks)
        result.tests_failed += sum(not check.passed for check in results.checks.values())


def _notes(target: Target, others: Sequence[artifacts.Artifact], *, is_named: bool) -> list[str]:
    notes = [
        f"{one.path} is of `dbt {command}`, which loads no data, so no run was recorded."
        for one in others
        if one.kind == artifacts.RUN_RESULTS and (command := command_of(one)) not in BUILDING
    ]
    if not others:
        notes.append(f"{target.manifest.path} has no run_results.json with it, so no run was recorded.")
    if target.project.warehouse.namespace == DEFAULT and not is_named:
        notes.append(
            f"No profiles.yml that could be read names the server of {target.project.name}, so its tables have bare "
            "names. Set DBT_PROFILES_DIR, or pass the server like --namespace postgres://db.example.com:5432."
        )
    return notes
