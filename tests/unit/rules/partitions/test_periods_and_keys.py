"""Periods, their keys, and which of them a declaration expects. Dagster's are compared with its own elsewhere."""

from datetime import timedelta

import pytest

from pipeledger.model.declarations import Calendar, ExpectedPartitions
from pipeledger.model.partitions import Partitions
from pipeledger.rules.partitions.grid import Grid
from pipeledger.rules.partitions.periods import Period
from tests.support.clock import at

DAILY, HOURLY, NEW_YORK = "0 0 * * *", "0 * * * *", "America/New_York"
REGIONS = (("region", ("eu", "us")),)


def grid(*terms, within=None, calendar=None, **more):
    return Grid(ExpectedPartitions(Partitions(*terms, **more), within, calendar=calendar))


def keys(of, after, until):
    return [of.key(period, ()) for period in of.expected_between(at(after), at(until))]


@pytest.mark.parametrize(("noon", "hours"), [("2026-03-08T17:00", 23), ("2026-11-01T17:00", 25)])
def test_day_is_as_long_as_its_zone_makes_it(noon, hours):
    days = grid(DAILY, NEW_YORK)
    period = days.periods.containing(at(noon))
    assert (period.end - period.start, days.key(period, ())) == (timedelta(hours=hours), noon[:10])


def test_repeated_hour_has_a_key_of_its_own_and_a_skipped_one_has_none():
    hours = grid(HOURLY, NEW_YORK)
    assert keys(hours, "2026-11-01T05:00", "2026-11-01T08:00") == [
        "2026-11-01T01:00",
        "2026-11-01T01:00-0500",
        "2026-11-01T02:00",
    ]
    assert keys(hours, "2026-03-08T06:00", "2026-03-08T08:00") == ["2026-03-08T01:00", "2026-03-08T03:00"]


@pytest.mark.parametrize(("style", "end"), [("named", "05:30"), ("airflow", "05:30"), ("dagster", "06:30")])
def test_daily_time_that_comes_twice_ends_one_period(style, end):
    periods = grid("30 1 * * *", NEW_YORK, style=style).expected_between(at("2026-11-01"), at("2026-11-02"))
    assert [period.end for period in periods] == [at(f"2026-11-01T{end}")]


def test_hours_of_a_half_hour_zone_start_on_its_own_hour():
    period = grid(HOURLY, "Asia/Kolkata").periods.containing(at("2026-05-01T10:00"))
    assert period == Period(at("2026-05-01T09:30"), at("2026-05-01T10:30"))


def test_fixed_length_counts_from_the_start_whatever_the_clocks_do():
    periods = grid("5400s", NEW_YORK, starts_at="2026-03-08T05:10:00+00:00").periods
    assert periods.containing(at("2026-03-08T07:00")) == Period(at("2026-03-08T06:40"), at("2026-03-08T08:10"))
    assert periods.moved(at("2026-03-08T06:40"), -2) == at("2026-03-08T03:40")


@pytest.mark.parametrize("reported", ["2026-12-23T23:59:59", "2026-12-24T00:00", "2026-12-24T02:00"])
def test_write_is_of_the_last_period_that_had_ended(reported):
    assert grid(DAILY).periods.of_write(at(reported)) == Period(at("2026-12-23"), at("2026-12-24"))


@pytest.mark.parametrize("key", ["2026-12-20|eu", "99991231|eu", "00010101|eu", "20261220", "", None])
def test_key_of_dagster_names_a_period_only_in_the_declared_format(key):
    days = grid(DAILY, "Asia/Tokyo", REGIONS, "dagster", "%Y%m%d")
    assert (days.end_named("20261220|eu"), days.end_named(key)) == (at("2026-12-20T15:00"), None)


def test_definition_that_has_ended_expects_no_periods():
    assert keys(grid("0 0 1 1 *", ends_at="2020-01-01"), "2026-01-01", "2028-01-02") == []


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("region=eu", "eu"),
        ("eu", "eu"),
        ("dt=2026-12-23/region=eu", "eu"),
        ("2026-12-23/region=eu", "eu"),
        ("2026-12-23T05:00/region=eu", "eu"),
        ("2026-11-01T01:00-0500/region=eu", "eu"),
        ("region=eu/year=2026/month=12/day=23", "eu"),
        ("region = eu, hour=05", "eu"),
        ("2026-12-23|eu", "eu"),
        ("region=eu/west", "eu/west"),
        ("region=a=b", "a=b"),
        ("region=2026", "2026"),
    ],
)
def test_region_is_read_from_each_usual_spelling(key, value):
    assert grid(DAILY, by=REGIONS).part_of(key) == (("region", value),)


@pytest.mark.parametrize("key", [None, "", "2026-12-23", "2026-11-01T01:00-0500", "dt=2026-12-23", "shop=7"])
def test_key_that_names_no_region_fills_them_all(key):
    regions = grid(DAILY, by=REGIONS)
    assert regions.parts_in(regions.part_of(key)) == [(("region", "eu"),), (("region", "us"),)]


def test_named_keys_list_every_dimension_and_are_read_back():
    both = grid(DAILY, by=(("shop", ("1", "2")), *REGIONS))
    period = Period(at("2026-12-23"), at("2026-12-24"))
    spelled = [both.key(period, part) for part in both.parts]
    assert spelled[1] == "2026-12-23/shop=1/region=us"
    assert [both.part_of(key) for key in spelled] == both.parts
    assert both.parts_in(both.part_of("region=us")) == both.parts[1::2]


@pytest.mark.parametrize(
    ("terms", "key"),
    [
        ({"style": "named"}, "2026-12-23T06:00"),
        ({"style": "airflow"}, "2026-12-23"),
        ({"style": "airflow", "is_named_by_end": True}, "2026-12-24"),
        ({"style": "airflow", "key_format": "%Y%m%dT%H"}, "20261223T06"),
    ],
)
def test_day_that_starts_in_the_morning_is_named_as_its_style_has_it(terms, key):
    assert keys(grid("0 6 * * *", **terms), "2026-12-24", "2026-12-25") == [key]


def test_only_periods_between_the_start_and_the_end_that_are_not_excluded_are_expected():
    days = grid(DAILY, starts_at="2026-12-17T12:00", ends_at="2026-12-24", excluded=("0 0 * * 6", "2026-12-22T00:00"))
    assert [key[-2:] for key in keys(days, "2026-12-01", "2026-12-31")] == ["18", "20", "21", "23"]
    assert days.moved(at("2026-12-21"), -2) == at("2026-12-18")


def test_days_off_are_not_expected_but_a_week_that_starts_on_one_is():
    calendar = Calendar("office", closed=("2026-12-21",))
    assert keys(grid(DAILY, calendar=calendar), "2026-12-18", "2026-12-23") == ["2026-12-18", "2026-12-22"]
    assert keys(grid("0 0 * * 0", calendar=calendar), "2026-12-20", "2026-12-27") == ["2026-12-20"]


@pytest.mark.parametrize(
    ("within", "offset", "due"),
    [(None, 0, None), (3_600, 0, "2026-12-24T01:00"), (3_600, 1, "2026-12-24T01:00"), (3_600, -2, "2026-12-26T01:00")],
)
def test_period_is_due_some_time_after_it_exists(within, offset, due):
    period = Period(at("2026-12-23"), at("2026-12-24"))
    assert grid(DAILY, within=within, end_offset=offset).due_at(period) == (due and at(due))
