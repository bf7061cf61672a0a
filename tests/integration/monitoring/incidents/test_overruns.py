"""Runs and nodes that pass their max_duration."""

from dataclasses import replace

import pytest

from pipeledger.model.datasets import parse_dataset
from pipeledger.model.events import AttemptReported, Outcome
from tests.support.cli import cli
from tests.support.past_runs import in_flight, past_run, store
from tests.support.platform import Platform


@pytest.fixture
def airflow(clock, configure):
    configure()
    return Platform(clock)


def test_run_is_told_once_while_it_runs_and_closed_when_it_ends(store_url, airflow, webhook):
    airflow.declare("orders", max_duration="30m")
    run = airflow.start("orders")
    sensor = replace(run, node_name="wait", item="eu", is_waiting=True, url="https://airflow.example/log")
    airflow.tick(29, in_flight=[run, sensor])
    assert webhook.bodies == []
    airflow.tick(2), airflow.tick(60)
    assert "past its max_duration of 30m. Its task wait [eu] has been waiting" in webhook.bodies[0]["message"]
    assert cli("why", "orders", "--json").json["fault"] == "hung"
    airflow.end(run)
    airflow.tick(in_flight=[])
    assert webhook.told() == [("opened", "run_too_long", "orders"), ("resolved", "run_too_long", "orders")]


def test_run_that_goes_on_to_fail_is_not_called_well(sqlite_url, airflow, webhook):
    airflow.declare("orders", max_duration="30m")
    run = airflow.start("orders")
    airflow.tick(31, in_flight=[run])
    airflow.end(run, "the lock timed out")
    airflow.tick(in_flight=[])
    _, failure, closing = webhook.bodies
    assert (failure["kind"], "the lock timed out" in failure["message"]) == ("run_failure", True)
    assert (closing["outcome"], "orders has gone on to fail" in closing["message"]) == ("superseded", True)


def test_raising_the_limit_ends_the_alert_until_that_is_passed_too(sqlite_url, airflow, webhook):
    airflow.declare("orders", "paused", max_duration="30m")
    airflow.tick(31, in_flight=[airflow.start("orders")])
    assert "orders is paused" in webhook.bodies[0]["message"]
    airflow.declare("orders", max_duration="2h")
    airflow.tick(), airflow.tick(90)
    assert [body["outcome"] for body in webhook.bodies] == [None, "retired", None]


def test_node_that_never_succeeded_has_not_recovered_though_its_run_has(sqlite_url, airflow, webhook):
    airflow.declare("orders", node_max_duration=(("wait", "10m"),))
    run = airflow.start("orders")
    airflow.tick(11, in_flight=[run, replace(run, node_name="wait")])
    airflow.end(run)
    airflow.tick(in_flight=[])
    assert [body["outcome"] for body in webhook.bodies] == [None, "expired"]


def test_second_node_is_told_once_the_first_has_finished(sqlite_url, airflow, clock, webhook):
    airflow.declare("orders", node_max_duration=(("load", "10m"), ("publish", "10m")))
    run = airflow.start("orders")
    load, publish = replace(run, node_name="load"), replace(run, node_name="publish")
    airflow.tick(11, in_flight=[run, load])
    done = Outcome("SUCCESS", "success", run.started_at, clock.now)
    store([AttemptReported(run.run, "load", 1, "orchestrator", clock.now, done)])
    airflow.tick(in_flight=[run, publish]), airflow.tick(60)
    opened = [body["message"].partition(" has")[0] for body in webhook.bodies if body["event"] == "opened"]
    assert opened == ["orders / load", "orders / publish"]


def test_owner_of_an_asset_hears_of_its_slow_step(sqlite_url, airflow, configure, webhook):
    configure("datasets: [{dataset: model, owner: ml}]")
    airflow.declare("nightly", owner="jobs")
    run = airflow.start("nightly")
    step = replace(run, node_name="train", max_duration="10m", datasets=(parse_dataset("model"),))
    airflow.tick(11, in_flight=[run, step])
    assert webhook.bodies[0]["owner"] == "jobs, ml"
    assert "nightly / train has been running" in cli("why", "model").words


def test_node_has_its_own_limit(sqlite_url, airflow, configure, clock, webhook):
    configure("pipelines: [{pipeline: orders, nodes: {load: {max_duration: 10m}}}]")
    run = airflow.start("orders")
    airflow.tick(20, in_flight=[run, replace(run, node_name="extract")])
    airflow.tick(9, in_flight=[run, replace(run, node_name="load", started_at=clock.now)])
    assert webhook.bodies == []
    airflow.tick(2)
    assert webhook.bodies[0]["message"].startswith("orders / load has been running since")


@pytest.mark.parametrize(("history", "is_told"), [([20] * 4, False), ([20] * 5, True), ([20, 20, 300, 20, 20], True)])
def test_auto_learns_from_five_runs_and_ignores_one_hang(sqlite_url, airflow, webhook, history, is_told):
    airflow.declare("orders", max_duration="auto")
    for minutes in history:
        airflow.run("orders", minutes)
    airflow.tick(29, in_flight=[airflow.start("orders")])
    assert webhook.bodies == []
    airflow.tick(2)
    assert ["past the 30m that its recent runs allow" in one["message"] for one in webhook.bodies] == [True] * is_told


def test_script_that_was_killed_is_well_once_a_later_run_succeeds(sqlite_url, clock, configure, webhook):
    configure("pipelines: [{pipeline: export, max_duration: 10m}]")
    store(in_flight("export", clock.now))
    clock.tick(minutes=11)
    clock.tick(minutes=30)
    clock.store(past_run("export", clock.now, minutes=5))
    clock.tick(minutes=1)
    assert webhook.told() == [("opened", "run_too_long", "export"), ("resolved", "run_too_long", "export")]
