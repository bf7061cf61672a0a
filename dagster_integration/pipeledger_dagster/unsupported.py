"""The public names on a Dagster that is too old. Definitions that use them still load and run, and record nothing."""

from typing import Any

import dagster as dg


class PipeledgerResource(dg.ConfigurableResource["PipeledgerResource"]):
    def __init__(self, **settings: Any) -> None:
        super().__init__()

    def _ignore(self, *arguments: Any, **options: Any) -> None:
        pass

    input = output = check = metric = log = _ignore

    def trace_context(self) -> dict[str, str]:
        return {}

    def freshness(self, at: object = None) -> list[Any]:
        return []


def pipeledger_definitions(resource: PipeledgerResource | None = None, **intervals: float) -> dg.Definitions:
    return dg.Definitions(resources={"pipeledger": PipeledgerResource()})


def dataset_gate(asset: Any, *, name: str = "pipeledger_gate", **options: Any) -> dg.AssetChecksDefinition:
    key = dg.AssetKey.from_user_string(asset) if isinstance(asset, str) else getattr(asset, "key", asset)

    @dg.asset_check(asset=key, name=name)
    def gate() -> dg.AssetCheckResult:
        description = f"Nothing was judged, since pipeledger does not support Dagster {dg.__version__}."
        return dg.AssetCheckResult(passed=False, severity=dg.AssetCheckSeverity.WARN, description=description)

    return gate


# Components came in the course of 1.10.
_BASES: Any = [getattr(dg, name) for name in ("Component", "Model", "Resolvable") if hasattr(dg, name)]


class PipeledgerComponent(*_BASES):  # type: ignore[misc]
    # Dagster refuses an attribute that is not listed.
    url: str | None = None
    config: str | None = None
    env: str | None = None
    dagster_url: str | None = None
    project_per_location: bool = False
    recording_interval_seconds: int = 0
    sla_interval_seconds: int = 0
    tick_budget_seconds: float = 0
    webserver_url: str | None = None
    show_slas: bool = True

    def build_defs(self, context: object) -> dg.Definitions:
        return pipeledger_definitions()
