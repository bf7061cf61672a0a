from datetime import timedelta

import pytest

from tests.support.cli import cli
from tests.support.clock import at
from tests.support.loads import end_of, load, states, steps
from tests.support.past_runs import flow, past_run

DAILY = "datasets: [{dataset: orders, partitions: {every: 1d, within: 6h}}]"
REGIONS = "partitions: {every: 1d, within: 6h, by: {region: [eu, us]}}"


def test_each_day_has_its_state(clock, write_config, store_url):
    write_config(DAILY)
    clock.store(load("orders", 2), load("orders", 4, error="boom"), load("orders", 5, check=False), load("orders", 6))
    clock.now = end_of(7) + timedelta(hours=6)

    found = cli("partitions", "orders", "--json").json

    assert [(one["partition"], one["period_end"], one["state"]) for one in found] == [
        ("2026-12-02", "2026-12-03T00:00:00+00:00", "present"),
        ("2026-12-03", "2026-12-04T00:00:00+00:00", "missing"),
        ("2026-12-04", "2026-12-05T00:00:00+00:00", "failed"),
        ("2026-12-05", "2026-12-06T00:00:00+00:00", "suspect"),
        ("2026-12-06", "2026-12-07T00:00:00+00:00", "present"),
        ("2026-12-07", "2026-12-08T00:00:00+00:00", "not_due"),
    ]
    clock.now += timedelta(seconds=1)
    assert states("orders", "--missing") == {"2026-12-03": "missing", "2026-12-07": "missing"}


@pytest.mark.parametrize(
    "config", [f"datasets: [{{dataset: orders, {REGIONS}}}]", f"pipelines: [{{pipeline: load_orders, {REGIONS}}}]"]
)
def test_one_region_can_be_missing_while_the_other_keeps_writing(clock, write_config, config):
    write_config(config)
    for day in (1, 2, 3):
        clock.store(load("orders", day, partition="region=us"))
    clock.store(load("orders", 1, partition="region=eu", hour=2))
    clock.now = end_of(3) + timedelta(hours=7)

    missing = {"2026-12-02/region=eu": "missing", "2026-12-03/region=eu": "missing"}
    assert states("orders") == missing
    assert steps("orders") == [("load_orders", list(missing))]


def test_only_the_look_back_is_expected_unless_since_reaches_further(clock, write_config):
    write_config("datasets: [{dataset: orders, partitions: {every: 1d, within: 6h, look_back: 3d}}]")
    clock.store(load("orders", 1))
    clock.now = end_of(9) + timedelta(hours=7)

    assert list(states("orders")) == ["2026-12-07", "2026-12-08", "2026-12-09"]
    assert len(states("orders", "--since", "2026-12-01")) == 8
    assert list(states("orders", "--since", "2026-12-09")) == ["2026-12-09"]


def test_days_off_are_not_expected(clock, write_config):
    write_config("""
        calendars: {work: {days: [mon, tue, wed, thu, fri]}}
        datasets: [{dataset: orders, calendar: work, partitions: {every: 1d, within: 6h}}]
    """)
    clock.store(load("orders", 3), load("orders", 8))

    assert states("orders") == {"2026-12-04": "missing", "2026-12-07": "missing"}


def test_a_day_on_which_the_clocks_change_has_25_hours(clock, write_config):
    write_config("datasets: [{dataset: clicks, timezone: Europe/Berlin, partitions: {every: 1h}}]")
    clock.now = at("2026-10-24 22:10")
    clock.store(past_run("clicks", clock.now, detail=flow([], ["clicks"]), period_end=at("2026-10-24 22:00")))
    clock.now = at("2026-10-25 23:10")

    missing = states("clicks")

    assert len(missing) == 25
    assert all(key.startswith("2026-10-25T") for key in missing)


def test_a_dataset_has_the_partitions_of_its_pipeline_except_where_a_good_run_skipped_it(clock, write_config):
    write_config("pipelines: [{pipeline: load_orders, partitions: {every: 1d, within: 6h}}]")
    clock.store(load("orders", 1), load("orders", 2, writes=[]), load("orders", 4))

    assert states("orders") == states("load_orders") == {"2026-12-03": "missing"}


def test_without_within_the_newest_day_is_missing_but_needs_no_rerun_before_its_usual_time(clock, write_config):
    write_config("datasets: [{dataset: orders, partitions: {every: 1d}}]")
    for day in (1, 2, 3, 4):
        clock.store(load("orders", day, hour=3))

    clock.now = end_of(5) + timedelta(hours=4)
    assert (states("orders"), steps("orders")) == ({"2026-12-05": "missing"}, [])
    clock.now = end_of(5) + timedelta(hours=16)
    assert steps("orders") == [("load_orders", ["2026-12-05"])]


def test_table_names_ranges_and_the_next_command(clock, write_config):
    write_config(DAILY)
    clock.store(*(load("orders", day) for day in (1, 2, 3, 6)))

    words = cli("partitions", "orders").words

    assert words.startswith("orders has 6 partitions: 2 missing, 4 present.")
    assert "2026-12-01 to 2026-12-03 3 present 2026-12-04 to 2026-12-05 2 missing" in words
    assert words.endswith("To see what to rerun: pipeledger repair orders")


def test_unknown_name_is_refused_with_a_hint(clock):
    clock.store(load("orders", 1))

    result = cli("partitions", "ordres")

    assert (result.code, result.words) == (2, 'There is no pipeline or dataset called "ordres". Did you mean "orders"?')


def test_table_of_missing_partitions_has_a_row_for_each_region_and_gap(clock, write_config):
    write_config(f"datasets: [{{dataset: orders, {REGIONS}}}]")
    clock.store(*(load("orders", day, partition="region=us") for day in range(1, 7)))
    clock.store(*(load("orders", day, partition="region=eu", hour=2) for day in (1, 4, 6)))

    rows = [
        line.split("  ")[0]
        for line in cli("partitions", "orders", "--missing").out.splitlines()
        if line.startswith("region")
    ]

    assert rows == ["region=eu 2026-12-02 to 2026-12-03", "region=eu 2026-12-05"]


def test_what_cleanup_has_deleted_is_not_missing(clock, write_config):
    write_config(f"system: {{retention_days: {{metrics: 5}}}}\n{DAILY}")
    clock.store(*(load("orders", day) for day in range(1, 16) if day != 13))
    # A backfill keeps an old period on record.
    clock.store(load("orders", 2, when="2026-12-16 02:00"))

    assert cli("cleanup", "--trust-clock").code == 0

    assert states("orders") == {"2026-12-13": "missing"}
