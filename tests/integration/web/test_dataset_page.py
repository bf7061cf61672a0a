"""A dataset's checks, volumes, schema and writes."""

from dataclasses import replace
from datetime import timedelta

import pytest

from pipeledger.model.checks import failed_checks
from pipeledger.model.datasets import parse_dataset
from pipeledger.model.events import CheckResult, DatasetReported, Detail, Output
from pipeledger.web.access import User
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.page_reader import reading
from tests.support.past_runs import flow, past_run

START, ORDERS = at("2026-08-01"), parse_dataset("orders")
PAGE = f"/datasets/{ORDERS.key('default')}"
TYPED = (("id", "int"), ("amount", "numeric"))


def hour(number):
    return START + timedelta(hours=number)


def write(when, job="load", **measures):
    return past_run(job, hour(when), detail=flow([], ["orders"], **measures))


def writes_outside_runs(hours, **measures):
    return [DatasetReported(Output(ORDERS, **measures), hour(number)) for number in hours]


def checked(when, *results, job="load"):
    checks = tuple(CheckResult(ORDERS, *result) for result in results)
    return past_run(job, hour(when), detail=Detail(checks=checks, failed_checks=failed_checks(checks)))


@pytest.fixture
def get(store_url, configure, clock):
    configure()
    clock.now = START
    with reading() as read:
        yield read


def test_failing_checks_come_first_each_with_its_history(get, clock):
    passing = [(f"check_{number:02}", True) for number in range(12)]
    clock.store(checked(1, *passing, ("z_positive", True), ("y_recent", True), ("mended", False)))
    failing = ("z_positive", False, "error", "3 rows are negative"), ("y_recent", False, "warning")
    clock.store(checked(2, *passing, *failing, ("mended", True)))
    checks = get(PAGE).part("checks")
    assert "2 of 15 failing" in checks
    first, second, *_ = checks.all("li")
    assert first.text == "Failed z_positive 0s ago ✓ ✕ History 3 rows are negative"
    assert second.text == "Warning y_recent 0s ago ✓ ! History"
    assert "3 rows are negative" in first.follow("ago").part("checks")
    assert [row.split()[0] for row in first.follow("History").part("results").texts("tr")[1:]] == ["Failed", "Passed"]
    assert checks.follow("5 more checks").part("checks").texts("li")[-1] == "Passed mended 0s ago ✕ ✓ History"


def test_pass_of_one_partition_does_not_hide_the_failure_of_another(get, clock):
    clock.store(
        checked(1, ("unique", False, "error", "2 twice", "eu")), checked(2, ("unique", True, "error", None, "us"))
    )
    clock.tick()
    assert "Failed unique eu" in get(PAGE).part("checks")
    clock.store(checked(3, ("unique", True, "error", None, "eu")))
    assert "Passed unique eu" in get(PAGE).part("checks")


def test_failing_check_outlasts_the_results_that_are_read(get, clock, monkeypatch):
    monkeypatch.setattr("pipeledger.reports.checks._NEWEST_RESULTS", 4)
    clock.store(checked(0, ("rare", False), ("gone", True)), *(checked(when, ("hourly", True)) for when in range(1, 8)))
    checks = get(PAGE).part("checks")
    assert checks.texts("b") == ["rare", "hourly"]
    assert "gone" in checks.follow("Every result").part("results")


def test_schema_is_the_last_reported_with_every_type_that_is_known(get, clock):
    clock.store(write(1, columns=(("id", ""), ("amount", ""))), write(2, columns=TYPED))
    assert get(PAGE).part("columns").texts("tr") == ["id int", "amount numeric"]
    clock.store(write(3, columns=(("amount", ""), ("id", "int"))), write(4))
    page = get(PAGE)
    assert page.part("columns").texts("tr") == ["amount numeric", "id int"]
    assert page.part("versions").texts("li") == ["First seen with 2 columns. 2026-08-01 01:00"]


@pytest.mark.parametrize("later", [{}, {"columns": TYPED}], ids=["not reported again", "unchanged"])
def test_schema_that_is_2100_writes_old_keeps_its_history(sqlite_url, clock, later):
    clock.now = hour(2_200)
    clock.store(write(0, columns=TYPED[:1]), write(1, columns=TYPED), writes_outside_runs(range(2, 2_102), **later))
    with reading() as get:
        page = get(PAGE)
    assert page.part("columns").texts("tr") == ["id int", "amount numeric"]
    assert page.part("versions").texts("li") == [
        "Added: amount. 2026-08-01 01:00",
        "First seen with 1 column. 2026-08-01 00:00",
    ]


def test_change_that_is_undone_is_listed_and_two_jobs_that_take_turns_change_nothing(get, clock):
    own = [write(when, columns=TYPED[: 1 if when == 3 else 2]) for when in (1, 3, 5, 7)]
    other = [write(when, "enrich", columns=(("score", "float"),)) for when in (2, 4, 6)]
    clock.store(*own, *other, write(8, "successor", columns=(*TYPED, ("region", "text"))))
    assert get(PAGE).part("versions").texts("li") == [
        "Added: region. 2026-08-01 08:00",
        "Added: amount. 2026-08-01 05:00",
        "Dropped: amount. 2026-08-01 03:00",
        "First seen with 2 columns. 2026-08-01 01:00",
    ]


def test_every_column_version_and_anomaly_can_be_reached(get, clock):
    columns = tuple((f"c{number}", "text") for number in range(250))
    clock.store(*(write(when, columns=columns[: 239 + when]) for when in range(12)))
    clock.tick()
    page = get(PAGE)
    assert page.part("columns").follow("235 more columns").part("columns").texts("tr")[-1] == "c249 text"
    assert len(page.part("versions").follow("7 more versions").part("versions").all("li")) == 12
    assert len(page.part("anomalies").follow("More anomalies").part("anomalies").all("li")) == 11
    assert len(page.part("writes").follow("Next").part("writes").all("tr")) == 1 + 2


def test_unusual_series_is_charted_first_and_the_others_can_be_reached(get, clock):
    for day in range(5):
        for place in range(7):
            rows = 2 if (day, place) == (4, 0) else 9_000 + day
            clock.store(write(24 * day + place, rows=rows, partition=f"region=r{place}"))
    clock.tick()
    page = get(PAGE)
    assert page.part("volumes").texts("b") == ["region=r0", "region=r6", "region=r5"]
    assert "Rows, unusual load 2 expected" in page
    assert len(page.part("volumes").follow("4 more charts").part("volumes").texts("b")) == 7


def test_seventh_open_alert_can_be_reached(get, clock):
    clock.store(checked(1, *((f"check_{number}", False) for number in range(7))))
    clock.tick()
    alerts = get(PAGE).part("alerts").follow("More open alerts").part("alerts")
    assert all(f'"check_{number}"' in alerts for number in range(7))


def test_scripts_region_is_shown_with_its_day_and_a_write_leads_to_its_run(get, clock):
    detail = flow([], ["orders"], partition="region=eu")
    clock.store(past_run("load", hour(25), detail=detail, period_end=hour(24), native_id="the run"))
    writes = get(PAGE).part("writes")
    assert "2026-08-01/region=eu" in writes
    assert "Run the run" in writes.follow("2026-08-02 01:00")
    assert "region=eu, to 2026-08-02 00:00" in writes.follow("load").part("history")
    assert "region=eu,to2026-08-0200:00" in "".join(cli("runs").out.split())


def test_limited_user_sees_another_dags_check_but_no_way_to_its_run(get, clock):
    runs = write(1, "mine", rows=5), checked(2, ("unique", False), job="theirs"), write(0, "theirs", rows=7)
    clock.store(*([replace(one, run=replace(one.run, orchestrator="airflow")) for one in run] for run in runs))
    clock.tick()
    with reading(User(frozenset(["read"]), frozenset(["mine"]))) as limited:
        page = limited(f"{PAGE}?list=results")
    assert "Failed unique" in page.part("checks")
    assert not [name for name in ("checks", "results") if "/runs/" in page.part(name).markup]
    assert not [name for name in ("checks", "results", "volumes", "writes") if "theirs" in page.part(name)]
