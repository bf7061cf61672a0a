"""Working an incident over HTTP."""

import json

import httpx

from pipeledger import Ledger
from tests.support.cli import cli
from tests.support.past_runs import ago, flow, past_run, store
from tests.support.server import TOKEN, Server
from tests.support.volumes import gate

TOKENS = {scope: f"a-token-that-can-{scope}" for scope in ("read", "respond", "worker", "ingest", "control")}
BODIES = {"ack": {}, "assign": {"to": "bo"}, "snooze": {"for": "2h"}, "note": {"text": "<b>on it</b>"}, "close": {}}


def test_only_a_respond_token_acts_on_an_incident(sqlite_url, write_config, monkeypatch, tmp_path):
    tokens = [{"name": f"{scope}er", "token": token, "scopes": scope} for scope, token in TOKENS.items()]
    write_config(json.dumps({"server": {"tokens": tokens}}))
    store(past_run("orders", ago(hours=1), error="no"), past_run("users", ago(minutes=30), error="never"))
    with Ledger() as ledger:
        ledger.tick()

    with Server() as server, httpx.Client(base_url=f"{server.url}/api/v1/incidents", trust_env=False) as client:

        def call(scope, path, body=None):
            headers = {"Authorization": f"Bearer {TOKENS[scope]}"}
            return client.request("GET" if body is None else "POST", path, json=body, headers=headers)

        others = [scope for scope in TOKENS if scope != "respond"]
        assert {call(one, f"/1/{name}", body).status_code for one in others for name, body in BODIES.items()} == {403}
        cookies = httpx.post(
            f"{server.url}/sign-in", data={"token": server.client.headers["Authorization"][7:]}, trust_env=False
        ).cookies
        assert httpx.post(f"{server.url}/api/v1/incidents/1/ack", cookies=cookies, trust_env=False).status_code == 401
        assert [entry["event"] for entry in call("read", "/1").json()["timeline"]] == ["opened"]

        states = [call("respond", f"/1/{name}", body).json()["state"] for name, body in BODIES.items()]
        assert states == ["acknowledged", "acknowledged", "snoozed", "snoozed", "closed"]
        wrong = [
            ("/9/ack", {}),
            ("/1/ack", {}),
            ("/2/snooze", {"for": "2"}),
            ("/2/assign", {"too": "bo"}),
            ("/2/ack", []),
        ]
        assert [call("respond", *one).status_code for one in wrong] == [404, 409, 422, 422, 422]
        page = server.client.get("/incidents/1").text
        assert "responder noted: &lt;b&gt;on it&lt;/b&gt;" in page

        remote = ("--db", server.url)
        monkeypatch.setenv("PIPELEDGER_HOME", str(tmp_path / "laptop"))
        monkeypatch.setenv("PIPELEDGER_TOKEN", TOKENS["read"])
        assert [one["number"] for one in cli("incidents", "--open", "--json", *remote).json] == [2]
        refused = cli("incident", "ack", "2", *remote)
        assert (refused.code, refused.words) == (2, "This needs a token with the respond scope.")
        monkeypatch.setenv("PIPELEDGER_TOKEN", TOKENS["respond"])
        with Ledger(server.url) as ledger:
            last = ledger.ack_incident(2, by="ann").timeline[-1]
        assert (last.by, last.text) == ("ann", 'ann (with the token "responder") acknowledged it.')


def test_pages_api_and_gate_show_suspect_data_with_its_reason_as_text(sqlite_url, monkeypatch):
    store(
        past_run("extract", ago(hours=3), detail=flow(outputs=["raw"])),
        past_run("clean", ago(hours=2), detail=flow(["raw"], ["mart"])),
        past_run("extract", ago(hours=1), error="no"),
    )
    cli("mark-bad", "raw", "--since", "4h", "--reason", "<b>doubled</b>")
    cli("tick")
    with Server() as server:
        raw, mart = server.client.get("/api/v1/incidents/1").json()["troubles"]
        assert (raw["name"], mart["state"], mart["origin"]) == ("raw", "suspect", "raw")
        for path in ("/", f"/datasets/{mart['key']}", f"/lineage?dataset={raw['key']}", "/incidents/1/repair"):
            assert "built from raw, which was marked as bad: &lt;b&gt;doubled" in server.client.get(path).text
        assert {one["state"] for one in server.client.get("/api/v1/datasets").json()} == {"SUSPECT"}
        monkeypatch.setenv("PIPELEDGER_TOKEN", TOKEN)
        assert [gate("mart", server.url, block_on=one).verdict for one in (("outdated",), ("suspect",))] == [
            "pass",
            "block",
        ]
