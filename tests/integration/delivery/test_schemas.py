from pipeledger import Ledger
from pipeledger.config.loading import load_settings
from pipeledger.config.settings import Options
from pipeledger.delivery.schemas import recorded_columns
from pipeledger.model.ids import DatasetId
from pipeledger.recorder.recorder import Recorder
from tests.support.relay import Relay
from tests.support.server import TOKEN, Server

SALES, BARE, UNKNOWN = (DatasetId("default", name) for name in ("sales", "bare", "unknown"))


def write(ledger, name, columns=None):
    with ledger.run("load") as run, run.node("copy") as node:
        node.output(name, columns=columns and dict.fromkeys(columns, "text"))


def ask():
    return recorded_columns(Recorder(load_settings(Options())), [UNKNOWN, BARE, SALES])


def test_latest_schema_is_found_behind_writes_that_have_none(ledger):
    write(ledger, "sales", ["old"])
    write(ledger, "sales", ["id", "address", "address.town", "amount"])
    write(ledger, "sales")
    write(ledger, "bare")
    assert ask() == {SALES: ["id", "address", "amount"]}


def test_worker_asks_the_server(monkeypatch):
    with Ledger() as ledger:
        write(ledger, "sales", ["b", "a"])
    with Server() as server:
        monkeypatch.setenv("PIPELEDGER_URL", server.url)
        monkeypatch.setenv("PIPELEDGER_TOKEN", TOKEN)
        assert ask() == {SALES: ["b", "a"]}


def test_asking_creates_no_ledger(home, caplog):
    assert ask() == {}
    assert not (home / "pipeledger.db").exists()
    assert not caplog.records


def test_store_that_hangs_is_marked_down_and_then_left_alone(postgres, monkeypatch):
    url = postgres.create_database()
    with Ledger(url) as ledger:
        write(ledger, "sales", ["id"])
    with Relay(url) as relay:
        monkeypatch.setenv("PIPELEDGER_URL", relay.url)
        relay.hang()
        with monkeypatch.context() as hurried:
            hurried.setattr("pipeledger.delivery.timeouts.TASK_WAIT_SECONDS", 0.1)
            assert ask() == {}
        relay.mend()
        assert ask() == {}
        Recorder(load_settings(Options())).spool.mark_up()
        assert ask() == {SALES: ["id"]}
