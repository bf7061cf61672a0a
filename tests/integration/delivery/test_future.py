"""A fact dated more than a day ahead is kept out of the store, whichever way it comes."""

import json
from dataclasses import replace

import pytest

from pipeledger import Ledger
from pipeledger.config.loading import load_valid_settings
from pipeledger.config.settings import Options
from pipeledger.model.datasets import parse_dataset
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import CheckResult, DatasetReported, Detail, Output, PipelineDeclared
from pipeledger.model.ids import PipelineId
from pipeledger.recorder.recorder import Recorder
from tests.support.cli import cli
from tests.support.openlineage import event
from tests.support.past_runs import ago, flow, in_flight, past_run, store
from tests.support.server import TOKEN, Server
from tests.support.sql import column

ORDERS = parse_dataset("orders")
RUNS = "SELECT pipeline_name FROM meta_pipeline_runs ORDER BY 1"
REASON = "more than a day ahead"


def recorder(url=None):
    return Recorder(load_valid_settings(Options(url)))


def reasons(url=None):
    return [path.read_text() for path in recorder(url).spool.set_aside_folder.glob("*.reason.txt")]


def lineage_events():
    times = {"skewed": ago(hours=-25), "early": ago(hours=-23)}
    return [event("COMPLETE", 0, name, name) | {"eventTime": time.isoformat()} for name, time in times.items()]


def test_spooled_run_is_set_aside_with_its_reason_and_can_be_moved_back(sqlite_url, clock):
    clock.now, spooling = ago(), recorder()
    spooling.record([*past_run("skewed", ago(hours=-25)), *past_run("early", ago(hours=-23))])
    clock.tick()
    assert column(sqlite_url, RUNS) == ["early"]
    assert [REASON in reason for reason in reasons()] == [True, True]
    [notice] = column(sqlite_url, "SELECT error_message FROM meta_observability_errors")
    assert notice.startswith("Events of skewed dated more than a day ahead were set aside")

    for path in spooling.spool.set_aside_folder.glob("*.jsonl"):
        path.rename(spooling.spool.folder / path.name)
    clock.tick(hours=2)
    assert column(sqlite_url, RUNS) == ["early", "skewed"]


def test_every_time_of_a_fact_counts_but_the_end_of_its_period(sqlite_url):
    later, earlier = ago(days=-30), ago(hours=1)
    attempt, _ = past_run("orders", earlier)
    future = [
        *in_flight("orders", later),
        replace(attempt, detail=flow(outputs=["orders"], at=later)),
        replace(attempt, detail=Detail(checks=(CheckResult(ORDERS, "unique", True, at=later),))),
        DatasetReported(Output(ORDERS), later),
        PipelineDeclared(PipelineId("orders"), "airflow", later, Declaration()),
    ]
    store(future, future, past_run("monthly", earlier, period_end=later))
    assert len(reasons()) == len(future)
    assert column(sqlite_url, "SELECT pipeline_name FROM meta_pipelines") == column(sqlite_url, RUNS) == ["monthly"]


def test_file_names_the_line(sqlite_url, tmp_path):
    path = tmp_path / "events.jsonl"
    path.write_text("\n".join(map(json.dumps, lineage_events())))
    done = cli("ingest", path)
    assert (done.code, "events.jsonl:1" in done.words, REASON in done.words) == (1, True, True)
    assert column(sqlite_url, RUNS) == ["early"]


@pytest.fixture
def server():
    cli("db", "upgrade")
    with Server() as running:
        yield running


def test_server_tells_the_producer_why(server):
    one = server.client.post("/api/v1/lineage", json=lineage_events()[0])
    assert (one.status_code, REASON in one.text) == (400, True)
    [failed] = server.client.post("/api/v1/lineage/batch", json=lineage_events()).json()["failed_events"]
    assert (failed["index"], REASON in failed["reason"]) == (0, True)


def test_server_refuses_a_worker_that_trusts_its_wrong_clock(server, sqlite_url, clock, monkeypatch, tmp_path):
    monkeypatch.setenv("PIPELEDGER_HOME", str(tmp_path / "worker"))
    monkeypatch.setenv("PIPELEDGER_TOKEN", TOKEN)
    clock.now = ago(days=-365)
    with Ledger(server.url) as ledger:
        with ledger.run("skewed"):
            pass
        assert ledger.flush()
    assert column(sqlite_url, RUNS) == []
    assert {REASON in reason for reason in reasons(server.url)} == {True}
    assert max(column(sqlite_url, "SELECT timestamp FROM meta_observability_errors")) <= ago()


@pytest.mark.slow
def test_host_that_is_behind_refuses_only_what_the_database_finds_ahead_too(postgres, clock, monkeypatch, tmp_path):
    monkeypatch.setenv("PIPELEDGER_URL", url := postgres.create_database())
    clock.now = ago(days=365)
    store(past_run("today", ago()), past_run("skewed", ago(hours=-25)))
    (tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, lineage_events())))
    assert "events.jsonl:1" in cli("ingest", tmp_path / "events.jsonl").words
    assert column(url, RUNS) == ["early", "today"]
