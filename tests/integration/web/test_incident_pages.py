"""The overview, the list of incidents and an incident's page, for an admin and inside Airflow."""

import asyncio
import csv
import html
import re
from dataclasses import replace

import httpx
import pytest
from playwright.sync_api import expect

from pipeledger.model.datasets import parse_dataset
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import DatasetDeclared, PipelineDeclared
from pipeledger.model.ids import PipelineId
from pipeledger.web.access import User
from pipeledger.web.app import pages_app
from tests.integration.web.test_dag_access import ADMIN, dag_run, get, reader, text, tick
from tests.support.browser import browse
from tests.support.cli import cli
from tests.support.past_runs import ago, flow, open_channel, past_run, store
from tests.support.server import Server
from tests.support.sql import column, query
from tests.support.waiting import free_port

CASCADE = """
pipelines:
  - {pipeline: harvest, owner: farm}
  - {pipeline: milling, owner: mill, freshness_sla: 1h}
  - {pipeline: baking, owner: "Équipe pain, shop", freshness_sla: 1h}
"""
ERROR = "the silo is locked"


def cascade():
    store(
        dag_run("harvest", ago(hours=5), detail=flow(["field"], ["grain"])),
        dag_run("milling", ago(hours=4), detail=flow(["grain"], ["flour"])),
        dag_run("baking", ago(hours=3), detail=flow(["flour"], ["bread"])),
        dag_run("harvest", ago(hours=2), error=ERROR, url="https://airflow.example.com/harvest/log"),
    )
    tick()


def words(user, path, part="main"):
    """Return the text of a page's element, up to the end of its section."""
    markup = get(user, path)[0].raise_for_status().text
    start, end = ("<main", "</main>") if part == "main" else (f'id="{part}"', "</section>")
    inner = markup.partition(start)[2].partition(">")[2].partition(end)[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", inner.replace("<wbr>", ""))).split())


def headline():
    return " ".join(re.search("<h1>(.*?)</h1>", text(ADMIN, "/"), re.DOTALL)[1].split())


def numbers(path, user=ADMIN):
    return [int(one) for one in re.findall(r'<span class="dim">#(\d+)', text(user, path))]


def test_page_has_the_cause_its_run_the_owners_and_who_was_told(store_url, configure, webhook):
    configure(CASCADE)
    cascade()
    assert ERROR in words(ADMIN, "/incidents/1", "cause")
    [run_id] = column(store_url, "SELECT run_id FROM meta_pipeline_runs WHERE status = 'FAILURE'")
    assert f'href="/runs/{run_id}"' in text(ADMIN, "/incidents/1")
    affected = words(ADMIN, "/incidents/1", "affected")
    for part in ("2 SLAs breached, 1 run failed", "farm 1 open", "Équipe pain 1 open", "shop 1 open"):
        assert part in affected
    assert "Sent The opening" in words(ADMIN, "/incidents/1", "told")
    assert re.search("1 harvest .* 2 milling .* 3 baking", words(ADMIN, "/incidents/1/repair", "plan"))
    assert numbers("/") == numbers("/incidents?owner=shop") == numbers("/incidents?q=equipe") == [1]
    assert "Run failed: harvest" in words(ADMIN, "/?owner=shop", "incidents")
    assert words(ADMIN, "/", "unattended") == ""

    store(dag_run("harvest", ago(minutes=1), detail=flow(["field"], ["grain"])))
    tick()
    assert re.search(f"{ERROR}.* Still open: milling missed", words(ADMIN, "/incidents/1", "cause"))


def test_list_pages_from_the_open_into_the_closed_with_the_worst_first(store_url, configure):
    configure("pipelines: [{pipeline: job_02, business_criticality: High, owner: 'a, b'}]")
    store(*(past_run(f"job_{index:02}", ago(minutes=90 - index), error="no") for index in range(1, 56)))
    tick()
    store(*(past_run(f"job_{index:02}", ago(minutes=1)) for index in range(28, 56)))
    tick()
    expected = [2, *range(27, 2, -1), 1, *range(55, 27, -1)]
    assert [one for page in (1, 2, 3) for one in numbers(f"/incidents?page={page}")] == expected
    assert numbers("/incidents?state=closed&page=2") == [30, 29, 28]
    assert numbers("/incidents?q=%2341") == [41]
    assert numbers("/") == expected[:8]
    assert "19 more open incidents" in words(ADMIN, "/", "incidents")
    rows = list(csv.DictReader(text(ADMIN, "/incidents?state=open&format=csv").lstrip("\ufeff").splitlines()))
    assert [int(row["number"]) for row in rows] == expected[:27]
    assert (rows[0]["owners"], rows[0]["severity"]) == ("a, b", "critical")
    unknown = [f"{path}{one}" for path in ("/incidents/", "/alerts?incident=") for one in (56, 0, -1, 10**30)]
    assert {one.status_code for one in get(ADMIN, *unknown, "/incidents/x", "/incidents/56/repair")} == {404}


def test_overview_calls_nothing_well_that_is_not(sqlite_url, configure):
    configure("pipelines: [{pipeline: orders, freshness_sla: 2h}]")
    store(past_run("orders", ago(minutes=30)))
    assert headline() == "No problem is known, but the checks are behind"
    tick()
    assert headline() == "All data is on time"
    source, mart = parse_dataset("source"), parse_dataset("mart")
    store(
        [PipelineDeclared(PipelineId("idle"), "airflow", ago(hours=1), Declaration())],
        [DatasetDeclared(source, "dagster", ago(hours=1), Declaration())],
        [DatasetDeclared(mart, "dagster", ago(hours=1), Declaration(), upstream=(source,))],
    )
    assert headline() == "Nothing is late, but 1 pipeline has never run and 1 dataset has never been written"
    store(past_run("users", ago(minutes=5), error="no such table"))
    assert headline() == "1 thing needs attention"
    assert "no such table" in words(ADMIN, "/", "unattended")
    tick()
    assert (headline(), words(ADMIN, "/", "unattended")) == ("1 incident is open", "")
    cli("incident", "close", "1")
    assert headline() == "1 thing needs attention"
    store(past_run("users", ago(minutes=1), detail=flow(outputs=["mart"], kind="drop")))
    assert words(ADMIN, "/", "unattended").endswith("Dropped mart")


def test_large_overview_fetches_its_trends_after_the_present(sqlite_url, configure):
    configure("datasets: [{match: {name: '*'}, freshness_sla: 2h}]")
    store(past_run("wide", ago(minutes=30), detail=flow(outputs=[f"table_{index}" for index in range(1_000)])))
    tick()
    with Server(token=None) as server, browse() as page:
        assert "Highest risk" not in server.client.get("/").text
        page.goto(server.url)
        expect(page.locator("#past-charts")).to_contain_text("wide", timeout=30_000)
        expect(page.locator(".figures")).to_contain_text("1 run in 7 days")


def test_muted_grouped_and_undelivered_alerts_say_to_whom_when_and_why(store_url, write_config, webhook):
    dead = f"http://127.0.0.1:{free_port()}"
    routes = f"[{{to: '{webhook.url}/made-up-secret'}}, {{to: '{dead}/made-up-secret', match: {{owner: farm}}}}]"
    write_config(f"{CASCADE}alerts: {{routes: {routes}}}")
    store(past_run("sweeping", ago(minutes=5), error="no broom"))
    assert cli("mute", "sweep*", "--for", "2h", "--reason", "the floor is wet").code == 0
    cascade()
    notes = {one["subject"]: " ".join(one["delivery_notes"]) for one in cli("alerts", "--json").json}
    time = r"[\d :-]+ UTC"
    muted = f'muted by "sweep\\*" from {time} to {time}: the floor is wet'
    assert re.fullmatch(f"Nobody was told: {muted}.", notes["sweeping"])
    assert re.match(
        f"The opening has waited for {dead}.* The next try is at {time}. The opening went to", notes["harvest"]
    )
    assert re.match(f"It is told as part of its incident.* went to http://127.0.0.1.* at {time}", notes["baking"])
    pages = text(ADMIN, "/alerts", "/incidents/1", "/incidents/2")
    listed, shown = cli("alerts").words, cli("incident", "show", "2").words
    assert [note for note in notes.values() if note not in pages or note not in listed] == []
    assert re.search(f"Nobody was told of sweeping: {muted}", shown)
    assert re.search(muted, words(ADMIN, "/incidents/2", "told"))
    assert "made-up-secret" not in pages + listed + shown


def editor(reads, edits):
    scopes = frozenset(["read", "respond"])
    return User(scopes, frozenset(reads), name="ana", as_editor=lambda: User(scopes, frozenset(edits)))


def post(user, form):
    async def guard(_):
        return user

    async def send(app):
        transport = httpx.ASGITransport(app, root_path="/team/pipeledger")
        async with httpx.AsyncClient(transport=transport, base_url="http://10.0.0.1") as client:
            headers = {"Origin": "http://airflow.example.com"}
            return await client.post("/team/pipeledger/incidents/1", data=form, headers=headers)

    with open_channel() as channel:
        return asyncio.run(
            send(pages_app(lambda: channel, guard, "/login", host_url="http://airflow.example.com/team"))
        )


def test_only_an_editor_of_every_dag_concerned_responds_and_under_their_own_name(sqlite_url, configure):
    configure(CASCADE)
    cascade()
    every, form = ["harvest", "milling", "baking"], {"action": "ack", "by": "somebody else"}
    for edits in ([], ["harvest"], ["milling", "baking"]):
        assert 'name="action"' not in text(editor(every, edits), "/incidents/1")
        assert post(editor(every, edits), form).status_code == 403
    assert post(editor(["other"], ["other"]), form).status_code == 404
    assert 'name="action"' in text(editor(every, every), "/incidents/1")
    assert post(editor(every, every), form).headers["location"] == "/team/pipeledger/incidents/1"
    assert query(sqlite_url, "SELECT action, actor FROM meta_incident_actions") == [{"action": "ack", "actor": "ana"}]


def test_reading_a_dataset_gives_no_right_to_respond_for_it(sqlite_url, configure):
    configure("datasets: [{dataset: grain, min_rows: 10}]")
    store(
        dag_run("milling", ago(hours=4), detail=flow(["grain"], ["flour"])),
        dag_run("harvest", ago(minutes=5), detail=flow(["field"], ["grain"], rows=1)),
    )
    tick()
    form = {"action": "close", "expected": "1"}
    assert post(editor(["milling"], ["milling"]), form).status_code == 403
    assert "harvest" not in text(editor(["milling"], ["milling"]), "/incidents/1", "/incidents/1/repair")
    assert post(editor(["harvest"], ["harvest"]), form).status_code == 303


@pytest.mark.parametrize(
    ("dag_id", "hidden"),
    [("baking", ["harvest", "milling", "grain", ERROR, "farm"]), ("harvest", ["milling", "baking", "bread", "shop"])],
)
def test_limited_user_sees_nothing_of_other_dags(store_url, write_config, webhook, monkeypatch, dag_id, hidden):
    for owner in ("farm", "shop"):
        monkeypatch.setenv(f"{owner}_chat", f"{webhook.url}/{owner}")
    routes = ", ".join(f"{{to: '${{{owner}_chat}}', match: {{owner: {owner}}}}}" for owner in ("farm", "shop"))
    write_config(f"{CASCADE}alerts: {{routes: [{routes}]}}")
    cascade()
    store(dag_run("unrelated", ago(minutes=1), error="private"))
    tick()
    user = replace(reader(dag_id), name="ana")
    cli("incident", "note", "1", "--by", "bo", "--text", "harvest, milling and baking are down")
    paths = ["/", "/incidents", "/incidents?format=csv", "/incidents/1", "/incidents/1/repair", "/alerts?incident=1"]
    shown = text(user, *paths)
    cli("incident", "close", "1", "--by", "bo", "--text", "harvest, milling and baking are off")
    tick()
    shown += text(user, *paths)
    assert [word for word in (*hidden, "unrelated") if word in shown.replace("<wbr>", "")] == []
    assert [word for word in hidden if word not in text(ADMIN, *paths)] == []
    assert "bo added a note" in shown
    assert "_chat}" in words(user, "/incidents/1", "told")
    assert re.search(f"The plan has other steps.* {dag_id} 1 run", words(user, "/incidents/1/repair", "plan"))
    assert numbers(f"/incidents?q={hidden[0]}", user) == []
    assert {one.status_code for one in get(user, "/incidents/2", "/incidents/2/repair", "/alerts?incident=2")} == {404}
