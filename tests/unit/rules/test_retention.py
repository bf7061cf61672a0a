from datetime import date, timedelta

import pytest

from pipeledger.model.declarations import Retention
from pipeledger.rules.retention import horizons_of, longest, store_age


def day(number):
    return date(2026, 1, 1) + timedelta(number)


@pytest.mark.parametrize(
    ("clocks", "used", "confirmed", "first_kept"),
    [
        pytest.param([100], range(100), [], 70, id="in daily use"),
        pytest.param([98], range(0, 98, 7), [], 68, id="in weekly use"),
        pytest.param([100], [100], [], 70, id="old history imported today"),
        pytest.param([465], range(101), [], 70, id="a jump"),
        pytest.param([108], range(101), [], 70, id="the shortest jump that is seen"),
        pytest.param([475], [*range(101), *range(465, 475)], [], 80, id="ten days on a clock that jumped"),
        pytest.param([495], [*range(101), *range(465, 495)], [], 100, id="the whole retention on it"),
        pytest.param([496], [*range(101), *range(465, 496)], [], 466, id="and a day more"),
        pytest.param([205], [0, 100, 101, 102, 200, 205], [], -23, id="two gaps"),
        pytest.param([103, 100], range(104), [], 70, id="one of two clocks is ahead"),
        pytest.param([100], [*range(100), 465], [], 70, id="another host is ahead"),
        pytest.param([467], [100], [465], 437, id="idle, and confirmed since"),
        pytest.param([465], [0, 100], [100, 900], 70, id="a jump after a confirmation"),
    ],
)
def test_only_days_that_the_store_has_seen_pass_count(clocks, used, confirmed, first_kept):
    days = dict.fromkeys(map(day, used), False) | dict.fromkeys(map(day, confirmed), True)
    assert store_age(list(map(day, clocks)), days, trust_clock=False).days_ago(30) == day(first_kept)


def test_rows_go_no_later_than_what_they_belong_to():
    retention = Retention(None, None, None, runs=10, nodes=20, metrics=10, checks=5, alerts=10)
    horizons = horizons_of(retention, store_age([day(100)], {}, trust_clock=False))
    assert [horizons[kind] for kind in ("nodes", "checks", "deliveries")] == [day(90), day(95), day(90)]


def test_rows_of_no_project_follow_the_longest_retention():
    both = longest([Retention(failures=10, control=5, runs=5), Retention(failures=20, control=7)])
    assert (both.failures, both.control, both.runs) == (20, 7, None)
