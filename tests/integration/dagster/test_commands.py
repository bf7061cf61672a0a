"""The commands of a plan, run by Dagster's real command line, rebuild what is needed and nothing else."""

import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import pytest

from tests.support.cli import cli
from tests.support.dagster_ticks import Deployment
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow
FILE = Path(__file__).parent / "locations" / "warehouse.py"
DAYS = [str(datetime.now(UTC).date() - timedelta(days=back)) for back in (9, 8, 7, 6)]
FAIL = {"fail": "yes"}


class Warehouse:
    def __init__(self, deployment, folder, location=None):
        self.deployment, self._log = deployment, folder / "built"
        self.location = deployment.load_file(FILE, location)

    def run(self, job="__ASSET_JOB", key=None, **arguments):
        self.deployment.run(job, location=self.location, partition_key=key, **arguments)

    def commands(self, *names):
        self.deployment.catch_up(self.location)
        return list(
            dict.fromkeys(step["command"] for name in names for step in cli("repair", name, "--json").json["steps"])
        )

    def repair(self, *names):
        """Run the plans' commands. Return their words, without the place of the code, and what they built."""
        commands, instance = self.commands(*names), self.deployment.instance
        self._log.write_text("")
        for command in commands:
            self.deployment.shell(command)
        wait_for(lambda: all(run.is_finished for run in instance.get_runs()), "the runs", 120)
        assert self.commands(*names) == []
        code = " " + shlex.join(["-f", str(FILE), "-d", str(FILE.parent)])
        said = [
            one.removeprefix("dagster ").removesuffix(code) for command in commands for one in command.split(" && ")
        ]
        return said, self._log.read_text(encoding="utf-8").splitlines()


@pytest.fixture
def deployment(tmp_path, sqlite_url, monkeypatch):
    """No daemon runs here, so a backfill's runs are launched at once."""
    monkeypatch.setenv("WAREHOUSE_START", DAYS[0])
    monkeypatch.setenv("WAREHOUSE_LOG", str(tmp_path / "built"))
    coordinator = {"module": "dagster.core.run_coordinator", "class": "DefaultRunCoordinator"}
    with Deployment(tmp_path / "dagster", sqlite_url, run_coordinator=coordinator) as opened:
        yield opened


@pytest.fixture
def warehouse(deployment, tmp_path):
    return Warehouse(deployment, tmp_path)


def test_assets_share_a_run_for_each_partition_and_a_step_that_cannot_be_split_is_run_whole(warehouse):
    every = ["orders", "revenue", "left", "right"]
    for day in (DAYS[0], DAYS[2], DAYS[3]):
        warehouse.run(key=day, assets=every)
    warehouse.run(key=DAYS[1], assets=every, tags=FAIL)
    warehouse.run(assets=["total"])
    warehouse.run(key=DAYS[2], assets=["orders", "revenue"])
    said, built = warehouse.repair("orders")
    assert [one.partition(" --partition ")[2] for one in said] == [DAYS[1], DAYS[2], ""]
    assert sorted(built[:-1]) == [f"both {DAYS[1]}", f"both {DAYS[2]}", f"orders {DAYS[1]}", f"revenue {DAYS[1]}"]
    assert built[-1] == "total -"


def test_range_of_two_dimensions_covers_just_what_is_missing(warehouse):
    missing = {f"{day}|{region}" for day in DAYS[1:3] for region in ("us", "far east")} | {f"{DAYS[3]}|eu"}
    for name in ("sales", "margins"):
        for key in {f"{day}|{region}" for day in DAYS for region in ("eu", "us", "far east")} - missing:
            warehouse.deployment.instance.report_runless_asset_event(dg.AssetMaterialization(name, partition=key))
    warehouse.run(key=f"{DAYS[0]}|eu", assets=["sales", "margins"])
    said, built = warehouse.repair("sales")
    assert said == [
        f"asset materialize --select sales,margins --partition-range '{DAYS[1]}|us...{DAYS[2]}|far east'",
        f"asset materialize --select sales,margins --partition '{DAYS[3]}|eu'",
    ]
    assert sorted(built) == sorted(f"{name} {key}" for name in ("sales", "margins") for key in missing)


def test_assets_with_odd_keys_are_selected_exactly(warehouse):
    job = warehouse.deployment.job("__ASSET_JOB", warehouse.location)
    keys = [
        key for key in job.asset_layer.executable_asset_keys if job.asset_layer.get(key).assets_def.op.name == "odd"
    ]
    warehouse.run(job.get_subset(asset_selection=set(keys)), tags=FAIL)
    warehouse.deployment.instance.report_runless_asset_event(dg.AssetMaterialization("not"))
    _, built = warehouse.repair("assets")
    assert sorted(built) == ["-x -", "a, b -", "raw/it's $HOME -", "raw/v1.2 -", "ünï/côde -"]


def test_jobs_are_rerun_with_the_config_of_each_partition(warehouse):
    warehouse.run("vacuum", tags=FAIL)
    for day, tags in zip(DAYS, ({}, FAIL, {}, FAIL), strict=True):
        warehouse.run("invoice", day, tags=tags, config={"ops": {"send_day": {"config": {"day": day}}}})
    for region, tags in {"eu": {}, "us": {}, "far east, south": FAIL}.items():
        warehouse.run("export", region, tags=tags)
    said, built = warehouse.repair("vacuum", "invoice", "export")
    assert said == [
        "job execute -j vacuum",
        f"job backfill -j invoice --partitions {DAYS[1]},{DAYS[3]} --noprompt",
        "job backfill -j export --from 'far east, south' --to 'far east, south' --noprompt",
    ]
    assert sorted(built) == ["export far east, south", *(f"invoice of {day} {day}" for day in DAYS[1::2]), "vacuum -"]


def test_job_of_a_named_location_is_backfilled_through_its_workspace(deployment, tmp_path):
    workspace = tmp_path / "dagster" / "workspace.yaml"
    workspace.write_text(f"load_from: [python_file: {{relative_path: {FILE}, location_name: depot}}]")
    warehouse = Warehouse(deployment, tmp_path, "depot")
    for region, tags in {"eu": FAIL, "us": {}, "far east, south": {}}.items():
        warehouse.run("export", region, tags=tags)
    said = [f"job backfill -j export --partitions eu --noprompt -w {workspace} -l depot"]
    assert warehouse.repair("export") == (said, ["export eu"])


def test_without_a_workspace_a_job_is_run_by_its_tag_and_what_needs_config_has_no_command(deployment, tmp_path):
    warehouse = Warehouse(deployment, tmp_path, "depot")
    warehouse.run("invoice", DAYS[0], tags=FAIL, config={"ops": {"send_day": {"config": {"day": DAYS[0]}}}})
    warehouse.run(assets=["configured"], tags=FAIL, config={"ops": {"configured": {"config": {"table": "a"}}}})
    assert warehouse.commands("invoice") == warehouse.commands("configured") == [None]
    for region, tags in {"eu": FAIL, "us": {}, "far east, south": {}}.items():
        warehouse.run("export", region, tags=tags)
    said = ["""job execute -j export --tags '{"dagster/partition": "eu"}'"""]
    assert warehouse.repair("export") == (said, ["export eu"])
