from datetime import date, timedelta

import pytest

from pipeledger.rules.anomalies.volume.forecast import forecasts

SATURDAY, MONDAY = date(2026, 8, 15), date(2026, 8, 17)


def forecast(day, days, rows_on):
    return forecasts({back: rows_on(day + timedelta(days=back)) for back in range(-days, 0)}, day)


def expected(found):
    """Return the count of each forecast, to the nearest ten, without those for a return to an earlier level."""
    return [round(one.expected, -1) for one in found if one.or_towards is None]


def quiet_weekends(day):
    return 1_000 if day.weekday() < 5 else 200


def test_steady_series_is_expected_to_continue():
    [first, *_] = found = forecast(MONDAY, 30, lambda _: 1_000)
    assert expected(found) == [1_000]
    assert (first.expected, first.evidence, first.is_seldom_empty) == (pytest.approx(1_000), 29, True)


def test_spread_narrows_towards_the_series_own_noise():
    short, long = (forecast(MONDAY, days, lambda day: 950_000 + day.toordinal() % 2 * 100_000)[0] for days in (3, 90))
    assert short.spread > 0.12
    assert long.spread == pytest.approx(0.05, abs=0.01)


def test_forecast_follows_the_weekday():
    assert expected(forecast(SATURDAY, 28, quiet_weekends)) == [200]
    assert expected(forecast(MONDAY, 28, quiet_weekends)) == [1_000]


def test_weekday_that_was_quiet_once_may_be_either():
    assert expected(forecast(SATURDAY, 12, quiet_weekends)) == [1_000, 200]
    assert expected(forecast(date(2026, 8, 16), 13, quiet_weekends)) == [1_000, 200]


def test_return_towards_the_level_before_a_recent_change_is_allowed():
    found = forecast(MONDAY, 40, lambda day: 5_000 if day.month == 8 and day.day > 12 else 1_000)
    assert expected(found) == [5_000]
    assert found[1].or_towards == pytest.approx(1_000, abs=1)


def test_certain_monthly_peak_is_the_only_forecast():
    assert expected(forecast(SATURDAY, 70, lambda day: 4_000 if day.day == 15 else 1_000)) == [4_000]


def test_monthly_dip_is_forecast_too():
    assert expected(forecast(SATURDAY, 70, lambda day: 300 if day.day == 15 else 1_000)) == [300]


def test_month_end_peak_seen_once_is_an_alternative():
    assert expected(forecast(date(2026, 8, 31), 40, lambda day: 4_000 if day.day == 31 else 1_000)) == [1_000, 4_000]


@pytest.mark.parametrize(("days", "empty", "is_seldom"), [(16, 1, True), (16, 2, False), (60, 3, True), (60, 4, False)])
def test_empty_loads_are_rare_up_to_one_or_one_in_twenty(days, empty, is_seldom):
    found = forecast(MONDAY, days, lambda day: 0 if (MONDAY - day).days in (3, 8, 19, 25)[:empty] else 1_000)
    assert found[0].is_seldom_empty is is_seldom


def test_always_empty_sundays_do_not_make_empty_loads_common():
    assert forecast(MONDAY, 28, lambda day: 0 if day.weekday() == 6 else 1_000)[0].is_seldom_empty


def test_weekly_pattern_is_not_counted_as_noise():
    [first, *_] = forecast(MONDAY, 84, lambda day: quiet_weekends(day) * (950 + day.toordinal() % 2 * 100))
    assert first.spread == pytest.approx(0.05, abs=0.015)


def test_series_that_is_always_empty_is_expected_to_be():
    [first, *_] = forecast(MONDAY, 10, lambda _: 0)
    assert (first.expected, first.is_seldom_empty) == (0, False)
