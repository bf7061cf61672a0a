"""Missing and failed partitions equal Dagster's own, across changes of the clocks."""

import random
from datetime import UTC, datetime

import dagster as dg
import pytest

from tests.support.cli import cli

ZONE = "America/New_York"
#: The days before, of and after each change, and the end of the last.
AUTUMN, SPRING = ("2025-11-01", "2025-11-02", "2025-11-05"), ("2026-03-07", "2026-03-08", "2026-03-11")
STATES = {"MATERIALIZED": "present", "FAILED": "failed", None: "missing"}


def daily(first, _, end):
    return dg.DailyPartitionsDefinition(first, end, timezone=ZONE)


def hourly(_, day, __):
    return dg.HourlyPartitionsDefinition(f"{day}-00:00", f"{day}-06:00", timezone=ZONE)


def by_region(*days):
    return dg.MultiPartitionsDefinition({"date": daily(*days), "region": dg.StaticPartitionsDefinition(["eu", "us"])})


@pytest.fixture(autouse=True)
def look_far_back(write_config):
    days = (datetime.now(UTC) - datetime(2025, 10, 1, tzinfo=UTC)).days
    write_config(f"datasets: [{{match: {{name: '*'}}, partitions: {{look_back: {days}d}}}}]")


def chain(partitions):
    """Return two assets. The one that a run's tag `fail` names fails."""

    def build(context) -> None:
        if context.run.tags.get("fail") == context.asset_key.path[0]:
            raise ValueError("broken")

    terms = {"partitions_def": partitions, "backfill_policy": dg.BackfillPolicy.single_run()}
    return [dg.asset(name=name, deps=deps, **terms)(build) for name, deps in (("orders", []), ("revenue", ["orders"]))]


def ours(name):
    found = cli("partitions", name, "--json").json
    # Dagster calls these materialized, too.
    return {one["partition"]: one["state"].replace("outdated", "present") for one in found}


def dagsters(deployment, name, partitions):
    keys = partitions.get_partition_keys()
    found = deployment.instance.get_status_by_partition(dg.AssetKey(name), keys, partitions)
    return {key: STATES[found[key] and found[key].value] for key in keys}


def cancel(deployment, key):
    job = deployment.job("__ASSET_JOB")
    run = deployment.instance.create_run_for_job(job, tags={"dagster/partition": key})
    deployment.instance.report_run_canceled(run)


@pytest.mark.parametrize("days", [AUTUMN, SPRING], ids=["autumn", "spring"])
@pytest.mark.parametrize("define", [daily, hourly, by_region])
def test_states_equal_dagsters_after_failures_skips_ranges_and_cancels(deployment, define, days):
    partitions = define(*days)
    deployment.define(assets=chain(partitions))
    keys = partitions.get_partition_keys()
    rng, seen = random.Random(f"{define.__name__}{days}"), set()

    def run(first, last=None, fail=""):
        ends = {"dagster/asset_partition_range_start": first, "dagster/asset_partition_range_end": last}
        deployment.run(partition_key=None if last else first, tags={"fail": fail} | (ends if last else {}))

    def compare():
        deployment.catch_up()
        for name in ("orders", "revenue"):
            theirs = dagsters(deployment, name, partitions)
            assert ours(name) == theirs
            seen.update(theirs.values())

    run(keys[0])
    run(keys[1], fail="orders")
    cancel(deployment, keys[-1])
    compare()
    run(keys[0], fail="revenue")
    run(keys[1], keys[3], fail=rng.choice(["orders", "revenue"]))
    compare()
    run(keys[2], keys[3])
    run(rng.choice(keys[2:]), fail="orders")
    deployment.instance.report_runless_asset_event(dg.AssetMaterialization("revenue", partition=keys[0]))
    compare()
    assert seen == set(STATES.values())


def test_skipped_partition_is_failed_and_opens_no_alert(deployment, configure):
    configure()
    deployment.define(assets=chain(dg.StaticPartitionsDefinition(["eu", "us"])))
    deployment.run(partition_key="eu", tags={"fail": "orders"})
    deployment.catch_up()
    deployment.check_slas()
    assert ours("revenue") == {"eu": "failed", "us": "missing"}
    assert deployment.column("SELECT subject FROM meta_alerts") == ["orders"]
    assert deployment.column("SELECT dataset_name FROM meta_asset_failures") == ["orders"]


@pytest.mark.parametrize("fmt", ["%Y-%m-%d-%H:%M", "%d%m%y_%H"])
def test_runs_that_only_another_location_has_read_are_of_the_right_partitions(deployment, fmt):
    start, end = (datetime.fromisoformat(f"2026-03-08T0{hour}:00") for hour in (0, 4))
    partitions = dg.HourlyPartitionsDefinition(start, end, timezone="Asia/Tokyo", fmt=fmt)
    keys = partitions.get_partition_keys()
    deployment.define("shop", assets=chain(partitions))
    deployment.catch_up("shop")
    deployment.run(deployment.job("__ASSET_JOB", "shop"), partition_key=keys[0])
    deployment.run(deployment.job("__ASSET_JOB", "shop"), partition_key=keys[2], tags={"fail": "orders"})
    deployment.instance.report_runless_asset_event(dg.AssetMaterialization("orders", partition=keys[3]))
    for location in ("main", "shop"):
        deployment.catch_up(location)
        assert list(ours("orders").items()) == list(zip(keys, ["present", "missing", "failed", "present"], strict=True))
        assert list(ours("revenue").values()) == ["present", "missing", "failed", "missing"]
