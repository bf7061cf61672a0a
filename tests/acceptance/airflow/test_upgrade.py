"""A site upgrades Airflow from 3.3, which the environment `latest` holds, to 3.4. Nothing is counted twice."""

import sys
from pathlib import Path
from signal import SIGSTOP
from types import SimpleNamespace

import pytest

from tests.support.airflow import VERSION, Airflow
from tests.support.sql import column, query

OLD = Path(sys.prefix).with_name("latest")
HAS_BOTH = VERSION >= (3, 4) and any(OLD.glob("lib/*/site-packages/apache_airflow-3.3.*"))
pytestmark = [
    pytest.mark.slow,
    pytest.mark.matrix,
    pytest.mark.xdist_group("airflow_upgrade"),
    pytest.mark.skipif(not HAS_BOTH, reason="It needs Airflow 3.4, and 3.3 beside it"),
]

DAGS = [Path(__file__).with_name("dags") / "upgraded.py"]
ATTEMPTS = """
    SELECT n.*, r.native_run_id FROM meta_node_runs n JOIN meta_pipeline_runs r ON r.run_id = n.run_id
    WHERE r.native_run_id = :run ORDER BY n.pipeline_name, node_name, map_key, n.execution, attempt
"""
SHAPE = "pipeline_name", "node_name", "map_key", "execution", "attempt", "status", "native_status"
FACTS = *SHAPE, "node_id", "run_id", "run_start_at", "run_end_at", "url"


def attempts(url, run_id, columns):
    return [tuple(row[name] for name in columns) for row in query(url, ATTEMPTS, run=run_id)]


def wait_for_end(airflow, url, dag_id, run_id, executions=1):
    ended = "SELECT 1 FROM meta_pipeline_runs WHERE pipeline_name = :dag AND native_run_id = :run"
    airflow.wait(lambda: len(column(url, ended, dag=dag_id, run=run_id)) == executions, f"{dag_id} to be recorded")


def play(airflow, url, run_id):
    for dag_id in ("cleared", "mapped", "marked_success", "marked_failed"):
        airflow.trigger(dag_id, run_id)
    wait_for_end(airflow, url, "cleared", run_id)
    airflow.clear("cleared", run_id, "breaks", "mends", "cut_off", "let_through", "never_starts", "empty")
    for state in ("success", "failed"):
        airflow.wait_for_task(f"marked_{state}", "load", "up_for_retry")
        airflow.mark(f"marked_{state}", run_id, "load", state)
        wait_for_end(airflow, url, f"marked_{state}", run_id)
    wait_for_end(airflow, url, "mapped", run_id)
    wait_for_end(airflow, url, "cleared", run_id, executions=2)


@pytest.fixture(scope="module")
def site(tmp_path_factory, postgres):
    folder, url = tmp_path_factory.mktemp("airflow"), postgres.create_database()
    options = {"database": postgres.create_database(), "env": {"PIPELEDGER_URL": url}}
    options["env"] |= {"AIRFLOW__API__BASE_URL": "http://127.0.0.1"}
    with Airflow(folder, DAGS, programs=OLD / "bin", **options) as airflow:
        airflow.cli("db", "upgrade", program="pipeledger")
        airflow.trigger("waiting", "across")
        play(airflow, url, "old")
        airflow.wait_for_task("waiting", "load", "up_for_retry")
    before = attempts(url, "old", FACTS), attempts(url, "old", SHAPE)
    with Airflow(folder, DAGS, **options) as airflow:
        yield SimpleNamespace(airflow=airflow, url=url, facts=before[0], shape=before[1])


def test_reading_the_upgraded_database_changes_no_attempt(site):
    failures = column(site.url, "SELECT failure_id FROM meta_failures ORDER BY 1")
    site.airflow.cli("import", "airflow", program="pipeledger")
    assert len(site.facts) >= 18
    assert attempts(site.url, "old", FACTS) == site.facts
    assert column(site.url, "SELECT failure_id FROM meta_failures ORDER BY 1") == failures


def test_retry_that_waited_through_the_upgrade_is_the_second_attempt(site):
    site.airflow.clear("waiting", "across", "load")
    wait_for_end(site.airflow, site.url, "waiting", "across")
    assert attempts(site.url, "across", ["attempt", "status"]) == [(1, "FAILURE"), (2, "SUCCESS")]


def test_the_same_runs_give_the_same_attempts_on_both_versions(site):
    play(site.airflow, site.url, "new")
    assert attempts(site.url, "new", SHAPE) == site.shape


def test_mapped_task_from_before_counts_on_when_it_is_cleared(site):
    site.airflow.clear("mapped", "old", "load")
    wait_for_end(site.airflow, site.url, "mapped", "old", executions=2)
    found = attempts(site.url, "old", ["pipeline_name", "map_key", "execution", "attempt"])
    expected = [("0", 0, 1), ("0", 1, 2), ("1", 0, 1), ("1", 0, 2), ("1", 1, 3)]
    assert [row[1:] for row in found if row[0] == "mapped"] == expected
    site.airflow.cli("verify", program="pipeledger")


def test_tables_that_change_again_are_told_of_plainly_and_fail_doctor(site):
    airflow, told = site.airflow, "cannot read the tables of Airflow"
    # Airflow's own processes would not survive it.
    [courier] = airflow.couriers()
    airflow.processes["scheduler"].send_signal(SIGSTOP)
    airflow.query("ALTER TABLE task_instance RENAME COLUMN region_index TO slot")
    errors = "SELECT error_message FROM meta_observability_errors"
    airflow.wait(lambda: any(told in message for message in column(site.url, errors)), "the courier's error")
    assert courier.is_running()
    assert not any("AIRFLOW_HOME" in message for message in column(site.url, errors))
    for command in (["doctor"], ["import", "airflow"]):
        with pytest.raises(RuntimeError, match=told.replace(" ", r"\s+")):
            airflow.cli(*command, program="pipeledger")
