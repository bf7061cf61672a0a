"""A task with `run_as_user` records to its worker's store.

Set TASK_USER to a Unix user that sudo may switch to, and that can run this Python.
"""

import os
import tempfile
from pathlib import Path

import pytest

from tests.support.airflow import Airflow
from tests.support.airflow_record import wait_until_equal
from tests.support.sql import column, query

USER = os.environ.get("TASK_USER")
pytestmark = [pytest.mark.slow, pytest.mark.matrix, pytest.mark.skipif(not USER, reason="TASK_USER is not set")]


@pytest.fixture
def folder():
    """In /tmp and with no umask, since Airflow needs both users to write its own folders."""
    before = os.umask(0)
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o777)
        yield Path(name)
    os.umask(before)


@pytest.mark.parametrize("is_shared", [True, False], ids=["shared home with SQLite", "read-only home with PostgreSQL"])
def test_task_of_another_user_has_its_error_and_rows_in_the_workers_store(folder, postgres, is_shared):
    home = folder / "worker" / ".pipeledger"
    home.mkdir(parents=True)
    url = f"sqlite:///{home / 'pipeledger.db'}" if is_shared else postgres.create_database()
    (home / "pipeledger.yaml").write_text("project: shop\n" + ("" if is_shared else f"system: {{url: '{url}'}}"))
    env = {"HOME": home.parent, "PIPELEDGER_HOME": "", "AIRFLOW__CORE__FERNET_KEY": ""}
    dags = [Path(__file__).with_name("dags") / "impersonated.py"]
    with Airflow(folder / "airflow", dags, database=postgres.create_database(), env=env) as airflow:
        airflow.wait(lambda: list(home.glob("spool/*/courier")), "the courier")
        for path in (home, *home.glob("spool"), *home.glob("spool/*")):
            path.chmod(0o777 if is_shared else 0o755)
        (folder / "airflow" / "airflow.cfg").chmod(0o644)
        assert airflow.run("impersonated") == "failed"
        wait_until_equal(airflow, url)
        error = "SELECT project FROM meta_failures WHERE error_message = :error"
        assert airflow.wait(lambda: column(url, error, error=f"failed as {USER}"), "its error") == ["shop"]
        assert query(url, "SELECT rows_processed FROM meta_node_runs") == [{"rows_processed": 7}]
    assert list(Path(f"~{USER}/.pipeledger").expanduser().rglob("*.db")) == []
