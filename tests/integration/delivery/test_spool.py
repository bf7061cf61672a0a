import logging
from dataclasses import replace

import pytest

from pipeledger import Ledger
from pipeledger.delivery.task_exit import deliver_at_task_exit
from tests.support.cli import cli
from tests.support.past_runs import ago, past_run
from tests.support.relay import Relay
from tests.support.spools import recorder
from tests.support.sql import column


def record(name="orders", **options):
    with Ledger(**options) as ledger, ledger.run(name) as run, run.node("load"):
        pass


@pytest.mark.real_waits
@pytest.mark.parametrize("fault", ["hang", "refuse"])
def test_runs_succeed_while_the_store_is_down_and_arrive_later(postgres, monkeypatch, fault, caplog):
    url = postgres.create_database()
    with Relay(url) as relay:
        monkeypatch.setenv("PIPELEDGER_URL", relay.url)
        cli("db", "upgrade")  # on a busy machine, making the tables takes longer than a run waits
        record()
        getattr(relay, fault)()
        record()
        record()
        assert column(url, "SELECT count(*) FROM meta_pipeline_runs") == [1]
        assert len({one.message for one in caplog.records if one.levelno == logging.WARNING}) == len(caplog.records) > 0
        relay.mend()
        assert cli("tick").code == 0
    assert column(url, "SELECT total_runs FROM meta_pipeline_health") == [3]
    assert "delivery" in column(url, "SELECT component FROM meta_observability_errors")


def test_events_wait_for_a_first_valid_config(write_config, sqlite_url):
    write_config("project: [")
    record()
    write_config("project: sales")
    cli("tick")
    assert column(sqlite_url, "SELECT project FROM meta_pipeline_runs") == ["sales"]


def test_broken_config_falls_back_on_the_last_valid_one(write_config, sqlite_url):
    write_config("project: sales\npipelines: [{pipeline: orders, freshness_sla: 1h}]")
    record()
    write_config("project: [")
    record()
    assert column(sqlite_url, "SELECT total_runs FROM meta_pipeline_health") == [2]
    assert column(sqlite_url, "SELECT freshness_sla FROM meta_sla_status") == ["1h"]


def test_event_that_can_never_be_stored_is_set_aside_and_blocks_no_other(store_url):
    _node, finished = past_run("bad", ago(hours=1))
    recorder().record([replace(finished, native_status=None), *past_run("good", ago(hours=1))])
    (recorder().spool.folder / "0-damaged-1.v1.jsonl").write_bytes(b"\xff{")
    cli("tick")
    assert column(store_url, "SELECT pipeline_name FROM meta_pipeline_runs") == ["good"]
    assert "set aside" in cli("status").words
    assert recorder().spool.state().set_aside == 2


def test_disabled_leaves_no_trace(home, monkeypatch):
    monkeypatch.setenv("PIPELEDGER_DISABLED", "1")
    record()
    assert not home.exists()


def test_task_with_no_courier_uses_the_inbox_only_while_one_collects(postgres, monkeypatch):
    url = postgres.create_database()
    monkeypatch.setenv("PIPELEDGER_URL", url)
    cli("db", "upgrade")

    def task_ends():
        recorder().record(past_run("orders", ago(hours=1)))
        deliver_at_task_exit(recorder(), "airflow")
        return [column(url, f"SELECT count(*) FROM {name}")[0] for name in ("meta_pipeline_runs", "meta_inbox")]

    assert task_ends() == [1, 0]
    with Ledger() as ledger:
        ledger._channels.current.backend.check_in("airflow", None)
        assert task_ends() == [1, 1]
        ledger.tick()
    assert column(url, "SELECT total_runs FROM meta_pipeline_health") == [2]
