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
_ODD = 2.5
_STEADIEST = 0.01


@dataclass(frozen=True)
class Forecast:
    expected: float
    #: The standard deviation of its error.
    spread: float
    #: How long its lower and upper tails are, with 1 for normal ones.
    tails: tuple[float, float]
    #: How many past errors that rests on.
    evidence: int
    #: Any empty load so far was an accident.
    is_seldom_empty: bool
    #: Anything on the way from the expected count to this one would be as likely.
    or_towards: float | None = None


def forecasts(samples: Mapping[int, int], day: date) -> list[Forecast]:
    """Return the likeliest forecast, and then any other that history leaves open.

    `samples` holds row counts by day, with -1 for the one before `day`.
    """
    days = sorted(samples)
    values = [samples[earlier] + PADDING for earlier in days]
    ratios = weekday_ratios(days, values)
    factors = weekday_factors(ratios)
    daily_factors = [factors[earlier % 7] for earlier in days]
    track = follow(days, values, daily_factors)
    # The first value had nothing to be forecast from.
    misses, factor = list(map(Miss, track.expected, track.errors, daily_factors))[1:], factors.get(0, 1.0)
    # The factors were fitted to these same days, which makes their errors look smaller than the next one.
    fitted = sum(other != 1 for other in factors.values()) / len(days)
    optimism = sqrt((1 + min(fitted, 0.5)) / (1 - min(fitted, 0.5)))
    empty = sum(not samples[earlier] for earlier in days if factors[earlier % 7] > NEARLY_EMPTY)
    is_seldom_empty = empty <= max(1, len(days) // 20)

    def at(padded: float, widening: float = 1.0) -> Forecast:
        expected = max(0.0, padded - PADDING)
        spread = spread_at(misses, expected, factor) * optimism * widening
        return Forecast(expected, spread, tails(misses, spread), len(misses), is_seldom_empty)

    usual = track.level * factor
    found = [at(usual)]
    if len(ratios.get(0, ())) == 1:
        # One quiet Saturday may be a habit or an accident.
        found.append(at(track.level * ratios[0][0], sqrt(2)))
    found += [replace(found[0], or_towards=level * factor) for level in track.earlier_levels]

    dates = [date.fromordinal(day.toordinal() + earlier) for earlier in days]

    def days_alike(spreads: Mapping[float, float]) -> tuple[list[date], bool]:
        odd = [
            error / (_ODD * max(spreads[own], _STEADIEST))
            for error, own in zip(track.errors, daily_factors, strict=True)
        ]
        return monthly_days(day, {when: (by > 1) - (by < -1) for when, by in zip(dates, odd, strict=True)})

    alike, is_sure = days_alike(dict.fromkeys(daily_factors, found[0].spread))
    if alike:
        # Worth the cost of a closer look: a quiet day may be odd only by the measure of a busy one.
        alike, is_sure = days_alike({own: spread_at(misses, track.level * own, own) for own in set(daily_factors)})
    if alike:
        ratio = median(values[i] / (track.expected[i] + PADDING) for i in map(dates.index, alike))
        monthly = at(usual * ratio, sqrt(1 + 1 / len(alike)))
        return [monthly] if is_sure else [*found, monthly]
    return found
