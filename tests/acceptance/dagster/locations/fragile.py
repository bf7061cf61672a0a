"""A code location that fails to load while DAGSTER_HOME has a file named `import`."""

import os
from pathlib import Path

import dagster as dg

from pipeledger_dagster import pipeledger_definitions

if Path(os.environ["DAGSTER_HOME"], "import").exists():
    import ledger_client  # noqa: F401


@dg.asset(owners=["team:finance"], tags={"pipeledger/sla": "1d"})
def invoices():
    pass


defs = dg.Definitions.merge(
    dg.Definitions(assets=[invoices], jobs=[dg.define_asset_job("month_end", [invoices])]), pipeledger_definitions()
)
