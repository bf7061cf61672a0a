"""The monitor DAG, under a real scheduler, tells each owner once."""

from pathlib import Path

import pytest

from tests.support.airflow import Airflow
from tests.support.sql import column

pytestmark = pytest.mark.slow

LATE = ["hangs", "never_runs", "stops"]


def test_pipelines_that_stop_hang_or_never_run_give_one_alert_each(tmp_path, postgres, webhook, write_config):
    store = postgres.create_database()
    routes = f"alerts:\n  routes:\n    - {{match: {{kind: sla_breach}}, to: ['{webhook.url}']}}\n"
    config = write_config(routes)
    dags = [Path(__file__).with_name("dags") / "monitored.py"]
    env = {"PIPELEDGER_URL": store, "PIPELEDGER_CONFIG": config}

    def wait_for_ticks(count):
        for _ in range(count):
            before = column(store, "SELECT last_tick_at FROM meta_ticks")
            airflow.wait(lambda: column(store, "SELECT last_tick_at FROM meta_ticks") != before, "a tick")  # noqa: B023

    with Airflow(tmp_path / "airflow", dags, database=postgres.create_database(), env=env) as airflow:
        airflow.trigger("hangs")
        assert airflow.run("stops") == "success"
        write_config(routes + "pipelines:\n  - {match: {name: '*'}, freshness_sla: 30s}\n")

        airflow.wait(lambda: len(webhook.bodies) >= 3, "the breaches")
        wait_for_ticks(2)
        assert sorted(webhook.events()) == [("opened", name) for name in LATE]
        assert {body["owner"] for body in webhook.bodies} >= {"stops@example.com", "never_runs@example.com"}

        for name in ("stops", "never_runs"):
            airflow.trigger(name)
        airflow.wait(lambda: len(webhook.bodies) >= 5, "the recoveries")
        wait_for_ticks(1)
        resolved = [name for event, name in webhook.events() if event == "resolved"]
        assert sorted(resolved) == ["never_runs", "stops"]

        # Between pokes the sensor holds no worker slot.
        airflow.wait_for_task("pipeledger_sla_monitor", "check_slas", "up_for_reschedule")
    assert sorted(column(store, "SELECT pipeline_name FROM meta_pipelines")) == LATE
    assert "pipeledger_sla_monitor" not in column(store, "SELECT pipeline_name FROM meta_active_runs")
