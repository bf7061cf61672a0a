"""On an Airflow that is too old, everything of ours stays out of the way. Run it with Airflow 2.9 installed."""

from pathlib import Path

import pytest

from tests.support.airflow import VERSION, Airflow

pytestmark = [pytest.mark.slow, pytest.mark.matrix, pytest.mark.skipif(VERSION >= (2, 10), reason="It is supported")]


def test_dags_run_with_one_warning_and_nothing_is_recorded(tmp_path, postgres):
    dags = [Path(__file__).with_name("dags") / "unsupported.py"]
    with Airflow(tmp_path, dags, database=postgres.create_database()) as airflow:
        airflow.cli("dags", "trigger", "gated", "--run-id", "first")
        assert airflow.wait_for_run("gated", "first") == "success"
        airflow.wait_for_task("pipeledger_sla_monitor", "check_slas", "up_for_reschedule")
        assert airflow.query("SELECT * FROM import_error") == []
        assert airflow.couriers() == []
        assert airflow.log("scheduler").count("is not supported, so nothing is recorded") == 1
        [log] = tmp_path.glob("logs/dag_id=gated/*/task_id=gate/*.log")
        assert "silver.orders was not checked" in log.read_text()
        with pytest.raises(RuntimeError, match=r"Upgrade\s+to\s+2\.10"):
            airflow.cli("doctor", program="pipeledger")
    assert not (tmp_path / "pipeledger").exists()
