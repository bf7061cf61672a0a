import gzip
import json
import re
import threading
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from uuid import uuid4

import httpx
import pytest
from openlineage.client import OpenLineageClient, event_v2
from prometheus_client.parser import text_string_to_metric_families

from pipeledger import Ledger
from pipeledger.control import ETLMonitor
from pipeledger.web import app
from tests.support.cli import cli
from tests.support.openlineage import event
from tests.support.past_runs import ago, past_run
from tests.support.server import TOKEN, Server
from tests.support.sql import column
from tests.support.waiting import wait_for

SCOPES = ("read", "ingest", "worker", "control")


@pytest.fixture
def server(write_config):
    tokens = [{"name": scope, "token": f"{scope}-token-of-some-length", "scopes": scope} for scope in SCOPES]
    write_config(
        json.dumps({"server": {"tokens": tokens}, "pipelines": [{"pipeline": "orders", "freshness_sla": "1h"}]})
    )
    cli("db", "upgrade")
    with Server() as running:
        yield running


def emit_a_run(client, name):
    run, job = event_v2.Run(str(uuid4())), event_v2.Job("n", name)
    for state in (event_v2.RunState.START, event_v2.RunState.COMPLETE):
        outputs = [event_v2.OutputDataset("postgres://db:5432", "shop.public.orders")]
        client.emit(
            event_v2.RunEvent(
                eventTime=datetime.now(UTC).isoformat(), eventType=state, run=run, job=job, outputs=outputs
            )
        )


def test_without_a_token_only_health_and_the_sign_in_answer(server):
    routers = [*(page.router for page in app._PAGES), *(router for router, _ in app._ROUTERS)]
    routes = [
        (method, re.sub(r"{\w+}", "x", one.path))
        for router in routers
        for one in router.routes
        for method in one.methods
    ]
    assert len(routes) > 50
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Cookie": "pipeledger_session=read.a.b"}):
        with httpx.Client(base_url=server.url, headers=headers, trust_env=False) as stranger:
            for method, path in [*routes, ("GET", "/api/v1/openapi.json"), ("GET", "/nowhere")]:
                assert stranger.request(method, path).status_code == 401, path
            assert stranger.get("/healthz").is_success
            assert stranger.get("/sign-in").is_success


def test_each_scope_opens_its_own_routes_alone(server):
    routes = {
        "read": ("GET", "/api/v1/runs"),
        "ingest": ("POST", "/api/v1/lineage/batch"),
        "worker": ("POST", "/api/v1/worker/alert-failures"),
        "control": ("POST", "/api/v1/control/setup"),
    }
    for scope in SCOPES:
        headers = {"Authorization": f"Bearer {scope}-token-of-some-length"}
        body = {"ingest": b"[]"}.get(scope)
        codes = {
            name: server.client.request(*route, headers=headers, content=body).status_code
            for name, route in routes.items()
        }
        assert codes == dict.fromkeys(SCOPES, 403) | {scope: 200}


def test_server_off_loopback_needs_a_token():
    refused = cli("serve", "--host", "192.0.2.1")
    assert (refused.code, "needs a token" in refused.words) == (2, True)


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_openlineage_client_delivers_unchanged(server, sqlite_url, compression):
    auth = {"type": "api_key", "apiKey": TOKEN}
    client = OpenLineageClient(
        config={"transport": {"type": "http", "url": server.url, "auth": auth, "compression": compression}}
    )
    emit_a_run(client, "export")
    client.close()
    assert wait_for(lambda: column(sqlite_url, "SELECT pipeline_name FROM meta_pipeline_runs"), "the run") == ["export"]


def test_transport_class_needs_no_server(sqlite_url):
    emit_a_run(OpenLineageClient(config={"transport": {"type": "pipeledger.transport.PipeledgerTransport"}}), "export")
    assert column(sqlite_url, "SELECT dataset_name FROM meta_dataset_metrics") == ["shop.public.orders"]


def test_batch_keeps_the_good_events_and_names_the_others(server):
    answer = server.client.post("/api/v1/lineage/batch", json=[event("COMPLETE", 1, "a", "1"), {"job": 3}]).json()
    assert (answer["summary"]["successful"], [one["index"] for one in answer["failed_events"]]) == (1, [1])


def test_oversized_requests_are_refused(server):
    bomb = gzip.compress(b" " * 65 * 2**20)
    assert server.client.post("/api/v1/lineage", content=bomb, headers={"Content-Encoding": "gzip"}).status_code == 413
    for path in ("/api/v1/lineage", "/api/v1/worker/gate"):
        assert server.client.post(path, content=b" " * 17 * 2**20).status_code == 413
    assert server.client.post("/api/v1/lineage", content=b"[" * 10**6).status_code == 400


@pytest.mark.slow
def test_request_of_too_many_events_is_refused_whole_and_one_at_the_limit_is_taken(server, sqlite_url):
    def post(path, body):
        return server.client.post(
            f"/api/v1/{path}", content=gzip.compress(body, 1), headers={"Content-Encoding": "gzip"}
        )

    def array(job, *others):
        return b"[%s]" % b",".join([json.dumps(event("COMPLETE", 1, job, job)).encode(), *others])

    many = array("refused", *[b"{}"] * 100_000)
    for path, body in (("lineage/batch", many), ("lineage", many), ("worker/deliver", b"{}\n" * 100_001)):
        answer = post(path, body)
        assert (answer.status_code, "limit of 100,000 events" in answer.text) == (413, True)
    assert post("lineage/batch", array("refused", b"{]")).status_code == 400
    answer = post("lineage/batch", array("taken", b'"%s"' % (b"x" * 2**24), *[b"0"] * 99_998)).json()
    assert (answer["summary"]["successful"], answer["summary"]["failed"]) == (1, 99_999)
    assert (len(answer["failed_events"]), "16 MiB" in answer["failed_events"][0]["reason"]) == (1_000, True)
    assert wait_for(lambda: column(sqlite_url, "SELECT pipeline_name FROM meta_pipeline_runs"), "the run") == ["taken"]


@pytest.mark.slow
def test_server_killed_under_load_loses_no_acknowledged_event(store_url):
    acknowledged, numbers, stop = [], count(), threading.Event()

    def send():
        while not stop.is_set():
            name = f"run-{next(numbers)}"
            with suppress(httpx.TransportError):
                if server.client.post("/api/v1/lineage", json=event("COMPLETE", 1, "load", name)).is_success:
                    acknowledged.append(name)
                    continue
            stop.wait(0.1)

    cli("db", "upgrade")
    with Server() as server:
        senders = [threading.Thread(target=send) for _ in range(4)]
        for sender in senders:
            sender.start()
        for kills in (1, 2):
            wait_for(lambda kills=kills: len(acknowledged) > 100 * kills, "the load")
            server.kill()
            server.start()
        stop.set()
        for sender in senders:
            sender.join()
        stored = "SELECT native_run_id FROM meta_pipeline_runs"
        wait_for(lambda: set(acknowledged) <= set(column(store_url, stored)), "the events")
    assert cli("verify").code == 0


def test_worker_with_no_database_records_through_an_outage_of_the_server(server, sqlite_url, monkeypatch, tmp_path):
    monkeypatch.setenv("PIPELEDGER_HOME", str(tmp_path / "worker"))
    monkeypatch.setenv("PIPELEDGER_TOKEN", "worker-token-of-some-length")
    server.kill()
    with Ledger(server.url) as ledger:
        with ledger.run("orders"):
            pass
        server.start()
        assert ledger.flush()
        assert ledger.tick().slas == 1
        assert [(one.subject, one.last_success_at is not None) for one in ledger.freshness()] == [("orders", True)]
    assert column(sqlite_url, "SELECT total_runs FROM meta_pipeline_health") == [1]


def test_control_calls_answer_as_data_factory_reads_them(server, monkeypatch):
    monkeypatch.setenv("PIPELEDGER_TOKEN", TOKEN)
    with ETLMonitor(server.url) as monitor:
        monitor.register_organisation("acme")
        monitor.register_project("hr", "acme")
        monitor.register_process("hr", "load")
        monitor.register_task("hr", "load", 1, 1, 2, "copy")
    execution = {"execution_id": "e", "project_code": "hr", "process_load": "load", "processing_date": ""}
    answer = server.client.post("/api/v1/control/get-pending-tasks", json=execution).json()
    assert [step["TaskName"] for step in answer["value"]] == ["copy"]
    task = execution | {"task_id": "1", "workflow_id": "1"}
    assert (
        server.client.post("/api/v1/control/fail-task", json=task | {"log_message": "no file"}).json()["Status"]
        == "FAIL"
    )
    assert "no file" in server.client.get("/processes").text


def test_metrics_are_prometheus_text(server, clock):
    clock.store(past_run("orders", ago(hours=3)))
    clock.tick(ago())
    samples = [
        one for family in text_string_to_metric_families(server.client.get("/metrics").text) for one in family.samples
    ]
    assert {one.name: one.value for one in samples if "orders" in one.labels.values()}["pipeledger_sla_breached"] == 1
