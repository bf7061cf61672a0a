import pytest

from pipeledger.rules.anomalies.volume.weekdays import weekday_factors, weekday_ratios

WEEK = [1_000] * 5 + [200] * 2


def ratios(values):
    return weekday_ratios(range(len(values)), values)


def factors(values):
    found = weekday_factors(ratios(values))
    return [found[weekday] for weekday in range(7)]


def test_ratio_is_a_days_count_over_the_median_around_it():
    assert ratios(WEEK * 3) == {weekday: pytest.approx([1 if weekday < 5 else 0.2] * 3) for weekday in range(7)}


def test_flat_series_has_no_weekday_effect():
    assert factors([1_000] * 21) == [1] * 7


def test_weekday_gets_its_factor_once_it_has_differed_twice():
    assert factors(WEEK) == [1] * 7
    assert factors(WEEK * 2) == pytest.approx([1] * 5 + [0.2] * 2)


def test_one_outlier_gives_its_weekday_no_factor():
    assert factors([1_000] * 10 + [90_000] + [1_000] * 17) == [1] * 7


def test_step_is_no_weekday_effect():
    assert factors([1_000] * 17 + [5_000] * 18) == [1] * 7


def test_growth_is_no_weekday_effect():
    assert factors([1_000 * 1.02**day for day in range(56)]) == pytest.approx([1] * 7, abs=0.01)


def test_step_keeps_the_weekly_pattern():
    assert factors(WEEK * 4 + [3 * rows for rows in WEEK] * 4) == pytest.approx([1] * 5 + [0.2] * 2)


def test_difference_within_the_noise_is_ignored_and_a_clear_one_is_kept():
    means = [1, 1, 1, 1, 1, 1.1, 3]
    found = weekday_factors({weekday: [0.9 * mean, mean, 1.1 * mean] for weekday, mean in enumerate(means)})
    assert (found[5], found[6]) == (1, pytest.approx(3, rel=0.01))


def test_window_is_the_first_or_last_week_at_the_ends_and_centred_between():
    found = ratios(range(1, 15))
    assert (found[0], found[6]) == ([1 / 4, 1], [1, 14 / 11])


def test_factor_is_the_mean_ratio_without_outliers():
    usual = {weekday: [0.9, 1, 1.1] for weekday in range(6)}
    assert weekday_factors(usual | {6: [2.8, 2.8, 2.9, 3.5, 90]})[6] == pytest.approx(3, rel=0.01)
