"""A run's own page, and the links to it."""

import csv
import io
from dataclasses import replace
from datetime import timedelta

import pytest

from pipeledger.model.checks import failed_checks
from pipeledger.model.datasets import parse_dataset
from pipeledger.model.events import AttemptReported, CheckResult, Detail, Failure, Outcome, RunFinished, RunStarted
from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.web.access import User
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.page_reader import reading
from tests.support.past_runs import flow, store
from tests.support.sql import column

START = at("2026-08-03 02:00")
RUN = RunKey(PipelineId("nightly", "default", "default"), "airflow", "scheduled__1")
_STATUSES = {"success": "SUCCESS", "failed": "FAILURE", "up_for_retry": "FAILURE"}


def tried(name, state="success", attempt=1, *, run=RUN, minute=0, key=None, label=None, detail=None):
    began_at = START + timedelta(minutes=minute + attempt)
    span = (began_at, began_at + timedelta(seconds=30)) if attempt else (None, None)
    outcome = Outcome(_STATUSES.get(state, "SKIPPED"), state, *span, f"https://airflow/{name}/{attempt}", label)
    failure = Failure("ValueError", f"{name} broke on {attempt}\nsecond line") if outcome.status == "FAILURE" else None
    reported_at = began_at + timedelta(seconds=30)
    return AttemptReported(run, name, attempt, "orchestrator", reported_at, outcome, key, failure, detail or Detail())


def ended(state="failed", *, run=RUN, minute=0, **more):
    began_at, ended_at = START + timedelta(minutes=minute), START + timedelta(minutes=minute + 30)
    return RunFinished(run, _STATUSES[state], state, began_at, ended_at, ended_at, url="https://airflow/run", **more)


def run_ids(url):
    return column(url, "SELECT run_id FROM meta_pipeline_runs ORDER BY run_end_at")


def task_rows(page):
    return [row.text for row in page.part("tasks").all("tbody")[0].all("tr")]


@pytest.fixture
def get(store_url, configure, clock):
    configure()
    clock.now = START + timedelta(hours=3)
    with reading() as read:
        yield read


def test_four_tasks_that_fail_three_tries_each_have_twelve_errors_that_name_their_try(get, store_url):
    tries = [tried(name, "failed", number) for name in "abcd" for number in (1, 2, 3)]
    store([tried("first"), *tries, ended()])
    page = get(f"/runs/{run_ids(store_url)[0]}")
    tasks = page.part("failures").all("li")
    assert [task.texts("h3") for task in tasks] == [["a"], ["b"], ["c"], ["d"]]
    for name, task in zip("abcd", tasks, strict=True):
        assert task.texts("pre") == [f"{name} broke on {number} second line" for number in (3, 2, 1)]
        assert all(f"Try {number} ValueError" in task for number in (1, 2, 3))
        assert task.address("Log") == f"https://airflow/{name}/3"
    assert page.address("Open in Airflow") == "https://airflow/run"
    assert "Took 30m Queued 28m30s" in page  # its tries ran in three rounds of 30 seconds
    assert all(f"nightly / {name}, try {number}" in cli("failures").out for name in "abcd" for number in (1, 2, 3))
    exported = list(csv.DictReader(io.StringIO(get(page.address("Export CSV")).markup.lstrip("\ufeff"))))
    assert [(row["task"], row["attempt"]) for row in exported] == [
        *((name, number) for name in "abcd" for number in "123"),
        ("first", "1"),
    ]
    assert exported[1]["error_message"] == "a broke on 2\nsecond line"


def test_last_eight_of_150_tasks_fail_and_come_first_here_and_on_the_pipelines_page(get, store_url):
    tasks = [tried(f"t{index:03}", "failed" if index >= 142 else "success", minute=index / 10) for index in range(150)]
    store([*tasks, tried("skips", "skipped", 0), tried("waits", "upstream_failed", 0), ended()])
    pipeline = get(f"/pipelines/{RUN.pipeline.key}")
    assert pipeline.part("run").texts("th")[-8:] == [f"t{index}" for index in range(142, 150)]
    page = pipeline.part("run").follow("144 more tasks")
    assert page.part("failures").texts("h3") == [f"t{index}" for index in range(142, 150)]
    assert task_rows(page)[8] == "waits Upstream failed"
    assert "Failed 8 Upstream failed 1 Success 142 Skipped 1" in page.part("tasks")
    assert "1–50 of 152" in page  # noqa: RUF001
    assert task_rows(page.part("tasks").follow("Skipped")) == ["skips Skipped"]
    assert [row.split()[0] for row in task_rows(get(f"/runs/{run_ids(store_url)[0]}?q=t077"))] == ["t077"]


def test_mapped_instances_name_their_key_and_those_that_succeeded_share_a_row(get, store_url):
    instances = [
        tried("load", "failed" if index % 5 == 4 else "success", key=str(index), label=f"shop {index}")
        for index in range(300)
    ]
    store([*instances, tried("report", minute=5), ended()])
    page = get(f"/runs/{run_ids(store_url)[0]}")
    assert page.part("failures").texts("h3") == [f"load[{index}: shop {index}]" for index in range(4, 250, 5)]
    rest = page.part("failures").follow("10 more tasks")
    assert len(rest.part("failures").texts("h3")) == 10
    assert [row.split(" Success")[0] for row in task_rows(rest)[10:]] == ["load \N{MULTIPLICATION SIGN} 240", "report"]
    assert "of 240" in rest.follow("\N{MULTIPLICATION SIGN} 240").part("tasks")
    assert "nightly / load[4: shop 4], try 1" in cli("failures", "--limit", "100").out


def test_task_that_succeeded_on_a_retry_keeps_its_error_below_those_that_failed(get, store_url):
    store([tried("flaky", "failed"), tried("flaky", attempt=2), tried("broken", "failed", minute=9), ended()])
    failures = get(f"/runs/{run_ids(store_url)[0]}").part("failures")
    assert failures.texts("h3") == ["broken", "flaky"]
    assert "flaky Success on try 2 Try 1 ValueError" in failures


def test_run_that_failed_with_no_failed_task_shows_its_own_error(get, store_url):
    store([tried("load"), ended(failure=Failure("DagRunTimeout", "It went past its limit."))])
    assert "The run itself DagRunTimeout" in get(f"/runs/{run_ids(store_url)[0]}").part("failures")


def test_address_of_a_red_run_stays_that_run_after_a_clear_and_points_to_the_later_one(get, store_url, clock):
    store([tried("load", "failed"), ended()])
    clock.tick()
    address = get(f"/pipelines/{RUN.pipeline.key}").part("history").address("2026-08-03 02:30")
    assert get("/pipelines").all("tbody")[0].address("2h30m ago") == address
    again = replace(RUN, execution=1)
    store([RunStarted(again, START + timedelta(hours=1))])
    assert "The newest execution is running" in get(address).part("later")
    store([tried("load", attempt=2, run=again, minute=60), ended("success", run=again, minute=60)])
    clock.tick()
    released = f"/pipelines/{RUN.pipeline.key}?run={run_ids(store_url)[0]}&attempts_from=0"
    for page in (get(address), get(released)):
        assert "Run scheduled__1 Failed" in page.part("run")
        assert "load broke on 1" in page.part("failures")
        assert page.address("Incident 1").startswith("/incidents/1")
        later = page.part("later").follow("Open it")
        assert "Run scheduled__1 Success" in later
        assert "Incident" not in later.part("run")
        assert later.part("executions").address("02:00") == address


def test_running_run_has_a_page_whose_address_outlives_a_clear_in_flight(get):
    store([RunStarted(RUN, START, partition="2026-08-02"), tried("load", "up_for_retry")])
    pipeline = get(f"/pipelines/{RUN.pipeline.key}")
    address = pipeline.part("running").address("scheduled__1")
    page = get(address)
    assert "Running for 3h" in page
    assert "Partition 2026-08-02" in page
    assert "load Retrying" in page.part("failures")
    again = replace(RUN, execution=1)
    store([RunStarted(again, START)])
    assert "Run scheduled__1 Running" in get(address)
    store([tried("load", attempt=2, run=again), ended("success", run=again)])
    assert "Run scheduled__1 Success" in get(address)


def test_every_run_of_a_streak_links_to_its_incident(get, store_url, clock):
    for hour in range(3):
        run = replace(RUN, native_run_id=f"run {hour}")
        state = "failed" if hour else "success"
        store([tried("load", state, run=run, minute=60 * hour), ended(state, run=run, minute=60 * hour)])
        clock.tick()
    assert ["Incident 1" in get(f"/runs/{run_id}") for run_id in run_ids(store_url)] == [False, True, True]


def test_it_shows_what_it_read_wrote_and_checked(get, store_url):
    checks = tuple(
        CheckResult(parse_dataset("gold.sales"), name, passed, detail=detail)
        for name, passed, detail in (("a_unique", True, None), ("z_not_null", False, "7 nulls"))
    )
    detail = replace(
        flow(["raw.orders"], ["gold.sales"], rows=1_200), checks=checks, failed_checks=failed_checks(checks)
    )
    many = flow([], [f"mart.t{index:02}" for index in range(60)])
    store([tried("load", detail=detail), tried("fan", detail=many), ended("success")])
    page = get(f"/runs/{run_ids(store_url)[0]}")
    assert page.part("inputs").texts("li") == ["raw.orders"]
    assert page.part("outputs").texts("li")[0] == "gold.sales 1,200 rows"
    assert (
        page.part("outputs").follow("51 more datasets").part("outputs").follow("Next").part("outputs").texts("li")[-1]
        == "mart.t59"
    )
    assert page.part("checks").texts("li") == [
        "Failed z_not_null on gold.sales 7 nulls",
        "Passed a_unique on gold.sales",
    ]
    assert page.part("failures").texts("h3") == ["load"]


def test_only_a_reader_of_its_dag_sees_a_run(get, store_url):
    store([tried("load", "failed"), ended()])
    [run_id] = run_ids(store_url)
    get("/runs/no-such-run", 404)
    with reading(User(frozenset(["read"]), frozenset(["other"]))) as limited:
        for path in (f"/runs/{run_id}", f"/runs/{run_id}?format=csv", f"/dag?dag_id=nightly&run={run_id}"):
            assert "broke" not in limited(path, 404)
    with reading(User(frozenset(["read"]), frozenset(["nightly"]))) as limited:
        in_tab = limited("/dag?dag_id=nightly").follow("Open the run")
        assert "load broke on 1" in in_tab.part("failures")
        assert "<header" not in in_tab.markup


def test_dagster_run_points_to_its_re_execution_whichever_pipeline_that_is_of(get, store_url):
    first = replace(RUN, orchestrator="dagster", native_run_id="first")
    store([tried("load", "failed", run=first), ended(run=first)])
    address = f"/runs/{run_ids(store_url)[0]}"
    second = replace(first, native_run_id="second")
    store([RunStarted(second, START + timedelta(hours=1), rerun_of="first")])
    assert "Run second Running" in get(address).part("later").follow("Open it")
    third = replace(first, pipeline=replace(first.pipeline, name="one_asset"), native_run_id="third")
    store([ended(run=second, minute=60, rerun_of="first"), ended("success", run=third, minute=120, rerun_of="first")])
    store([ended(run=second, minute=60)])  # as a host of the first release reports it
    page = get(address)
    assert "Run first Failed" in page.part("run")
    assert [row.split()[0] for row in page.part("executions").texts("li")] == ["Success", "Failed", "Failed"]
    assert "Run third Success" in page.part("later").follow("Open it")


def test_inputs_of_a_large_run_include_those_of_its_single_tasks(get, store_url, monkeypatch):
    monkeypatch.setattr("pipeledger.reports.run_data._MOST_REPORTS", 2)
    instances = [tried("load", key=str(index), detail=flow(["raw.events"])) for index in range(30)]
    store([*instances, tried("report", detail=flow(["ref.rates"])), ended("success")])
    inputs = get(f"/runs/{run_ids(store_url)[0]}").part("inputs")
    assert inputs.texts("li") == ["raw.events", "ref.rates"]
    assert "It may have read others" in inputs
