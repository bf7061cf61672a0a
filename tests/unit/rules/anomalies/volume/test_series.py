import csv
import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.bench_anomalies import score
from benchmarks.volume_series import KINDS
from pipeledger.rules.anomalies.volume.series import MEMORY, SENSITIVITIES, Series, memory_before

MONDAY = datetime(2026, 1, 5, 2, 15, tzinfo=UTC)
DAY, HOUR = timedelta(days=1), timedelta(hours=1)
SERIES = Path(__file__).parents[6] / "shared" / "data" / "series"


def series_of(counts, step=DAY, start=MONDAY, sensitivity="medium"):
    return Series([start + index * step for index in range(len(counts))], counts, SENSITIVITIES[sensitivity])


def flagged(counts, **options):
    series = series_of(counts, **options)
    return [index for index, rows in enumerate(counts) if (band := series.band(index)) and rows not in band]


def noisy(means, noise=0.03, seed=1):
    random = Random(seed)
    return [round(mean * random.lognormvariate(0, noise)) for mean in means]


def test_only_the_collapse_among_five_loads_is_flagged():
    assert flagged([12_000, 12_300, 11_950, 400, 12_500]) == [3]


@pytest.mark.parametrize("step", [timedelta(seconds=1), DAY, 7 * DAY, 30 * DAY])
@pytest.mark.parametrize(("third", "expected"), [(0, [2]), (900, [2]), (36_000, [2]), (13_500, [])])
def test_third_load_is_the_first_to_be_judged(step, third, expected):
    assert flagged([12_000, 12_300, third], step=step) == expected
    assert flagged([12_000, third], step=step) == []


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("length", [4, 10, 60])
def test_empty_load_after_a_noisy_history_is_flagged(seed, length):
    history = noisy([5_000] * length, noise=1.0, seed=seed)
    assert 0 not in series_of([*history, 0]).band(length)


@pytest.mark.parametrize("length", [6, 20, 60])
@pytest.mark.parametrize("outlier", [0, 300, 40_000, 10**9])
def test_outlier_does_not_widen_its_baseline(length, outlier):
    history = noisy([10_000] * length)
    before = series_of([*history, 10_000]).band(length)
    after = series_of([*history, outlier, outlier]).band(length + 1)
    assert outlier not in after
    assert after.high - after.low <= 1.02 * (before.high - before.low)


@pytest.mark.parametrize("level", [2_000, 50_000])
def test_lasting_new_level_is_accepted_after_three_loads(level):
    assert flagged(noisy([10_000] * 40 + [level] * 60)) == [40, 41, 42]


def test_new_level_keeps_the_pattern_of_the_week():
    week = [10_000] * 5 + [2_000] * 2
    assert flagged(noisy(week * 6 + [4 * rows for rows in week] * 6)) == [5, 6, 42, 43, 44]


def test_old_level_is_an_anomaly_once_the_new_one_has_lasted():
    assert flagged(noisy([10_000] * 40 + [50_000] * 30 + [10_000]))[-1] == 70


@pytest.mark.parametrize("interruption", [[3_000] * 6, [6_000] * 4 + [2_000] * 4 + [6_000] * 2])
def test_recovery_is_no_anomaly(interruption):
    assert max(flagged(noisy([10_000] * 40 + interruption + [10_000] * 10))) < 40 + len(interruption)


@pytest.mark.parametrize("interruption", [3, 1_000_000])
def test_recovery_on_the_first_day_is_no_anomaly(interruption):
    assert flagged([10_000] * 4 + [interruption] * 4 + [10_000] * 4, step=HOUR) == [4, 5, 6]


def test_dead_feed_is_flagged_for_two_weeks():
    assert flagged(noisy([10_000] * 40 + [0] * 20)) == list(range(40, 54))


def test_empty_sunday_is_flagged_once_and_an_empty_monday_always():
    counts = noisy(([8_000] * 6 + [0]) * 8)
    counts[49] = 0
    assert flagged(counts) == [6, 49]


def test_weekday_volume_on_a_quiet_day_is_flagged():
    counts = noisy(([9_000] * 5 + [1_000] * 2) * 8)
    counts[-1] = 9_000
    assert [index for index in flagged(counts) if index > 6] == [55]


def test_series_that_starts_on_a_weekend_settles_in_two_weeks():
    counts = noisy(([1_000] * 2 + [9_000] * 5) * 10)
    assert max(flagged(counts, start=MONDAY - 2 * DAY)) < 14


def is_last_working_day(day):
    later = [day + ahead * DAY for ahead in range(1, 4)]
    return day.weekday() < 5 and next(one for one in later if one.weekday() < 5).month != day.month


@pytest.mark.parametrize("is_peak", [lambda day: (day + DAY).day == 1, lambda day: day.day == 1, is_last_working_day])
def test_monthly_peak_is_flagged_only_the_first_time(is_peak):
    days = [MONDAY + index * DAY for index in range(300)]
    peaks = [index for index, day in enumerate(days) if is_peak(day)]
    assert flagged(noisy([40_000 if is_peak(day) else 10_000 for day in days])) == peaks[:1]


def test_month_end_without_its_peak_is_flagged():
    days = [MONDAY + index * DAY for index in range(177)]
    assert f"{days[-1]:%m-%d}" == "06-30"
    counts = noisy([40_000 if (day + DAY).day == 1 else 10_000 for day in days[:-1]] + [10_000])
    assert flagged(counts)[-1] == 176


def test_hourly_loads_are_judged_by_their_hour():
    counts = noisy(([300] * 6 + [1_000] * 18) * 10)
    counts[-2], counts[-22] = 300, 1_000
    assert flagged(counts, step=HOUR) == [218, 238]


def test_hourly_loads_accept_a_new_level_within_hours():
    assert flagged(noisy([1_000] * 240 + [4_000] * 120), step=HOUR) == [240, 241, 242]


def test_dead_hourly_feed_is_not_a_new_level_within_hours():
    assert flagged(noisy([1_000] * 96 + [0] * 10), step=HOUR) == list(range(96, 106))


def test_outlier_on_the_first_day_does_not_widen_the_range():
    assert flagged([1_000] * 5 + [10, 10], step=HOUR) == [5, 6]


@pytest.mark.parametrize("rows", [1_500, 12_000])
def test_noisy_series_has_a_wide_range(rows):
    # Both counts are within two and a half standard deviations.
    assert rows in series_of([*noisy([5_000] * 60, noise=0.5), rows]).band(60)


def test_memory_is_101_days_and_stops_at_the_earliest_time():
    earliest = datetime.min.replace(tzinfo=UTC)
    assert memory_before(MONDAY) == datetime(2025, 9, 26, 2, 15, tzinfo=UTC)
    assert memory_before(earliest + DAY) == earliest


def test_loads_around_midnight_keep_their_weekday():
    counts = noisy(([9_000] * 5 + [1_000] * 2) * 8)
    times = [MONDAY.replace(hour=0, minute=0) + i * DAY + (-1) ** i * HOUR / 6 for i in range(len(counts))]
    series = Series(times, counts, SENSITIVITIES["medium"])
    assert all(counts[index] in series.band(index) for index in range(7, len(counts)))


def test_steady_table_may_gain_a_few_rows():
    assert flagged([12] * 30 + [13, 14, 0]) == [32]


def test_sensitivity_sets_how_small_a_change_is_flagged():
    def found(last):
        counts = [*noisy([10_000] * 50, noise=0.01), last]
        return [name for name in ("low", "medium", "high") if flagged(counts, sensitivity=name)]

    assert found(9_000) == ["high"]
    assert found(7_000) == ["medium", "high"]
    assert found(3_000) == ["low", "medium", "high"]


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 1, 600, 3_600, 86_400, 86_400, 86_400, 900_000, 4_000_000]),
            st.one_of(st.integers(0, 20), st.integers(0, 2**63 - 1)),
        ),
        min_size=1,
        max_size=40,
    )
)
def test_band_is_sound_and_needs_only_the_recent_past(loads):
    times = [MONDAY + timedelta(seconds=sum(gap for gap, _ in loads[: i + 1])) for i in range(len(loads))]
    counts = [rows for _, rows in loads]
    whole = Series(times, counts, SENSITIVITIES["medium"])
    for index, at in enumerate(times):
        kept = slice(sum(earlier < at - MEMORY for earlier in times), index + 1)
        band = whole.band(index)
        assert band == Series(times[kept], counts[kept], SENSITIVITIES["medium"]).band(index - kept.start)
        assert band is None or 0 <= band.low <= band.expected <= band.high < 2**63


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "hourly"])
@pytest.mark.slow
def test_planted_faults_are_found_with_few_false_flags(kind):
    found = score(kind, range(5_000, 5_040), days=140)
    assert (found.collapses_found + found.triplings_found) / 2 >= 0.9
    assert found.false_flags < 0.005


def flagged_days(name, digits):
    if not SERIES.exists():
        pytest.skip("The labelled series of the Numenta Anomaly Benchmark are not beside the repository")
    totals = Counter()
    with (SERIES / name).open() as lines:
        for row in csv.DictReader(lines):
            totals[datetime.fromisoformat(row["timestamp"][:digits])] += float(row["value"])
    times = sorted(totals)
    counts = [round(totals[at]) for at in times]
    return {f"{times[index]:%Y-%m-%d}" for index in flagged(counts, step=times[1] - times[0], start=times[0])}


@pytest.mark.parametrize(("digits", "fewest_found", "most_outside"), [(10, 4, 2), (13, 5, 8)], ids=["day", "hour"])
@pytest.mark.slow
def test_labelled_windows_of_taxi_rides_are_found(digits, fewest_found, most_outside):
    days = flagged_days("nyc_taxi.csv", digits)
    windows = json.loads((SERIES / "labels.json").read_text())["nyc_taxi.csv"]["windows"]
    inside = [{day for day in days if start[:10] <= day <= end[:10]} for start, end in windows]
    assert sum(map(bool, inside)) >= fewest_found
    assert len(days.difference(*inside)) <= most_outside


@pytest.mark.parametrize("digits", [10, 13], ids=["day", "hour"])
@pytest.mark.slow
def test_series_with_no_anomaly_has_no_flag(digits):
    assert flagged_days("art_daily_small_noise.csv", digits) == set()
