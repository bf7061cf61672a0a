import pytest

from tests.support.cli import cli
from tests.support.loads import load, states, steps
from tests.support.sql import column


@pytest.fixture(autouse=True)
def four_days(clock):
    for day in (1, 2, 3, 4):
        clock.store(load("orders", day), load("revenue", day, ["orders"], hour=2))


def mark(*arguments):
    return cli("mark-bad", "orders", "--reason", "prices were in cents", *arguments)


def test_mark_covers_the_writes_in_its_time_and_what_read_them():
    result = mark("--since", "2026-12-03", "--until", "2026-12-04 12:00")

    assert result.words.startswith("Marked 2 writes of orders as bad: 2026-12-02 to 2026-12-03.")
    assert states("revenue") == {"2026-12-02": "suspect", "2026-12-03": "suspect"}
    assert "orders (2026-12-02), which was marked as bad: prices were in cents." in cli("partitions", "revenue").words


def test_mark_with_no_end_spares_the_rebuild(clock):
    mark("--since", "2026-12-05")

    clock.store(load("orders", 4, hour=5))

    assert (states("orders"), states("revenue")) == ({}, {"2026-12-04": "suspect"})


def test_time_without_a_write_is_taken_for_periods(clock):
    result = mark("--since", "2026-12-02 06:00", "--until", "2026-12-02 18:00")
    assert "taken for the periods" in result.words
    assert states("orders") == {"2026-12-02": "suspect"}

    clock.store(load("orders", 2, when="2026-12-05 09:00"))
    assert states("orders") == {}


def test_partition_is_marked_by_its_key():
    mark("--partition", "2026-12-01")

    assert states("revenue") == {"2026-12-01": "suspect"}


def test_undo_takes_back_only_the_marks_in_its_time():
    mark("--since", "2026-12-02", "--until", "2026-12-02 12:00")
    mark("--since", "2026-12-05")

    assert cli("mark-bad", "orders", "--since", "2026-12-05", "--undo").words == "Took back 1 mark of orders."
    assert states("revenue") == {"2026-12-01": "suspect"}
    assert cli("mark-bad", "orders", "--undo").words == "Took back 1 mark of orders."
    assert states("revenue") == {}


def test_marking_twice_at_one_moment_is_one_mark():
    assert [mark("--since", "2026-12-05").code for _ in range(2)] == [0, 0]
    assert cli("mark-bad", "orders", "--undo").words == "Took back 1 mark of orders."


def test_reason_is_redacted(home):
    cli("mark-bad", "orders", "--since", "2026-12-05", "--reason", "read postgres://app:hunter2secret@db/shop")

    [reason] = column(f"sqlite:///{home / 'pipeledger.db'}", "SELECT reason FROM meta_bad_marks")
    assert "postgres://app:" in reason
    assert "hunter2secret" not in reason


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--reason", "x"], "give --since TIME, or --partition KEY"),
        (["--since", "2026-12-02"], "Say what is wrong with them"),
        (["--since", "2026-12-03", "--until", "2026-12-02", "--reason", "x"], "--until is before --since"),
        (["--since", "2026-11-01", "--until", "2026-11-02", "--reason", "x"], "Its last was at 2026-12-05 01:00:00"),
        (["--partition", "eu", "--reason", "x"], 'no write of the partition "eu"'),
    ],
)
def test_mark_that_means_nothing_is_refused(arguments, message):
    result = cli("mark-bad", "orders", *arguments)

    assert (result.code, message in result.words) == (2, True)
    assert states("orders") == {}


def test_table_that_is_loaded_from_outside_taints_what_read_it_in_that_time(clock):
    for day in (5, 6, 7):
        clock.store(load("prices", day, ["vendor_feed"]))

    result = cli("mark-bad", "vendor_feed", "--since", "2026-12-07", "--until", "2026-12-07 12:00", "--reason", "cents")

    assert result.words.startswith("vendor_feed has no write on record. Marked what read it from 2026-12-07 00:00:00")
    assert steps("vendor_feed") == [("load_prices", ["2026-12-06"])]
    clock.store(load("prices", 6, ["vendor_feed"], when="2026-12-08 09:00"))
    assert steps("vendor_feed") == []


def test_mark_beyond_the_look_back_gives_a_command_that_reaches_it(clock):
    clock.store(load("orders", 50))

    command = mark("--since", "2026-12-03", "--until", "2026-12-03 12:00").out.splitlines()[-1].partition(": ")[2]

    assert steps(*command.split()[2:]) == [("load_orders", ["2026-12-02"]), ("load_revenue", ["2026-12-02"])]
