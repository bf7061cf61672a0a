"""Forecasts a count from one sample a day."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from math import sqrt
from statistics import median

from pipeledger.rules.anomalies.volume.level import NEARLY_EMPTY, PADDING, follow
from pipeledger.rules.anomalies.volume.months import monthly_days
from pipeledger.rules.anomalies.volume.noise import Miss, spread_at, tails
from pipeledger.rules.anomalies.volume.weekdays import weekday_factors, weekday_ratios

# A day this many standard deviations out may be part of a monthly pattern.
_UNUSUAL = 2.5
_SMALLEST_SPREAD = 0.01


@dataclass(frozen=True)
class Forecast:
    expected: float
    #: The standard deviation of its error.
    spread: float
    #: How long its lower and upper tails are, with 1 for normal ones.
    tails: tuple[float, float]
    #: How many past errors those estimates use.
    evidence: int
    #: Empty loads have been rare, so one is not normal.
    is_seldom_empty: bool
    #: Any count between the expected one and this one is as likely.
    or_towards: float | None = None


def forecasts(samples: Mapping[int, int], day: date) -> list[Forecast]:
    """Return the likeliest forecast, and then any alternatives that the history allows.

    `samples` holds row counts by day, with -1 for the one before `day`.
    """
    days = sorted(samples)
    values = [samples[earlier] + PADDING for earlier in days]
    ratios = weekday_ratios(days, values)
    factors = weekday_factors(ratios)
    daily_factors = [factors[earlier % 7] for earlier in days]
    estimate = follow(days, values, daily_factors)
    # The first value had nothing to be forecast from.
    misses, factor = list(map(Miss, estimate.expected, estimate.errors, daily_factors))[1:], factors.get(0, 1.0)
    # The factors were fitted to these same days, which makes their errors look smaller than the next one.
    fitted = sum(other != 1 for other in factors.values()) / len(days)
    overfit_correction = sqrt((1 + min(fitted, 0.5)) / (1 - min(fitted, 0.5)))
    empty = sum(not samples[earlier] for earlier in days if factors[earlier % 7] > NEARLY_EMPTY)
    is_seldom_empty = empty <= max(1, len(days) // 20)

    def at(padded: float, widening: float = 1.0) -> Forecast:
        expected = max(0.0, padded - PADDING)
        spread = spread_at(misses, expected, factor) * overfit_correction * widening
        return Forecast(expected, spread, tails(misses, spread), len(misses), is_seldom_empty)

    usual = estimate.level * factor
    found = [at(usual)]
    if len(ratios.get(0, ())) == 1:
        # One quiet Saturday may be a pattern or chance.
        found.append(at(estimate.level * ratios[0][0], sqrt(2)))
    found += [replace(found[0], or_towards=level * factor) for level in estimate.earlier_levels]

    dates = [date.fromordinal(day.toordinal() + earlier) for earlier in days]

    def days_alike(spreads: Mapping[float, float]) -> tuple[list[date], bool]:
        scores = [
            error / (_UNUSUAL * max(spreads[own], _SMALLEST_SPREAD))
            for error, own in zip(estimate.errors, daily_factors, strict=True)
        ]
        return monthly_days(day, {when: (by > 1) - (by < -1) for when, by in zip(dates, scores, strict=True)})

    alike, is_sure = days_alike(dict.fromkeys(daily_factors, found[0].spread))
    if alike:
        # Check again with each weekday's own spread: a quiet day may look unusual only by a busy day's.
        alike, is_sure = days_alike({own: spread_at(misses, estimate.level * own, own) for own in set(daily_factors)})
    if alike:
        ratio = median(values[i] / (estimate.expected[i] + PADDING) for i in map(dates.index, alike))
        monthly = at(usual * ratio, sqrt(1 + 1 / len(alike)))
        return [monthly] if is_sure else [*found, monthly]
    return found
