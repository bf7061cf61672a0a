"""Judges each load of a series against the loads before it, and nothing else."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from math import ceil, floor, log, sqrt
from statistics import median

from pipeledger.model.times import EARLIEST
from pipeledger.rules.anomalies.volume.forecast import Forecast, forecasts
from pipeledger.rules.anomalies.volume.level import LOADS_TO_ACCEPT, PADDING
from pipeledger.rules.anomalies.volume.noise import rows_at

#: No load older than this is looked at. It holds three month ends.
MEMORY = timedelta(days=101)

_DAY = timedelta(days=1)
# The rest of the memory is for the loads of the last two days, which are forecast in their turn.
_SAMPLED_DAYS = 98
_LARGEST_COUNT = 2**63 - 1
_FEWEST_SAMPLES = 2
_RECENT = 24
#: How many of the loads just before it a judgement may use.
LOOKBACK = _RECENT + LOADS_TO_ACCEPT
_FEW = 5
# As errors: 1.9 times the expected count, and a third of it.
_LARGE_RISE, _LARGE_FALL = 0.75, 0.85
_NOISY_SHARE = 0.82
# Chance alone empties a load that should have this many rows once in a thousand times.
_NEVER_EMPTY = 7
_HALF_HOUR = timedelta(minutes=30)


@dataclass(frozen=True)
class Sensitivity:
    #: How many standard deviations from the forecast a daily load may be.
    deviations: float
    #: However steady the series, a change below this fraction is not worth an alert.
    smallest_change: float


_MEDIUM = Sensitivity(3.5, 0.15)
SENSITIVITIES = {"low": Sensitivity(5.0, 0.5), "medium": _MEDIUM, "high": Sensitivity(2.8, 0.05)}


@dataclass(frozen=True)
class Band:
    expected: int
    low: int
    high: int

    def __contains__(self, rows: int) -> bool:
        return self.low <= rows <= self.high


def memory_before(moment: datetime) -> datetime:
    """Return the time of the oldest load that one at this moment is judged by."""
    return max(moment, EARLIEST + MEMORY) - MEMORY


def days_to_sample(length: timedelta) -> int:
    """Return how many earlier days a series of this length can have a sample of."""
    return min(_SAMPLED_DAYS, length.days)


def daily_samples(times: Sequence[datetime], counts: Sequence[int], now: datetime, reach: timedelta) -> dict[int, int]:
    """Return each earlier day's count nearest to this time of day, if within reach. Yesterday is -1."""
    end = bisect_left(times, now)
    samples: dict[int, int] = {}
    wanted = now
    for days_back in range(1, days_to_sample(now - times[0] + reach) + 1 if end else 0):
        wanted -= _DAY
        after = bisect_left(times, wanted, hi=end)
        early = wanted - times[after - 1] if after else _DAY
        late = times[after] - wanted if after < end else _DAY
        if early <= reach and early <= late:
            samples[-days_back] = counts[after - 1]
        elif late < reach:
            samples[-days_back] = counts[after]
    return samples


#: Returns `daily_samples` of a whole series, given a load's time, the usual interval before it, and the reach.
Sampler = Callable[[datetime, timedelta, timedelta], dict[int, int]]


class Series:
    """Comparable loads, in the order of their times. With a sampler, the last LOOKBACK of them are enough."""

    def __init__(
        self, times: Sequence[datetime], counts: Sequence[int], sensitivity: Sensitivity, sampler: Sampler | None = None
    ) -> None:
        self._times, self._counts, self._sensitivity, self._sampler = times, counts, sensitivity, sampler
        self._forecasts = cache(self._forecast)

    def band(self, index: int) -> Band | None:
        """Return the range expected of a load, or None with fewer than two loads before it."""
        rows = self._counts[index]
        bands = self._bands(index)
        if not bands:
            bands = self._first_bands(index)
        elif not any(rows in band for band in bands):
            bands += self._bands_at_new_level(index)
        return next((band for band in bands if rows in band), bands[0] if bands else None)

    def _bands(self, index: int, scale: float = 1.0) -> list[Band]:
        per_day = max(1.0, _DAY / self._interval(index))
        return [_band(one, scale, per_day, self._sensitivity) for one in self._forecasts(index)]

    def _forecast(self, index: int) -> list[Forecast]:
        samples = self._same_time_each_day(index)
        return forecasts(samples, self._times[index].date()) if len(samples) >= _FEWEST_SAMPLES else []

    def _first_bands(self, index: int) -> list[Band]:
        """Return the ranges to use until this time of day has two samples: at the latest level, and an earlier one."""
        recent = [self._counts[earlier] for earlier in self._recent(index)]
        if len(recent) < _FEWEST_SAMPLES:
            return []
        # Going back to the level before a change is no anomaly.
        return [self._first_band(index, recent[-_FEW:]), self._first_band(index, recent[:LOADS_TO_ACCEPT])]

    def _first_band(self, index: int, counts: Sequence[int]) -> Band:
        """Return a range around these counts that is wide enough for any daily pattern."""
        seen = [*counts, *self._same_time_each_day(index).values()]
        usual = median(seen)
        is_same_hour = self._interval(index) < _HALF_HOUR
        swing = (2.5 if is_same_hour else 6) * self._sensitivity.deviations / _MEDIUM.deviations
        # With one sample from yesterday, that is the better guess of the size of the daily pattern.
        ends = [usual, *seen[len(counts) :]] if len(seen) > 2 else seen
        chance = self._sensitivity.deviations * sqrt(usual + 1)
        low, high = min(min(ends) / swing, usual - chance), max(max(ends) * swing, usual + 3 * chance)
        return _rounded_band(usual, max(int(min(seen) >= _NEVER_EMPTY), low), high)

    def _same_time_each_day(self, index: int) -> dict[int, int]:
        """Return each earlier day's count at about this load's time of day, which accounts for hourly patterns."""
        now, interval = self._times[index], self._interval(index)
        reach = min(_DAY / 2, max(interval / 2, _HALF_HOUR))
        if reach > _DAY / 8:
            reach = _DAY / 2
        if self._sampler:
            return self._sampler(now, interval, reach)
        return daily_samples(self._times, self._counts, now, reach)

    def _recent(self, index: int) -> range:
        return range(max(index - _RECENT, bisect_left(self._times, self._times[index] - _SAMPLED_DAYS * _DAY)), index)

    def _interval(self, index: int) -> timedelta:
        gaps = sorted(self._times[earlier + 1] - self._times[earlier] for earlier in self._recent(index))
        return max(gaps[len(gaps) // 2], timedelta(minutes=1)) if gaps else _DAY

    def _bands_at_new_level(self, index: int) -> list[Band]:
        """Return the band at the level of the last three loads, so that a frequent series accepts a change sooner."""
        last = self._recent(index)[-LOADS_TO_ACCEPT:]
        if len(last) < LOADS_TO_ACCEPT or self._times[index] - self._times[last[0]] > 2 * _DAY:
            return []
        if not all(self._counts[earlier] and self._forecasts(earlier) for earlier in (*last, index)):
            return []
        ratios = [(self._counts[i] + PADDING) / (self._forecasts(i)[0].expected + PADDING) for i in last]
        scale = median(ratios)
        agree = all(self._counts[earlier] in self._bands(earlier, scale)[0] for earlier in last)
        return self._bands(index, scale)[:1] if agree else []


def _band(forecast: Forecast, scale: float, loads_per_day: float, sensitivity: Sensitivity) -> Band:
    expected = forecast.expected * scale
    least, most = sorted((expected, expected if forecast.or_towards is None else forecast.or_towards * scale))
    # More loads mean more chances of a false alert, so the band widens to keep the daily rate the same.
    deviations = sqrt(sensitivity.deviations**2 + 2 * log(loads_per_day))
    # Student's correction, for a spread estimated from few errors.
    deviations *= 1 + (deviations**2 + 1) / (4 * (forecast.evidence + 10))
    reach = deviations * forecast.spread
    # Where noise would hide even a tripling or a collapse, a few more false flags are the smaller harm.
    down = min(reach, max(_LARGE_FALL, _NOISY_SHARE * forecast.tails[0] * reach))
    up = min(reach, max(_LARGE_RISE, _NOISY_SHARE * forecast.tails[1] * reach))
    # Each of many loads is a small part of its day, so it takes more to matter, but half is always enough.
    kept = 1 - min(0.5, sensitivity.smallest_change * loads_per_day**0.25)
    chance = 2 * sqrt(expected + 1)
    low = max(0.0, min(rows_at(-down, least), least * kept, least - chance))
    high = max(rows_at(up, most), most / kept, most + chance)
    # However noisy the series, an empty load is an anomaly unless empty loads are common.
    if forecast.is_seldom_empty and least >= _NEVER_EMPTY:
        low = max(low, 1)
    return _rounded_band(expected, low, high)


def _rounded_band(expected: float, low: float, high: float) -> Band:
    return Band(*(min(rows, _LARGEST_COUNT) for rows in (round(expected), ceil(low), floor(high))))
