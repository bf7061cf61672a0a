from datetime import timedelta

import pytest

from pipeledger.model.declarations import Declaration
from pipeledger.model.tags import declaration_from_tags
from pipeledger.rules.anomalies.bounds import Bounds
from pipeledger.rules.anomalies.detection import judge_loads
from pipeledger.rules.anomalies.loads import Write
from pipeledger.rules.anomalies.volume.series import Band
from tests.support.clock import at


def judged(counts, bounds, sensitivity="medium"):
    loads = [Write(at("2026-08-01") + timedelta(day), rows, None) for day, rows in enumerate(counts)]
    return list(judge_loads(loads, {}, sensitivity, lambda _: True, bounds=bounds))


def test_broken_bound_never_becomes_normal_and_the_repair_is():
    verdicts = [one.is_volume_anomaly for one in judged([5_000] * 7 + [10] * 40 + [5_000], Bounds(100))]
    assert verdicts == [False] * 7 + [True] * 40 + [False]


@pytest.mark.parametrize(("sensitivity", "is_anomaly"), [("medium", True), ("off", False)])
def test_learned_range_applies_inside_the_bounds_unless_it_is_off(sensitivity, is_anomaly):
    assert judged([5_000] * 7 + [200], Bounds(100), sensitivity)[-1].is_volume_anomaly is is_anomaly


def test_text_names_the_bound():
    assert judged([1], Bounds(max_rows=0))[0].describe_volume() == "1 row, above its max_rows of 0."
    assert judged([7], Bounds(5))[0].describe_volume() == "7 rows, where at least 5 were expected."


@pytest.mark.parametrize(
    ("bounds", "shown"),
    [(Bounds(), (80, 120)), (Bounds(90), (90, 120)), (Bounds(None, 110), (80, 110)), (Bounds(500), (500, None))],
)
def test_range_that_is_shown(bounds, shown):
    assert bounds.narrow(Band(100, 80, 120)) == shown


def test_zero_overrides_a_weaker_bound_and_a_contradicting_one_gives_way():
    weaker = Declaration(min_rows=5, max_rows=50)
    assert Declaration(min_rows=0).over(weaker) == Declaration(min_rows=0, max_rows=50)
    assert Declaration().over(Declaration(max_rows=0)).max_rows == 0
    assert Declaration(min_rows=100).over(weaker) == Declaration(min_rows=100)


@pytest.mark.parametrize(
    ("low", "high", "bounds", "problems"),
    [
        ("0", "1_000", (0, 1_000), 0),
        ("-1", "1.5", (None, None), 2),
        ("9", "8", (None, None), 1),
        ("1", "9" * 19, (1, None), 1),
    ],
)
def test_tags(low, high, bounds, problems):
    declaration, found = declaration_from_tags([("min_rows", low), ("max_rows", high)])
    assert ((declaration.min_rows, declaration.max_rows), len(found)) == (bounds, problems)
