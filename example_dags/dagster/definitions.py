"""Revenue, built from the orders that Airflow loads. A gate stops the build when the orders collapse.
Takings, built day by day from the payments that Airflow loads, and then totalled whole.

EXAMPLE_WAREHOUSE=warehouse.db dagster dev -f example_dags/dagster/definitions.py
"""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import dagster as dg

from pipeledger_dagster import PipeledgerResource, dataset_gate, pipeledger_definitions

WAREHOUSE = Path(os.environ.get("EXAMPLE_WAREHOUSE", "warehouse.db")).absolute()
DAYS = dg.DailyPartitionsDefinition(os.environ.get("EXAMPLE_FIRST_DAY", "2027-01-01"))

# The URI makes this asset and the table that Airflow reports one dataset.
silver_orders = dg.AssetSpec(
    "silver_orders",
    description="Clean orders, loaded by Airflow.",
    metadata={"dagster/uri": f"sqlite://{WAREHOUSE}/silver_orders"},
)


@dg.asset(
    deps=[silver_orders],
    group_name="revenue",
    owners=["finance@example.com"],
    tags={"pipeledger/layer": "gold", "pipeledger/criticality": "high", "pipeledger/sla": "26h"},
)
def gold_daily_revenue() -> dg.MaterializeResult:
    """Revenue by day."""
    return build_table(
        "gold_daily_revenue",
        "SELECT order_date, sum(amount) FROM silver_orders GROUP BY order_date",
        source="silver_orders",
        columns={"order_date": ("TEXT", "order_date"), "total_amount": ("REAL", "amount")},
    )


@dg.asset(
    deps=[gold_daily_revenue],
    group_name="revenue",
    owners=["finance@example.com"],
    tags={"pipeledger/layer": "gold", "pipeledger/sla": "2d"},
)
def gold_monthly_revenue() -> dg.MaterializeResult:
    """Revenue by month."""
    return build_table(
        "gold_monthly_revenue",
        "SELECT substr(order_date, 1, 7), sum(total_amount) FROM gold_daily_revenue GROUP BY 1",
        source="gold_daily_revenue",
        columns={"month": ("TEXT", "order_date"), "total_amount": ("REAL", "total_amount")},
    )


def build_table(name: str, select: str, source: str, columns: dict[str, tuple[str, str]]) -> dg.MaterializeResult:
    """Fill a table, and describe it in Dagster's standard metadata. A column has a type and a source column."""
    definition = ", ".join(f"{column} {kind}" for column, (kind, _) in columns.items())
    with closing(sqlite3.connect(WAREHOUSE, timeout=30)) as warehouse, warehouse:
        warehouse.execute(f"CREATE TABLE IF NOT EXISTS {name} ({definition})")
        warehouse.execute(f"DELETE FROM {name}")
        rows = warehouse.execute(f"INSERT INTO {name} {select}").rowcount
    schema = [dg.TableColumn(column, kind) for column, (kind, _) in columns.items()]
    lineage = {column: [dg.TableColumnDep(dg.AssetKey(source), origin)] for column, (_, origin) in columns.items()}
    return dg.MaterializeResult(
        metadata={
            "dagster/row_count": rows,
            "dagster/column_schema": dg.TableSchema(schema),
            "dagster/column_lineage": dg.TableColumnLineage(lineage),
        }
    )


raw_payments = dg.AssetSpec("raw_payments", description="Payments, loaded by Airflow.", partitions_def=DAYS)


@dg.asset(
    deps=[raw_payments],
    partitions_def=DAYS,
    backfill_policy=dg.BackfillPolicy.single_run(),
    group_name="takings",
    owners=["finance@example.com"],
)
def daily_takings(context: dg.AssetExecutionContext) -> None:
    """The sum of each day's payments."""
    days = context.partition_key_range
    with closing(sqlite3.connect(WAREHOUSE, timeout=30)) as warehouse, warehouse:
        warehouse.execute("CREATE TABLE IF NOT EXISTS daily_takings (day TEXT, cents INT)")
        warehouse.execute("DELETE FROM daily_takings WHERE day BETWEEN ? AND ?", days)
        warehouse.execute(
            "INSERT INTO daily_takings SELECT day, sum(cents) FROM raw_payments WHERE day BETWEEN ? AND ? GROUP BY day",
            days,
        )


@dg.asset(deps=[daily_takings], group_name="takings", owners=["finance@example.com"], tags={"pipeledger/sla": "2h"})
def total_takings() -> dg.MaterializeResult:
    """The sum of all days."""
    columns = {"cents": ("INT", "cents")}
    return build_table("total_takings", "SELECT sum(cents) FROM daily_takings", "daily_takings", columns)


takings = dg.define_asset_job("takings", dg.AssetSelection.groups("takings"), executor_def=dg.in_process_executor)

orders_gate = dataset_gate(silver_orders)

revenue = dg.define_asset_job(
    "revenue",
    selection=dg.AssetSelection.groups("revenue") | dg.AssetSelection.checks(orders_gate),
    executor_def=dg.in_process_executor,
    tags={"pipeledger/owner": "finance@example.com", "pipeledger/max_duration": "30m"},
)

defs = dg.Definitions.merge(
    dg.Definitions(
        assets=[silver_orders, gold_daily_revenue, gold_monthly_revenue], asset_checks=[orders_gate], jobs=[revenue]
    ),
    dg.Definitions(assets=[raw_payments, daily_takings, total_takings], jobs=[takings]),
    # Quicker than the defaults, so that a demonstration need not wait.
    pipeledger_definitions(PipeledgerResource(), recording_interval_seconds=5, sla_interval_seconds=5),
)
