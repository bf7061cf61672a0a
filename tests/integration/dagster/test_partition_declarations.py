"""The partitions, mappings and launches that a code location declares."""

import dagster as dg
import pytest

from pipeledger.model.partitions import Partitions
from pipeledger.store.pipelines.declared_columns import decode_grid, decode_rerun
from pipeledger_dagster import instance_state

DAYS = dg.DailyPartitionsDefinition("2026-03-01", timezone="Europe/Paris")
SHOPS = dg.DynamicPartitionsDefinition(name="shops")
RULES = dg.AutomationCondition


def asset(name, partitions=None, **terms):
    return dg.asset(name=name, partitions_def=partitions, **terms)(lambda: None)


def declared(deployment, column, table="datasets"):
    deployment.catch_up()
    return dict(deployment.rows(f"SELECT {table[:-1]}_name, {column} FROM meta_{table}"))


def grids(deployment, table="datasets"):
    return {name: text and decode_grid(text) for name, text in declared(deployment, "partitions_json", table).items()}


def launches(deployment, table="datasets"):
    return {name: decode_rerun(text)[0] for name, text in declared(deployment, "rerun_json", table).items()}


def errors(deployment):
    return deployment.column("SELECT error_message FROM meta_observability_errors")


def test_assets_and_op_jobs_declare_their_partitions_and_asset_jobs_do_not(deployment):
    @dg.job(partitions_def=DAYS, tags={"pipeledger/partitions_within": "2h"})
    def export():
        dg.op(name="send")(lambda: None)()

    by_area = dg.MultiPartitionsDefinition({"date": DAYS, "area": dg.StaticPartitionsDefinition(["us", "eu"])})
    assets = [
        asset("sales", by_area, tags={"pipeledger/partitions_within": "6h"}),
        asset("orders", DAYS, metadata={"pipeledger/partitions_within": "90m"}),
        dg.AssetSpec("feed", partitions_def=DAYS),
        asset("whole"),
    ]
    deployment.define(assets=assets, jobs=[export, dg.define_asset_job("nightly", ["orders"])])
    found = grids(deployment) | grids(deployment, "pipelines")
    within = {name: grid.expected.within_seconds for name, grid in found.items() if grid}
    assert within == {"sales": 21_600, "orders": 5_400, "feed": None, "export": 7_200}
    assert found["sales"].partitions == Partitions(
        "0 0 * * *", "Europe/Paris", (("area", ("us", "eu")),), "dagster", "%Y-%m-%d", 1, "2026-02-28T23:00:00+00:00"
    )
    assert [name for name, launch in launches(deployment).items() if launch is None] == ["feed"]
    assert errors(deployment) == []


def test_dynamic_keys_are_declared_again_when_they_change_and_only_the_newest(deployment, monkeypatch):
    def shops():
        return grids(deployment)["sales"].partitions.by[0][1]

    def declared_at():
        return sorted(deployment.column("SELECT declared_at FROM meta_dataset_declarations"))

    monkeypatch.setattr(instance_state, "MOST_KEYS", 3)
    deployment.define(assets=[asset("sales", SHOPS), asset("orders", DAYS)])
    assert shops() == ()
    first = declared_at()[0]
    deployment.instance.add_dynamic_partitions("shops", ["b", "a"])
    assert shops() == ("b", "a")
    deployment.instance.add_dynamic_partitions("shops", ["d", "c", "e"])
    deployment.instance.delete_dynamic_partition("shops", "c")
    assert shops() == ("a", "d", "e")
    times = declared_at()
    deployment.catch_up()
    assert declared_at() == times
    assert times[0] == first < times[1]


def test_keys_that_cannot_be_read_leave_the_last_ones_and_stop_no_recording(deployment, monkeypatch):
    def fail(*_):
        raise OSError("no such table")

    deployment.define(assets=[asset("sales", SHOPS), asset("whole")])
    deployment.instance.add_dynamic_partitions("shops", ["a"])
    deployment.catch_up()
    deployment.run(assets=["whole"])
    monkeypatch.setattr(dg.DagsterInstance, "get_dynamic_partitions", fail)
    assert grids(deployment)["sales"].parts == [(("", "a"),)]
    assert deployment.column("SELECT status FROM meta_pipeline_runs") == ["SUCCESS"]


def test_definition_that_cannot_be_read_costs_only_its_partitions(deployment):
    def list_shops(_):
        if is_down:
            raise OSError("the list of shops is down")
        return ["a"]

    is_down, listed = False, dg.DynamicPartitionsDefinition(list_shops)
    deployment.define(assets=[asset("sales", listed, owners=["team:sales"]), asset("orders", DAYS)])
    is_down = True
    assert [name for name, grid in grids(deployment).items() if grid] == ["orders"]
    assert declared(deployment, "owner")["sales"] == "team:sales"
    assert errors(deployment) == [
        "Asset sales: its partitions and its rerun are not declared: OSError: the list of shops is down"
    ]


@pytest.mark.parametrize("status", list(dg.DefaultSensorStatus))
def test_asset_follows_its_inputs_only_while_a_sensor_evaluates_a_condition_that_does(deployment, status):
    conditions = {
        "eager": (DAYS, RULES.eager()),
        "eager_whole": (None, RULES.eager()),
        "every_day": (DAYS, RULES.eager().without(RULES.in_latest_time_window())),
        "updated": (DAYS, RULES.any_deps_updated() & ~RULES.in_progress()),
        "held_back": (DAYS, RULES.eager() & RULES.cron_tick_passed("0 6 * * *")),
        "on_cron": (DAYS, RULES.on_cron("0 6 * * *")),
        "on_missing": (DAYS, RULES.on_missing()),
    }
    assets = [
        asset(name, days, deps=["orders"], automation_condition=rule) for name, (days, rule) in conditions.items()
    ]
    sensor = dg.AutomationConditionSensorDefinition("automation", target="*", default_status=status)
    deployment.define(assets=[asset("orders", DAYS), *assets], sensors=[sensor])

    def following():
        return {name: one.follows_inputs for name, one in launches(deployment).items() if one.follows_inputs != "no"}

    while_on = {"eager": "newest", "eager_whole": "all", "every_day": "all", "updated": "all"}
    is_on = status == dg.DefaultSensorStatus.RUNNING
    assert following() == (while_on if is_on else {})
    deployment.switch_sensor("automation", is_on=not is_on)
    assert following() == ({} if is_on else while_on)


def test_reader_of_another_locations_asset_declares_only_the_mappings_that_it_names(deployment):
    by_region = dg.MultiPartitionsDefinition({"date": DAYS, "region": dg.StaticPartitionsDefinition(["eu", "us"])})
    week = dg.TimeWindowPartitionMapping(start_offset=-6)
    dimensions = {
        "day": dg.DimensionPartitionMapping("date", week),
        "area": dg.DimensionPartitionMapping("region", dg.IdentityPartitionMapping()),
    }
    inputs = ["plain", dg.AssetDep("rates", partition_mapping=dg.LastPartitionMapping())]
    inputs.append(dg.AssetDep("sales", partition_mapping=dg.MultiPartitionMapping(dimensions)))
    deployment.define(assets=[asset("report", by_region, deps=inputs)])
    mappings = decode_rerun(declared(deployment, "rerun_json")["report"])[1]
    assert [(one.upstream.name, *one[1:5]) for one in mappings] == [
        ("rates", "last", 0, 0, ()),
        ("sales", "same", -6, 0, (("region", "area", None),)),
    ]
