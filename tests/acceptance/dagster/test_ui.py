"""Dagster's own UI in a browser: it shows an asset's SLA state, and our links open the right pages."""

import re
import runpy
from pathlib import Path

import pytest
from playwright.sync_api import expect

from pipeledger.model import codec
from tests.support.browser import browse, keep_picture
from tests.support.dagster import Dagster
from tests.support.dagster_ticks import Deployment
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.matrix, pytest.mark.filterwarnings("ignore")]

LOCATIONS = {name: Path(__file__).with_name("locations") / f"{name}.py" for name in ("plant", "fragile")}


def test_sla_state_is_shown_and_each_link_opens_its_page(tmp_path, sqlite_url, monkeypatch):
    dagster = Dagster(tmp_path, LOCATIONS)
    for name in ("DAGSTER_HOME", "DAGSTER_URL"):
        monkeypatch.setenv(name, dagster.env[name])
    (tmp_path / "import").touch()
    with Deployment(tmp_path, sqlite_url) as deployment, dagster.webserver():
        deployment.load("plant", runpy.run_path(str(LOCATIONS["plant"]))["defs"])
        deployment.run(assets=["orders", "export"], location="plant")
        wait_for(lambda: "webserver" not in deployment.catch_up("plant"), "the webserver's answer")
        wait_for(lambda: deployment.check_slas("plant").startswith("2 of"), "the breaches")
        [report] = map(codec.decode, deployment.column("SELECT report_json FROM meta_platform_reports"))
        [step_url] = deployment.column("SELECT url FROM meta_node_runs WHERE status = 'FAILURE'")
        [load_error], [schedule] = report.load_errors, report.triggers
        assert re.fullmatch(r"ModuleNotFoundError: No module .+ \(.+fragile\.py, line \d+\)", load_error.message)

        with browse(is_ours=lambda url: False) as page:

            def assert_shows(name, url, *texts):
                page.goto(url)
                try:
                    for text in texts:
                        expect(page.get_by_text(text).first).to_be_attached(timeout=60_000)
                finally:
                    keep_picture(page, f"dagster-{name}", whole=False)

            assert_shows("events", f"{dagster.url}/assets/orders?view=events", "SLA BREACHED", "SLA cause")
            assert_shows("overview", f"{dagster.url}/assets/orders", "Latest materialization")
            assert_shows("step", step_url, "returned non-zero exit status")
            expect(page.get_by_text('Finished execution of step "orders"')).to_have_count(0)
            assert_shows("schedule", schedule.url, "only in February")
            assert_shows("locations", load_error.url, "fragile", "Failed")
    dagster.instance.dispose()
