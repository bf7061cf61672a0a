"""The pages inside Airflow's UI, and Airflow's own OpenLineage provider beside our plugin."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.airflow import IS_AIRFLOW_2, USER, Airflow
from tests.support.airflow_record import wait_until_equal
from tests.support.airflow_ui import open_pages, signed_in
from tests.support.browser import keep_picture
from tests.support.past_runs import ago, past_run, store
from tests.support.server import TOKEN, Server
from tests.support.sql import column, query

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("airflow_pages")]


@pytest.fixture(scope="module")
def site(tmp_path_factory, postgres):
    folder, url = tmp_path_factory.mktemp("airflow"), postgres.create_database()
    with Server(env={"PIPELEDGER_URL": url, "PIPELEDGER_HOME": folder / "server"}) as server:
        transport = {"type": "http", "url": server.url, "auth": {"type": "api_key", "apiKey": TOKEN}}
        env = {"PIPELEDGER_URL": url, "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps(transport)}
        if not IS_AIRFLOW_2:
            (folder / "config").mkdir()
            shutil.copy(Path(__file__).with_name("strict_login.py"), folder / "config")
            env["AIRFLOW__CORE__AUTH_MANAGER"] = "strict_login.StrictLogin"
        dags = [Path(__file__).with_name("dags") / name for name in ("plain.py", "emitting.py")]
        with Airflow(folder, dags, database=postgres.create_database(), env=env, base_path=None) as airflow:
            assert airflow.wait_for_run("fails", airflow.trigger("fails", "red")) == "failed"
            wait_until_equal(airflow, url)
            airflow.wait(lambda: query(url, "SELECT 1 FROM meta_incidents"), "its incident")
            yield SimpleNamespace(airflow=airflow, url=url)


def test_run_that_the_provider_also_reports_to_the_server_is_counted_once(site):
    site.airflow.wait(lambda: len(column(site.url, "SELECT 1 FROM meta_openlineage_runs")) > 1, "its events")
    wait_until_equal(site.airflow, site.url)
    assert column(site.url, "SELECT total_runs FROM meta_pipeline_health") == [1]
    assert column(site.url, "SELECT error_message FROM meta_failures") == ["failed in red"]


def test_links_have_the_servers_port_although_there_is_no_base_url(site):
    urls = "SELECT url FROM meta_node_runs UNION SELECT url FROM meta_pipeline_runs"
    # The provider's report of the run has no link, and may be stored before ours.
    site.airflow.wait(lambda: all(column(site.url, urls)), "the links")
    links = column(site.url, urls)
    assert [link.partition("/dags/fails/")[0] for link in links] == [site.airflow.url] * 2


def test_without_airflows_login_there_is_nothing(site):
    for path in ("", "pipelines", "alerts?format=csv", "static/style.css", "dag?dag_id=fails", "incidents/1"):
        answer = httpx.get(f"{site.airflow.url}/pipeledger/{path}", trust_env=False)
        assert answer.status_code in (302, 401, 404)
        assert "failed in red" not in answer.text
        assert "fails" not in answer.text.replace("%3Dfails", "")


def test_red_dag_leads_to_its_cause(site):
    with signed_in(site.airflow) as page:
        if IS_AIRFLOW_2:
            store(past_run("not_a_dag", ago(minutes=1), error="private"), url=site.url)
            page.goto(f"{site.airflow.url}/pipeledger/")
            shown = page.locator("#pipeledger")
            expect(shown).not_to_contain_text("not_a_dag")
        else:
            page, pages = open_pages(page)
            pages.get_by_role("link", name="Run failed: fails").click()
            expect(pages.locator("#plan")).to_contain_text(re.compile("airflow .*fails"), timeout=60_000)
            pages.get_by_role("button", name="Acknowledge").click()
            expect(pages.locator("#standing")).to_contain_text(f"Acknowledged by {USER}", timeout=60_000)
            keep_picture(page, "airflow_incident", whole=False)
            pages.get_by_role("link", name="Open the run").click()
            shown = pages.locator("main")
        expect(shown).to_contain_text("failed in red")
        keep_picture(page, f"airflow{2 if IS_AIRFLOW_2 else 3}", whole=False)


@pytest.mark.skipif(IS_AIRFLOW_2, reason="Airflow 2 has only the status page")
def test_dag_that_the_user_may_not_read_is_on_no_page_and_nor_is_its_dataset(site):
    assert site.airflow.run("succeeds") == "success"
    written = "SELECT dataset_key, pipeline_key FROM meta_dataset_metrics"
    [keys] = site.airflow.wait(lambda: query(site.url, written), "its write")

    store(past_run("not_a_dag", ago(minutes=1), error="private"), url=site.url)

    def get(path, user="limited"):
        return httpx.get(f"{site.airflow.url}/pipeledger/{path}", headers=site.airflow.login(user), trust_env=False)

    def listed(user):
        return {name for name in ("fails", "succeeds", "not_a_dag") if name in get("pipelines", user).text}

    assert listed("admin") == {"fails", "succeeds", "not_a_dag"}
    assert listed("viewer") == {"fails", "succeeds"}
    assert listed("limited") == {"fails"}
    assert get("dag?dag_id=succeeds").status_code == 404
    for path in ("", "pipelines", "pipelines?format=csv", "datasets", "lineage", "alerts", "search?q=s"):
        answer = get(path)
        assert answer.is_success
        assert "succeeds" not in answer.text
        assert "bronze.orders" not in answer.text
    assert get(f"pipelines/{keys['pipeline_key']}").status_code == 404
    assert get(f"datasets/{keys['dataset_key']}").status_code == 404


@pytest.mark.skipif(IS_AIRFLOW_2, reason="Airflow 2 has only the status page")
def test_only_an_editor_of_the_dag_responds_and_only_from_airflows_own_pages(site):
    [number] = column(site.url, "SELECT number FROM meta_incidents WHERE cause_subject = 'fails'")
    address = f"{site.airflow.url}/pipeledger/incidents/{number}"

    def note(user, origin):
        headers = site.airflow.login(user) | {"Origin": origin}
        form = {"action": "note", "text": f"from {origin}", "by": "somebody else"}
        return httpx.post(address, data=form, headers=headers, trust_env=False).status_code

    own = site.airflow.url
    assert [note("viewer", own), note("limited", "http://127.0.0.1:1"), note("limited", own)] == [403, 403, 303]
    notes = query(site.url, "SELECT actor, note FROM meta_incident_actions WHERE action = 'note'")
    assert notes == [{"actor": "limited", "note": f"from {own}"}]
    viewed = httpx.get(address, headers=site.airflow.login("viewer"), trust_env=False).text
    assert "failed in red" in viewed
    assert 'name="action"' not in viewed


def test_events_that_an_operator_sends_with_its_facets_are_sent_once(site):
    assert site.airflow.run("script") == "success"
    edges = "SELECT DISTINCT upstream_name, downstream_name FROM meta_lineage_edges WHERE node_name = 'query'"
    found = site.airflow.wait(lambda: query(site.url, edges), "its lineage")
    assert found == [{"upstream_name": "p.raw.sales", "downstream_name": "p.gold.sales"}]
    wait_until_equal(site.airflow, site.url)
    children = "SELECT pipeline_name FROM meta_pipeline_runs WHERE pipeline_name LIKE '%through_the%' ORDER BY 1"
    site.airflow.wait(lambda: len(column(site.url, children)) >= 2, "the provider's events")
    assert column(site.url, children) == ["through_the_adapter", "through_the_client"]
