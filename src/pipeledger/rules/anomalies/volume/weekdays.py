"""Day-of-week seasonality of a series' volume."""

from collections import defaultdict
from collections.abc import Sequence
from math import log, pi
from statistics import fmean, median

from pipeledger.rules.anomalies.volume.noise import MEDIAN_TO_SPREAD

_HALF_WINDOW = 7
# A weekday has a factor of its own once it is this many standard errors from the others.
_SIGNIFICANT = 2.0


def weekday_ratios(days: Sequence[int], values: Sequence[float]) -> dict[int, list[float]]:
    """Return each value over the median of those around it, by day of the week. Values are positive."""
    ratios = _ratios(days, values, values)
    # Quiet days drag the median down, and most near a step or an end. So take them out and look again.
    rough = {weekday: median(seen) if len(seen) > 2 else 1.0 for weekday, seen in ratios.items()}
    return _ratios(days, values, [value / rough[day % 7] for day, value in zip(days, values, strict=True)])


def weekday_factors(ratios: dict[int, list[float]]) -> dict[int, float]:
    """Return each weekday's multiplier: 1 if it is like the rest, or has not yet differed twice."""
    centres = {weekday: _centre(seen) for weekday, seen in ratios.items()}
    errors = [abs(log(ratio / centres[weekday])) for weekday, seen in ratios.items() for ratio in seen if len(seen) > 1]
    # An odd number of ratios includes their own median, which says nothing about noise.
    noise = MEDIAN_TO_SPREAD * median([error for error in errors if error] or [0.0])
    means = {
        weekday: fmean([r for r in seen if abs(log(r / centres[weekday])) <= 3 * noise] or [centres[weekday]])
        for weekday, seen in ratios.items()
    }
    typical = median(means.values())
    factors = {}
    for weekday, mean in means.items():
        effect = log(mean / typical)
        threshold = _SIGNIFICANT**2 * noise**2 * pi / 2 / len(ratios[weekday])
        weight = max(0.0, 1 - (threshold / effect**2) ** 2) if effect else 0.0
        factors[weekday] = (mean / typical) ** weight
    return factors


def _centre(seen: Sequence[float]) -> float:
    """Return the median ratio, with a tie going towards 1."""
    if len(seen) == 1:
        return 1.0
    return median(seen if len(seen) % 2 else [*seen, 1.0])


def _ratios(days: Sequence[int], values: Sequence[float], levels: Sequence[float]) -> dict[int, list[float]]:
    ratios = defaultdict(list)
    last = len(values) - 1
    for index, (day, value) in enumerate(zip(days, values, strict=True)):
        # The window stays centred as far as it can, so that growth does not pass for a weekday's effect.
        half = max(3, min(_HALF_WINDOW, index, last - index))
        start = max(0, min(index - half, last - 2 * half))
        around = sorted(levels[start : start + 2 * half + 1])
        ratios[day % 7].append(value / around[len(around) // 2])
    return ratios
