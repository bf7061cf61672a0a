"""The report's page, and the compliance and cost that the other pages show."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest
from sqlalchemy import event
from sqlalchemy.engine import Engine

from pipeledger.reports.monthly import costs, slas
from pipeledger.web.access import User
from tests.support import tsql
from tests.support.browser import browse
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.page_reader import reading
from tests.support.past_runs import ago, flow, past_run, store
from tests.support.server import Server
from tests.support.sql import column

CONFIG = """
system: {cost_per_compute_hour: 6}
pipelines:
  - {pipeline: ingest, owner: platform, freshness_sla: 26h}
  - {pipeline: orders, owner: "data, finance", freshness_sla: 26h}
datasets: [{dataset: totals, owner: finance, freshness_sla: 26h}]
"""


def dag_run(name, ended_at, **options):
    return [replace(one, run=replace(one.run, orchestrator="airflow")) for one in past_run(name, ended_at, **options)]


@pytest.fixture
def november(sqlite_url, clock, configure):
    """Ten days are imported on 1 December. `ingest` failed on the 25th and the 30th, so `orders` did not run."""
    clock.now = at("2026-12-01 00:30")
    configure(CONFIG)
    for day in range(21, 31):
        start = at(f"2026-11-{day} 05:00")
        if day in (25, 30):
            store(dag_run("ingest", start, error="The secret feed is down."))
        else:
            orders = dag_run("orders", start + timedelta(hours=1), detail=flow(["raw"], ["totals"]))
            store(dag_run("ingest", start, detail=flow([], ["raw"])), orders)
    clock.tick()


def test_lead_sees_what_each_team_missed_and_can_download_it(november):
    with reading() as get:
        page = get("/report")
        assert page.part("slas_by_team").texts("tr")[1:] == [
            "finance 2 of 2 orders totals 70.0% 4 3d4h",
            "platform 1 of 1 ingest 70.0% 2 1d15h",
            "data 1 of 1 orders 70.0% 2 1d14h",
        ]
        data = page.part("slas_by_team").follow("data")
        assert "Only owner data" in data
        [_, closed, still_open] = data.part("misses").all("tr")
        assert "2026-11-25 08:00 before the SLA 22h Upstream, ingest failed at 2026-11-25 05:00" in closed
        assert "The secret feed is down" in closed.follow("The run")
        assert "16h30m still open 16h counted here" in still_open
        assert still_open.address("Incident") == "/incidents/1"
        assert json.loads(data.follow("JSON").markup)["slas"]["slas"] == 1
        assert data.follow("CSV").markup.count('\n"misses"') == 2
        assert "Only owner data" in data.follow("HTML to mail")
        assert "So far, to 2026-12-01 00:30" in page.follow("December")
        assert "is not a month" in get("/report?month=soon", 422)
        assert "Nothing has the owner" in get("/report?owner=nobody", 404)


@pytest.mark.parametrize("is_mended", [False, True])
def test_limited_user_sees_only_their_dags(november, clock, is_mended):
    if is_mended:
        clock.store(dag_run("orders", at("2026-12-01 01:00"), detail=flow(["raw"], ["totals"])))
        clock.tick()
    with reading(User(frozenset(["read"]), frozenset(["orders"]))) as get:
        for query in ("", "format=json", "format=csv", "format=html", "month=2026-12", "owner=platform"):
            markup = get(f"/report?{query}").markup
            assert [word for word in ("ingest", "secret feed") if word in markup] == [], query
        report = json.loads(get("/report?format=json").markup)
    assert {row["owner"] for row in report["slas_by_team"] + report["cost_by_team"]} == {"data", "finance"}
    assert (report["slas"]["misses"], report["failures"], report["cost"]["runs"]) == (4, 0, 8)
    assert all("may not see" in miss["cause"] for miss in report["misses"])


def test_other_pages_show_the_misses_and_what_was_measured(november, sqlite_url):
    [pipeline] = column(sqlite_url, "SELECT pipeline_key FROM meta_pipelines WHERE pipeline_name = 'orders'")
    [dataset] = column(sqlite_url, "SELECT dataset_key FROM meta_datasets WHERE dataset_name = 'totals'")
    with reading() as get:
        for path in ("/", f"/pipelines/{pipeline}", f"/datasets/{dataset}"):
            assert "SLA compliance 63.6% 11 days measured, 10 before the SLA was declared" in get(path), path


def test_breach_shows_in_a_large_store_though_no_tick_has_tallied_it(sqlite_url, clock, write_config, monkeypatch):
    write_config("pipelines: [{pipeline: orders, freshness_sla: 6h}]")
    clock.store(past_run("orders", at("2026-08-03 01:00")))
    clock.tick()
    clock.now = at("2026-08-03 09:00")
    monkeypatch.setattr(slas, "_MOST_AFRESH", 0)
    with reading() as get:
        assert "2026-08-03 07:00 2h still open" in get("/report?month=2026-08").part("misses")
        clock.now += timedelta(days=2)
        assert "The history of 1 SLA is still being worked out" in get("/report?month=2026-08")


def test_large_store_says_what_it_leaves_out_and_asks_no_more(sqlite_url, clock, write_config, monkeypatch):
    clock.now = at("2026-12-01 00:30")
    write_config("pipelines: [{match: {name: '*'}, freshness_sla: 1h}]")
    monkeypatch.setattr(slas, "_MOST_AFRESH", 0)
    monkeypatch.setattr(costs, "_ALL_TASKS", 0)
    statements, counts = [], []

    def note(*_):
        statements.append(1)

    for numbers in (range(12), range(12, 36)):
        store(*(past_run(f"p{number}", at("2026-11-30"), error=error) for number in numbers for error in (None, "x")))
        clock.tick()
        with reading() as get:
            get("/report")
            event.listen(Engine, "before_cursor_execute", note)
            page = get("/report")
            event.remove(Engine, "before_cursor_execute", note)
            counts.append(len(statements) - sum(counts))
            assert len(page.part("misses").follow("more misses").part("misses").all("tr")) == 1 + numbers.stop
    assert "Queue time and the cost of assets are shown for 10 of 36 pipelines" in page
    assert ("26 more misses" in page, counts[1]) == (True, counts[0])


@pytest.mark.parametrize(("age", "note"), [(2, "$2 in 7 days"), (10, "$7 in 7 days"), (20, "+0% week on week")])
def test_overview_has_no_trend_for_a_young_store_and_keeps_a_retired_cost(sqlite_url, clock, write_config, age, note):
    clock.now = at("2026-12-01 12:00")
    write_config("system: {cost_per_compute_hour: 6}")
    store(*(past_run("old" if day else "new", clock.now - timedelta(day)) for day in range(age)))
    assert cli("retire", "old").code == 0
    with reading() as get:
        assert f"Cost, 30 days ${age} {note}" in get("/")


def test_api_returns_what_the_command_prints(sqlite_url, write_config):
    write_config(CONFIG)
    ended_at = ago(days=40).replace(day=5)
    store(past_run("orders", ended_at), past_run("orders", ended_at + timedelta(days=3)))
    month = f"{ended_at:%Y-%m}"
    with Server() as server:
        answer = server.client.get("/api/v1/report", params={"month": month, "owner": "DATA"}).json()
        assert server.client.get("/api/v1/report?month=2026").status_code == 422
    printed = cli("report", "--month", month, "--owner", "data", "--json").json
    assert answer["misses"][1]["minutes"] == 46 * 60
    assert [answer[name] for name in ("slas", "slas_by_subject", "cost_by_team")] == [
        printed[name] for name in ("slas", "slas_by_subject", "cost_by_team")
    ]


def test_every_statement_is_tsql(november, monkeypatch):
    with tsql.compiling() as seen, reading() as get:
        get("/report?format=json")
        monkeypatch.setattr(slas, "_MOST_AFRESH", 0)
        get("/report?owner=data")
    assert len(seen) > 30
    for text in seen:
        tsql.check(text)


def test_cost_says_how_many_runs_have_no_price(november):
    store(past_run("unpriced", at("2026-11-22 05:00"), project="web"))
    assert cli("report", "--json").json["notes"] == ["The costs leave out 1 run with no rate or bill."]
    assert cli("report", "--json", "--owner", "platform").json["notes"] == []


def test_mailed_report_fits_a_phone_with_every_figure_named(november, tmp_path):
    assert cli("report", "--output", tmp_path / "mail.html").code == 0
    with browse() as page:
        page.set_viewport_size({"width": 390, "height": 800})
        page.set_content((tmp_path / "mail.html").read_text())
        assert page.evaluate("Math.max(...[...document.querySelectorAll('td')].map(td => td.offsetWidth))") < 390
        assert page.evaluate("[...document.querySelectorAll('div')].every(one => one.scrollWidth <= 390)")
        label = page.locator("td").nth(1).evaluate("td => getComputedStyle(td, ':before').content")
        assert "Missed" in label
