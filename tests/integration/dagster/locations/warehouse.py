"""Assets and jobs of each kind that a command must be able to rerun. Each notes what it built."""

import os
from datetime import datetime, timedelta
from pathlib import Path

import dagster as dg

from pipeledger_dagster import pipeledger_definitions

START = datetime.fromisoformat(os.environ["WAREHOUSE_START"])
DAYS = dg.DailyPartitionsDefinition(START, START + timedelta(days=4))
REGIONS = dg.StaticPartitionsDefinition(["eu", "us", "far east, south"])
SALES = dg.MultiPartitionsDefinition({"region": dg.StaticPartitionsDefinition(["eu", "us", "far east"]), "date": DAYS})
IN_ONE_RUN = dg.BackfillPolicy.single_run()
ODD = [["raw", "it's $HOME"], ["a, b"], ["ünï/côde"], ["-x"], ["not"], ["raw", "v1.2"]]


def note(context, name, partitions=None):
    if "fail" in context.run.tags:
        raise ValueError("broken")
    with Path(os.environ["WAREHOUSE_LOG"]).open("a", encoding="utf-8") as log:
        log.writelines(f"{name} {key}\n" for key in (context.partition_keys if partitions else ["-"]))


def asset(name, partitions=None, **terms):
    def build(context) -> None:
        note(context, name, partitions)

    return dg.asset(name=name, partitions_def=partitions, **terms)(build)


@dg.multi_asset(specs=[dg.AssetSpec("left", deps=["orders"]), dg.AssetSpec("right")], partitions_def=DAYS)
def both(context):
    note(context, "both", DAYS)


@dg.multi_asset(
    outs={f"out{at}": dg.AssetOut(key=key, is_required=False) for at, key in enumerate(ODD)}, can_subset=True
)
def odd(context):
    for key in context.selected_asset_keys:
        note(context, key.to_user_string())
        yield dg.MaterializeResult(asset_key=key)


@dg.op
def send(context):
    note(context, context.job_name, context.has_partition_key)


@dg.op(config_schema={"day": str})
def send_day(context):
    note(context, f"{context.job_name} of {context.op_config['day']}", DAYS)


@dg.job
def vacuum():
    send()


@dg.job(partitions_def=REGIONS)
def export():
    send()


@dg.job(
    config=dg.PartitionedConfig(
        DAYS, run_config_for_partition_key_fn=lambda day: {"ops": {"send_day": {"config": {"day": day}}}}
    )
)
def invoice():
    send_day()


assets = [
    asset("orders", DAYS),
    asset("revenue", DAYS, deps=["orders"]),
    asset("total", deps=["revenue"]),
    asset("sales", SALES, backfill_policy=IN_ONE_RUN),
    asset("margins", SALES, backfill_policy=IN_ONE_RUN, deps=["sales"]),
    asset("configured", config_schema={"table": str}),
    both,
    odd,
]
defs = dg.Definitions.merge(
    dg.Definitions(assets=assets, jobs=[vacuum, export, invoice], executor=dg.in_process_executor),
    pipeledger_definitions(),
)
