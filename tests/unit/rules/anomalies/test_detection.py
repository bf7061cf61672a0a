import pytest

from pipeledger.rules.anomalies.detection import Judgement, judge_loads
from pipeledger.rules.anomalies.loads import Write
from pipeledger.rules.anomalies.volume.series import Band
from tests.unit.rules.times import DAY, monday

SCHEMAS = {"narrow": [("id", "int")], "wide": [("id", "int"), ("note", "text")], "empty": []}


def load(day, rows=1_000, schema_id=None, period=None, **fields):
    return Write(
        monday("06:00") + day * DAY,
        rows,
        schema_id,
        period_end=monday() + (day if period is None else period) * DAY,
        **fields,
    )


def judged(*loads, sensitivity="medium"):
    return list(judge_loads(loads, SCHEMAS, sensitivity, lambda _: True))


WEEK = [load(day) for day in range(7)]


def test_volume_is_judged_from_the_third_load():
    assert [one.is_volume_anomaly for one in judged(load(0), load(1, 5))] == [False, False]
    assert [one.is_volume_anomaly for one in judged(load(0), load(1), load(2, 5), load(3))] == [
        False,
        False,
        True,
        False,
    ]


def test_loads_that_are_not_wanted_still_make_the_baseline():
    [only] = judge_loads([*WEEK, load(7, 5)], SCHEMAS, "medium", lambda one: one.rows == 5)
    assert (only.is_volume_anomaly, only.band.expected) == (True, 1_000)


@pytest.mark.parametrize("last", [load(7, None), load(7, 5, node_name="other"), load(7, 5, run_type="backfill")])
def test_load_with_no_count_or_nothing_comparable_is_not_judged(last):
    assert judged(*WEEK, last)[-1].band is None


def test_backfills_are_not_compared_with_each_other():
    assert [one.band for one in judged(*(load(day, run_type="backfill") for day in range(4)))] == [None] * 4


def test_sensitivity_off_finds_nothing():
    last = judged(*WEEK, load(7, schema_id="wide"), load(8, 5, "narrow"), sensitivity="off")[-1]
    assert (last.band, last.change) == (None, None)


def test_rerun_replaces_its_periods_count_in_the_baseline():
    reruns = [load(2, 50_000, period=0), load(2, 50_000, period=1)]
    assert judged(load(0), load(1), *reruns, load(2, 50_000))[-1].band.expected == 50_000


def test_late_load_is_judged_only_by_the_periods_before_it():
    last = judged(*WEEK[:3], *(load(day, 50_000) for day in range(4, 12)), load(12, period=3))[-1]
    assert (last.band.expected, last.is_of_older_period) == (1_000, True)


def test_rerun_of_the_latest_period_is_not_of_an_older_one():
    assert not any(one.is_of_older_period for one in judged(*WEEK, load(7, period=6)))


def test_schema_is_compared_with_the_same_writers_last_known_one():
    between = [load(1), load(2, schema_id="empty"), load(3, schema_id="narrow", node_name="other")]
    *earlier, changed, same = judged(
        load(0, schema_id="wide"), *between, load(4, schema_id="narrow"), load(5, schema_id="narrow")
    )
    assert changed.change.dropped == ("note",)
    assert [one.change for one in (*earlier, same)] == [None] * 5


def test_volume_anomaly_is_described_with_its_range():
    judgement = Judgement(load(0, 1), Band(12_000, 9_000, 15_000), None, is_of_older_period=False)
    assert judgement.describe_volume() == "1 row, where 9,000 to 15,000 were expected."


def test_two_loads_of_one_period_are_one_observation():
    assert judged(load(0), load(1, period=0), load(1, 5))[-1].band is None
