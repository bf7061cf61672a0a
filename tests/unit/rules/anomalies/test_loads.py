from itertools import permutations

import pytest

from pipeledger.rules.anomalies.loads import Write, loads_of
from tests.unit.rules.times import DAY, monday


def write(when, rows, attempt="a1", schema_id=None, **fields):
    fields = {"node_name": "load", "run_id": "r1", "metric_id": f"{when} {rows}"} | fields
    return Write(monday(when), rows, schema_id, node_id=attempt, **fields)


def counts(*writes):
    """Return the rows of each load, which must be the same in every order."""
    [found] = {tuple(load.rows for load in loads_of(order)) for order in permutations(writes)}
    return list(found)


def test_no_writes_are_no_loads():
    assert loads_of([]) == []


def test_each_attempt_is_a_load_in_the_order_written():
    assert counts(write("07:00", 5, "a2"), write("06:00", 9), write("08:00", None, "a3")) == [9, 5, None]


def test_writes_outside_any_run_are_separate_loads():
    assert counts(write("06:00", 5, None), write("07:00", 9, None)) == [5, 9]


def test_writes_of_one_attempt_add_up_and_keep_the_last_time_and_known_schema():
    first = write("06:00", 5, schema_id="s1", name_key="table")
    [load] = loads_of([first, write("06:01", 9, name_key="files"), write("06:02", None)])
    assert (load.rows, load.observed_at, load.schema_id, load.load_id) == (14, monday("06:02"), "s1", first.load_id)


def test_same_count_reported_under_two_names_counts_once():
    assert counts(write("06:00", 5, name_key="table"), write("06:01", 5, name_key="files")) == [5]


def test_each_partition_of_an_attempt_is_a_load():
    assert counts(write("06:00", 5, partition="eu"), write("06:01", 9, partition="us")) == [5, 9]


def test_instances_of_a_mapped_node_add_up_and_a_retry_replaces_its_own_rows():
    one, two = write("06:00", 5, "a1", map_key="0"), write("06:01", 5, "b1", map_key="1")
    assert counts(one, two) == [10]
    assert counts(one, two, write("06:02", 7, "b2", map_key="1")) == [12]


def test_cleared_instance_makes_a_new_load_that_keeps_the_other_instances_rows():
    first = [write("06:00", 5, "a1", map_key="0", native_key="n"), write("06:01", 9, "b1", map_key="1", native_key="n")]
    assert counts(*first, write("09:00", 7, "b2", map_key="1", native_key="n", run_id="r2")) == [14, 12]


def test_total_fits_a_bigint():
    assert counts(write("06:00", 2**63 - 1), write("06:01", 1)) == [2**63 - 1]


@pytest.mark.parametrize(
    ("one", "other", "comparable"),
    [
        ("2026-08-01", "2026-08-02", True),
        ("eu/20260801", "eu/20260802", True),
        ("2026-W31", "2026-W32", True),
        ("2026-08-01T02:00:00+00:00", "2027-01-01T03:00:00+00:00", True),
        ("year=2026/month=8/day=1", "year=2026/month=12/day=31", True),
        ("eu/2026-08-01", "us/2026-08-01", False),
        ("store=1001", "store=1002", False),
        ("store=42026", "store=42027", False),
    ],
)
def test_partitions_are_comparable_if_only_their_dates_differ(one, other, comparable):
    assert (write("06:00", 5, partition=one).series == write("07:00", 9, partition=other).series) is comparable


@pytest.mark.parametrize(
    "field", [{"node_name": "other"}, {"writer_pipeline": "other"}, {"kind": "observation"}, {"run_type": "backfill"}]
)
def test_loads_of_another_writer_or_kind_are_not_comparable(field):
    assert write("06:00", 5).series != write("06:00", 5, **field).series


def test_load_is_placed_at_its_period_end_but_never_in_the_future():
    ends = [monday() - DAY, monday() + DAY, None]
    placed = [write("06:00", 5, period_end=end).place_in_time for end in ends]
    assert placed == [monday() - DAY, monday("06:00"), monday("06:00")]


def test_rows_are_not_carried_into_another_run_or_an_unmapped_retry():
    assert counts(write("06:00", 5, map_key="0"), write("09:00", 9, "b1", map_key="1", run_id="r2")) == [5, 9]
    assert counts(write("06:00", 5, native_key="n"), write("07:00", None, "a2", native_key="n")) == [5, None]
