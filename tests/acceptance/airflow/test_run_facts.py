"""Under a real scheduler: runs that are cleared, deleted, partitioned or torn down, and the error in an alert."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import httpx
import pytest
from sqlalchemy.exc import DBAPIError

from pipeledger.model import codec
from pipeledger.model.datasets import dataset_label
from tests.support.airflow import IS_AIRFLOW_2, PASSWORD, USER, Airflow
from tests.support.airflow_record import wait_until_equal
from tests.support.sql import column, query
from tests.support.webhook import Webhook

pytestmark = [pytest.mark.slow, pytest.mark.matrix, pytest.mark.xdist_group("airflow_run_facts")]

HAS_PARTITIONS = not version("apache-airflow").startswith(("2.", "3.0.", "3.1."))
TRIGGERED = ["torn_down", "torn_down_strictly", "regions", "shell", "child_process", "alias_producer"]
SMALL_DAG = (
    "from authoring import DAG, EmptyOperator\nwith DAG('breaks', schedule=None):\n EmptyOperator(task_id='a')\n"
)


@pytest.fixture(scope="module")
def store(postgres):
    return postgres.create_database()


@pytest.fixture(scope="module")
def receiver():
    with Webhook() as server:
        yield server


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, postgres, store, receiver):
    folder = tmp_path_factory.mktemp("airflow")
    (folder / "pipeledger.yaml").write_text(f"alerts: {{routes: [{{to: '{receiver.url}'}}]}}")
    (folder / "breaks.py").write_text(SMALL_DAG)
    env = {
        "AIRFLOW__PIPELEDGER__URL": store,
        "AIRFLOW__PIPELEDGER__CONFIG": folder / "pipeledger.yaml",
        "AIRFLOW_CONN_WAREHOUSE": "generic://etl:made-up-in-connection@db",
    }
    dags = [Path(__file__).with_name("dags") / "run_facts.py", folder / "breaks.py"]
    with Airflow(folder, dags, database=postgres.create_database(), env=env) as airflow:
        for dag_id in ["deleted", "cleared_in_flight", *TRIGGERED]:
            airflow.trigger(dag_id, "first")
        if HAS_PARTITIONS:
            days = {"from_date": "2024-03-01T00:00:00Z", "to_date": "2024-03-01T12:00:00Z"}
            airflow.api("POST", "backfills", {"dag_id": "partitioned", **days})
        clear_in_flight(airflow, store)
        delete_and_run_again(airflow, receiver)
        for dag_id in ["cleared_in_flight", *TRIGGERED]:
            airflow.wait_for_run(dag_id, "first")
        wait_until_equal(airflow, store)
        yield airflow


def clear_in_flight(airflow, store):
    swept = "SELECT 1 FROM meta_node_runs WHERE pipeline_name = 'cleared_in_flight' AND reporter = 'orchestrator'"

    def is_swept():
        with suppress(DBAPIError):  # the first delivery creates the tables
            return len(column(store, swept)) == 2

    airflow.wait(is_swept, "the first tries to be swept")
    airflow.clear("cleared_in_flight", "first", "again")
    (airflow.folder / "go").touch()


def delete_and_run_again(airflow, receiver):
    airflow.wait(lambda: ("opened", "deleted") in receiver.events(), "the failure alert")
    path = f"{airflow.url}/api/{'v1' if IS_AIRFLOW_2 else 'v2'}/dags/deleted/dagRuns/first"
    login = {"auth": (USER, PASSWORD)} if IS_AIRFLOW_2 else {"headers": airflow.login()}
    httpx.delete(path, **login, timeout=120, trust_env=False).raise_for_status()
    (airflow.folder / "mended").touch()
    assert airflow.wait_for_run("deleted", airflow.trigger("deleted", "first")) == "success"


@pytest.fixture
def alert(airflow, receiver):
    def of(subject):
        return airflow.wait(lambda: [body for body in receiver.bodies if body["subject"] == subject], "the alert")[0]

    return of


def tries_by_run(store, pipeline):
    statement = """
        SELECT r.run_id, n.node_name, n.attempt, n.status FROM meta_node_runs n
        LEFT JOIN meta_pipeline_runs r ON r.run_id = n.run_id WHERE n.pipeline_name = :name ORDER BY r.run_end_at, 2, 3
    """
    runs = {}
    for run_id, *attempt in (row.values() for row in query(store, statement, name=pipeline)):
        runs.setdefault(run_id, []).append(tuple(attempt))
    return list(runs.values())


def declared(store, pipeline):
    [text] = column(store, "SELECT code_json FROM meta_pipelines WHERE pipeline_name = :name", name=pipeline)
    declaration, _ = codec.decode(text)
    return [
        dataset_label(dataset).removeprefix("s3://lake/") for dataset in declaration.triggered_by
    ], declaration.upstream


def test_run_that_is_cleared_in_flight_is_one_run_with_every_try(store, rows):
    [tries] = tries_by_run(store, "cleared_in_flight")
    assert [one for one in tries if one[0] != "end"] == [
        ("again", 1, "SUCCESS"),
        ("again", 2, "SUCCESS"),
        ("stays_failed", 1, "FAILURE"),
        ("waits", 1, "SUCCESS"),
    ]
    assert rows("meta_pipeline_runs", "cleared_in_flight", "status", "nodes_total", "nodes_failed") == [
        ("SUCCESS", 4, 1)
    ]
    assert rows("meta_sla_status", "cleared_in_flight", "last_success_at") == [(None,)]


def test_deleted_run_that_runs_again_is_a_new_run(airflow, store, rows, receiver):
    assert tries_by_run(store, "deleted") == [
        [("load", 1, "FAILURE"), ("load", 2, "FAILURE")],
        [("load", 1, "SUCCESS")],
    ]
    (_, *failed), (ended_at, *succeeded) = rows("meta_pipeline_runs", "deleted", "run_end_at", "status", "nodes_failed")
    assert (failed, succeeded) == (["FAILURE", 1], ["SUCCESS", 0])
    assert rows("meta_sla_status", "deleted", "last_success_at") == [(ended_at,)]
    airflow.wait(lambda: ("resolved", "deleted") in receiver.events(), "the recovery")


def test_teardown_counts_as_airflow_counts_it(rows):
    columns = "run_end_at", "status", "terminal_nodes", "nodes_failed", "teardowns_failed"
    [(ended_at, *lenient)] = rows("meta_pipeline_runs", "torn_down", *columns)
    [(_, *strict)] = rows("meta_pipeline_runs", "torn_down_strictly", *columns)
    assert (lenient, strict) == (["SUCCESS", "work", 1, 1], ["FAILURE", "clean_up", 1, None])
    assert rows("meta_failures", "torn_down", "node_name") == [("clean_up",)]
    assert rows("meta_sla_status", "torn_down", "last_success_at") == [(ended_at,)]
    assert rows("meta_sla_status", "torn_down_strictly", "last_success_at") == [(None,)]


def test_failed_mapped_item_is_named_and_linked(airflow, store, rows, alert):
    items = rows("meta_node_runs", "regions", "map_key", "map_label", "run_end_at", "url")
    assert [item[:2] for item in items] == [("0", "us-east"), ("1", "eu-west"), ("2", "eu-north")]
    _, region, _, log = min(items[1:], key=lambda item: item[2])
    error = f"copy[{region}]: ValueError: no rows for {region} (1 other instance failed too)"
    assert error in alert("regions")["message"]
    assert log in json.dumps(alert("regions"))
    why = json.loads(airflow.cli("why", "regions", "--json", "--db", store, program="pipeledger"))
    assert (why["error"], why["url"]) == (error, log)


def test_alert_of_a_failed_command_ends_with_its_output_and_has_no_secret(rows, alert):
    [(message, code)] = rows("meta_failures", "shell", "error_message", "error_code")
    last_line = 'ERROR: relation "orders" does not exist'
    assert message.startswith("Bash command failed. The command returned a non-zero exit code 3.\nLast output:\n")
    assert message.endswith(last_line)
    assert "batch 300 " in message
    assert "signing in as etl with ***" in message
    assert code == "not_found"
    assert last_line in alert("shell")["message"]
    assert not any(secret in message + json.dumps(alert("shell")) for secret in ("made-up-in", "bWFkZS11cC1rZXk"))


def test_output_of_a_child_process_is_added(rows):
    [(kind, message)] = rows("meta_failures", "child_process", "error_type", "error_message")
    assert kind == "CalledProcessError"
    assert message.endswith("exit status 1.\nLast output:\nthe disk is full")


def test_assets_in_a_schedule_are_dependencies_before_their_producer_has_run(airflow, store):
    assert declared(store, "on_condition") == (["daily", "orders", "refunds"], ("producer",))
    airflow.wait(lambda: declared(store, "on_alias") == (["daily"], ()), "the alias to have its asset")
    if not IS_AIRFLOW_2:
        assert declared(store, "on_reference") == (["orders", "undefined"], ("producer",))


@pytest.mark.skipif(not HAS_PARTITIONS, reason="partitions came with Airflow 3.2")
def test_backfill_of_an_old_partition_refreshes_nothing(airflow, rows):
    columns = "status", "run_type", "period_end", "partition"
    [(*run, partition)] = airflow.wait(lambda: rows("meta_pipeline_runs", "partitioned", *columns), "the backfill")
    assert run == ["SUCCESS", "backfill", datetime(2024, 3, 1, tzinfo=UTC)]
    assert partition.startswith("2024-03-01")
    assert rows("meta_sla_status", "partitioned", "last_success_at") == [(None,)]


def test_import_changes_no_run_and_guesses_no_error(airflow, store, home):
    runs = "SELECT run_id, terminal_nodes, nodes_total, teardowns_failed FROM meta_pipeline_runs ORDER BY 1"
    before = query(store, runs)
    airflow.cli("import", "airflow", "--db", store, program="pipeledger")
    assert query(store, runs) == before
    home.mkdir()
    url = f"sqlite:///{home / 'imported.db'}"
    airflow.cli("import", "airflow", "--db", url, program="pipeledger")
    assert set(column(url, "SELECT error_message FROM meta_failures")) == {"No error was recorded."}
    teardowns = "SELECT terminal_nodes FROM meta_pipeline_runs WHERE pipeline_name LIKE 'torn%' ORDER BY pipeline_name"
    assert column(url, teardowns) == ["work", "clean_up"]


def test_dag_test_keeps_what_the_sweep_declared(airflow, store):
    airflow.kill("scheduler")
    airflow.cli("dags", "test", "on_condition")
    # The killed courier's mark is still fresh, so the events were left to it.
    airflow.cli("tick", "--db", store, program="pipeledger")
    assert column(store, "SELECT status FROM meta_pipeline_runs WHERE pipeline_name = 'on_condition'") == ["SUCCESS"]
    assert declared(store, "on_condition") == (["daily", "orders", "refunds"], ("producer",))


@pytest.mark.skipif(IS_AIRFLOW_2, reason="Airflow 2 deactivates such a DAG only in its scheduler, minutes later")
def test_dag_whose_file_stops_importing_is_not_missing(airflow, store):
    (airflow.folder / "dags" / "breaks.py").write_text(f"{SMALL_DAG}raise ValueError('a typo')\n")
    airflow.cli("dags", "reserialize")
    assert airflow.query("SELECT is_stale FROM dag WHERE dag_id = 'breaks'") == [{"is_stale": True}]
    airflow.cli("import", "airflow", "--db", store, program="pipeledger")
    assert column(store, "SELECT presence FROM meta_pipelines WHERE pipeline_name = 'breaks'") == ["active"]


def test_pipeledger_met_no_error_of_its_own(airflow, store):
    errors = "SELECT error_message FROM meta_observability_errors WHERE error_message NOT LIKE '%answer in time%'"
    assert column(store, errors) == []
