"""dbt inside a task. The orchestrator's nodes stay as they are: models are the task's writes, and tests its checks."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from pipeledger.dbt import artifacts
from pipeledger.dbt.artifacts import FILE_NAMES, Artifact, read_artifact, reading
from pipeledger.dbt.declarations import declare_project, location_of
from pipeledger.dbt.folders import Target, read_target
from pipeledger.dbt.profiles import server_named, target_folder
from pipeledger.dbt.results import Built
from pipeledger.model.checks import failed_checks
from pipeledger.model.events import CheckResult, Detail, Event, FailedCheck
from pipeledger.model.ids import stable_id

#: The artifacts that say what an invocation did.
RESULT_FILES = tuple(name for kind, name in FILE_NAMES.items() if kind != artifacts.MANIFEST)
# A file system's clock may be coarse, or another host's. The artifact's own time decides.
_FILE_CLOCK_SLACK = timedelta(hours=1)


@dataclass
class DbtReport:
    """The target folders that one attempt has read."""

    targets: list[Target] = field(default_factory=list)
    #: Why others could not be read.
    problems: list[Exception] = field(default_factory=list)

    def read(self, path: Path, since: datetime, variables: Mapping[str, str], namespace: str | None = None) -> bool:
        """Add what dbt has left in a project or target folder since a time. Return whether there was any."""
        folder = path.parent if path.is_file() else path
        if (folder / "dbt_project.yml").exists():
            folder = target_folder(folder, variables)
        found = [read_artifact(file) for name in RESULT_FILES if _is_recent(file := folder / name, since)]
        if fresh := [artifact for artifact in found if artifact.started_at >= since]:
            self.add(folder, fresh, variables, namespace and server_named(namespace))
        return bool(fresh)

    def add(
        self, folder: Path, results: Iterable[Artifact], variables: Mapping[str, str], namespace: str | None = None
    ) -> None:
        """Add results, with the manifest in their folder. Raise ConfigError if that cannot be read."""
        manifest = read_artifact(folder / FILE_NAMES[artifacts.MANIFEST])
        self.targets.append(target := read_target(manifest, results, variables, namespace))
        self.problems += target.problems

    def events(self, is_news: Callable[[str, str], bool] = lambda location, digest: True) -> list[Event]:
        """Return what belongs to no attempt. `is_news` can spare a project that was declared a moment ago."""
        events: list[Event] = []
        for target in self.targets:
            with reading(target.manifest.path):
                declared = declare_project(target.project, target.manifest.generated_at)
            events += declared if is_news(location_of(target.project), _digest(declared)) else ()
            events += target.observations
        return events

    def queries(self) -> list[Event]:
        return [query for target in self.targets for query in target.queries()]

    def detail(self) -> Detail:
        """Return the models and tests. Of one that ran twice, as in `dbt build || dbt retry`, the later counts."""
        built: dict[object, Built] = {}
        checks: dict[object, CheckResult] = {}
        invocations = [pair for target in self.targets for pair in target.invocations]
        for _, results in sorted(invocations, key=lambda pair: pair[0].generated_at):
            built |= {one.output.dataset: one for one in results.built.values() if one.status != "SKIPPED"}
            checks |= {(check.dataset, check.name): check for check in results.checks.values()}
        written = tuple(one.output for one in built.values() if one.status == "SUCCESS")
        failed = [(one.output, one.failure) for one in built.values() if one.failure]
        return Detail(
            tuple(sorted({table for one in built.values() for table in one.output.inputs or ()} - built.keys())),
            written,
            failed_checks=(
                *(FailedCheck(one.dataset.name, why) for one, why in failed),
                *failed_checks(checks.values()),
            ),
            checks=tuple(checks.values()),
            dbt_invocations=tuple(sorted({artifact.invocation_id for artifact, _ in invocations})),
            failed_outputs=tuple(output for output, _ in failed),
        )


def _is_recent(path: Path, since: datetime) -> bool:
    with suppress(OSError):
        return path.stat().st_mtime >= (since - _FILE_CLOCK_SLACK).timestamp()
    return False


def _digest(events: Iterable[Event]) -> str:
    return stable_id([[value for value in vars(event).values() if type(value) is not datetime] for event in events])
