"""The example dbt project as a Dagster code location."""

import os
from pathlib import Path

import dagster as dg
from dagster_dbt import DbtCliResource, dbt_assets

from pipeledger_dagster import pipeledger_definitions

PROJECT = Path(os.environ["SHOP_PROJECT"])


@dbt_assets(manifest=PROJECT / "parsed" / "manifest.json")
def models(context: dg.AssetExecutionContext, dbt: DbtCliResource):
    yield from dbt.cli(["build"], context=context).stream()


defs = dg.Definitions.merge(
    dg.Definitions([models], resources={"dbt": DbtCliResource(project_dir=PROJECT)}, executor=dg.in_process_executor),
    pipeledger_definitions(),
)
