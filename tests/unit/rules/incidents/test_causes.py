from dataclasses import replace

import pytest

from pipeledger.rules.incidents.causes import Anomaly, Causes, Condition, LatestRun, explain, fault_of
from tests.unit.rules.times import DAY, HOUR, MINUTE, monday

NOW = monday("09:00")
UPSTREAM = {"gold": ["silver"], "silver": ["bronze"]}


def pipeline(name, **state):
    return replace(Condition("pipeline", name, monday("06:00") - DAY, DAY), **state)


def failed(name, **state):
    run = LatestRun("FAILURE", "failed", monday("05:00"), monday("05:10"), 1, "disk full", None)
    return pipeline(name, latest=run, failed_runs=((run.started_at, run.ended_at),), **state)


def causes(*conditions):
    return Causes(
        {name: pipeline(name) for name in ("bronze", "silver", "gold")} | {one.name: one for one in conditions},
        UPSTREAM,
        NOW,
    )


def test_cause_is_the_first_failure_upstream():
    assert causes(failed("bronze")).path_to("gold") == ["bronze", "silver", "gold"]
    assert causes(failed("silver")).path_to("gold") == ["silver", "gold"]


def test_upstream_with_new_data_is_not_the_cause():
    assert causes(failed("bronze"), pipeline("silver", refreshed_at=monday("07:00"))).path_to("gold") == ["gold"]


@pytest.mark.parametrize(("interval", "is_blocked"), [(DAY, True), (HOUR, False)])
def test_failure_upstream_blocks_unless_its_next_run_comes_in_time(interval, is_blocked):
    found = causes(failed("bronze", interval=interval), pipeline("gold", due_at=monday("12:00")))
    assert found.is_blocked("gold") is is_blocked
    assert not found.is_blocked("bronze")


def test_anomaly_is_traced_to_the_earliest_one_upstream():
    shrank = [
        pipeline(name, anomaly=Anomaly("volume", monday(when), "", None))
        for name, when in [("bronze", "05:00"), ("silver", "06:00")]
    ]
    assert causes(*shrank).path_to_anomaly("gold") == ["bronze", "silver", "gold"]
    assert causes().path_to_anomaly("gold") is None


@pytest.mark.parametrize(
    ("usual", "so_far", "fault"), [(20, 60, "running"), (20, 61, "hung"), (1, 15, "running"), (1, 16, "hung")]
)
def test_run_has_hung_after_three_times_its_usual_duration_and_15_minutes(usual, so_far, fault):
    assert fault_of(pipeline("gold", running_since=NOW - so_far * MINUTE, usual_duration=usual * MINUTE), NOW) == fault


def test_explanation_gives_the_path_and_the_error():
    assert explain([failed("bronze"), pipeline("silver"), pipeline("gold")], NOW) == (
        "It waits for bronze, through silver. bronze failed at 2026-08-03 05:10:00 UTC: disk full"
    )


def test_idle_pipeline_has_not_started_and_an_idle_dataset_is_not_written():
    assert [fault_of(pipeline("gold", type=one), NOW) for one in ("pipeline", "dataset")] == [
        "not_started",
        "not_written",
    ]
