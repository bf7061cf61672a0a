from datetime import timedelta

import pytest

from pipeledger.rules.anomalies.detection import judge_loads
from pipeledger.rules.anomalies.expected import ExpectedLoad
from pipeledger.rules.anomalies.loads import Write
from tests.support.clock import at

MONDAY = at("2026-06-01 02:00")
USUAL = [12_000, 12_300, 11_950, 12_100, 11_800, 12_200, 12_050]


def is_last_flagged(counts, expected_index, every=timedelta(days=1), expected_rows=None, **last):
    loads = [Write(MONDAY + n * every, rows, None, metric_id=str(n)) for n, rows in enumerate(counts)]
    one = loads[expected_index]
    rows = one.rows if expected_rows is None else expected_rows
    expected = [ExpectedLoad(one.load_id, one.series_id, None, one.observed_at, rows, one.observed_at)]
    loads[-1] = loads[-1]._replace(**last)
    [judgement] = judge_loads(loads, {}, "medium", lambda load: load is loads[-1], expected=lambda: expected)
    return judgement.is_volume_anomaly


@pytest.mark.parametrize(
    ("days", "rows", "is_flagged"),
    [(1, 43_000, False), (35, 38_000, False), (36, 40_000, True), (5, 22_000, True), (5, 70_000, True), (5, 0, True)],
)
def test_level_is_normal_for_35_days_and_others_are_not(days, rows, is_flagged):
    assert is_last_flagged([*USUAL * 2, 40_000, *(USUAL * 6)[: days - 1], rows], 14) is is_flagged


@pytest.mark.parametrize(("day", "rows", "is_flagged"), [(28, 12_000, False), (33, 1_000, False), (28, 1_000, True)])
def test_return_to_the_earlier_level_is_normal_with_its_weekly_pattern(day, rows, is_flagged):
    week = [*USUAL[:5], 1_000, 1_050]
    assert is_last_flagged([*week * 4, *(4 * count for count in (week * 5)[:day]), rows], 28) is is_flagged


@pytest.mark.parametrize(("rows", "is_flagged"), [(1_000, False), (100, True)])
def test_hourly_series_may_return_to_the_earlier_level(rows, is_flagged):
    assert is_last_flagged([1_000] * 240 + [5_000] * 600 + [rows], 240, timedelta(hours=1)) is is_flagged


def test_small_expected_load_does_not_excuse_an_empty_one():
    assert is_last_flagged([*USUAL, 3, 12_000, 0], 7)
    assert not is_last_flagged([*USUAL, 0, 12_000, 0], 7)


def test_load_that_is_corrected_to_another_level_is_judged_again():
    assert not is_last_flagged([*USUAL, 40_100], 7, expected_rows=40_000, observed_at=MONDAY + timedelta(6.9))
    assert is_last_flagged([*USUAL, 5], 7, expected_rows=40_000)


def test_expected_loads_are_not_read_for_normal_ones():
    loads = [Write(MONDAY + timedelta(day), rows, None) for day, rows in enumerate(USUAL)]
    assert len(list(judge_loads(loads, {}, "medium", lambda _: True, expected=pytest.fail))) == 7
