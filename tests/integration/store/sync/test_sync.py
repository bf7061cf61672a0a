import random
import subprocess
import sys
import time
from contextlib import closing
from itertools import count

import pytest

from pipeledger.control import ETLMonitor
from pipeledger.lake.sync_target import LakeTarget
from pipeledger.store import tables
from pipeledger.store.database import Store
from pipeledger.store.sync import copying
from pipeledger.store.sync.database_target import DatabaseTarget
from tests.support.cli import cli
from tests.support.contents import SYNCED, contents, lake_table
from tests.support.histories import CONFIG, seeded_history
from tests.support.past_runs import ago, past_run, store
from tests.support.sql import column, query
from tests.support.waiting import wait_for


@pytest.fixture(
    params=[
        "sqlite",
        pytest.param("postgres", marks=pytest.mark.slow),
        "delta",
        pytest.param("mariadb", marks=pytest.mark.matrix),
        pytest.param("mysql", marks=pytest.mark.matrix),
    ]
)
def target(request, tmp_path, lake_url):
    local = {"sqlite": f"sqlite:///{tmp_path / 'copy.db'}", "delta": lake_url}
    return local.get(request.param) or request.getfixturevalue(request.param).create_database()


@pytest.fixture
def copy(tmp_path):
    return f"sqlite:///{tmp_path / 'copy.db'}"


def sync(target, *flags):
    result = cli("sync", "--to", target, "--json", *flags)
    assert result.code == 0, result.words
    return {one["table"]: (one["written"], one["deleted"]) for one in result.json}


def register_a_load():
    monitor = ETLMonitor()
    monitor.setup()
    monitor.register_organisation("acme")
    monitor.register_project("hr", "acme")
    monitor.register_process("hr", "payroll")
    monitor.register_parameter("hr", "payroll", "last_id", "DELTA_ID", value_int=7)
    monitor.close()


def check_that_every_change_is_carried(source, target):
    history = seeded_history(runs=30)
    store(history[:150])
    register_a_load()
    sync(target)
    assert contents(target) == contents(source)

    # Late detail, corrections and weeks-old runs; then a delete, and an edit that leaves no time behind.
    store(history[150:], past_run("orders", ago(days=200), error="long ago"))
    assert cli("tick").code == 0
    query(source, "UPDATE ETLconfigParameters SET ValueINT = 8")
    query(source, "DELETE FROM meta_failures WHERE pipeline_name = 'close'")
    changed = sync(target)
    assert changed["ETLconfigParameters"][0] >= 1
    assert "ETLconfigProcess" not in changed
    assert contents(target) == contents(source)
    assert len(contents(target, [tables.runs])["meta_pipeline_runs"]) == 31
    assert sync(target) == {}


def test_every_change_reaches_each_kind_of_target(sqlite_url, target, write_config):
    write_config(CONFIG)
    check_that_every_change_is_carried(sqlite_url, target)


def test_every_change_is_found_in_each_kind_of_source(store_url, copy, write_config):
    write_config(CONFIG)
    check_that_every_change_is_carried(store_url, copy)


def test_copy_is_a_working_store_with_its_views(postgres, write_config):
    write_config(CONFIG)
    store(seeded_history(runs=14))
    target = postgres.create_database()
    sync(target)
    store(past_run("orders", ago(minutes=1)), url=target)
    assert cli("verify", "--db", target).code == 0
    assert column(target, "SELECT total_runs FROM meta_pipeline_health WHERE pipeline_name = 'orders'") == [3]
    assert column(target, "SELECT count(*) FROM vw_pipeline_health_status WHERE last_run_at IS NOT NULL") == [7]


def test_nothing_new_leaves_every_file_of_a_lake_alone(lake_url, tmp_path):
    store(seeded_history(runs=7))
    sync(lake_url)

    def files():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "lake").rglob("*")}

    before = files()
    assert "is up to date" in cli("sync", "--to", lake_url).words
    assert files() == before
    assert {table.name for table in SYNCED} <= {path.name for path in (tmp_path / "lake").iterdir()}


def test_nothing_new_opens_no_write_in_a_database(copy, mocker):
    store(seeded_history(runs=7))
    sync(copy)
    write = mocker.spy(Store, "write")
    assert sync(copy) == {}
    assert write.call_count == 0


def test_one_new_run_moves_only_its_own_rows(target):
    store(seeded_history(runs=21))
    sync(target)
    store(past_run("fresh", ago(seconds=0)))
    changed = sync(target)
    assert (changed["meta_pipeline_runs"], changed["meta_node_runs"]) == ((1, 0), (1, 0))
    assert "meta_failures" not in changed


def test_commit_that_was_in_flight_during_a_sync_comes_with_the_next(store_url, copy):
    store(past_run("orders", ago(days=3)))

    def edit_and_sync(connection):
        connection.execute(tables.runs.update().values(owner="late"))
        sync(copy)
        assert column(copy, "SELECT owner FROM meta_pipeline_runs") == [None]

    with closing(Store(store_url)) as source:
        source.write(edit_and_sync)
    sync(copy)
    assert column(copy, "SELECT owner FROM meta_pipeline_runs") == ["late"]


def test_copy_made_beside_a_live_writer_is_one_consistent_moment(store_url, copy, mocker):
    store(past_run("orders", ago(days=1)))
    write_days = DatabaseTarget.write_days

    def write_beside_a_new_run(*arguments):
        store(past_run("orders", ago(hours=1)))
        return write_days(*arguments)

    mocker.patch.object(DatabaseTarget, "write_days", write_beside_a_new_run)
    sync(copy)
    assert column(copy, "SELECT count(*) FROM meta_pipeline_runs") == [1]
    assert cli("verify", "--db", copy).code == 0


class Killed(BaseException):
    pass


@pytest.mark.parametrize("kind", [DatabaseTarget, LakeTarget])
def test_sync_that_dies_after_any_write_is_finished_by_the_next(kind, sqlite_url, copy, lake_url, mocker):
    """The source goes on changing between the deaths."""
    target, chance, writes = lake_url if kind is LakeTarget else copy, random.Random(3), count()
    mocker.patch.object(copying, "_GROUP_ROWS", 40)

    def mortal(method):
        def write(*arguments):
            result = method(*arguments)
            if next(writes) == dies_at:
                raise Killed
            return result

        return write

    for name in ("save_digests", "erase_digests", "write_days"):
        mocker.patch.object(kind, name, mortal(getattr(kind, name)))
    history = seeded_history(runs=21)
    for part in range(6):
        store(history[part::6])
        dies_at = next(writes) + chance.randrange(1, 25)
        with pytest.raises(Killed):
            sync(target)
    sync(target)
    assert contents(target) == contents(sqlite_url)


@pytest.mark.parametrize("target", ["postgres", "delta"], indirect=True)
@pytest.mark.slow
def test_sync_killed_at_random_and_run_again_equals_the_source(sqlite_url, target, tmp_path):
    store(seeded_history(runs=140))
    chance, begun = random.Random(5), tmp_path / "begun"
    # The file says that the first table is being written, so that no kill lands in the imports.
    program = (
        "import pathlib, sys; from pipeledger.cli.app import main; from pipeledger.store.sync import copying; "
        "copying._GROUP_ROWS = 50; groups = copying._groups; "
        "copying._groups = lambda plan: pathlib.Path(sys.argv[1]).touch() or groups(plan); main(sys.argv[2:])"
    )
    endings = []
    for _ in range(3):
        begun.unlink(missing_ok=True)
        command = [sys.executable, "-c", program, begun, "sync", "--to", target]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            wait_for(lambda: begun.exists() or process.poll() is not None, "the sync to begin")
            time.sleep(chance.uniform(0, 0.15))
            process.kill()
        endings.append(process.returncode)
    assert endings[0] == -9
    sync(target)
    assert contents(target) == contents(sqlite_url)


def test_rows_lost_from_the_target_are_put_back(sqlite_url, target):
    store(seeded_history(runs=7))
    sync(target)
    if target.startswith("delta"):
        lake_table(target, tables.nodes).delete("node_name = 'load'")
    else:
        query(target, "DELETE FROM meta_node_runs WHERE node_name = 'load'")
    assert set(sync(target)) == {"meta_node_runs"}
    assert contents(target) == contents(sqlite_url)


def test_cleanup_of_the_source_is_followed(sqlite_url, target, write_config):
    write_config("system: {retention_days: {runs: 100}}")
    store(past_run("orders", ago(days=200)), past_run("orders", ago(days=1)))
    sync(target)
    assert cli("cleanup").code == 0
    assert sync(target)["meta_pipeline_runs"] == (0, 1)
    assert contents(target) == contents(sqlite_url)


def test_incident_that_reopens_takes_the_unique_key_of_the_one_before(sqlite_url, copy):
    store(past_run("orders", ago(minutes=30), error="first"))
    cli("tick")
    sync(copy)
    for minutes, error in ((20, None), (10, "second")):
        store(past_run("orders", ago(minutes=minutes), error=error))
        cli("tick")
    sync(copy)
    assert len(contents(copy, [tables.alerts])["meta_alerts"]) == 2
    assert contents(copy) == contents(sqlite_url)


@pytest.mark.parametrize("was_a_copy", [False, True])
def test_target_with_runs_of_its_own_is_refused_until_told(was_a_copy, sqlite_url, copy):
    store(past_run("orders", ago(days=1)))
    if was_a_copy:
        sync(copy)
    store(past_run("recorded_there", ago(hours=1)), url=copy)
    before = contents(copy)
    refused = cli("sync", "--to", copy)
    assert (refused.code, "--replace" in refused.words) == (2, True)
    assert contents(copy) == before
    sync(copy, "--replace")
    assert contents(copy) == contents(sqlite_url)


@pytest.mark.parametrize(
    ("to", "advice"),
    [
        ("s3://bucket/ledger", "write delta://PATH"),
        ("/data/lake", "write delta://PATH"),
        ("delta://", "has no path"),
        ("https://ledger.example.com", "needs the database itself"),
        ("mysql://user@127.0.0.1", "names no database"),
        ("mysql+mysqldb://user@127.0.0.1/ledger", "Start the URL mysql://"),
    ],
)
def test_wrong_target_is_explained(to, advice):
    store(past_run("orders", ago(days=1)))
    result = cli("sync", "--to", to)
    assert (result.code, advice in result.words) == (2, True), result.words


def test_store_is_not_copied_onto_itself(sqlite_url):
    store(past_run("orders", ago(days=1)))
    assert "names the store that would be copied" in cli("sync", "--to", sqlite_url).words


def test_missing_source_creates_no_target(lake_url, tmp_path):
    assert cli("sync", "--to", lake_url).code == 3
    assert not (tmp_path / "lake").exists()


def test_lake_that_cannot_be_written_is_unreachable(tmp_path):
    store(past_run("orders", ago(days=1)))
    (tmp_path / "file").touch()
    result = cli("sync", "--to", f"delta://{tmp_path / 'file'}")
    assert (result.code, "is unavailable" in result.words) == (3, True)
