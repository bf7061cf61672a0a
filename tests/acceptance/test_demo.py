import sqlite3
from contextlib import closing

import pytest

pytest.importorskip("dagster", reason="The demo needs Dagster beside Airflow.")


def test_demo_tells_each_owner_once_and_keeps_the_collapse_from_spreading(tmp_path, capfd):
    from demo.story import tell

    # Airflow's sensor and Dagster's both tick on this one store.
    told = [(body["kind"], body["subject"]) for body in tell(tmp_path)]
    assert told[:4] == [
        ("run_failure", "inventory_sync"),
        ("sla_breach", "inventory_sync"),
        ("volume_anomaly", "bronze_orders"),
        ("run_failure", "finance_close"),
    ]
    assert {subject for _, subject in told[4:]} <= {"ingest_payments", "raw_payments"}
    printed = capfd.readouterr().out
    assert "revenue: success" in printed
    assert "revenue: failure" in printed
    assert "finance_close: failed" in printed
    assert "bronze_orders.cents" in printed.partition("$ pipeledger lineage")[2]
    plan = printed.partition("$ pipeledger repair ingest_payments")[2]
    commands = "airflow tasks clear ingest_payments --only-failed", "--select daily_takings", "--select total_takings"
    assert sorted(commands, key=plan.index) == list(commands)
    assert printed.endswith("pipeledger serve\n")
    with closing(sqlite3.connect(tmp_path / "warehouse.db")) as warehouse:
        [(total,)] = warehouse.execute("SELECT sum(total_amount) FROM gold_daily_revenue")
    assert total == pytest.approx(sum(500 + number % 9_000 for number in range(11_950)) / 100)
