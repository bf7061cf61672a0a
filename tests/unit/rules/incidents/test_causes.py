from dataclasses import replace
from itertools import pairwise

import pytest

from pipeledger.rules.incidents.causes import Causes
from pipeledger.rules.incidents.conditions import Condition, LatestRun, fault_of
from pipeledger.rules.incidents.diagnosis import Diagnosis
from tests.unit.rules.times import DAY, HOUR, MINUTE, monday

NOW = monday("09:00")
UPSTREAM = {"gold": ["silver"], "silver": ["bronze"]}


def pipeline(name, **state):
    return replace(Condition("pipeline", name, monday("06:00") - DAY, DAY), **state)


def failed(name, **state):
    run = LatestRun("FAILURE", "failed", monday("05:00"), monday("05:10"), 1, "disk full", None)
    return pipeline(name, latest=run, failed_runs=((run.started_at, run.ended_at),), **state)


def conditions(*special, names=("bronze", "silver", "gold")):
    return {name: pipeline(name) for name in names} | {one.name: one for one in special}


def causes(*special):
    return Causes(conditions(*special), UPSTREAM, NOW)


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


def test_idle_cycle_is_the_cause_of_what_lies_below_it():
    upstream = {"x": ["y"], "y": ["x"], "a": ["y"], "b": ["a"]}
    found = Causes(conditions(names="abxy"), upstream, NOW)
    assert len({found.waits[name].root for name in "abxy"}) == 1
    assert found.waits["b"].root in "xy"


def test_asset_does_not_wait_for_the_inputs_of_its_neighbours():
    assets = [pipeline(name, type="dataset", is_asset_based=True) for name in ("needs_it", "unrelated")]
    known = conditions(failed("source", type="dataset"), pipeline("job", is_asset_based=True), *assets, names=())
    found = Causes(known, {"job": ["source"], "needs_it": ["job", "source"], "unrelated": ["job"]}, NOW)
    assert found.path_to("needs_it") == ["source", "needs_it"]
    assert "source" not in found.path_to("unrelated")


@pytest.mark.parametrize(
    ("usual", "so_far", "fault"), [(20, 60, "running"), (20, 61, "hung"), (1, 15, "running"), (1, 16, "hung")]
)
def test_run_has_hung_after_three_times_its_usual_duration_and_15_minutes(usual, so_far, fault):
    assert fault_of(pipeline("gold", running_since=NOW - so_far * MINUTE, usual_duration=usual * MINUTE), NOW) == fault


def test_explanation_gives_the_path_and_the_error():
    assert Diagnosis([], [], conditions(failed("bronze")), UPSTREAM, NOW).of_lateness("gold").text == (
        "It waits for bronze, through silver. bronze failed at 2026-08-03 05:10:00 UTC: disk full"
    )


def test_dataset_that_waits_for_its_namesake_says_which_is_meant():
    known = {"job": failed("orders"), "table": pipeline("orders", type="dataset")}
    cause = Diagnosis([], [], known, {"table": ["job"]}, NOW).of_lateness("table")
    assert cause.text.startswith("It waits for the pipeline orders. orders failed at")


def test_path_deeper_than_the_stack_is_told_by_its_ends():
    names = [f"p{number}" for number in range(5_000)]
    upstream = {below: [above] for above, below in pairwise(names)}
    cause = Diagnosis([], [], conditions(failed("p0"), names=names), upstream, NOW).of_lateness("p4999")
    assert cause.text.startswith("It waits for p0, through p1 → p2 → p3 → … → p4996 → p4997 → p4998.")


def test_idle_pipeline_has_not_started_and_an_idle_dataset_is_not_written():
    faults = [fault_of(pipeline("gold", type=one), NOW) for one in ("pipeline", "dataset")]
    assert faults == ["not_started", "not_written"]


def test_failed_writer_is_the_cause_though_its_last_write_is_newer_than_the_reader():
    known = conditions(failed("bronze"), pipeline("table", type="dataset", refreshed_at=monday("04:00")))
    assert Causes(known, {"table": ["bronze"], "gold": ["table"]}, NOW).path_to("gold") == ["bronze", "table", "gold"]


def test_failed_run_blocks_no_dataset_that_it_was_not_building():
    tables = [pipeline(name, type="dataset") for name in ("built", "left out")]
    known = conditions(failed("job", spared=frozenset(["left out"])), *tables, names=())
    found = Causes(known, {"built": ["job"], "left out": ["job"]}, NOW)
    assert (found.is_blocked("built"), found.is_blocked("left out")) == (True, False)
