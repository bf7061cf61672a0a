import pytest

from pipeledger.rules.anomalies.volume.noise import Miss, counting_variance, error_of, rows_at, spread_at, tails

MILLION = 1_000_000


def misses(size, count, expected=MILLION, factor=1.0):
    """Return errors of one size, above and below in turn."""
    return [Miss(expected, size * (-1) ** number, factor) for number in range(count)]


@pytest.mark.parametrize(("rows", "error"), [(99, 0), (399, 2), (24, -1), (0, -1.8)])
def test_error_compares_square_roots_and_can_be_undone(rows, error):
    assert error_of(rows, 99) == pytest.approx(error)
    assert rows_at(error, 99) == pytest.approx(rows, abs=1e-9)


def test_no_error_gives_a_negative_count():
    assert rows_at(-2, 99) == rows_at(-10, 99) == 0


def test_chance_matters_less_as_counts_grow():
    assert [counting_variance(rows) for rows in (0, 1, 9, 99)] == pytest.approx([0, 0.25, 0.09, 0.0099])


def test_new_series_is_taken_to_vary_by_14_percent_and_by_chance():
    assert spread_at([], MILLION, 1) == pytest.approx(0.14, abs=1e-4)
    assert spread_at([], 9, 1) == pytest.approx((0.14**2 + 0.09) ** 0.5)


def test_four_errors_count_as_much_as_the_first_guess():
    assert spread_at(misses(0.02, 4), MILLION, 1) == pytest.approx(((0.14**2 + 0.02**2) / 2) ** 0.5, abs=1e-4)


@pytest.mark.parametrize("size", [0.05, 0.3])
def test_long_history_gives_its_own_spread(size):
    assert spread_at(misses(size, 200), MILLION, 1) == pytest.approx(size, rel=0.01)


def test_outliers_and_always_empty_days_do_not_change_the_spread():
    usual = spread_at(misses(0.05, 40), MILLION, 1)
    assert spread_at(misses(0.05, 40) + misses(1.5, 4), MILLION, 1) == pytest.approx(usual)
    assert spread_at(misses(0.05, 40) + misses(0, 40, expected=0), MILLION, 1) == pytest.approx(usual)


def test_noisy_weekends_and_steady_weekdays_each_get_their_own_spread():
    history = misses(0.05, 150) + misses(0.3, 60, factor=0.2)
    assert spread_at(history, MILLION, 1) == pytest.approx(0.05, rel=0.1)
    assert spread_at(history, MILLION, 0.2) == pytest.approx(0.3, rel=0.1)


def test_noise_that_is_all_chance_grows_on_a_smaller_day():
    # Poisson counts of 10,000 vary by 1%, and counts of 100 by 10%.
    assert spread_at(misses(0.01, 200, expected=10_000), 100, 1) == pytest.approx(0.1, rel=0.02)


def test_tails_are_normal_with_fewer_than_five_errors():
    assert tails(misses(0.1, 4) + misses(0, 9) + misses(5, 9), 0.1) == (1, 1)


def test_skewed_errors_give_one_long_tail():
    # The standard deviation is 0.2, so a normal top fifth would average 0.28. Sixty errors count for 5/6.
    history = [Miss(MILLION, error, 1) for error in [-0.1] * 48 + [0.4] * 12]
    longer = 1 + 5 / 6 * (0.4 / 0.28 - 1)
    assert tails(history, 0.2) == pytest.approx((0.75, longer))
    assert tails([miss._replace(error=-miss.error) for miss in history], 0.2) == pytest.approx((longer, 0.75))


def test_chance_is_not_counted_twice():
    assert spread_at(misses(0.15, 200, expected=100), 100, 1) == pytest.approx(0.15, rel=0.01)


def test_five_skewed_errors_lengthen_the_tail_a_little():
    history = [Miss(MILLION, error, 1) for error in [-0.1] * 4 + [0.4]]
    assert tails(history, 0.2)[1] == pytest.approx(1 + 5 / 17 * (0.4 / 0.28 - 1))


def test_three_noisy_days_are_enough_to_widen_their_weekday():
    history = misses(0.05, 18) + misses(0.4, 3, factor=0.2)
    assert spread_at(history, MILLION, 0.2) > 0.2 > spread_at(history, MILLION, 1)
