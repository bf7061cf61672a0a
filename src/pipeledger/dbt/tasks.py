"""dbt inside a task. The orchestrator's nodes stay as they are: models are the task's writes, and tests its checks."""

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from pipeledger.common.collector import gc_paused
from pipeledger.dbt import artifacts
from pipeledger.dbt.artifacts import FILE_NAMES, Artifact, read_artifact
from pipeledger.dbt.declarations import location_of
from pipeledger.dbt.folders import read_target
from pipeledger.dbt.profiles import server_named, target_folder
from pipeledger.dbt.results import Built, Results
from pipeledger.model.checks import failed_checks
from pipeledger.model.errors import ConfigError
from pipeledger.model.events import CheckResult, Detail, Event, FailedCheck, Failure
from pipeledger.model.ids import stable_id

#: The artifacts that say what an invocation did.
RESULT_FILES = tuple(name for kind, name in FILE_NAMES.items() if kind != artifacts.MANIFEST)
# A file system's clock may be coarse, or another host's. The artifact's own time decides.
_FILE_CLOCK_SLACK = timedelta(hours=1)
_REWRITE_SECONDS = 0.5


@dataclass
class DbtReport:
    """What one attempt has read from target folders. It keeps no manifest, which may fill a gigabyte of memory."""

    #: (end, id, results) of each invocation.
    invocations: list[tuple[datetime, str, Results]] = field(default_factory=list)
    #: The events that declare each project, by its location.
    declared: dict[str, list[Event]] = field(default_factory=dict)
    observations: list[Event] = field(default_factory=list)
    queries: list[Event] = field(default_factory=list)
    #: Why any artifact could not be used.
    problems: list[Exception] = field(default_factory=list)

    @gc_paused()
    def read(self, path: Path, since: datetime, variables: Mapping[str, str], namespace: str | None = None) -> bool:
        """Add what dbt has left in a project or target folder since a time. Return whether there was any."""
        folder = path.parent if path.is_file() else path
        if (folder / "dbt_project.yml").exists():
            folder = target_folder(folder, variables)
        found = [read_artifact(file) for name in RESULT_FILES if _is_recent(file := folder / name, since)]
        if fresh := [artifact for artifact in found if artifact.started_at >= since]:
            self.add(read_manifest(folder), fresh, variables, namespace and server_named(namespace))
        return bool(fresh)

    @gc_paused()
    def add(
        self,
        manifest: Artifact,
        results: Iterable[Artifact],
        variables: Mapping[str, str],
        namespace: str | None = None,
    ) -> None:
        target = read_target(manifest, results, variables, namespace)
        self.invocations += [
            (one.generated_at, one.invocation_id, found) for one, found in (*target.invocations, *target.freshness)
        ]
        self.observations += target.observations
        self.problems += target.problems
        self.declared[location_of(target.project)] = target.declarations()
        self.queries += target.queries()

    def events(self, is_news: Callable[[str, str], bool] = lambda location, digest: True) -> list[Event]:
        """Return the declarations and observations. `is_news` can spare a project that was declared a moment ago."""
        news = (events for location, events in self.declared.items() if is_news(location, _digest(events)))
        return [*(event for events in news for event in events), *self.observations]

    @property
    def has_ended_badly(self) -> bool:
        """Whether the last invocation failed. An earlier one that did was tolerated, so it failed no attempt."""
        return bool(self.invocations) and max(self.invocations, key=lambda invocation: invocation[0])[2].has_failed

    def detail(self) -> Detail:
        """Return the models and tests. Of one that ran twice, as in `dbt build || dbt retry`, the later counts."""
        built: dict[object, Built] = {}
        checks: dict[object, CheckResult] = {}
        others: dict[str, Failure] = {}
        for _, _, results in sorted(self.invocations, key=lambda invocation: invocation[0]):
            built |= {one.output.dataset: one for one in results.built.values() if one.status != "SKIPPED"}
            checks |= {(check.dataset, check.name): check for check in results.checks.values()}
            others |= results.other_failures
        written = tuple(one.output for one in built.values() if one.status == "SUCCESS")
        failed = [(one.output, one.failure) for one in built.values() if one.failure]
        return Detail(
            tuple(sorted({table for one in built.values() for table in one.output.inputs or ()} - built.keys())),
            written,
            failed_checks=(
                *(FailedCheck(one.dataset.name, why) for one, why in failed),
                *failed_checks(checks.values()),
                *(FailedCheck(*pair) for pair in others.items()),
            ),
            checks=tuple(checks.values()),
            dbt_invocations=tuple(sorted({invocation_id for _, invocation_id, _ in self.invocations})),
            failed_outputs=tuple(output for output, _ in failed),
        )


def read_manifest(folder: Path, raw: bytes | None = None) -> Artifact:
    """Decode a folder's manifest: as it was read earlier, if that is given and whole."""
    path = folder / FILE_NAMES[artifacts.MANIFEST]
    with suppress(ConfigError):
        return read_artifact(path, raw)
    if path.exists():
        time.sleep(_REWRITE_SECONDS)  # a task beside this one may be writing it
    return read_artifact(path)


def _is_recent(path: Path, since: datetime) -> bool:
    with suppress(OSError):
        return path.stat().st_mtime >= (since - _FILE_CLOCK_SLACK).timestamp()
    return False


def _digest(events: Iterable[Event]) -> str:
    return stable_id([[value for value in vars(event).values() if type(value) is not datetime] for event in events])
