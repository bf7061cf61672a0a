"""In a browser, with Airflow under a path: links to logs, the DAG's tab, and signing in and out."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.support.airflow import IS_AIRFLOW_2, VERSION, Airflow
from tests.support.airflow_record import wait_until_equal
from tests.support.airflow_ui import open_pages, signed_in
from tests.support.browser import keep_picture
from tests.support.sql import column, query

pytestmark = [pytest.mark.slow, pytest.mark.matrix, pytest.mark.xdist_group("airflow_links")]
has_pages = pytest.mark.skipif(IS_AIRFLOW_2, reason="Airflow 2 has only the status page")
has_tabs = pytest.mark.skipif(VERSION < (3, 1), reason="Plugins have tabs from Airflow 3.1")

DAG = "ventes.été-1"
CONFIG = f"""
pipelines: [{{pipeline: report, freshness_sla: 1s, upstream: [{DAG}]}}]
datasets: [{{dataset: dashboard.sales, kind: dashboard, upstream: [gold.sales]}}]
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, postgres):
    folder, url = tmp_path_factory.mktemp("airflow"), postgres.create_database()
    (folder / "pipeledger.yaml").write_text(CONFIG)
    env = {"PIPELEDGER_URL": url, "PIPELEDGER_CONFIG": folder / "pipeledger.yaml"}
    dags = [Path(__file__).with_name("dags") / "linked.py"]
    with Airflow(folder, dags, database=postgres.create_database(), env=env, base_path="/team/airflow") as airflow:
        assert airflow.wait_for_run(DAG, airflow.trigger(DAG, "at_2026-01-01T00:00:00+00:00")) == "failed"
        wait_until_equal(airflow, url)
        airflow.wait(lambda: len(column(url, "SELECT 1 FROM meta_failures WHERE stack_trace <> ''")) == 2, "the errors")

        def is_breached():
            airflow.cli("tick", program="pipeledger")
            return column(url, "SELECT 1 FROM meta_alerts WHERE kind = 'sla_breach'")

        airflow.wait(is_breached, "the breach")
        airflow.kill("scheduler")
        yield SimpleNamespace(airflow=airflow, url=url)


@pytest.fixture
def page(site):
    with signed_in(site.airflow) as opened:
        yield opened


def expect_log(page, line):
    expect(page.get_by_text(line).filter(visible=True).first).to_be_visible(timeout=60_000)


def test_link_of_each_try_opens_that_trys_log(site, page):
    tries = query(site.url, "SELECT map_key, attempt, url FROM meta_node_runs ORDER BY 1, 2")
    assert [(row["map_key"], row["attempt"]) for row in tries] == [("0", 1), ("1", 1), ("1", 2)]
    for row, line in zip(tries, ["try 1 of north", "try 1 of south", "try 2 of south"], strict=True):
        page.goto(row["url"])
        expect_log(page, f"This is {line}.")
        keep_picture(page, f"log_{row['map_key']}_{row['attempt']}", whole=False)


@has_pages
def test_admin_follows_a_late_dag_to_its_cause_and_out_of_the_frame_to_the_log(page):
    page, pages = open_pages(page)
    pages.get_by_label("Pages").get_by_role("link", name="Datasets").click()
    expect(pages.locator("main")).to_contain_text("dashboard.sales")
    with page.expect_download() as download:
        pages.get_by_role("link", name="Export CSV").click()
    assert "dashboard.sales" in download.value.path().read_text()

    pages.get_by_label("Pages").get_by_role("link", name="Alerts").click()
    expect(pages.locator("li.alert", has_text="SLA breached")).to_contain_text(f"It waits for {DAG}")
    keep_picture(page, "alerts", whole=False)
    pages.get_by_role("link", name=DAG, exact=True).and_(pages.locator(".name")).first.click()
    pages.locator("#run tr", has=pages.locator("td.bad")).get_by_role("link", name="Log").click()
    expect_log(page, "This is try 2 of south.")


@pytest.mark.skipif(not IS_AIRFLOW_2, reason="Airflow 3 has all the pages")
def test_status_page_in_the_menu_has_the_error_and_leads_to_the_dag(site, page):
    page.get_by_text("Browse", exact=True).hover()
    page.get_by_role("link", name="Pipeledger", exact=True).click()
    expect(page.locator("#pipeledger tr", has_text=DAG)).to_contain_text("the source is empty")
    keep_picture(page, "status", whole=False)
    page.locator("#pipeledger").get_by_role("link", name="report").click()
    page.wait_for_url(f"{site.airflow.url}/dags/report/grid*")


@has_tabs
def test_dags_tab_shows_its_state_cause_and_runs(site, page):
    tab = page.frame_locator("iframe")

    def open_tab(dag_id):
        page.goto(f"{site.airflow.url}/dags/{dag_id}")
        page.locator("a[href$='/plugin/pipeledger-dag']").click()

    open_tab("report")
    expect(tab.locator(".title")).to_contain_text("Breached", timeout=60_000)
    expect(tab.locator("#cause")).to_contain_text("the source is empty")
    keep_picture(page, "tab_late", whole=False)

    open_tab("unrecorded")
    expect(tab.locator("main")).to_contain_text("There is no record of unrecorded yet", timeout=60_000)
    keep_picture(page, "tab_unrecorded", whole=False)

    open_tab(DAG)
    expect(tab.locator("#run")).to_contain_text("the source is empty", timeout=60_000)
    keep_picture(page, "tab_failed", whole=False)
    tab.locator("#history tbody a").click()
    tab.locator("#tasks tr", has=tab.locator("td.bad")).get_by_role("link", name="Log").click()
    expect_log(page, "This is try 2 of south.")


@pytest.mark.skipif(VERSION != (3, 0), reason="Only Airflow 3.0 keeps its token in the browser's storage")
def test_signing_out_of_airflow_signs_out_of_the_pages(page):
    pages, _ = open_pages(page)
    expect(pages.locator("main")).to_contain_text("Last check", timeout=60_000)
    page.get_by_role("button", name="User").click()
    page.get_by_role("menuitem", name="Logout").click()
    page.get_by_role("button", name="Confirm").click()
    expect(page.locator("input[name=username]")).to_be_visible(timeout=60_000)
    pages.reload()
    expect(pages.locator("input[name=username]")).to_be_visible(timeout=60_000)
