"""What the sensor's own code location defines. Dagster shows a sensor nothing of the others."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any

import dagster as dg

from pipeledger_dagster import storage
from pipeledger_dagster.env_vars import watch_resources
from pipeledger_dagster.metadata import Metadata
from pipeledger_dagster.periods import period_end


@dataclass(frozen=True, eq=False)
class RepoCatalog:
    location: str = ""
    #: The location, and the repository if that has a name.
    repository: str = ""
    jobs: dict[str, dg.JobDefinition] = field(default_factory=dict)
    assets: dict[dg.AssetKey, Any] = field(default_factory=dict)
    checks: dict[dg.AssetCheckKey, dg.AssetCheckSpec] = field(default_factory=dict)
    definition: dg.RepositoryDefinition | None = None

    def job_of(self, run: dg.DagsterRun) -> dg.JobDefinition | None:
        return self.jobs.get(run.job_name) if self.may_define(run) else None

    def may_define(self, run: dg.DagsterRun) -> bool:
        return not self.repository or storage.repository_of_run(run) in (None, self.repository)

    def metadata_of(self, key: dg.AssetKey) -> Metadata:
        return self.assets[key].metadata if key in self.assets else {}

    def parents_of(self, key: dg.AssetKey) -> set[dg.AssetKey]:
        """Return an asset's parents, without the asset itself, whose partitions may depend on earlier ones."""
        return set(self.assets[key].parent_keys) - {key} if key in self.assets else set()

    def is_partitioned(self, key: dg.AssetCheckKey) -> bool:
        return key in self.checks and getattr(self.checks[key], "partitions_def", None) is not None

    def shared_group(self, keys: Collection[dg.AssetKey]) -> str | None:
        groups = {self.assets[key].group_name if key in self.assets else None for key in keys}
        # "default" is Dagster's name for having no group.
        return groups.pop() if len(groups) == 1 and "default" not in groups else None

    def period_end(self, key: dg.AssetKey, partition: str | None) -> datetime | None:
        if partition is None:
            return None
        return period_end(self.assets[key].partitions_def if key in self.assets else None, partition)


def is_ad_hoc(job_name: str) -> bool:
    """Return whether Dagster generated this job, as it does __ASSET_JOB, rather than a user naming it."""
    return job_name.startswith(("__ASSET_JOB", "__ephemeral_asset_job__", "__anonymous_asset_job"))


def catalog_of(context: dg.SensorEvaluationContext) -> RepoCatalog:
    location, label = storage.location_of_sensor(context), storage.repository_of_sensor(context)
    return _catalog(location, label, context.repository_def)


# A code server's definitions never change while it runs, so they are read once.
@lru_cache(maxsize=8)
def _catalog(location: str, label: str, repository: dg.RepositoryDefinition | None) -> RepoCatalog:
    if repository is None:
        return RepoCatalog(location, label)
    jobs = {name: repository.get_job(name) for name in repository.job_names if not is_ad_hoc(name)}
    graph = repository.asset_graph
    owners: list[Any] = [*jobs.values(), *graph.assets_defs]
    watch_resources(repository.get_top_level_resources().values())
    watch_resources(resource for owner in owners for resource in owner.resource_defs.values())
    return RepoCatalog(location, label, jobs, storage.asset_nodes(graph), storage.check_specs(graph), repository)
