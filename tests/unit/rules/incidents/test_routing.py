from dataclasses import replace

import pytest

from pipeledger.rules.incidents.routing import AlertLabels, Route, severity

BREACH = AlertLabels("sla_breach", "pipeline", "orders[eu]", "Ana@example.com, finance@example.com", "High")


def matches(labels=BREACH, **match):
    return Route(("https://hooks.example.com",), **match).matches(labels)


def test_route_with_no_match_takes_everything():
    assert matches(AlertLabels("source_silent", "source", "airflow", None, None))


@pytest.mark.parametrize(
    ("field", "right", "wrong"),
    [
        ("kind", "sla_breach", "run_failure"),
        ("criticality", "High", "Low"),
        ("owner", "finance@example.com", "finance"),
        ("owner", "ANA@*", "bo@*"),
        ("pipeline", "orders*", "Orders*"),
        ("pipeline", "orders[eu]", "orders"),
    ],
)
def test_any_listed_value_matches(field, right, wrong):
    assert matches(**{field: (wrong, right)})
    assert not matches(**{field: (wrong,)})


def test_every_field_of_a_match_must_hold():
    assert not matches(kind=("sla_breach",), criticality=("Low",))


def test_alert_with_no_owner_matches_no_owner_pattern():
    assert not matches(replace(BREACH, owner=None), owner=("*",))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [(["pipeline"], ["pipeline"]), (["dataset"], ["dataset"]), (["pipeline", "dataset"], ["pipeline", "dataset"])],
)
def test_name_pattern_applies_only_to_its_own_type_of_subject(fields, expected):
    match, types = dict.fromkeys(fields, ("*",)), ["pipeline", "dataset", "source"]
    assert [one for one in types if matches(replace(BREACH, subject_type=one), **match)] == expected


@pytest.mark.parametrize(
    ("criticality", "of_failure", "of_breach"),
    [
        ("High", "critical", "critical"),
        ("Medium", "warning", "error"),
        (None, "warning", "error"),
        ("Low", "info", "warning"),
    ],
)
def test_severity_follows_criticality_and_is_lower_for_a_failed_run(criticality, of_failure, of_breach):
    assert (severity("run_failure", criticality), severity("sla_breach", criticality)) == (of_failure, of_breach)
