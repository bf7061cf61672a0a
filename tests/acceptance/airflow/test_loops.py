"""Each pass of a loop is an instance of its own, by the task's report and by Airflow's record alike."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.airflow import VERSION, Airflow
from tests.support.airflow_record import wait_until_equal
from tests.support.airflow_ui import signed_in
from tests.support.sql import column

pytestmark = [
    pytest.mark.slow,
    pytest.mark.matrix,
    pytest.mark.xdist_group("airflow_loops"),
    pytest.mark.skipif(VERSION < (3, 4), reason="Airflow has loops from 3.4"),
]


@pytest.fixture(scope="module")
def store(postgres):
    return postgres.create_database()


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, postgres, store):
    folder, dags = tmp_path_factory.mktemp("airflow"), [Path(__file__).with_name("dags") / "loops.py"]
    with Airflow(folder, dags, database=postgres.create_database(), env={"PIPELEDGER_URL": store}) as airflow:
        runs = {dag_id: airflow.trigger(dag_id, "first") for dag_id in ("paged", "failing")}
        assert [airflow.wait_for_run(*run) for run in runs.items()] == ["success", "failed"]
        wait_until_equal(airflow, store)
        yield airflow


def attempts(rows, dag_id, task_id):
    found = rows("meta_node_runs", dag_id, "node_name", "map_key", "attempt", "status", "rows_processed")
    return sorted(row[1:] for row in found if row[0] == task_id)


def test_each_pass_has_its_own_tries_and_rows(rows):
    assert attempts(rows, "paged", "page.fetch") == [
        ("pass 1", 1, "SUCCESS", None),
        ("pass 2", 1, "FAILURE", None),
        ("pass 2", 2, "SUCCESS", None),
    ]
    assert attempts(rows, "paged", "page.load") == [
        (f"pass {number}/{index}", 1, "SUCCESS", number * count)
        for number in (1, 2)
        for index, count in enumerate([1, 10])
    ]


def test_failed_pass_is_named_with_its_own_output(rows):
    [(summary,)] = rows("meta_pipeline_runs", "failing", "error_summary")
    [(message,)] = rows("meta_failures", "failing", "error_message")
    assert summary.startswith("step.run[pass 2]")
    assert "no page 2" in message


def test_link_opens_the_log_of_its_pass(airflow, store):
    links = "SELECT url FROM meta_node_runs WHERE node_name = 'page.fetch' AND status = 'SUCCESS' ORDER BY map_key"
    with signed_in(airflow) as page:
        for number, url in zip((1, 2), column(store, links), strict=True):
            page.goto(url)
            line = page.get_by_text(f"This is pass {number} of fork 1.").filter(visible=True).first
            expect(line).to_be_visible(timeout=60_000)


def test_failed_pass_that_a_clear_replaces_does_not_count_against_its_run(airflow, store, rows):
    run_id = airflow.trigger("forked")
    airflow.wait_for_task("forked", "turn.work", "failed")
    gates = (
        "SELECT id FROM task_instance WHERE dag_id = 'forked' AND operator = 'LoopGateOperator' AND region_index = 1"
    )
    body = {"dry_run": False, "only_failed": False, "dag_run_id": run_id}
    body["task_instance_ids"] = list(map(str, column(airflow.database, gates)))
    airflow.api("POST", "dags/forked/clearTaskInstances", body)
    (airflow.folder / "release").touch()
    assert airflow.wait_for_run("forked", run_id) == "success"
    [counts] = airflow.wait(lambda: rows("meta_pipeline_runs", "forked", "status", "nodes_failed"), "its record")
    assert counts == ("SUCCESS", 0)
    assert [row[:3] for row in attempts(rows, "forked", "turn.work")] == [
        ("pass 1", 1, "SUCCESS"),
        ("pass 2", 0, "SKIPPED"),
        ("pass 2", 1, "FAILURE"),
        ("pass 2.2", 1, "SUCCESS"),
    ]


def test_try_that_dag_test_retries_has_failed(tmp_path):
    airflow = Airflow(tmp_path, [Path(__file__).with_name("dags") / "upgraded.py"])
    airflow.cli("db", "migrate")
    airflow.cli("dags", "test", "mapped")
    airflow.cli("import", "airflow", program="pipeledger")
    statuses = "SELECT status FROM meta_node_runs WHERE map_key = '1' ORDER BY attempt"
    assert column(f"sqlite:///{tmp_path}/pipeledger/pipeledger.db", statuses) == ["FAILURE", "SUCCESS"]


def test_pipeledger_met_no_error_of_its_own(airflow, store):
    errors = "SELECT error_message FROM meta_observability_errors WHERE error_message NOT LIKE '%answer in time%'"
    assert column(store, errors) == []
    airflow.cli("verify", program="pipeledger")
