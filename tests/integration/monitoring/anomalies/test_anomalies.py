from datetime import timedelta

import pytest

from tests.support.cli import cli
from tests.support.clock import at
from tests.support.sql import query
from tests.support.volumes import gate, write
from tests.support.waiting import free_port

COLUMNS = tuple((name, "text") for name in ("id", "day", "amount", "customer", "region", "discount"))
WRITES = [
    ("2026-08-01 02:15", 12_000, COLUMNS),
    ("2026-08-02 02:14", 12_300, COLUMNS),
    ("2026-08-03 02:16", 11_950, COLUMNS),
    ("2026-08-04 02:15", 400, COLUMNS),
    ("2026-08-05 02:15", 12_500, COLUMNS[:5]),
]


def test_worked_example(store_url, clock, configure, webhook):
    configure("""
        datasets:
          - {dataset: silver.orders, freshness_sla: 26h, owner: sales@example.com}
          - {dataset: dashboard.exec_summary, upstream: gold.daily_revenue}
          - {dataset: gold.daily_revenue, upstream: silver.orders}
    """)
    clock.now, verdicts = at("2026-08-01"), []
    for when, rows, columns in WRITES:
        clock.store(write(at(when), rows, columns))
        verdicts.append(gate().verdict)
        clock.tick()
    clock.tick("2026-08-06 03:00")

    assert verdicts == ["pass", "pass", "pass", "block", "block"]
    volume, schema = query(store_url, "SELECT * FROM meta_anomalies ORDER BY observed_at")
    assert (volume["kind"], volume["observed"], volume["observed_at"]) == ("volume", 400, at("2026-08-04 02:15"))
    assert 400 < volume["expected_low"] < 11_950 < 12_300 < volume["expected_high"]
    assert (schema["kind"], schema["detail"]) == ("schema", "Dropped: discount.")
    assert [(body["kind"], body["owner"]) for body in webhook.bodies] == [
        ("volume_anomaly", "sales@example.com"),
        ("schema_change", "sales@example.com"),
    ]
    assert webhook.bodies[0]["affected"] == ["silver.orders", "dashboard.exec_summary", "gold.daily_revenue"]
    assert query(store_url, "SELECT state, minutes_since_success FROM meta_dataset_freshness") == [
        {"state": "MET", "minutes_since_success": 24.75 * 60}
    ]
    assert "Dropped: discount." in cli("anomalies", "silver.orders").out


def test_order_of_arrival_does_not_change_the_findings(clock, configure, webhook, sqlite_url):
    configure()
    clock.now = at("2026-09-01")
    for when, rows, columns in (WRITES[index] for index in (3, 0, 4, 2, 1)):
        clock.store(write(at(when), rows, columns))
        clock.tick()
    assert [(one["kind"], one["observed_at"][:10]) for one in cli("anomalies", "--json").json] == [
        ("schema", "2026-08-05"),
        ("volume", "2026-08-04"),
    ]
    assert not webhook.bodies  # old news


def test_noisy_history_and_an_earlier_outlier_do_not_hide_zero_rows(clock, configure):
    configure()
    counts = [900, 1_400, 650, 1_200, 800, 1_500, 700, 1_100, 1_300, 60_000, 950, 750, 1_250, 0]
    clock.store(*(write(clock.now + timedelta(day), rows) for day, rows in enumerate(counts)))
    clock.tick()
    assert [one["observed"] for one in cli("anomalies", "--json").json] == [0, 60_000]


@pytest.mark.parametrize(("entry", "run"), [("anomaly_sensitivity: 'off'", {}), ("", {"run_type": "backfill"})])
def test_backfill_and_dataset_with_sensitivity_off_are_not_judged(clock, configure, entry, run):
    configure(f"datasets: [{{dataset: silver.orders, {entry}}}]")
    clock.store(*(write(at(when), rows) for when, rows, _ in WRITES[:3]), write(at("2026-08-04"), 360_000, **run))
    assert (clock.tick().opened, gate().verdict) == (0, "pass")


def test_gate_says_when_there_is_no_write_or_no_store():
    assert gate().verdict == "no_write"
    assert gate(url=f"postgresql://me@127.0.0.1:{free_port()}/x").verdict == "unavailable"
