"""Joins the artifacts of one target folder: a manifest, and the results that it describes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pipeledger.common.fields import text
from pipeledger.dbt import artifacts
from pipeledger.dbt.artifacts import Artifact, reading
from pipeledger.dbt.declarations import declare_project
from pipeledger.dbt.observations import catalog_events, freshness_events, stale_sources
from pipeledger.dbt.profiles import Warehouse, find_warehouse
from pipeledger.dbt.project import Project
from pipeledger.dbt.queries import declare_queries
from pipeledger.dbt.results import BUILDING, Results, check_match, command_of, read_results
from pipeledger.model.errors import ConfigError
from pipeledger.model.events import Event


@dataclass
class Target:
    manifest: Artifact
    project: Project
    #: The invocations that built or tested something, oldest first.
    invocations: list[tuple[Artifact, Results]] = field(default_factory=list)
    #: What was observed of the tables. It belongs to no run, so it counts once, whoever reads it.
    observations: list[Event] = field(default_factory=list)
    #: Each check of the sources' freshness, with the errors that made dbt fail.
    freshness: list[tuple[Artifact, Results]] = field(default_factory=list)
    #: Why each artifact that was left out could not be used.
    problems: list[ConfigError] = field(default_factory=list)

    def declarations(self) -> list[Event]:
        with reading(self.manifest.path):
            return declare_project(self.project, self.manifest.generated_at)

    def queries(self) -> list[Event]:
        compiled = {key: sql for _, results in self.invocations for key, sql in results.compiled.items()}
        with reading(self.manifest.path):
            return list(declare_queries(self.project, compiled, self.manifest.generated_at))


def read_target(
    manifest: Artifact, others: Iterable[Artifact], variables: Mapping[str, str], namespace: str | None = None
) -> Target:
    """Read a folder's artifacts. `variables` are the environment that dbt ran in, for its profile."""
    ordered = sorted(others, key=lambda artifact: artifact.generated_at)
    warehouse = _warehouse(manifest, ordered, variables, namespace)
    with reading(manifest.path):
        target = Target(manifest, Project(manifest.content, warehouse))
    for artifact in ordered:
        try:
            with reading(artifact.path):
                _add(target, artifact, variables)
        except ConfigError as error:
            target.problems.append(error)
    return target


def _add(target: Target, artifact: Artifact, variables: Mapping[str, str]) -> None:
    project = target.project
    if artifact.kind == artifacts.RUN_RESULTS:
        if command_of(artifact) in BUILDING:
            check_match(project, target.manifest, artifact)
            target.invocations.append((artifact, read_results(project, artifact, variables)))
        return
    is_catalog = artifact.kind == artifacts.CATALOG
    events = list((catalog_events if is_catalog else freshness_events)(project, artifact))
    content = artifact.content
    keys = (
        [*content["nodes"], *content.get("sources", ())]
        if is_catalog
        else [one["unique_id"] for one in content["results"]]
    )
    # An old file may name what has been removed since, but not that alone.
    if keys and project.nodes.keys().isdisjoint(keys):
        other = f"{str(keys[0])[:200]} is not in {target.manifest.path.name}"
        raise ConfigError(f"{artifact.path}: of another project, since {other}. Remove it, or run dbt again.")
    target.observations += events
    if not is_catalog:
        target.freshness.append((artifact, stale_sources(project, artifact)))


def _warehouse(
    manifest: Artifact, others: Sequence[Artifact], variables: Mapping[str, str], namespace: str | None
) -> Warehouse:
    arguments = next((one.arguments for one in reversed(others) if one.arguments), {})
    if namespace:
        return Warehouse(namespace, target=text(arguments, "target"))
    folders = [*manifest.path.absolute().parents][:3]
    if named := variables.get("DBT_PROJECT_DIR"):
        folders.append(Path(named))
    return find_warehouse(manifest.content, arguments, [*folders, Path()], variables)
