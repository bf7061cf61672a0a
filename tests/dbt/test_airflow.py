"""Several commands in one task, tasks that share a folder, the one line, and dbt-ol, under a real Airflow."""

from pathlib import Path

import pytest
import yaml

from tests.support.airflow import Airflow
from tests.support.shop import Shop
from tests.support.sql import column, query
from tests.support.webhook import Webhook

pytestmark = pytest.mark.xdist_group("dbt in airflow")


@pytest.fixture(scope="module")
def shop(tmp_path_factory, postgres):
    shop = Shop(tmp_path_factory.mktemp("project"), postgres)
    profiles = yaml.safe_load((shop.project / "profiles.yml").read_text())
    outputs = profiles["shop"]["outputs"]
    outputs["staging"] = outputs["prod"] | {"schema": "staging"}
    (shop.project / "profiles.yml").write_text(yaml.safe_dump(profiles))
    return shop


@pytest.fixture(scope="module")
def store(postgres):
    return postgres.create_database()


@pytest.fixture(scope="module")
def inbox():
    with Webhook() as webhook:
        yield webhook


@pytest.fixture(scope="module")
def run(tmp_path_factory, shop, store, inbox):
    folder = tmp_path_factory.mktemp("airflow")
    (config := folder / "pipeledger.yaml").write_text(f"alerts: {{routes: [{{to: ['{inbox.url}']}}]}}")
    env = shop.env | {"PIPELEDGER_URL": store, "PIPELEDGER_CONFIG": config}
    with Airflow(folder, [Path(__file__).with_name("dags.py")], env=env) as airflow:

        def run(dag_id):
            state = airflow.run(dag_id)
            has_ended = "SELECT 1 FROM meta_pipeline_runs WHERE pipeline_name = :name"
            has_reported = "SELECT 1 FROM meta_dbt_invocations JOIN meta_pipeline_runs USING (run_id)"
            for statement in (has_ended, f"{has_reported} WHERE pipeline_name = :name"):
                airflow.wait(lambda statement=statement: query(store, statement, name=dag_id), f"{dag_id}'s facts")
            airflow.cli("tick", program="pipeledger")
            return state

        yield run


def written(store, pipeline):
    statement = """
        SELECT node_name || ': ' || split_part(dataset_name, '.', 3) FROM meta_dataset_metrics
        JOIN meta_pipeline_runs USING (run_id) WHERE pipeline_name = :name AND kind = 'write' ORDER BY 1
    """
    return column(store, statement, name=pipeline)


def test_every_command_of_a_task_counts_though_each_overwrites_the_last(run, store):
    assert run("several_commands") == "success"
    tables = ("countries", "daily_sales", "sales", "stg_payments")
    assert written(store, "several_commands") == [f"commands: {table}" for table in tables]
    assert column(store, "SELECT passed FROM meta_checks") == [True] * 3
    assert column(store, "SELECT freshness_sla FROM meta_datasets WHERE dataset_name LIKE '%.payments'") == ["12h"]
    assert column(store, "SELECT max(column_count) FROM meta_dataset_metrics WHERE dataset_name LIKE '%.sales'") == [5]


def test_task_counts_neither_earlier_artifacts_nor_its_neighbours(run, store):
    assert run("neighbours") == "failed"
    assert written(store, "neighbours") == ["seeds: countries"]
    [error] = column(store, "SELECT error_message FROM meta_failures WHERE node_name = 'bystander'")
    assert "--bad***" in error


def test_one_line_names_the_model_and_the_databases_error(run, store, shop, inbox):
    shop.execute("ALTER TABLE billing.payments RENAME cents TO pence")
    assert run("one_line") == "failed"
    shop.execute("ALTER TABLE billing.payments RENAME pence TO cents")
    [body] = [body for body in inbox.bodies if body["subject"] in ("one_line", "shop.marts.stg_payments")]
    assert (body["kind"], body["owner"]) == ("run_failure", "analytics@example.com")
    assert 'column "cents" does not exist' in body["message"]


def test_dbt_ol_and_ingest_in_a_task_count_once_under_it(run, store, shop, inbox):
    assert shop.dbt("build", "--select", "+sales") == 0
    shop.lose_customers(2)
    assert run("seen_thrice") == "failed"
    assert written(store, "seen_thrice") == ["build: sales"]
    assert column(store, "SELECT DISTINCT orchestrator FROM meta_pipeline_runs") == ["airflow"]
    assert column(store, "SELECT pipeline_name FROM meta_failures WHERE error_code = 'check_failed'") == ["seen_thrice"]
    assert column(store, "SELECT node_name FROM meta_checks WHERE NOT passed") == ["build"]
    assert len(query(store, "SELECT 1 FROM meta_datasets")) == 7
    openings = [body for body in inbox.bodies if body["event"] == "opened"]
    others = [body["subject"] for body in openings if body["subject"] not in ("neighbours", "shop.marts.stg_payments")]
    assert others == ["shop.marts.sales"]


def test_each_target_of_a_task_has_its_own_tables(run, store):
    assert run("two_targets") == "success"
    names = column(store, "SELECT dataset_name FROM meta_dataset_metrics WHERE node_name = 'both' ORDER BY 1")
    assert names == ["shop.marts.countries", "shop.staging.countries"]
