"""The spread of forecast errors."""

from collections.abc import Sequence
from math import log, sqrt
from statistics import fmean, median
from typing import NamedTuple

#: Turns the median of absolute errors into a standard deviation.
MEDIAN_TO_SPREAD = 1.4826
# A new series is taken to vary by this much, until a few errors of its own outweigh the guess.
_FIRST_GUESS = 0.14
_TRIMMED_AT = 3.5
# How many errors on similar days it takes to count as much as those on all days.
_POOLED_WEIGHT = 12
_FEWEST_SIMILAR = 3
# Few errors understate a variance, and the more so since their weekday's factor was fitted to them.
_SMALL_SAMPLE_INFLATION = 11
# The mean of the top fifth of a normal distribution, in standard deviations.
_TOP_FIFTH = 1.4
_TINY = 1e-6


class Miss(NamedTuple):
    """The error of one past forecast."""

    expected: float
    error: float
    weekday_factor: float


def error_of(rows: float, expected: float) -> float:
    """Return the approximate relative error. Square roots make the noise of small counts symmetric."""
    return 2 * (sqrt((rows + 1) / (expected + 1)) - 1)


def rows_at(error: float, expected: float) -> float:
    """Return the count that has this error: the inverse of `error_of`."""
    return max(0.0, (expected + 1) * max(0.0, 1 + error / 2) ** 2 - 1)


def counting_variance(expected: float) -> float:
    """Return the variance that Poisson noise alone gives the error of a count."""
    return expected / (expected + 1) ** 2


def spread_at(misses: Sequence[Miss], expected: float, weekday_factor: float) -> float:
    """Return the standard deviation of the next error. Outliers are left out, so they widen nothing."""
    chance = counting_variance(expected)
    guess = _FIRST_GUESS**2 + chance
    # A day that is always empty is no evidence of how the others vary.
    informative = [miss for miss in misses if miss.expected >= 1] or misses
    if not informative:
        return sqrt(guess)
    variance, evidence = _variance(informative, chance)
    similar = [miss for miss in informative if 0.7 < miss.weekday_factor / weekday_factor < 1.4]
    if _FEWEST_SIMILAR <= len(similar) < len(informative):
        # Quiet days may be far noisier than busy ones. The clearer the difference, the less the others count.
        own, own_evidence = _variance(similar, chance)
        difference = log((own + _TINY) / (variance + _TINY)) ** 2 * own_evidence / 2
        weight = _POOLED_WEIGHT / (1 + (difference / 4) ** 2)
        own *= 1 + _SMALL_SAMPLE_INFLATION / (own_evidence + weight)
        variance = (weight * variance + own_evidence * own) / (weight + own_evidence)
    weight_of_guess = 1 / (1 + (evidence / 4) ** 2)
    return sqrt(weight_of_guess * guess + (1 - weight_of_guess) * variance)


def tails(misses: Sequence[Miss], spread: float) -> tuple[float, float]:
    """Return how long the errors' lower and upper tails are, with 1 for those of a normal distribution."""
    errors = sorted([error for _, error, _ in misses if 0 < abs(error) <= _TRIMMED_AT * spread])
    if not (fifth := len(errors) // 5):
        return 1.0, 1.0
    normal = _TOP_FIFTH * sqrt(fmean([error**2 for error in errors]))
    trust = len(errors) / (len(errors) + _POOLED_WEIGHT)
    lower, upper = -fmean(errors[:fifth]) / normal, fmean(errors[-fifth:]) / normal
    return max(0.75, 1 + trust * (lower - 1)), max(0.75, 1 + trust * (upper - 1))


def _variance(misses: Sequence[Miss], chance: float) -> tuple[float, int]:
    """Return the variance at a volume with this counting variance, and how many errors it uses."""
    rough = (MEDIAN_TO_SPREAD * median([abs(miss.error) for miss in misses])) ** 2
    rough += (_FIRST_GUESS**2 + chance) / len(misses)
    usual = [
        miss
        for miss in misses
        if (square := (miss.error / _TRIMMED_AT) ** 2) <= rough or square <= counting_variance(miss.expected)
    ]
    variance = fmean([miss.error**2 for miss in usual])
    by_chance = fmean([counting_variance(miss.expected) for miss in usual])
    # Noise has a part in proportion to the volume, and a part by chance that matters when it is small.
    share_of_chance = min(1.0, variance / by_chance) if by_chance else 1.0
    return max(0.0, variance - by_chance) + share_of_chance * chance, len(usual)
