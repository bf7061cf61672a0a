"""dbt through dagster-dbt. It needs the manifest that `dbt parse --target-path parsed` writes."""

import os
from pathlib import Path

import dagster as dg
from dagster_dbt import DbtCliResource, dbt_assets

from pipeledger_dagster import PipeledgerResource, pipeledger_definitions

PROJECT = Path(os.environ["SHOP_PROJECT"])


@dbt_assets(manifest=PROJECT / "parsed" / "manifest.json")
def shop(context: dg.AssetExecutionContext, dbt: DbtCliResource, pipeledger: PipeledgerResource):
    invocation = dbt.cli(["build"], context=context)
    try:
        yield from invocation.stream()
    finally:
        # Optional. It adds row counts and column lineage, which dagster-dbt's events lack.
        pipeledger.dbt(invocation.target_path)


job = dg.define_asset_job(
    "shop_dagster", executor_def=dg.in_process_executor, tags={"pipeledger/owner": "platform@example.com"}
)

defs = dg.Definitions.merge(
    dg.Definitions(assets=[shop], jobs=[job], resources={"dbt": DbtCliResource(project_dir=PROJECT)}),
    # Quicker than the defaults, so that a demonstration need not wait.
    pipeledger_definitions(PipeledgerResource(), recording_interval_seconds=2, sla_interval_seconds=5),
)
