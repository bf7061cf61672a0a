"""A code location with a job or an asset for each way that a run can go."""

import os
import signal
import time
from datetime import timedelta

import dagster as dg

from pipeledger_dagster import PipeledgerResource, pipeledger_definitions
from tests.support.dagster_versions import FreshnessPolicy, takes

DAILY = dg.DailyPartitionsDefinition(start_date="2024-01-01", timezone="America/New_York")
LAYER = {"pipeledger/layer": "bronze"}


class OrdersMissingError(Exception):
    pass


@dg.op
def extract():
    return 1


@dg.op
def load(rows, pipeledger: PipeledgerResource):
    pipeledger.input("raw.orders")
    pipeledger.output("bronze.orders", rows=120, columns={"id": "int"})
    pipeledger.metric("rejected", 3)


@dg.op
def publish(rows):
    pass


@dg.op
def transform(context: dg.OpExecutionContext, rows):
    if context.run.parent_run_id is None:
        try:
            {}["deepest"]
        except KeyError as error:
            raise OrdersMissingError("No orders at postgresql://etl:hunter2-made-up@db/shop") from error
    return rows


@dg.op(retry_policy=dg.RetryPolicy(max_retries=2))
def flaky(context: dg.OpExecutionContext):
    if context.retry_number < 2:
        raise ConnectionError(f"refused on try {context.retry_number + 1}")


@dg.op(out={"taken": dg.Out(is_required=False), "not_taken": dg.Out(is_required=False)})
def branch():
    yield dg.Output(1, "taken")


@dg.op(out=dg.DynamicOut())
def list_regions():
    for region in ("eu", "us", "asia"):
        yield dg.DynamicOutput(region, mapping_key=region)


@dg.op
def fetch_region(region):
    if region == "us":
        raise TimeoutError("us timed out")
    return region


@dg.op
def clean_region(region):
    return region


@dg.op
def hang():
    time.sleep(3_600)


@dg.op
def die():
    os.kill(os.getpid(), signal.SIGKILL)


@dg.resource
def warehouse():
    raise PermissionError("the warehouse refused the login")


@dg.op(required_resource_keys={"warehouse"})
def query_warehouse():
    return 1


# In Dagster 1.11.0 a job has no `owners`.
@dg.job(
    **(
        {"owners": ["team:orders"], "tags": LAYER}
        if takes(dg.job, "owners")
        else {"tags": LAYER | {"pipeledger/owner": "team:orders"}}
    )
)
def succeeds():
    load(extract())


@dg.job
def fails():
    publish(transform(extract()))


@dg.job
def retries():
    flaky()


@dg.job
def skips():
    taken, not_taken = branch()
    publish(taken)
    publish.alias("passed_over")(not_taken)


@dg.job
def fans_out():
    publish(list_regions().map(fetch_region).map(clean_region).collect())


@dg.job
def hangs():
    publish(hang())


@dg.job
def worker_dies():
    publish(die())


@dg.job(executor_def=dg.multiprocess_executor)
def step_dies():
    publish(die())


@dg.job(resource_defs={"warehouse": warehouse})
def resource_fails():
    publish(query_warehouse())


@dg.job(resource_defs={"warehouse": warehouse}, executor_def=dg.multiprocess_executor)
def resource_fails_in_step():
    publish(query_warehouse())


@dg.asset(partitions_def=DAILY, tags={"pipeledger/sla": "1s"})
def daily_orders(context: dg.AssetExecutionContext):
    return dg.MaterializeResult(metadata={"dagster/row_count": 100 + int(context.partition_key[-2:])})


@dg.asset(partitions_def=DAILY, backfill_policy=dg.BackfillPolicy.single_run())
def daily_clicks():
    return dg.MaterializeResult(metadata={"dagster/row_count": 900})


@dg.asset(group_name="stock", owners=["stock@example.com"])
def stock_levels():
    schema = dg.TableSchema([dg.TableColumn("sku", "text"), dg.TableColumn("units", "int")])
    return dg.MaterializeResult(metadata={"dagster/row_count": 40, "dagster/column_schema": schema})


@dg.asset(group_name="stock", deps=[stock_levels], owners=["stock@example.com"])
def stock_report(context: dg.AssetExecutionContext):
    if "broken" in context.run.tags:
        raise ValueError("the report is broken")
    return dg.MaterializeResult(metadata={"dagster/row_count": 4})


@dg.asset_check(asset=stock_levels)
def no_negative_units():
    return dg.AssetCheckResult(passed=False, description="2 rows are negative.")


@dg.observable_source_asset
def supplier_feed():
    return dg.DataVersion("1")


@dg.asset(freshness_policy=FreshnessPolicy.time_window(timedelta(hours=26)))
def with_policy():
    pass


defs = dg.Definitions.merge(
    dg.Definitions(
        jobs=[
            *(succeeds, fails, retries, skips, fans_out, hangs, worker_dies, step_dies),
            *(resource_fails, resource_fails_in_step),
            dg.define_asset_job("observe", selection=dg.AssetSelection.assets("supplier_feed")),
        ],
        assets=[daily_orders, daily_clicks, stock_levels, stock_report, supplier_feed, with_policy],
        asset_checks=[no_negative_units],
        executor=dg.in_process_executor,
    ),
    pipeledger_definitions(
        PipeledgerResource(
            url=dg.EnvVar("LEDGER_URL"), dagster_url="http://dagster.example.com/", webserver_url="none"
        ),
        recording_interval_seconds=1,
        sla_interval_seconds=1,
    ),
)
