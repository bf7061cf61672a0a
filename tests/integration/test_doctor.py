import sqlite3
from contextlib import closing

import pytest

from pipeledger.common.supported import unreadable_tables
from pipeledger.config.loading import load_settings
from pipeledger.config.settings import Options
from pipeledger.delivery.channel import Channel
from pipeledger.recorder.recorder import Recorder
from pipeledger.store import tables
from tests.support.cli import cli
from tests.support.contents import contents
from tests.support.disks import filled, small_disk
from tests.support.past_runs import ago, past_run, store
from tests.support.server import TOKEN, Server
from tests.support.sql import column, query


def failures(*arguments):
    result = cli("doctor", "--json", *arguments)
    found = {check["topic"]: check["message"] for check in result.json if check["verdict"] == "FAIL"}
    assert result.code == bool(found)
    return found


def test_trial_write_leaves_nothing_behind(store_url):
    store(past_run("orders", ago(hours=1)))
    before = contents(store_url, tables.metadata.sorted_tables)
    assert failures() == {}
    assert contents(store_url, tables.metadata.sorted_tables) == before


@pytest.mark.parametrize("name", ["meta_node_runs", "meta_alerts"])
def test_damaged_sqlite_file_fails(home, sqlite_url, name):
    store(past_run("orders", ago(hours=1)))
    (page,) = column(sqlite_url, "SELECT rootpage FROM sqlite_master WHERE name = :name", name=name)
    with (home / "pipeledger.db").open("r+b") as file:
        file.seek((page - 1) * 4_096)
        file.write(b"\xff" * 4_096)
    assert "is damaged" in failures()["store"]


def test_store_that_refuses_a_runs_rows_fails(home):
    cli("db", "upgrade")
    with closing(sqlite3.connect(home / "pipeledger.db")) as database:
        database.execute("CREATE TRIGGER no BEFORE INSERT ON meta_failures BEGIN SELECT RAISE(ABORT, 'frozen'); END")
    assert "frozen" in failures()["store"]


def test_airflow_whose_tables_cannot_be_read_fails_until_its_courier_checks_in():
    message = unreadable_tables("9.0.0", "no such column: task_instance.state")
    with closing(Channel(Recorder(load_settings(Options())))) as channel:
        channel.backend.check_in("airflow", None)
        channel.recorder.warn("sweep", message)
        channel.drain_all()
        assert failures() == {"airflow": message}
        channel.backend.check_in("airflow", None)
    assert failures() == {}


def test_full_disk_fails(home):
    with small_disk(home):
        cli("db", "upgrade")
        with filled(home):
            assert {topic for topic, text in failures().items() if "No space left" in text} == {"store", "spool"}
        assert failures() == {}


@pytest.mark.slow
def test_postgresql_without_a_privilege_or_read_only_fails(postgres):
    url = postgres.create_database()
    name = url.rpartition("/")[2]
    query(url, f"CREATE ROLE {name} LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    limited = "--db", url.replace("ledger@", f"{name}@")
    assert "permission denied for schema public" in failures(*limited)["store"]
    assert failures("--db", url) == {}
    assert column(url, "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'") == [0]
    cli("db", "upgrade", "--db", url)
    query(url, f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {name}")
    assert failures(*limited) == {}
    query(url, f"REVOKE DELETE ON meta_alerts FROM {name}")
    assert "permission denied for table meta_alerts" in failures(*limited)["store"]
    postgres.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    assert "read-only transaction" in failures("--db", url)["store"]


@pytest.mark.matrix
def test_mariadb_without_a_privilege_fails(mariadb):
    url = mariadb.create_database()
    name = url.rpartition("/")[2]
    cli("db", "upgrade", "--db", url)
    mariadb.execute(f"GRANT SELECT, INSERT, UPDATE ON {name}.* TO {name}@localhost IDENTIFIED BY 'a-password'")
    assert "DELETE command denied" in failures("--db", url.replace("root@", f"{name}:a-password@"))["store"]


@pytest.mark.slow
def test_server_as_the_store_must_take_the_token(monkeypatch):
    with Server() as server:
        assert "Set PIPELEDGER_TOKEN" in failures("--db", server.url)["store"]
        monkeypatch.setenv("PIPELEDGER_TOKEN", TOKEN)
        assert failures("--db", server.url) == {}
