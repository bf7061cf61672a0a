"""The pipeline, the project and the link of a run."""

from dataclasses import dataclass, field

import dagster as dg

from pipeledger.model.ids import UNSET
from pipeledger_dagster import storage
from pipeledger_dagster.catalog import RepoCatalog, is_ad_hoc
from pipeledger_dagster.links import Links
from pipeledger_dagster.metadata import dataset_of
from pipeledger_dagster.runs import RunLog


@dataclass(frozen=True)
class Naming:
    project_per_location: bool = False
    links: Links = field(default_factory=Links)

    def project_in(self, location: str | None) -> str:
        return location if location and self.project_per_location else UNSET

    def project_of(self, run: dg.DagsterRun) -> str:
        return self.project_in(storage.location_of_run(run))


def own_name(run: dg.DagsterRun) -> str | None:
    """Return the pipeline's name, if the run's record alone decides it."""
    if not is_ad_hoc(run.job_name):
        return run.job_name
    selected = list(run.asset_selection or ())
    return dataset_of(selected[0]).name if len(selected) == 1 else None


def derived_name(log: RunLog, catalog: RepoCatalog) -> str:
    keys = log.assets or log.plan.checked_assets
    name = dataset_of(next(iter(keys))).name if len(keys) == 1 else catalog.shared_group(keys) or "assets"
    # A run of checks alone must not be mistaken for a recovery of the asset's own run.
    return f"{name}.checks" if keys and not log.assets else name
