from datetime import UTC, datetime, timedelta

import pytest

from pipeledger.model.declarations import Calendar, ExpectedPartitions
from pipeledger.model.partitions import Partitions
from pipeledger.rules.partitions.grid import Grid
from pipeledger.rules.partitions.periods import Period
from pipeledger.rules.partitions.ranges import spell_ranges

REGIONS = (("region", ("eu", "us")),)
EU, US = (("region", "eu"),), (("region", "us"),)


def day(number):
    start = datetime(2026, 12, number, tzinfo=UTC)
    return Period(start, start + timedelta(days=1))


def daily(calendar=None, **fields):
    return Grid(ExpectedPartitions(Partitions("0 0 * * *", **fields), calendar=calendar))


def test_adjacent_days_are_one_range_in_any_order_and_with_repeats():
    days = [(day(number), ()) for number in (24, 21, 20, 22, 21)]
    assert spell_ranges(daily(), days) == ["2026-12-20 to 2026-12-22", "2026-12-24"]


def test_range_runs_on_over_a_weekend_that_is_not_expected():
    days = [(day(number), ()) for number in (17, 18, 21, 23)]
    assert spell_ranges(daily(Calendar("office")), days) == ["2026-12-17 to 2026-12-21", "2026-12-23"]


@pytest.mark.parametrize("style", ["named", "dagster"])
def test_region_is_named_only_for_the_days_that_other_regions_have(style):
    partitions = [(day(20), EU), (day(20), US), (day(21), EU), (day(22), EU), (day(22), US), (day(23), US)]
    assert spell_ranges(daily(by=REGIONS, style=style), [*partitions, (day(24), US)]) == [
        "2026-12-20",
        "region=eu 2026-12-21",
        "2026-12-22",
        "region=us 2026-12-23 to 2026-12-24",
    ]


def test_partitions_with_no_period_are_listed():
    grid = Grid(ExpectedPartitions(Partitions(by=(("", ("eu", "us")),), style="dagster")))
    assert spell_ranges(grid, [(None, (("", "us"),)), (None, (("", "eu"),))]) == ["eu", "us"]
