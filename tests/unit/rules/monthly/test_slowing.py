from datetime import UTC, date, datetime, timedelta
from random import Random

import pytest

from pipeledger.model.declarations import Sla
from pipeledger.rules.monthly.slowing import first_late_day, rising_trend
from pipeledger.rules.slas.freshness import Refresh

FIRST = date(2026, 11, 1)
MINUTE = 60_000


def trend_of(minutes):
    return rising_trend([(FIRST.toordinal() + day, value * MINUTE) for day, value in enumerate(minutes)])


def refreshes(minutes):
    """Of runs that start at six."""
    start = datetime(2026, 11, 1, 6, tzinfo=UTC)
    return [Refresh(start + timedelta(days=day, minutes=value)) for day, value in enumerate(minutes)]


def test_line_is_found_whatever_a_few_wild_days_do():
    minutes = [30 + 2 * day for day in range(30)]
    minutes[2], minutes[17], minutes[29] = 600, 1, 900
    trend = trend_of(minutes)
    assert (trend.ms_per_day, trend.first_ms, trend.last_ms) == (2 * MINUTE, 30 * MINUTE, 88 * MINUTE)


def test_noise_is_almost_never_a_trend():
    random = Random(1)
    claims = [trend_of([30 * random.lognormvariate(0, 0.3) for _ in range(30)]) for _ in range(2_000)]
    assert sum(one is not None for one in claims) <= 3


def test_growth_under_noise_is_nearly_always_found():
    random = Random(2)
    claims = [trend_of([(30 + day) * random.lognormvariate(0, 0.1) for day in range(30)]) for _ in range(200)]
    assert sum(one is not None for one in claims) >= 195


@pytest.mark.parametrize(
    "minutes",
    [
        pytest.param([10 + 5 * day for day in range(9)], id="too few days"),
        pytest.param([100 + day / 10 for day in range(30)], id="under a tenth"),
        pytest.param([0.1 + day / 100 for day in range(30)], id="under half a minute"),
        pytest.param([90 - day for day in range(30)], id="quicker"),
        pytest.param([30] * 27 + [300] * 3, id="a few bad days"),
        pytest.param([90 if day % 7 == 6 else 30 for day in range(30)], id="a weekly peak"),
    ],
)
def test_no_claim(minutes):
    assert trend_of(minutes) is None


def test_step_is_slower_and_forecasts_nothing():
    minutes = [30] * 15 + [60] * 15
    trend = trend_of(minutes)
    assert not trend.is_still_rising
    assert first_late_day(trend, Sla(due_by="30 7 * * *"), refreshes(minutes)) is None


@pytest.mark.parametrize(
    ("sla", "day"),
    [
        (Sla(due_by="0 8 * * *"), date(2026, 12, 17)),  # 88 minutes on 30 November, 120 on 16 December
        (Sla(due_by="1 8 * * *"), date(2026, 12, 17)),
        (Sla(due_by="0 7 * * *"), date(2026, 11, 30)),
        (Sla(freshness_sla="26h"), None),
        (Sla(freshness_sla="3h"), date(2027, 1, 16)),
    ],
)
def test_first_late_day(sla, day):
    minutes = [30 + 2 * day for day in range(30)]
    assert first_late_day(trend_of(minutes), sla, refreshes(minutes)) == day
