"""Which assets a plan puts into one command, and in which order. The commands are run in test_commands.py."""

import re
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from pipeledger_dagster import sensors
from pipeledger_dagster.storage import LoadableTargetOrigin
from tests.support.cli import cli

KEYS = [str(datetime.now(UTC).date() - timedelta(days=back)) for back in (9, 8, 7, 6, 5)]
DAYS = dg.DailyPartitionsDefinition(KEYS[0], KEYS[-1])
CODE = " -m shop.definitions -d /srv/shop"


@pytest.fixture(autouse=True)
def served(monkeypatch):
    origin = LoadableTargetOrigin(module_name="shop.definitions", working_directory="/srv/shop")
    monkeypatch.setattr(sensors, "code_being_loaded", lambda: origin)


def asset(name, partitions=None, **terms):
    def build() -> None:
        pass

    return dg.asset(name=name, partitions_def=partitions, **terms)(build)


def commands_after_marking(deployment, name, *marks):
    """Return the commands as "assets partition", with each day as its number."""
    deployment.catch_up()
    for mark in marks or [[]]:
        assert cli("mark-bad", name, "--since", "1h", "--reason", "wrong", *mark).code == 0
    steps = cli("repair", name, "--json").json["steps"]
    text = " && ".join(step["command"] for step in steps if step["command"]).replace(CODE, "")
    for number, key in enumerate(KEYS):
        text = text.replace(key, str(number))
    return re.sub("dagster asset materialize --select |--partition(-range)? ", "", text).split(" && ")


def test_reader_of_other_partitions_starts_once_its_input_is_complete(deployment):
    ahead = dg.AssetDep("orders", partition_mapping=dg.TimeWindowPartitionMapping(0, 1, True))
    deployment.define(assets=[asset("orders", DAYS), asset("outlook", DAYS, deps=[ahead])])
    for name in ("orders", "outlook"):
        for key in KEYS[:2]:
            deployment.instance.report_runless_asset_event(dg.AssetMaterialization(name, partition=key))
        for key in KEYS[2:4]:
            deployment.run(assets=[name], partition_key=key)
    marks = (["--partition", key] for key in KEYS[2:4])
    found = commands_after_marking(deployment, "orders", *marks)
    assert found == ["orders 2", "orders 3", "outlook 1", "outlook 2", "outlook 3"]


def test_only_an_asset_that_is_built_in_one_run_gets_ranges(deployment):
    policies = {"orders": dg.BackfillPolicy.single_run(), "revenue": dg.BackfillPolicy.multi_run(10)}
    assets = [asset(name, DAYS, backfill_policy=one, deps={"orders"} - {name}) for name, one in policies.items()]
    deployment.define(assets=assets)
    for key in KEYS[:4]:
        deployment.run(partition_key=key)
    marks = (["--partition", KEYS[at]] for at in (0, 2, 3))
    found = commands_after_marking(deployment, "orders", *marks)
    assert found == ["orders 0", "orders 2...3", "revenue 0", "revenue 2", "revenue 3"]


def test_step_that_cannot_be_split_comes_after_all_that_any_of_its_assets_reads(deployment):
    specs = [dg.AssetSpec(name, deps=[above]) for name, above in {"a": "feed", "z": "by_day", "zz": "a"}.items()]

    @dg.multi_asset(specs=specs)
    def step():
        pass

    deployment.define(
        assets=[asset("feed"), asset("staged", deps=["feed"]), asset("by_day", DAYS, deps=["staged"]), step]
    )
    for key in KEYS[:3]:
        deployment.instance.report_runless_asset_event(dg.AssetMaterialization("by_day", partition=key))
    deployment.run(partition_key=KEYS[3])
    assert commands_after_marking(deployment, "feed") == ["feed,staged", "by_day 3", "a,z,zz"]


def test_eager_asset_is_left_to_dagster_unless_the_command_needs_it(deployment):
    eager = {"automation_condition": dg.AutomationCondition.eager()}
    assets = [asset("feed"), asset("between", deps=["feed"], **eager), asset("last", deps=["between"])]
    sensor = dg.AutomationConditionSensorDefinition("auto", target="*", default_status=dg.DefaultSensorStatus.RUNNING)
    deployment.define(assets=[*assets, asset("aside", deps=["feed"], **eager)], sensors=[sensor])
    deployment.run()
    assert commands_after_marking(deployment, "feed") == ["feed,between,last"]


def test_dynamic_definitions_with_the_same_keys_share_no_run(deployment):
    shops, depots = (dg.DynamicPartitionsDefinition(name=name) for name in ("shops", "depots"))
    deployment.define(assets=[asset("sales", shops), asset("stock", depots, deps=["sales"])])
    for name, written in {"shops": "sales", "depots": "stock"}.items():
        deployment.instance.add_dynamic_partitions(name, ["north"])
        deployment.run(assets=[written], partition_key="north")
    assert commands_after_marking(deployment, "sales") == ["sales north", "stock north"]
