"""Under a real scheduler and with no monitor DAG, the facts equal Airflow's own record."""

import json
import signal
from contextlib import nullcontext, suppress
from pathlib import Path

import psutil
import pytest
from sqlalchemy.exc import DBAPIError

from tests.support.airflow import EARLIER_TRIES, VERSION, Airflow
from tests.support.airflow_record import differences, ledgers_record, wait_until_equal
from tests.support.otlp import OtlpReceiver
from tests.support.redis import redis_server
from tests.support.sql import column, query
from tests.support.waiting import wait_for
from tests.support.webhook import Webhook

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("airflow_lifecycle")]

DAGS = Path(__file__).with_name("dags")
TRIGGERED = ["waiting", "retries", "skips", "killed", "marked", "cleared", "mapped", "hidden_failure", "leaks"]


@pytest.fixture(
    scope="module",
    params=["local", *(pytest.param(name, marks=pytest.mark.matrix) for name in ("celery", "two_schedulers"))],
)
def deployment(request):
    with redis_server() if request.param == "celery" else nullcontext() as broker:
        yield {"broker": broker, "schedulers": 2 if request.param == "two_schedulers" else 1}


@pytest.fixture(scope="module")
def store(postgres, deployment):
    return postgres.create_database()


@pytest.fixture(scope="module")
def receiver(deployment):
    with Webhook() as server:
        yield server


@pytest.fixture(scope="module")
def otlp(deployment):
    with OtlpReceiver() as server:
        yield server


def has_courier_reported(store):
    with suppress(DBAPIError):
        return column(store, "SELECT 1 FROM meta_sources")


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, postgres, store, receiver, otlp, deployment):
    folder = tmp_path_factory.mktemp("airflow")
    (folder / "pipeledger.yaml").write_text(
        f"alerts: {{routes: [{{to: '{receiver.url}'}}]}}\nproviders: [{{type: opentelemetry, endpoint: '{otlp.url}'}}]"
    )
    env = {
        "AIRFLOW__PIPELEDGER__URL": store,
        "AIRFLOW__PIPELEDGER__CONFIG": folder / "pipeledger.yaml",
        "AIRFLOW_CONN_WAREHOUSE": "generic://etl:made-up-in-connection@db",
    }
    with Airflow(
        folder, [DAGS / "lifecycle.py"], database=postgres.create_database(), env=env, **deployment
    ) as airflow:
        airflow.start("triggerer")
        if deployment["broker"]:
            # Making the tables can take longer than a task waits, and no courier empties the worker's spool.
            airflow.wait(lambda: has_courier_reported(store), "the courier")
        for dag_id in ["timed_out", "private", *TRIGGERED]:
            airflow.trigger(dag_id, "first")
        airflow.wait_for_task("marked", "waits", "up_for_reschedule")
        airflow.mark("marked", "first", "waits", "success")
        airflow.wait_for_run("cleared", "first")
        airflow.wait(lambda: ("opened", "cleared") in receiver.events(), "the failure alert")
        airflow.clear("cleared", "first", "fails_once")
        for dag_id in ["timed_out", "private", *TRIGGERED]:
            airflow.wait_for_run(dag_id, "first")
        airflow.kill("triggerer")
        airflow.query("DELETE FROM dag_run WHERE dag_id = 'private'")
        wait_until_equal(airflow, store)
        yield airflow


@pytest.fixture
def attempts(airflow, store):
    def of(pipeline):
        rows = query(store, "SELECT * FROM meta_node_runs WHERE pipeline_name = :name", name=pipeline)
        return sorted((row["node_name"], row["map_key"] or "", row["attempt"], row["status"]) for row in rows)

    return of


def test_every_run_try_and_final_state_equals_airflows(airflow, store):
    assert differences(airflow, store) == []
    assert {fact[1] for fact in ledgers_record(store)} >= {"timed_out", *TRIGGERED}


def test_retried_task_has_both_attempts_here_and_in_airflows_history(airflow, attempts, rows):
    assert attempts("retries") == [
        ("flaky", "", 1, "FAILURE"),
        ("flaky", "", 2, "SUCCESS"),
        ("gives_up", "", 1, "FAILURE"),
    ]
    history = airflow.query(f"SELECT try_number, state FROM {EARLIER_TRIES} t WHERE task_id = 'flaky'")
    assert history == [{"try_number": 1, "state": "failed"}]
    assert rows("meta_failures", "retries", "node_name", "error_type", "error_message") == [
        ("flaky", "ConnectionError", "first try"),
        ("gives_up", "AirflowFailException", "no use retrying"),
    ]


def test_current_node_gives_rows_metrics_and_lineage(airflow, store, rows):
    [node] = query(store, "SELECT * FROM meta_node_runs WHERE node_name = 'flaky' AND attempt = 2")
    assert (node["rows_processed"], json.loads(node["metrics_json"])) == (120, {"rejected": 3})
    assert node["url"].startswith(f"{airflow.url}/dags/retries/")
    assert rows("meta_lineage_edges", "retries", "node_name") == [("flaky",)]


def test_tasks_that_never_started_have_final_rows(attempts, rows):
    assert attempts("skips") == [
        ("branch", "", 1, "SUCCESS"),
        ("cut_off", "", 0, "SKIPPED"),
        ("fail", "", 1, "FAILURE"),
        ("not_taken", "", 0, "SKIPPED"),
        ("short_circuit", "", 1, "SUCCESS"),
        ("skips_itself", "", 1, "SKIPPED"),
        ("taken", "", 1, "SUCCESS"),
        ("upstream_failed", "", 0, "SKIPPED"),
    ]
    counts = "nodes_total", "nodes_succeeded", "nodes_failed", "nodes_skipped", "terminal_nodes"
    assert rows("meta_pipeline_runs", "skips", *counts) == [
        (8, 3, 1, 4, "cut_off,not_taken,skips_itself,taken,upstream_failed")
    ]


def test_killed_runner_is_a_failed_attempt(airflow, attempts, rows):
    # Airflow 3.0 and the first releases of 3.1 do not retry it.
    is_retried = bool(airflow.query(f"SELECT 1 FROM {EARLIER_TRIES} t WHERE task_id = 'with_retries_left'"))
    assert is_retried or VERSION in ((3, 0), (3, 1))
    assert attempts("killed") == [
        ("on_last_try", "", 1, "FAILURE"),
        ("with_retries_left", "", 1, "FAILURE"),
        *[("with_retries_left", "", 2, "SUCCESS")] * is_retried,
    ]
    assert rows("meta_failures", "killed", "node_name") == [("on_last_try",), ("with_retries_left",)]


@pytest.mark.parametrize("dag_id", ["retries", "skips", "killed"])
def test_run_is_one_trace_with_a_span_for_each_attempt(airflow, otlp, rows, dag_id):
    [(run_id,)] = rows("meta_pipeline_runs", dag_id, "run_id")

    def spans():
        return [span for span in otlp.spans if span.attributes["pipeledger.run.id"] == run_id]

    [root] = airflow.wait(lambda: [span for span in spans() if span.parent_id is None], "the root span")
    tasks = [span for span in spans() if span.parent_id]
    assert {(span.trace_id, span.parent_id) for span in tasks} == {(root.trace_id, root.span_id)}
    said = [tuple(span.attributes[f"pipeledger.{name}"] for name in ("node", "attempt", "status")) for span in tasks]
    assert sorted(said) == sorted(rows("meta_node_runs", dag_id, "node_name", "attempt", "status"))


def test_run_that_timed_out_says_so(attempts, rows):
    assert [(name, status) for name, _, _, status in attempts("timed_out")] == [
        ("hang", "SKIPPED"),
        ("never_started", "SKIPPED"),
    ]
    assert ("timeout",) in rows("meta_failures", "timed_out", "error_code")


def test_cleared_run_is_a_second_execution_of_what_ran_again(rows, attempts, receiver):
    assert rows("meta_pipeline_runs", "cleared", "status", "nodes_total") == [("FAILURE", 2), ("SUCCESS", 1)]
    assert attempts("cleared") == [
        ("fails_once", "", 1, "FAILURE"),
        ("fails_once", "", 2, "SUCCESS"),
        ("stays", "", 1, "SUCCESS"),
    ]
    wait_for(lambda: ("resolved", "cleared") in receiver.events(), "the recovery")
    opened, resolved = (body for body in receiver.bodies if body["subject"] == "cleared")
    assert (opened["event"], resolved["event"], opened["owner"]) == ("opened", "resolved", "data@example.com")
    assert "mend it and clear" in opened["message"]


def test_deferred_and_rescheduled_tasks_are_one_attempt(attempts, rows):
    assert attempts("waiting") == [(name, "", 1, "SUCCESS") for name in ("defers", "ends_in_trigger", "reschedules")]
    metrics = dict(rows("meta_node_runs", "waiting", "node_name", "metrics_json"))
    assert json.loads(metrics["defers"]) == {"before": 1, "after": 2}


def test_mapped_task_has_attempts_for_each_index(attempts, rows):
    assert attempts("mapped") == [
        ("load", "0", 1, "SUCCESS"),
        ("load", "1", 1, "FAILURE"),
        ("load", "1", 2, "SUCCESS"),
        ("load_nothing", "", 0, "SKIPPED"),
    ]
    assert rows("meta_pipeline_runs", "mapped", "nodes_total", "rows_processed") == [(3, 30)]


def test_success_that_hides_a_failed_load_does_not_refresh_the_sla(rows):
    assert rows("meta_pipeline_runs", "hidden_failure", "status", "nodes_failed", "layer") == [("SUCCESS", 1, "silver")]
    assert rows("meta_sla_status", "hidden_failure", "freshness_sla_minutes", "last_success_at") == [(360, None)]


def test_dag_that_never_ran_has_its_owner_and_sla(rows):
    assert rows("meta_sla_status", "never_runs", "owner", "freshness_sla_minutes") == [("finance@example.com", 90)]


def test_ignored_dag_is_not_recorded(rows):
    assert rows("meta_pipeline_runs", "private", "status") == rows("meta_pipelines", "private", "owner") == []


def test_passwords_are_in_no_table_or_alert(rows, receiver):
    [(message, trace)] = rows("meta_failures", "leaks", "error_message", "stack_trace")
    wait_for(lambda: ("opened", "leaks") in receiver.events(), "the alert")
    assert "was refused at postgresql://etl:" in message
    assert "made-up-in" not in message + trace + json.dumps(receiver.bodies)


def test_derived_tables_follow_with_no_tick(airflow, rows):
    assert rows("meta_pipeline_health", "cleared", "total_runs", "total_failures", "success_rate_7d") == [(2, 1, 0.5)]
    airflow.cli("verify", "--db", airflow.env["AIRFLOW__PIPELEDGER__URL"], program="pipeledger")


def test_state_set_through_the_api_after_the_run_is_followed(airflow, store, attempts):
    assert attempts("marked") == [("after", "", 1, "SUCCESS"), ("waits", "", 1, "SUCCESS")]
    airflow.mark("marked", "first", "after", "failed")
    airflow.wait_for_run("marked", "first")
    wait_until_equal(airflow, store)
    assert "FAILURE" in [status for name, _, _, status in attempts("marked") if name == "after"]


def test_dag_test_is_recorded(airflow, store, attempts):
    airflow.cli("dags", "test", "by_hand")
    wait_until_equal(airflow, store)
    assert [(name, status) for name, _, _, status in attempts("by_hand")] == [("done", "SUCCESS"), ("work", "SUCCESS")]


def test_import_gives_a_new_store_the_same_facts_and_may_be_repeated(airflow, home):
    home.mkdir()
    url = f"sqlite:///{home / 'imported.db'}"
    for _ in range(2):
        airflow.cli("import", "airflow", "--db", url, program="pipeledger")
    # Airflow keeps only the last execution of a cleared run.
    assert [line for line in differences(airflow, url) if "'cleared'" not in line and "'marked'" not in line] == []
    assert column(url, "SELECT status FROM meta_pipeline_runs WHERE pipeline_name = 'cleared'") == ["SUCCESS"]


def test_pipeledger_met_no_error_of_its_own(airflow, store):
    # On a busy machine a task may use up its two seconds, and its events then arrive by the spool.
    errors = "SELECT error_message FROM meta_observability_errors WHERE error_message NOT LIKE '%answer in time%'"
    assert column(store, errors) == []


def test_killed_courier_is_replaced_and_ends_with_its_scheduler(airflow):
    [first] = airflow.couriers()
    first.kill()
    [second] = airflow.wait(lambda: [one for one in airflow.couriers() if one != first], "a new courier")
    scheduler = airflow.processes["scheduler"]
    family = airflow.descendants(scheduler)
    scheduler.send_signal(signal.SIGKILL)
    try:
        assert psutil.wait_procs([second], timeout=120)[1] == []
    finally:
        for process in psutil.wait_procs(family, timeout=0)[1]:
            process.kill()
