"""Who may press an incident's buttons, and from where."""

import json
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.browser import browse, keep_picture
from tests.support.cli import cli
from tests.support.past_runs import ago, flow, past_run, store
from tests.support.server import TOKEN, Server
from tests.support.sql import column, query

TOKENS = {"reader": ["read"], "pager": ["read", "respond"]}
OWN_PAGE = {"Sec-Fetch-Site": "same-origin", "Accept": "text/html"}
NOTE = {"action": "note", "by": "ann", "text": "seen"}


@pytest.fixture
def failure(sqlite_url):
    store(past_run("orders", ago(hours=3), detail=flow(outputs=["raw"])), past_run("orders", ago(hours=1), error="no"))
    cli("tick")


def actions(url):
    return column(url, "SELECT action FROM meta_incident_actions ORDER BY position")


@contextmanager
def another_origin(folder, html):
    (folder / "index.html").write_text(html)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.parametrize("token", [None, TOKEN], ids=["no token", "cookie"])
def test_buttons_work_from_the_page_and_not_from_another_origin(failure, sqlite_url, tmp_path, token):
    with Server(token=token) as server, browse(expected="status of 4") as page:
        address = f"{server.url}/incidents/1"
        page.goto(address)
        if token:
            page.get_by_label("token").fill(token)
            page.keyboard.press("Enter")
        expect(page.locator("#plan")).to_contain_text("pipeledger repair --incident 1", timeout=30_000)

        fields = '<input name="by" value="eve"><button name="action" value="close">Win</button>'
        request = {"method": "POST", "mode": "no-cors", "credentials": "include", "body": "action=ack&by=eve"}
        with another_origin(tmp_path, f'<form method="post" action="{address}">{fields}</form>') as elsewhere:
            page.goto(elsewhere)
            page.evaluate("([url, request]) => fetch(url, request).then(() => true)", [address, request])
            page.get_by_role("button").click()
            expect(page.locator("main")).to_contain_text("nothing was done")
        assert actions(sqlite_url) == []

        page.goto(address)
        page.get_by_label("Your name").fill("ann")
        page.keyboard.press("Enter")
        page.get_by_label("Note").fill("two\nlines")
        page.get_by_role("button", name="Assign").click()
        expect(page.get_by_role("alert")).to_contain_text("An assignment needs a name")
        expect(page.get_by_label("Note")).to_have_value("two\nlines")
        page.get_by_label("Assignee").fill("bo")
        page.keyboard.press("Enter")
        expect(page.locator("#standing")).to_contain_text("Assigned to bo")
        page.get_by_role("button", name="Acknowledge").click()
        expect(page.locator("#standing")).to_contain_text("Acknowledged by ann")
        page.get_by_label("Snooze for").select_option("4h")
        page.get_by_role("button", name="Snooze").click()
        expect(page.locator("#standing")).to_contain_text("Snoozed until")
        keep_picture(page, "incident")
        page.get_by_text("Close by hand").click()
        page.get_by_role("button", name="Close incident").click()
        expect(page.locator("#timeline")).to_contain_text("closed it")
        page.reload()
        expect(page.get_by_role("button", name="Acknowledge")).to_have_count(0)
    assert actions(sqlite_url) == ["assign", "ack", "snooze", "close"]
    assert column(sqlite_url, "SELECT note FROM meta_incident_actions WHERE action = 'assign'") == ["two\nlines"]


def test_cookie_responds_only_with_that_scope_and_reaches_no_other_writing_route(failure, sqlite_url, write_config):
    tokens = [{"name": name, "token": f"the-token-of-the-{name}", "scopes": own} for name, own in TOKENS.items()]
    write_config(json.dumps({"server": {"tokens": tokens, "public_url": "http://ledger.example.com/data"}}))
    with Server() as server, httpx.Client(base_url=server.url, trust_env=False) as browser:

        def post(headers=OWN_PAGE, form=NOTE, path="/incidents/1"):
            return browser.post(path, data=form, headers=headers)

        assert "You are signed out" in post().text
        browser.post("/sign-in", data={"token": "the-token-of-the-reader"})
        assert 'name="action"' not in browser.get("/incidents/1").text
        assert post().status_code == 403

        browser.post("/sign-in", data={"token": TOKEN})
        writing = [
            path for path, one in server.client.get("/api/v1/openapi.json").json()["paths"].items() if "post" in one
        ]
        assert "/api/v1/incidents/{number}/ack" in writing
        assert {post(path=path.replace("{number}", "1")).status_code for path in writing} == {401}

        browser.post("/sign-in", data={"token": "the-token-of-the-pager"})
        refused = [
            {},
            {"Origin": "null"},
            {"Origin": "http://["},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "http://ledger.example.com.example.org"},
            *({"Origin": server.url, "Sec-Fetch-Site": site} for site in ("same-site", "cross-site", "none")),
        ]
        assert {post(headers).status_code for headers in refused} == {403}
        wrong = [
            {**NOTE, "action": "drop"},
            {**NOTE, "by": " "},
            {**NOTE, "text": "x" * 2_001},
            {**NOTE, "action": "snooze", "for": "90d"},
            {**NOTE, "action": "close", "expected": "1"},
        ]
        assert {post(form=form).status_code for form in wrong} == {422}
        assert post(path="/incidents/2").status_code == 404
        assert actions(sqlite_url) == []

        behind_a_proxy = [
            {"Origin": server.url},
            {"Origin": "http://ledger.example.com"},
            {"Origin": "http://data.example.com", "X-Forwarded-Host": "data.example.com:80"},
            {"Origin": "https://other.example.com", "Sec-Fetch-Site": "same-origin"},
        ]
        assert {post(headers).headers["location"] for headers in behind_a_proxy} == {"/incidents/1"}
        recorded = query(sqlite_url, "SELECT actor, token_name FROM meta_incident_actions")
        assert recorded == [{"actor": "ann", "token_name": "pager"}] * 4
        copied = dict(browser.cookies)
        browser.get("/sign-out")
        browser.cookies.update(copied)
        assert post().status_code == 401
