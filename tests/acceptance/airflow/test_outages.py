"""Whatever is wrong with the store or the config, DAGs end as they would, and their facts arrive later."""

from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.airflow import Airflow
from tests.support.airflow_record import wait_until_equal
from tests.support.relay import Relay
from tests.support.sql import column
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("airflow_outages")]

CONFIG = "system:\n  url: ${LEDGER_URL}\n"
ROWS = "SELECT rows_processed FROM meta_pipeline_runs WHERE pipeline_name = :dag AND native_run_id = :run"
ERRORS = "SELECT error_message FROM meta_failures WHERE error_type = 'ValueError'"


@pytest.fixture(scope="module")
def store(postgres):
    return postgres.create_database()


@pytest.fixture(scope="module")
def relay(store):
    with Relay(store) as relay:
        yield relay


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, postgres, relay):
    """It starts with a config that has never been valid."""
    folder = tmp_path_factory.mktemp("airflow")
    (folder / "pipeledger.yaml").write_text("system: [")
    env = {"PIPELEDGER_CONFIG": folder / "pipeledger.yaml", "LEDGER_URL": relay.url, "POD_HOME": folder / "pod"}
    dags = [Path(__file__).with_name("dags") / "plain.py"]
    with Airflow(folder, dags, database=postgres.create_database(), env=env) as airflow:
        yield airflow


@pytest.fixture
def fault(airflow, relay, postgres, store):
    config, database = airflow.folder / "pipeledger.yaml", store.rpartition("/")[2]

    def set_read_only(value):
        postgres.execute(f"ALTER DATABASE {database} SET default_transaction_read_only = {value}")
        relay.refuse()
        relay.mend()

    faults = {
        "no_valid_config_yet": lambda: None,
        "refusing": relay.refuse,
        "hanging": relay.hang,
        "read_only": lambda: set_read_only("on"),
        "broken_config": lambda: config.write_text(CONFIG + "pipelines: ["),
    }

    @contextmanager
    def during(name):
        faults[name]()
        try:
            yield
        finally:
            config.write_text(CONFIG)
            set_read_only("off") if name == "read_only" else relay.mend()

    return during


@pytest.mark.parametrize("name", ["no_valid_config_yet", "refusing", "hanging", "read_only", "broken_config"])
def test_dags_end_as_usual_and_their_facts_arrive_afterwards(airflow, store, fault, name):
    with fault(name):
        for dag_id in ("succeeds", "fails"):
            airflow.trigger(dag_id, name)
        assert [airflow.wait_for_run(dag_id, name) for dag_id in ("succeeds", "fails")] == ["success", "failed"]
        if name in ("refusing", "hanging", "read_only"):
            assert column(store, ROWS, dag="succeeds", run=name) == []

    wait_until_equal(airflow, store)
    # No sweep could restore these two: they come from the spool.
    wait_for(lambda: column(store, ROWS, dag="succeeds", run=name) == [7], "the row count")
    wait_for(lambda: f"failed in {name}" in column(store, ERRORS), "the error")


def test_task_with_no_courier_delivers_before_it_exits(airflow, store, fault):
    with fault("no_valid_config_yet"):
        pass
    assert airflow.wait_for_run("in_a_pod", airflow.trigger("in_a_pod", "healthy")) == "success"
    wait_for(lambda: column(store, ROWS, dag="in_a_pod", run="healthy") == [11], "the row count")


def test_task_with_no_courier_succeeds_while_the_store_hangs(airflow, store, fault):
    with fault("hanging"):
        assert airflow.run("in_a_pod") == "success"
        wait_for(lambda: list(airflow.folder.glob("pod/spool/*/store-down")), "the task to give up")
        assert list(airflow.folder.glob("pod/spool/*/*.jsonl"))
    wait_until_equal(airflow, store)


def test_faults_are_noted_in_the_store(airflow, store, fault):
    with fault("broken_config"):
        errors = "SELECT error_message FROM meta_observability_errors WHERE component = 'config'"
        wait_for(lambda: any("last valid config" in text for text in column(store, errors)), "the warning")
