import shlex
from dataclasses import replace
from datetime import timedelta

import pytest

from pipeledger import ConfigError, Ledger
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import Output, PipelineDeclared
from pipeledger.model.ids import DatasetId, PipelineId
from pipeledger.model.partitions import Launch
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.loads import end_of, load, steps
from tests.support.past_runs import ago, flow, in_flight, past_run, store
from tests.support.server import TOKEN, Server

CONFIG = """
    pipelines:
      - {pipeline: load_orders, owner: ingest@example.com, partitions: {every: 1d, within: 6h}}
      - {pipeline: load_revenue, owner: "team:finance", partitions: {every: 1d, within: 12h}}
      - {pipeline: load_close, due_by: "09:00"}
"""
DAYS = ["2026-12-03", "2026-12-04"]


@pytest.fixture
def bad_morning(clock, write_config):
    """Two days have failed, and nothing below has run since."""
    write_config(CONFIG)
    for day in (1, 2):
        clock.store(
            load("orders", day, minutes=6),
            load("revenue", day, ["orders"], hour=2, minutes=10),
            load("close", day, ["revenue"], hour=3, minutes=5, is_whole=True),
        )
    clock.store(load("orders", 3, error="boom"), load("close", 3, ["revenue"], hour=3, minutes=5, is_whole=True))
    clock.store(load("orders", 4, error="boom"))
    clock.tick()


@pytest.mark.usefixtures("bad_morning")
def test_plan_has_every_step_in_order_with_its_latest_start():
    plan = cli("repair", "orders", "--json").json

    names = [
        "number",
        "pipeline",
        "orchestrator",
        "datasets",
        "partitions",
        "command",
        "after",
        "expected_seconds",
        "owner",
    ]
    assert [[step[name] for name in names] for step in plan["steps"]] == [
        [1, "load_orders", "python", ["orders"], DAYS, None, [], 720, "ingest@example.com"],
        [2, "load_revenue", "python", ["revenue"], DAYS, None, [1], 1_200, "team:finance"],
        [3, "load_close", "python", ["close"], [], None, [2], 300, None],
    ]
    assert plan["start_by"] == "2026-12-05T08:23:00+00:00"


@pytest.mark.usefixtures("bad_morning")
def test_text_says_what_failed_and_when_to_start():
    assert cli("repair", "--incident", 1).out.splitlines() == [
        "Incident 1: load_orders failed for 2026-12-03 to 2026-12-04.",
        "",
        "1  load_orders   script  2 runs  about 12m  ingest@example.com",
        "   orders: 2026-12-03 to 2026-12-04",
        "2  load_revenue  script  2 runs  about 20m  team:finance",
        "   revenue: 2026-12-03 to 2026-12-04 (after 1)",
        "3  load_close    script  1 run   about 5m",
        "   close (after 2)",
        "",
        "Start by 08:23 UTC to meet load_close at 09:00.",
    ]


@pytest.mark.usefixtures("bad_morning")
@pytest.mark.parametrize("name", ["load_orders", "revenue", "close", "pipeline:load_close"])
def test_any_name_on_the_way_leads_to_the_cause(name):
    assert steps(name) == steps("orders")


@pytest.mark.usefixtures("bad_morning")
def test_plan_shrinks_as_the_reruns_arrive(clock):
    clock.store(load("orders", 3, when="2026-12-05 02:00"))
    assert steps("orders") == [("load_orders", DAYS[1:]), ("load_revenue", DAYS), ("load_close", [])]
    clock.store(load("orders", 4, hour=2.5))
    assert steps("orders") == [("load_revenue", DAYS), ("load_close", [])]
    clock.store(load("revenue", 3, ["orders"], when="2026-12-05 03:00"), load("revenue", 4, ["orders"], hour=3.5))
    assert steps("orders") == [("load_close", [])]
    clock.store(load("close", 4, ["revenue"], hour=4, is_whole=True))

    assert steps("--incident", 1) == []
    assert cli("repair", "orders").words.startswith("Nothing to rerun for orders")


@pytest.mark.usefixtures("bad_morning")
def test_deadline_that_cannot_be_met_gives_way_to_the_next(clock, write_config):
    write_config(CONFIG + '    datasets: [{dataset: revenue, due_by: "12:00"}]')
    clock.tick("2026-12-05 08:24")
    plan = cli("repair", "orders", "--json").json
    assert (plan["start_by"], plan["deadline_of"]) == ("2026-12-05T11:28:00+00:00", "revenue")

    clock.now = at("2026-12-05 11:29")
    assert cli("repair", "orders", "--json").json["start_by"] is None


@pytest.mark.usefixtures("bad_morning")
def test_since_leaves_out_older_trouble_that_is_apart(clock):
    clock.store(load("refunds", 1, check=False), load("refunds", 3, check=False))

    assert steps("refunds", "--since", "2026-12-03") == [("load_refunds", ["2026-12-03"])]


@pytest.mark.usefixtures("bad_morning")
def test_ledger_gives_the_same_plan():
    with Ledger() as ledger:
        plan = ledger.repair("orders")
        assert plan.steps == ledger.repair(incident=1).steps
        with pytest.raises(ConfigError, match="Say what to repair"):
            ledger.repair()

    assert [step.pipeline for step in plan.steps] == ["load_orders", "load_revenue", "load_close"]
    assert plan.start_by == at("2026-12-05 08:23")


def test_trouble_that_is_no_cause_of_this_one_is_left_out(clock):
    clock.store(load("orders", 1), load("rates", 1, check=False), load("revenue", 1, ["orders"], hour=2))
    clock.store(load("refunds", 1, ["orders"], hour=2, check=False))

    assert steps("revenue") == []
    assert steps("orders") == [("load_refunds", ["2026-12-01"])]


def test_second_bad_input_is_repaired_first_and_its_other_readers_too(clock):
    clock.store(load("orders", 1, check=False), load("rates", 1, check=False))
    clock.store(load("revenue", 1, ["orders", "rates"], hour=2), load("fx_report", 1, ["rates"], hour=2))

    assert sorted(name for name, _ in steps("orders")) == [
        "load_fx_report",
        "load_orders",
        "load_rates",
        "load_revenue",
    ]


def test_rerun_that_rewrites_another_table_brings_its_readers_in(clock):
    clock.store(load("orders", 1, writes=["orders", "customers"], check=False), load("crm", 1, ["customers"], hour=2))

    assert steps("orders") == [("load_orders", ["2026-12-01"]), ("load_crm", ["2026-12-01"])]


def test_pipeline_with_work_between_two_of_its_tasks_has_two_steps(clock):
    dag = {"orchestrator": "airflow", "native_id": "one", "is_whole": True}
    extract = load("shop", 1, writes=["raw"], node="extract", check=False, **dag)
    publish = load("shop", 1, ["scores"], writes=["published"], node="publish", hour=3, **dag)
    clock.store(extract[:1], load("scores", 1, ["raw"], hour=2, is_whole=True), publish)

    plan = cli("repair", "raw", "--json").json

    assert [(step["pipeline"], step["datasets"], step["after"]) for step in plan["steps"]] == [
        ("load_shop", ["raw"], []),
        ("load_scores", ["scores"], [1]),
        ("load_shop", ["published"], [2]),
    ]


def test_dropped_staging_table_is_rebuilt_only_for_its_reader(clock):
    def day(hour, check):
        dag = {"orchestrator": "airflow", "native_id": str(hour), "is_whole": True}
        stage = load("shop", 1, ["raw"], writes=["tmp"], node="stage", hour=hour + 0.3, **dag)
        swap, finished = load("shop", 1, ["tmp"], writes=["final"], node="swap", hour=hour + 0.6, **dag)
        outputs = (*swap.detail.outputs, Output(DatasetId("default", "tmp"), kind="drop"))
        raw = load("raw", 1, hour=hour, is_whole=True, check=check)
        return raw, stage[:1], [replace(swap, detail=replace(swap.detail, outputs=outputs)), finished]

    clock.store(*day(1, check=False))
    assert [step["datasets"] for step in cli("repair", "raw", "--json").json["steps"]] == [["raw"], ["tmp", "final"]]
    clock.store(*day(2, check=True))
    assert steps("raw") == []


def test_pipelines_with_no_datasets_follow_what_they_wait_for(clock, write_config):
    write_config("pipelines: [{pipeline: load_export, upstream: [load_orders]}]")
    clock.store(load("orders", 1, writes=[], is_whole=True), load("export", 1, writes=[], hour=2, is_whole=True))
    assert steps("load_orders") == []

    clock.store(load("orders", 2, error="boom", writes=[], is_whole=True))
    assert steps("load_orders") == [("load_orders", []), ("load_export", [])]
    clock.store(load("orders", 2, hour=3, writes=[], is_whole=True))
    assert steps("load_orders") == [("load_export", [])]


def test_reader_that_skips_most_loads_is_not_rerun_for_one_that_failed(clock):
    for day in range(1, 10):
        clock.store(load("orders", day, is_whole=True))
        if day % 7 == 1:
            clock.store(load("weekly", day, ["orders"], hour=2, is_whole=True))
    clock.store(load("orders", 10, error="boom", is_whole=True))
    assert steps("orders") == [("load_orders", [])]

    # Now it has missed its turn.
    clock.now = end_of(15) + timedelta(hours=3)
    assert steps("orders") == [("load_orders", []), ("load_weekly", [])]


def test_run_that_is_going_on_is_mentioned(clock):
    clock.store(load("orders", 1, is_whole=True), load("orders", 2, error="boom", is_whole=True))
    clock.store(in_flight("load_orders", end_of(2) + timedelta(hours=2)))
    clock.now = end_of(2) + timedelta(hours=3)

    assert "A run of it is going on now." in cli("repair", "orders").words


def test_names_stay_text_in_a_command(clock):
    name, task = "$(touch x); it's", "a b`id`"
    dag = {"orchestrator": "airflow", "node": task, "logical_date": end_of(0), "run_type": "scheduled"}
    declaration = Declaration(launch=Launch("airflow", "2.11.2"))
    declared = PipelineDeclared(PipelineId(f"load_{name}"), "airflow", end_of(0), declaration)
    clock.store([declared], load(name, 1, writes=["orders"], check=False, **dag))

    [step] = cli("repair", "orders", "--json").json["steps"]

    assert f"load_{name}" in shlex.split(step["command"])


def test_since_reaches_a_backfill_of_days_before_the_look_back(clock):
    clock.store(load("orders", 1), load("revenue", 1, ["orders"], hour=2))
    clock.store(load("orders", 2), load("revenue", 2, ["orders"], hour=2))
    clock.store(load("orders", 60), load("revenue", 60, ["orders"], hour=2), load("orders", 1, hour=60 * 24))

    assert steps("orders") == []
    assert steps("orders", "--since", "2026-12-01") == [("load_revenue", ["2026-12-01"])]


def test_server_gives_the_same_plan_and_partitions(sqlite_url, monkeypatch):
    ended_at = ago(hours=1)
    store(
        past_run("load_orders", ended_at, detail=flow([], ["orders"]), period_end=ended_at.replace(minute=0)),
        past_run("load_orders", ago(), error="boom", period_end=ended_at.replace(minute=0)),
    )
    plan, partitions = cli("repair", "orders", "--json").json, cli("partitions", "orders", "--json").json
    monkeypatch.setenv("PIPELEDGER_TOKEN", TOKEN)

    with Server(env={"PIPELEDGER_URL": sqlite_url}) as server:
        served = server.client.get("/api/v1/partitions", params={"name": "orders"}).json()
        refusals = [server.client.get("/api/v1/repair", params=one) for one in ({}, {"name": "x"}, {"incident": 7})]
        assert cli("repair", "orders", "--json", "--since", "7d", "--db", server.url).json == plan
        assert "There is no incident 7" in cli("repair", "--incident", 7, "--db", server.url).words

    assert [step["pipeline"] for step in plan["steps"]] == ["load_orders"]
    assert [one["state"] for one in served] == [one["state"] for one in partitions] == ["failed"]
    assert [one.status_code for one in refusals] == [422, 404, 404]


def test_source_that_fails_its_check_comes_first_although_nothing_can_rerun_it(clock):
    def audit(hour, passed):
        attempt, finished = load("audit", 1, hour=hour, writes=["vendor_feed"], check=passed, is_whole=True)
        return [replace(attempt, detail=replace(attempt.detail, outputs=())), finished]

    clock.store(audit(1, passed=False), load("prices", 1, ["vendor_feed"], hour=2))
    assert steps("prices") == [("vendor_feed", []), ("load_prices", ["2026-12-01"])]
    assert "No run is on record that writes it." in cli("repair", "prices").words

    clock.store(audit(3, passed=True))
    assert steps("prices") == [("load_prices", ["2026-12-01"])]


def test_failed_run_that_only_reads_comes_after_the_writer(clock):
    clock.store(load("orders", 1), load("a_mailer", 1, ["orders"], writes=[], hour=2))
    clock.store(load("orders", 2, error="boom"), load("a_mailer", 2, ["orders"], writes=[], hour=2, error="no rows"))

    plan = cli("repair", "orders", "--json").json

    assert [(step["pipeline"], step["after"]) for step in plan["steps"]] == [
        ("load_orders", []),
        ("load_a_mailer", [1]),
    ]


def regions(day, failing=(), *, by_own_pipeline):
    for hour, region in enumerate(("eu", "us"), 1):
        name, error = region if by_own_pipeline else "orders", "boom" if region in failing else None
        yield load(name, day, writes=["orders"], hour=hour, partition=f"region={region}", error=error)


def test_failure_of_one_of_two_writers_reaches_the_readers(clock, configure, webhook):
    configure('pipelines: [{pipeline: load_sum, due_by: "09:00"}]')
    for day, failing in ((1, ()), (2, ()), (3, ["eu"])):
        clock.store(*regions(day, failing, by_own_pipeline=True), load("sum", day, ["orders"], hour=3))
    clock.tick()

    assert steps("--incident", 1) == [("load_eu", ["2026-12-03/region=eu"]), ("load_sum", ["2026-12-03"])]
    # Its run on half of the data does not count for today's deadline.
    assert [one["start_by"] for one in webhook.bodies] == ["2026-12-04T08:40:00+00:00"]
    assert cli("why", "sum", "--json").json["path"][0]["name"] == "load_eu"


def test_script_that_runs_once_for_each_region_is_rerun_for_the_one_that_failed(clock):
    clock.store(*regions(1, by_own_pipeline=False))
    clock.store(load("orders", 2, partition="region=us"), load("orders", 2, hour=2, error="boom"))

    [step] = cli("repair", "orders", "--json").json["steps"]

    assert (step["partitions"], step["runs"]) == (["2026-12-02/region=eu"], 1)


def test_reader_that_has_never_succeeded_comes_after_its_input(clock):
    clock.store(load("orders", 1), load("orders", 2, error="boom"), load("a_new", 2, ["orders"], hour=2, error="empty"))

    assert steps("load_a_new") == steps("orders") == [("load_orders", ["2026-12-02"]), ("load_a_new", ["2026-12-02"])]


def test_longer_look_back_holds_for_the_readers_too(clock, write_config):
    write_config("datasets: [{dataset: orders, partitions: {every: 1d, within: 6h, look_back: 90d}}]")
    clock.store(*(load("orders", day) for day in range(1, 60) if day != 3))
    clock.store(*(load("revenue", day, ["orders"], hour=2) for day in range(1, 60)))

    assert steps("orders") == [("load_orders", ["2026-12-03"]), ("load_revenue", ["2026-12-03"])]


def test_since_in_the_future_is_refused(clock):
    clock.store(load("orders", 1, error="boom"))

    assert "is in the future" in cli("repair", "load_orders", "--since", "2030-01-01").words
