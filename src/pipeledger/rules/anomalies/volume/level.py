"""Estimates a series' level through noise, growth and lasting changes, ignoring outliers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import exp, log, sqrt
from statistics import median

from pipeledger.rules.anomalies.volume.noise import MEDIAN_TO_SPREAD, counting_variance, error_of

#: This many outliers in a row that agree are the new level.
LOADS_TO_ACCEPT = 3
#: A feed that has died must not look normal so soon.
EMPTY_LOADS_TO_ACCEPT = 14
#: Added to every count, so that an empty load has a ratio to the others.
PADDING = 0.5
#: A weekday with no more than this share of the usual volume says little about the level.
NEARLY_EMPTY = 0.05

# Exponential smoothing rates: for a steady series, a drifting one, and a running total.
_SMOOTHING_RATES = (0.05, 0.3, 0.9)
_OUTLIER = 3.5
_SMALLEST_STEP = 0.15
_GROWTH_LAG = 14
_LOADS_TO_FORGET = 14


@dataclass(frozen=True)
class LevelEstimate:
    #: The expected count on day 0, before its weekday factor.
    level: float
    #: The level before each recent change. Going back to one, or part of the way, is no anomaly.
    earlier_levels: tuple[float, ...]
    #: What was forecast for each value, and the error of that.
    expected: Sequence[float]
    errors: Sequence[float]
    loss: float


def follow(days: Sequence[int], values: Sequence[float], factors: Sequence[float]) -> LevelEstimate:
    """Estimate the level on day 0, the day to forecast. `days` are negative, and `values` are padded counts."""
    deseasonalised = [value / factor for value, factor in zip(values, factors, strict=True)]
    informative = [index for index, factor in enumerate(factors) if factor > NEARLY_EMPTY] or list(range(len(days)))
    growth = _growth([days[index] for index in informative], [deseasonalised[index] for index in informative])
    trend = [exp(growth * day) for day in days]
    detrended = [deseasonalised[index] / trend[index] for index in informative]
    steps = [abs(error_of(after, before)) for before, after in pairwise(detrended)]
    jitter = min(MEDIAN_TO_SPREAD * median(steps) / sqrt(2), 1.0) if len(steps) > 3 else 0.15
    scales = [factor * grown for factor, grown in zip(factors, trend, strict=True)]
    start = median(detrended[:5])
    estimates = [_smooth(values, scales, factors, start, jitter, rate) for rate in _SMOOTHING_RATES]
    # A higher smoothing rate is penalised, since it may only be fitting noise.
    _, best = min(enumerate(estimates), key=lambda ranked: ranked[1].loss * (1 + ranked[0] * 2 / len(days)))
    # A high rate also follows a dip that is too small to be an outlier, so the recent median stays acceptable.
    return replace(best, earlier_levels=(*best.earlier_levels, median(detrended[-2 * _LOADS_TO_FORGET :])))


def _growth(days: Sequence[int], values: Sequence[float]) -> float:
    """Return the daily rate of growth, or 0 unless the series clearly has one."""
    lag = max(1, min(_GROWTH_LAG, len(days) // 4))
    rates = [log(values[i] / values[i - lag]) / (days[i] - days[i - lag]) for i in range(lag, len(days))]
    if len(rates) < 4:
        return 0.0
    rate = median(rates)
    spread = MEDIAN_TO_SPREAD * median(abs(other - rate) for other in rates)
    return rate if abs(rate) * sqrt(len(rates)) > 2 * spread else 0.0


def _smooth(
    values: Sequence[float], scales: Sequence[float], factors: Sequence[float], level: float, jitter: float, rate: float
) -> LevelEstimate:
    forecasts, errors, loss, weight = [], [], 0.0, 1.0
    least_limit = max(_SMALLEST_STEP, _OUTLIER * jitter)
    old_levels: list[tuple[int, float]] = []
    streak: list[float] = []
    for index, (value, scale, factor) in enumerate(zip(values, scales, factors, strict=True)):
        # This loop is most of the rule's cost, so its usual path avoids min() and max().
        expected = level * scale - PADDING if level * scale > PADDING else 0.0
        rows, seen = value - PADDING, value / scale
        error = error_of(rows, expected)
        forecasts.append(expected)
        errors.append(error)
        limit = least_limit
        if (size := abs(error)) > limit:
            limit = max(limit, _OUTLIER * sqrt(counting_variance(expected)))
        loss += size if size < limit else limit
        if factor <= NEARLY_EMPTY:
            continue
        if size <= limit:
            share = factor if factor < 1 else 1.0
            weight += share
            level += (rate if rate * weight > 1 else 1 / weight) * share * (seen - level)
            streak = []
            continue
        if streak and (seen > level) != (streak[-1] > level):
            streak = []
        streak.append(seen)
        back = [old for old in _recent_levels(old_levels, index) if abs(error_of(value, old * scale)) <= limit]
        if back:
            # The level that ends was an interruption, so it is not one to go back to.
            level, streak = back[0], []
            old_levels = old_levels[: [old for _, old in old_levels].index(level)]
        elif (new_level := _agreed_level(streak, scale, limit, is_empty=not rows)) is not None:
            old_levels.append((index, level))
            level, weight, streak = new_level, float(LOADS_TO_ACCEPT), []
    return LevelEstimate(level, _recent_levels(old_levels, len(values)), forecasts, errors, loss)


def _recent_levels(old_levels: Sequence[tuple[int, float]], index: int) -> tuple[float, ...]:
    return tuple(level for ended_at, level in old_levels if index - ended_at <= _LOADS_TO_FORGET)


def _agreed_level(streak: Sequence[float], scale: float, limit: float, *, is_empty: bool) -> float | None:
    if len(streak) < (EMPTY_LOADS_TO_ACCEPT if is_empty else LOADS_TO_ACCEPT):
        return None
    last = streak[-LOADS_TO_ACCEPT:]
    centre = median(last)
    width = max(limit, _OUTLIER * sqrt(counting_variance(centre * scale)))
    agree = all(abs(error_of(seen * scale, centre * scale)) <= width for seen in last)
    # A series that is still moving is followed all the same, a little later.
    return centre if agree or len(streak) >= 2 * LOADS_TO_ACCEPT else None
