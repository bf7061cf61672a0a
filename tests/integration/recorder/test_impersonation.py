"""A task that its worker runs as another Unix user, with the HOME that sudo gives it."""

import os
import tempfile
from pathlib import Path

import pytest

from pipeledger.config.loading import export_worker, load_settings
from pipeledger.config.settings import Options
from pipeledger.recorder.recorder import Recorder
from tests.support.past_runs import ago, past_run, store
from tests.support.processes import in_child

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="Changing the user needs root.")

USER = 61_001
DATABASE = "postgresql://ledger@127.0.0.1/ledger"


@pytest.fixture
def users(monkeypatch):
    """In /tmp, since other users cannot enter pytest's folder."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "worker" / ".pipeledger").mkdir(parents=True)
        (folder / "task").mkdir()
        os.chown(folder / "task", USER, USER)
        monkeypatch.delenv("PIPELEDGER_HOME")
        monkeypatch.setenv("HOME", str(folder / "worker"))
        monkeypatch.setenv("_PIPELEDGER_WORKER", "")
        yield folder


def as_task(users, check, options=None):
    """Call `check` with the task's settings and the worker's."""
    options = options or Options()
    workers = load_settings(options)
    export_worker(options)

    def task():
        os.environ["HOME"] = str(users / "task")
        export_worker(options)  # Airflow starts its listeners again
        check(load_settings(options), workers)

    in_child(task, user=USER)


@pytest.mark.parametrize("options", [Options(), Options(url="sqlite:///~/other.db", home="~/.pipeledger")])
def test_task_shares_a_home_that_it_may_write(users, options):
    (users / "worker" / ".pipeledger").chmod(0o777)

    def check(own, workers):
        assert own == workers
        assert Recorder(own).record(past_run("orders", ago(hours=1))).is_relative_to(users / "worker")

    as_task(users, check, options)
    assert list((users / "task").iterdir()) == []


def test_task_that_may_only_read_the_home_has_its_own_spool_for_the_same_store(users):
    (users / "worker" / ".pipeledger" / "pipeledger.yaml").write_text(f"project: shop\nsystem: {{url: '{DATABASE}'}}")

    def check(own, _):
        assert (own.url, own.scope.project, own.problem) == (DATABASE, "shop", None)
        assert Recorder(own).record(past_run("orders", ago(hours=1))).is_relative_to(users / "task")

    as_task(users, check)


def test_task_needs_nothing_of_a_private_home_that_has_no_config(users):
    (users / "worker").chmod(0o700)

    def check(own, workers):
        assert (own.url, own.scope, own.problem) == (DATABASE, workers.scope, None)

    as_task(users, check, Options(url=DATABASE))


@pytest.mark.parametrize("has_private_config", [False, True])
def test_task_that_cannot_reach_the_store_or_config_says_so_and_makes_no_other(users, has_private_config):
    store(past_run("orders", ago(hours=1)))
    if has_private_config:
        (users / "worker" / ".pipeledger" / "pipeledger.yaml").write_text("project: shop")
        (users / "worker").chmod(0o700)

    def check(own, workers):
        assert own.url is None
        assert f"write access to {workers.home}" in own.problem
        assert Recorder(own).record(past_run("orders", ago(hours=1))).is_relative_to(users / "task")

    as_task(users, check, Options(url=DATABASE) if has_private_config else None)
    assert list((users / "task").rglob("*.db")) == []
