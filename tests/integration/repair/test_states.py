from dataclasses import replace
from datetime import timedelta

from pipeledger import Ledger
from pipeledger.model.ids import DatasetId
from tests.support.cli import cli
from tests.support.loads import end_of, load, states, steps
from tests.support.past_runs import flow, past_run


def calm_days(clock, *days):
    for day in days:
        clock.store(*one_day(day))


def one_day(day, **orders):
    return [
        load("orders", day, **orders),
        load("revenue", day, ["orders"], hour=2),
        load("totals", day, ["revenue"], hour=3, is_whole=True),
    ]


def reasons(name):
    return [one["reason"] for one in cli("partitions", name, "--json").json if one["reason"]]


def test_bad_day_spreads_to_its_own_day_and_to_what_reads_all_days(clock):
    clock.store(*one_day(1), *one_day(2, check=False), *one_day(3))

    assert states("orders") == states("revenue") == {"2026-12-02": "suspect"}
    assert states("totals") == {None: "suspect"}
    assert reasons("totals") == ['It was built from orders (2026-12-02), which failed the check "not_null".']


def test_rebuild_clears_a_table_only_once_its_inputs_are_good(clock):
    clock.store(*one_day(1), *one_day(2, check=False))

    clock.store(load("revenue", 2, ["orders"], hour=4))
    assert states("revenue") == {"2026-12-02": "suspect"}
    clock.store(load("orders", 2, hour=5))
    assert (states("orders"), states("revenue")) == ({}, {"2026-12-02": "suspect"})
    clock.store(load("revenue", 2, ["orders"], hour=6))
    assert (states("revenue"), states("totals")) == ({}, {None: "suspect"})
    clock.store(load("totals", 2, ["revenue"], hour=7, is_whole=True))
    assert states("totals") == {}


def test_a_reader_that_started_before_the_good_write_is_still_suspect(clock):
    clock.store(*one_day(1), *one_day(2, check=False))

    clock.store(load("orders", 2, hour=5), load("revenue", 2, ["orders"], hour=5.1))

    assert states("revenue") == {"2026-12-02": "suspect"}


def test_backfill_outdates_that_day_below_it(clock):
    calm_days(clock, 1, 2, 3)

    clock.store(load("orders", 2, when="2026-12-04 09:00"))

    assert (states("revenue"), states("totals")) == ({"2026-12-02": "outdated"}, {None: "outdated"})
    assert reasons("revenue") == [
        "It was built before orders (2026-12-02) was written again at 2026-12-04 09:00:00 UTC."
    ]


def test_table_below_lacks_the_days_that_a_backfill_added(clock):
    calm_days(clock, 1, 2, 5)

    clock.store(load("orders", 3, when="2026-12-06 09:00"), load("orders", 4, when="2026-12-06 09:30"))

    assert states("revenue") == {"2026-12-03": "missing", "2026-12-04": "missing"}
    assert steps("orders") == [("load_revenue", ["2026-12-03", "2026-12-04"]), ("load_totals", [])]


def test_routine_loads_outdate_nothing(clock):
    calm_days(clock, 1, 2)
    clock.store(load("rates", 2, is_whole=True), load("priced", 2, ["rates", "orders"], hour=4))

    clock.store(load("orders", 3), load("rates", 3, is_whole=True), load("revenue", 3, ["orders"], hour=2))

    assert states("totals") == states("priced") == {}
    assert steps("orders") == steps("rates") == []


def test_rewriting_the_open_day_outdates_no_whole_table(clock):
    clock.store(load("orders", 1), load("orders", 2, hour=-12), load("totals", 2, ["orders"], hour=-11, is_whole=True))

    clock.store(load("orders", 2, hour=-6), load("orders", 2, hour=1))

    assert states("totals") == {}


def test_late_hour_outdates_its_day_alone(clock):
    def hour(number, ended_at=None):
        end = end_of(0) + timedelta(hours=number)
        return past_run("clicks", ended_at or end + timedelta(minutes=15), detail=flow([], ["clicks"]), period_end=end)

    clock.store(*(hour(number) for number in range(1, 74) if number != 48))
    clock.store(*(load("visits", day, ["clicks"]) for day in (1, 2, 3)))
    assert states("visits") == {}

    clock.store(hour(48, end_of(3) + timedelta(hours=5)))

    assert states("visits") == {"2026-12-02": "outdated"}


def test_regions_are_matched_by_name(clock):
    for region in ("eu", "us"):
        part = f"region={region}"
        clock.store(
            load("orders", 1, partition=part, check=region == "us"),
            load("revenue", 1, ["orders"], hour=2, partition=part),
        )
    clock.store(load("world", 1, ["revenue"], hour=3))

    assert states("revenue") == {"2026-12-01/region=eu": "suspect"}
    assert states("world") == {"2026-12-01": "suspect"}


def test_edges_in_a_cycle_carry_nothing_and_those_out_of_it_do(clock):
    clock.store(
        load("a", 1, ["a", "b"], check=False), load("b", 1, ["a"], hour=2), load("report", 1, ["a"], hour=3),
        load("a", 2, ["a", "b"]),
    )  # fmt: skip

    assert (states("a"), states("b"), states("report")) == ({"2026-12-01": "suspect"}, {}, {"2026-12-01": "suspect"})


def test_one_task_that_builds_a_chain_reads_its_own_writes(clock):
    def build(day, hour):
        attempt, finished = load("dbt", day, hour=hour, writes=["staging", "mart"])
        staging, mart = attempt.detail.outputs
        outputs = replace(staging, inputs=(DatasetId("default", "orders"),)), replace(mart, inputs=(staging.dataset,))
        return [replace(attempt, detail=replace(attempt.detail, outputs=outputs)), finished]

    clock.store(load("orders", 1, check=False), build(1, 2))
    assert states("mart") == {"2026-12-01": "suspect"}

    clock.store(load("orders", 1, hour=3), build(1, 4))
    assert states("mart") == {}


def test_check_that_passes_later_clears_the_table_but_not_what_read_it_meanwhile(clock):
    clock.store(*one_day(1, check=False))
    attempt, finished = load("orders", 1, hour=5, check=True)

    clock.store([replace(attempt, detail=replace(attempt.detail, outputs=())), finished])

    assert (states("orders"), states("revenue")) == ({}, {"2026-12-01": "suspect"})


def test_anomaly_is_suspect_until_it_is_closed_as_expected(clock):
    for day in range(1, 9):
        clock.store(*one_day(day, rows=3 if day == 8 else 1_000 + day))
        clock.tick()
    assert states("revenue") == {"2026-12-08": "suspect"}
    assert reasons("orders") == ["It had an unusual volume."]

    with Ledger() as ledger:
        [incident] = ledger.incidents()
        ledger.close_incident(incident.number, expected=True)

    assert states("revenue") == states("totals") == {}


def test_data_interval_of_a_dag_with_no_partitions_is_no_explicit_period(clock):
    def dag(name, day, reads=(), **run):
        return load(name, day, reads, orchestrator="airflow", run_type="scheduled", **run)

    clock.store(dag("orders", 1), dag("revenue", 1, ["orders"], hour=2))
    clock.store(dag("orders", 2, error="boom"))
    assert steps("orders") == [("load_orders", ["2026-12-03"]), ("load_revenue", ["2026-12-02"])]

    clock.store(dag("orders", 3, check=False), dag("revenue", 3, ["orders"], hour=2))
    assert states("revenue") == {"2026-12-04": "suspect"}
    clock.store(dag("orders", 4), dag("revenue", 4, ["orders"], hour=2))
    assert steps("orders") == []

    # Somebody who reruns an old period does load by period.
    clock.store(dag("orders", 1, when="2026-12-05 09:00"))
    assert steps("orders") == [("load_revenue", ["2026-12-02"])]


def test_table_that_declares_no_partitions_is_whole_whatever_its_run_loads(clock, write_config):
    write_config("datasets: [{dataset: revenue, partitions: none}]")
    clock.store(*one_day(1, check=False), *one_day(2, check=False), *one_day(3))

    assert states("revenue") == {None: "suspect"}
    assert steps("orders")[1] == ("load_revenue", [])


def test_waiting_for_a_reader_makes_no_cycle(clock, write_config):
    write_config(
        "pipelines: [{pipeline: load_orders, upstream: [load_revenue]}, {pipeline: load_revenue, upstream: [x]}]"
    )
    clock.store(*one_day(1, check=False))

    assert states("revenue") == {"2026-12-01": "suspect"}


def test_one_run_without_a_period_changes_no_day_and_two_make_the_table_whole(clock):
    clock.store(*one_day(1), *one_day(2, check=False), *one_day(3))

    clock.store(load("orders", 3, hour=5, is_whole=True))
    assert states("orders") == states("revenue") == {"2026-12-02": "suspect"}
    clock.store(load("orders", 3, hour=6, is_whole=True))
    assert (states("orders"), states("revenue")) == ({}, {"2026-12-02": "suspect"})


def test_hourly_appends_to_a_daily_table_outdate_no_earlier_day(clock, write_config):
    write_config("datasets: [{dataset: clicks, partitions: {every: 1d, within: 6h}}]")
    ends = [end_of(0) + timedelta(hours=hour) for hour in range(1, 60)]
    clock.store(
        *(past_run("clicks", end + timedelta(minutes=15), detail=flow([], ["clicks"]), period_end=end) for end in ends)
    )
    clock.store(load("visits", 1, ["clicks"]), load("visits", 2, ["clicks"]))

    assert (states("visits"), steps("clicks"), clock.tick().opened) == ({}, [], 0)


def test_why_names_a_failed_day_upstream_after_later_ones_have_succeeded(clock):
    for day in (1, 2, 3):
        clock.store(load("orders", day, when=f"2026-12-04 0{day}:00", error="boom" if day == 2 else None))
        clock.store(load("revenue", day, ["orders"], when=f"2026-12-04 0{day}:30"))
    clock.tick()

    assert cli("why", "revenue", "--json").json["cause"] == "Upstream of it, load_orders failed for 2026-12-02."
