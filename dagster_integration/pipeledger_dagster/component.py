"""The same definitions, for a project that is put together from defs.yaml files."""

import dagster as dg

from pipeledger_dagster.resource import PipeledgerResource
from pipeledger_dagster.sensors import BUDGET_SECONDS, RECORDING_SECONDS, SLA_SECONDS, pipeledger_definitions


class PipeledgerComponent(dg.Component, dg.Model, dg.Resolvable):
    """Records every run in pipeledger, and alerts on stale assets.

    A text attribute may name a variable as ${NAME}, which is read only by the process that needs it.
    """

    url: str | None = None
    config: str | None = None
    env: str | None = None
    dagster_url: str | None = None
    project_per_location: bool = False
    recording_interval_seconds: int = RECORDING_SECONDS
    sla_interval_seconds: int = SLA_SECONDS
    tick_budget_seconds: float = BUDGET_SECONDS
    webserver_url: str | None = None
    show_slas: bool = True

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        settings = {name: getattr(self, name) for name in PipeledgerResource.model_fields}
        if self.config and not self.config.startswith(("~", "${")):
            # A code server's working directory is arbitrary, so the path is relative to the component.
            settings["config"] = str(context.path / self.config)
        return pipeledger_definitions(
            PipeledgerResource(**settings),
            recording_interval_seconds=self.recording_interval_seconds,
            sla_interval_seconds=self.sla_interval_seconds,
            tick_budget_seconds=self.tick_budget_seconds,
        )
