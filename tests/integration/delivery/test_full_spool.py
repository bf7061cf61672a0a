import os
import re
from contextlib import suppress

import pytest

from pipeledger import Ledger
from pipeledger.delivery.task_exit import record_at_task_exit
from pipeledger.recorder.spool import Spool, SpoolFullError
from tests.support.cli import cli
from tests.support.disks import filled, small_disk
from tests.support.past_runs import ago, past_run
from tests.support.processes import in_child
from tests.support.spools import recorder
from tests.support.sql import column

FILES = 256


@pytest.fixture
def full_spool(write_config):
    write_config("system: {spool_max_mb: 1}")
    spooling = recorder()
    for _ in range(FILES):
        spooling.record(past_run("old", ago(hours=1)), sync=False)
    return spooling.spool


def end_task(name="orders"):
    """Two events."""
    with suppress(OSError, SpoolFullError):
        record_at_task_exit(recorder(), "airflow", past_run(name, ago(minutes=1)))


def dropped(url):
    messages = column(url, "SELECT error_message FROM meta_observability_errors ORDER BY timestamp")
    return [int(found[1]) for message in messages if (found := re.match(r"(\d+) events were dropped", message))]


def test_task_reads_none_of_a_full_spool_while_the_store_is_down(full_spool, home, mocker):
    (home / "pipeledger.db").mkdir()
    listings, reads = mocker.spy(os, "listdir"), mocker.spy(Spool, "read")
    end_task()
    full_spool.mark_up()
    with Ledger() as ledger, ledger.run("orders"):
        pass
    assert full_spool.is_marked_down()
    assert (reads.call_count, mocker.call(full_spool.folder) in listings.call_args_list) == (0, False)
    assert full_spool.state().dropped == 4


def test_tasks_alone_empty_a_full_spool_a_little_at_a_time_and_their_own_runs_go_first(full_spool, sqlite_url):
    def stored(name):
        return column(sqlite_url, "SELECT count(*) FROM meta_pipeline_runs WHERE pipeline_name = :name", name=name)[0]

    assert cli("doctor").code == 1
    end_task()
    assert (dropped(sqlite_url), stored("orders"), 0 < stored("old") < 50) == ([2], 0, True)
    for count in range(1, 8):
        end_task()
        assert stored("orders") == count
    assert (stored("old"), full_spool.files()) == (FILES, [])


def test_spool_that_was_emptied_by_hand_takes_events_again(full_spool):
    for path in full_spool.files():
        path.unlink()
    assert recorder().record(past_run("orders", ago(hours=1)))


def test_full_spool_does_not_block_the_events_that_waited_for_a_config(full_spool, sqlite_url):
    Spool(recorder().settings.holding_folder, 1).write(past_run("held", ago(hours=1)))
    assert cli("tick").code == 0
    assert column(sqlite_url, "SELECT total_runs FROM meta_pipeline_health ORDER BY pipeline_name") == [1, FILES]
    assert dropped(sqlite_url) == []


def test_what_short_lived_tasks_lose_to_a_full_disk_is_counted_once_there_is_room(home, sqlite_url):
    with small_disk(home):
        end_task()
        for _ in range(2):
            with filled(home):
                for _ in range(3):
                    in_child(end_task)
            assert cli("tick").code == 0
        assert dropped(sqlite_url) == [6, 6]
        assert recorder().spool.state().dropped == 0


def test_task_that_can_write_nothing_sends_its_count_to_the_store(home, tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path / 'elsewhere.db'}"
    monkeypatch.setenv("PIPELEDGER_URL", url)
    cli("db", "upgrade")
    (tmp_path / "file").touch()
    monkeypatch.setenv("PIPELEDGER_HOME", str(tmp_path / "file" / "home"))
    in_child(end_task)
    assert dropped(url) == [2]
