from datetime import timedelta

import pytest

from pipeledger.model.gates import UnrecordedWrite
from pipeledger.reports.volumes import Load
from pipeledger.web.trend_charts import volume_chart
from tests.support.sql import query
from tests.support.volumes import flagged, gate, write

DAY, HOUR = timedelta(days=1), timedelta(hours=1)


def test_first_load_below_its_bound_blocks_and_alerts(sqlite_url, clock, configure, webhook):
    configure("datasets: [{dataset: silver.orders, min_rows: 1000, anomaly_sensitivity: 'off'}]")
    clock.store(write(clock.now, 400))
    result = gate()
    clock.tick()

    assert (result.verdict, result.expected_low, result.expected_high) == ("block", 1_000, None)
    assert result.message.endswith("400 rows, below its min_rows of 1,000.")
    assert [body["cause"] for body in webhook.bodies] == ["400 rows, below its min_rows of 1,000."]
    assert query(sqlite_url, "SELECT expected_low, expected_high FROM meta_volume_checks") == [
        {"expected_low": 1_000, "expected_high": None}
    ]


@pytest.mark.parametrize("entry", ["dataset: silver.orders", "match: {name: 'silver.*'}"])
def test_gate_holds_a_datasets_first_unrecorded_write_to_its_bounds(clock, configure, entry):
    configure(f"datasets: [{{{entry}, min_rows: 10, max_rows: 20}}]")
    clock.tick()
    verdicts = [gate(write=UnrecordedWrite("load", clock.now, rows)).verdict for rows in (9, 10, 20, 21, None)]
    assert verdicts == ["block", "pass", "pass", "block", "pass"]


def test_declaring_a_bound_tells_nobody_of_earlier_loads(clock, configure, webhook):
    configure()
    clock.store(write(clock.now, 400))
    clock.tick()
    configure("datasets: [{dataset: silver.orders, min_rows: 1000}]")
    clock.tick(minutes=1)
    assert (flagged(), gate().verdict) == ([400], "block")
    configure("datasets: [{dataset: silver.orders, min_rows: 2000}]")
    clock.tick(minutes=1)
    assert not webhook.bodies

    clock.store(write(clock.now + HOUR, 410))
    clock.tick()
    assert [body["cause"] for body in webhook.bodies] == ["410 rows, below its min_rows of 2,000."]

    configure("datasets: [{dataset: silver.orders}]")
    clock.tick(minutes=1)
    assert (flagged(), gate().verdict) == ([], "pass")


def test_chart_draws_a_band_with_no_upper_end_to_its_top(clock):
    def chart(high):
        return volume_chart([Load("series", "load", None, None, clock.now, 1_500, 1_000, high, is_anomaly=False)])

    assert repr(chart(None)) == repr(chart(3_000)).replace("1,000 to 3,000", "at least 1,000")


def test_backfill_has_only_a_lower_bound_and_alerts_nobody(clock, configure, webhook):
    configure("datasets: [{dataset: silver.orders, min_rows: 10, max_rows: 20}]")
    clock.store(write(clock.now, 600, run_type="backfill"), write(clock.now + HOUR, 0, run_type="backfill"))
    clock.tick()
    assert (flagged(), gate().verdict, webhook.bodies) == ([0], "block", [])
