import pytest

from pipeledger.rules.billing import BilledRun, Charge, DayCost, price_day, shares


@pytest.mark.parametrize(
    ("durations", "expected"), [([100, None, 300], [0.25, 0, 0.75]), ([0, None], [0.5, 0.5]), ([], [])]
)
def test_shares_follow_duration_or_are_equal_without_any(durations, expected):
    assert shares(durations) == expected


def test_day_with_no_bill_costs_its_estimates():
    runs = [BilledRun(100, 1.5), BilledRun(100, None), BilledRun(100, 2.0)]
    assert price_day(runs, []) == DayCost(None, 3.5, "configured_rate", is_actual=False)


def test_day_with_no_bill_and_no_estimate_has_no_cost():
    assert price_day([BilledRun(100, None)], []) == DayCost(None, None, "none", is_actual=False)


def test_days_amount_replaces_every_estimate():
    runs = [BilledRun(100, 9.0)] * 3
    assert price_day(runs, [Charge("cloud", 10.0)]) == DayCost(10.0, 10.0, "cloud", is_actual=True)


def test_runs_own_amount_replaces_its_share_of_the_day():
    runs = [BilledRun(100, None, [Charge("cloud", 1.0)]), BilledRun(300, None)]
    assert price_day(runs, [Charge("cloud", 20.0)]).actual == 1 + 15


def test_partly_billed_day_adds_the_estimates_of_the_other_runs():
    runs = [BilledRun(100, 9.0, [Charge("cloud", 1.0)]), BilledRun(100, 2.0)]
    assert price_day(runs, []) == DayCost(1.0, 3.0, "mixed", is_actual=False)


def test_amounts_from_two_sources_add_up():
    charges = [Charge("cloud", 1.0), Charge("warehouse", 2.0)]
    assert price_day([BilledRun(100, None)], charges) == DayCost(3.0, 3.0, "mixed", is_actual=True)
