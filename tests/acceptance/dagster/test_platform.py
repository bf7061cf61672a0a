"""Dagster's own faults, caused under a real daemon and webserver: each is told once, explained and closed."""

import json
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dagster as dg
import pytest

from tests.support.cli import cli
from tests.support.dagster import RECORDER, SLAS, Dagster
from tests.support.sql import column
from tests.support.webhook import Webhook

pytestmark = [pytest.mark.matrix, pytest.mark.xdist_group("dagster_platform")]

LOCATIONS = {name: Path(__file__).with_name("locations") / f"{name}.py" for name in ("plant", "fragile")}


class Plant:
    def __init__(self, dagster, url, webhook):
        self.dagster, self.url, self.webhook = dagster, url, webhook

    @contextmanager
    def fault(self, name):
        (self.dagster.folder / name).touch()
        try:
            yield
        finally:
            (self.dagster.folder / name).unlink()

    def told(self, kind, event="opened"):
        return [one for one in self.webhook.bodies if (one["kind"], one["event"]) == (kind, event)]

    def wait_until_told(self, kind, event="opened", count=1):
        self.dagster.wait_for(lambda: len(self.told(kind, event)) >= count, f"{kind} to be {event}")
        self.settle()
        assert len(self.told(kind, event)) == count
        return self.told(kind, event)

    def settle(self):
        self.dagster.wait_for_ticks(RECORDER, location="plant")
        self.dagster.wait_for_ticks(SLAS, location="plant")

    def why(self, subject):
        return cli("why", subject, "--db", self.url).words

    def wait_for_cause(self, subject, text, *, is_named=True):
        self.dagster.wait_for(lambda: (text in self.why(subject)) == is_named, f"why {subject}, about {text}")

    def reload(self, location):
        self.dagster.graphql(
            f'mutation {{reloadRepositoryLocation(repositoryLocationName: "{location}") {{__typename}}}}'
        )


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dagster")
    url, config = f"sqlite:///{folder / 'ledger.db'}", folder / "pipeledger.yaml"
    with Webhook() as webhook, ExitStack() as running:
        config.write_text(json.dumps({"alerts": {"routes": [{"to": [webhook.url]}], "queued_after": "15s"}}))
        env = {"PIPELEDGER_URL": url, "PIPELEDGER_CONFIG": config}
        dagster = running.enter_context(Dagster(folder, LOCATIONS, env=env, compute_logs=True))
        running.enter_context(dagster.webserver())
        dagster.wait_for(lambda: len([ticks for ticks in dagster.ticks(RECORDER).values() if ticks]) == 2, "a tick")
        yield Plant(dagster, url, webhook)


def test_schedule_that_is_off_is_the_cause_of_a_breach_until_it_is_on(plant):
    plant.wait_for_cause("orders", "nightly")
    plant.settle()
    [breach] = [one for one in plant.told("sla_breach") if one["subject"] == "orders"]
    assert "nightly" in breach["cause"]
    schedule = '{repositoryLocationName: "plant", repositoryName: "__repository__", scheduleName: "nightly"}'
    plant.dagster.graphql(f"mutation {{startSchedule(scheduleSelector: {schedule}) {{__typename}}}}")
    plant.wait_for_cause("orders", "nightly", is_named=False)


def test_sensor_whose_ticks_fail_is_the_cause_of_a_breach_until_one_works(plant):
    with plant.fault("sensor"):
        plant.wait_for_cause("stock", "stock_files")
        assert "ConnectionError: the SFTP server is down" in plant.why("stock")
    plant.wait_for_cause("stock", "stock_files", is_named=False)


def test_runs_that_pass_their_limits_are_told_and_so_is_the_queue_that_they_block(plant):
    dagster = plant.dagster
    with plant.fault("hang"):
        # These two take both of the queue's slots.
        runs = [dagster.launch("slow_job"), dagster.launch(assets=["model"]), dagster.launch("waits")]
        too_long = {one["subject"]: one for one in plant.wait_until_told("run_too_long", count=2)}
        assert too_long["slow_job"]["url"] == f"{dagster.url}/runs/{runs[0]}"
        assert too_long["model"]["url"] == f"{dagster.url}/runs/{runs[1]}?logs=step%3Amodel"
        assert too_long["model"]["owner"] == "team:ml"
        assert "2s" in plant.why("slow_job")
        assert "taken by runs of model, slow_job" in plant.wait_until_told("queue_stuck")[0]["message"]
        assert "queue" in plant.why("waits")
        assert dagster.instance.get_run_by_id(runs[2]).status == dg.DagsterRunStatus.QUEUED
    assert [dagster.wait_for_run(run) for run in runs] == ["SUCCESS"] * 3
    plant.wait_until_told("run_too_long", "resolved", count=2)
    plant.wait_until_told("queue_stuck", "resolved")
    assert (len(plant.told("run_too_long")), len(plant.told("queue_stuck"))) == (2, 1)


def test_location_that_fails_to_load_is_told_to_the_owners_of_what_it_held(plant):
    with plant.fault("import"):
        plant.reload("fragile")
        [opened] = plant.wait_until_told("load_error")
        assert "No module named 'ledger_client'" in opened["cause"]
        assert "team:finance" in opened["owner"]
        for subject in ("invoices", "month_end"):
            assert "No module named 'ledger_client'" in plant.why(subject)
    plant.reload("fragile")
    plant.wait_until_told("load_error", "resolved")
    assert len(plant.told("load_error")) == 1
    assert "ledger_client" not in plant.why("invoices")


def test_failed_command_is_told_with_its_output_and_a_link_to_its_logs(plant):
    run_id = plant.dagster.launch(assets=["export"])
    [failure] = plant.wait_until_told("run_failure")
    assert failure["url"] == f"{plant.dagster.url}/runs/{run_id}?logs=step%3Aexport"
    [message] = column(plant.url, "SELECT error_message FROM meta_failures")
    assert message.endswith("'/no/such/export': No such file or directory")
    assert "No such file or directory" in failure["cause"]
