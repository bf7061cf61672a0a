from itertools import permutations

from pipeledger.rules.cost import estimate_cost, sum_costs


def test_cost_is_hours_times_the_rate_to_eight_decimals():
    assert estimate_cost(90 * 60_000, 4.0) == 6.0
    assert estimate_cost(1_000, 1.0) == 0.00027778


def test_cost_is_unknown_without_a_duration_or_a_rate():
    assert estimate_cost(None, 4.0) is None
    assert estimate_cost(1_000, None) is None


def test_zero_is_a_known_cost():
    assert estimate_cost(0, 4.0) == estimate_cost(1_000, 0.0) == sum_costs([0.0, None]) == 0


def test_sum_skips_unknown_costs_in_any_order():
    assert {sum_costs(costs) for costs in permutations([0.1, 0.2, 0.3, None])} == {0.6}


def test_sum_of_nothing_known_is_unknown():
    assert sum_costs([]) is None
    assert sum_costs([None]) is None
