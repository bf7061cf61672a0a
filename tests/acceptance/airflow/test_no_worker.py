"""With no monitor DAG and no worker, a real scheduler still sends the breach."""

from pathlib import Path

import pytest

from tests.support.airflow import Airflow
from tests.support.sql import column

pytestmark = pytest.mark.slow


def test_breach_is_sent_although_no_task_can_run(tmp_path, postgres, webhook, configure):
    store = postgres.create_database()
    dags = [Path(__file__).with_name("dags") / "starved.py"]
    env = {"PIPELEDGER_URL": store, "PIPELEDGER_CONFIG": configure()}
    with Airflow(tmp_path / "airflow", dags, database=postgres.create_database(), env=env) as airflow:
        airflow.cli("pools", "set", "no_workers", "0", "Nothing runs here.")
        airflow.wait(lambda: webhook.events("sla_breach"), "the breach")

        [breach] = [body for body in webhook.bodies if body["kind"] == "sla_breach"]
        assert (breach["event"], breach["subject"], breach["owner"]) == ("opened", "starved", "ana")
        assert column(airflow.database, "SELECT state FROM task_instance") == ["scheduled"]
        assert column(airflow.database, "SELECT dag_id FROM dag") == ["starved"]
        # This raises if the doctor fails the setup.
        assert "The last tick was" in airflow.cli("doctor", program="pipeledger")
    assert column(store, "SELECT error_message FROM meta_observability_errors") == []
