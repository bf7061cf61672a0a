import pytest

from pipeledger.rules.anomalies.volume.level import PADDING, follow

STEADY = [1_000] * 30


def estimate(counts, factors=None):
    return follow(range(-len(counts), 0), [rows + PADDING for rows in counts], factors or [1] * len(counts))


def level(counts, factors=None):
    return estimate(counts, factors).level - PADDING


def test_steady_series_is_forecast_without_error():
    found = estimate(STEADY)
    assert (found.level - PADDING, found.expected, found.errors) == (1_000, STEADY, [0] * 30)


def test_noise_is_averaged_out():
    assert level([950, 1_050] * 20) == pytest.approx(1_000, abs=5)


@pytest.mark.parametrize("outliers", [[0], [90_000, 90_000], [5_000, 100, 5_000], [5_000, 5_000, 1_000, 5_000]])
def test_outliers_do_not_move_the_level(outliers):
    assert level(STEADY + outliers) == pytest.approx(1_000)


def test_what_counts_as_an_outlier_depends_on_the_noise():
    assert level([800, 1_200] * 20) == pytest.approx(1_000, rel=0.03)
    assert level([950, 1_050] * 20 + [1_600]) == pytest.approx(1_000, abs=5)


def test_outlier_in_first_place_does_not_set_the_level():
    assert level([90_000, 1_000, 1_000]) == pytest.approx(1_000)


def test_three_outliers_that_agree_are_the_new_level():
    assert level([*STEADY, 5_100, 4_900, 5_000]) == pytest.approx(5_000)


def test_outliers_that_disagree_are_followed_after_six():
    rising = [3_000, 6_000, 12_000, 24_000, 48_000, 96_000]
    assert level(STEADY + rising[:5]) == pytest.approx(1_000)
    assert level(STEADY + rising) == pytest.approx(48_000)


def test_empty_loads_are_the_new_level_only_after_fourteen():
    assert level(STEADY * 2 + [0] * 13) == pytest.approx(1_000)
    assert level(STEADY * 2 + [0] * 14) == pytest.approx(0)


def test_return_to_a_recent_level_is_accepted_at_once_and_the_interruption_forgotten():
    found = estimate([*STEADY, *[5_000] * 4, 1_000])
    assert {round(one - PADDING) for one in (found.level, *found.earlier_levels)} == {1_000}


@pytest.mark.parametrize(("loads_since", "is_remembered"), [(13, True), (14, False)])
def test_old_level_is_remembered_for_fourteen_loads(loads_since, is_remembered):
    found = estimate(STEADY * 2 + [5_000] * (3 + loads_since))
    assert (1_000 + PADDING in found.earlier_levels) is is_remembered


@pytest.mark.parametrize("rate", [1.02, 0.98])
def test_growth_is_carried_on_to_the_next_day(rate):
    assert level([100_000 * rate**day for day in range(-40, 0)]) == pytest.approx(100_000, rel=0.001)


def test_small_lasting_change_is_followed_quickly():
    assert level(STEADY + [1_100] * 3) == pytest.approx(1_100, abs=5)


def test_level_is_that_of_an_ordinary_weekday():
    assert level(([1_000] * 5 + [200] * 2) * 3, ([1] * 5 + [0.2] * 2) * 3) == pytest.approx(1_000, abs=5)


def test_nearly_empty_weekdays_do_not_move_the_level():
    assert level([*STEADY, 50, 50, 50], [1] * 30 + [0.01] * 3) == pytest.approx(1_000)


def test_return_to_a_recent_level_is_seen_on_a_quiet_weekday():
    assert level([*STEADY, *[5_000] * 4, 200], [1] * 34 + [0.2]) == pytest.approx(1_000)
