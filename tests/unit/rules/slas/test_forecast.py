from dataclasses import replace

import pytest

from pipeledger.rules.slas.forecast import Forecaster, PastRun, PipelineHistory
from tests.unit.rules.times import DAY, MINUTE, monday


def history(start="06:00", minutes=(60,) * 5, nodes=None, every=DAY, **state):
    """Return runs whose last was one interval before Monday's. `nodes` gives each one's end in minutes."""
    runs = []
    for back, length in zip(range(len(minutes), 0, -1), minutes, strict=True):
        started_at = monday(start) - back * every
        ends = {node: started_at + after * MINUTE for node, after in (nodes or {}).items()}
        runs.append(PastRun(started_at, started_at + length * MINUTE, ends))
    return PipelineHistory(runs, runs[-1].ended_at, **state)


def finish(now, gold, **others):
    return Forecaster({"gold": gold, **others}, monday(now)).finish("gold", monday("12:00"))


def test_fewer_than_five_runs_give_no_forecast():
    assert finish("05:00", history(minutes=[60] * 4)) is None
    assert Forecaster({}, monday()).finish("gold", monday("12:00")) is None


def test_run_that_has_not_started_takes_its_median_time():
    assert finish("05:00", history(minutes=[10, 600, 40, 30, 50])) == monday("05:40")


def test_each_minute_of_a_late_start_adds_half_a_minute():
    # Two hours late, so one more hour of delay, and then an hour's work.
    assert finish("08:00", history()) == monday("10:00")


def test_one_late_run_does_not_move_the_usual_start():
    usual = history()
    late = PastRun(monday("09:00") - DAY, monday("10:00") - DAY)
    assert finish("08:00", replace(usual, runs=[*usual.runs[:-1], late])) == monday("10:00")


def test_runs_that_all_started_together_have_no_usual_start():
    runs = [PastRun(monday("01:00"), monday("02:00"))] * 5
    assert finish("08:00", PipelineHistory(runs, monday("02:00"))) == monday("09:00")


@pytest.mark.parametrize(("now", "expected"), [("06:30", "07:10"), ("08:10", "08:40")])
def test_run_in_flight_takes_its_median_time_or_half_its_overrun_more(now, expected):
    assert finish(now, history(running_since=monday("06:10"))) == monday(expected)


def test_run_in_flight_takes_the_time_usually_left_after_its_finished_nodes():
    finished = {"clean": monday("07:30"), "extract": monday("06:10"), "new": monday("07:31")}
    gold = history(nodes={"extract": 10, "clean": 40}, running_since=monday("06:00"), node_ends=finished)
    assert finish("07:35", gold) == monday("07:50")


def test_slow_node_delays_all_the_work_after_it():
    # The first node is 30 minutes over, which predicts 15 more, and 50 minutes of work follow it.
    gold = history(nodes={"extract": 10, "load": 60}, running_since=monday("06:00"))
    assert finish("06:40", gold) == monday("07:45")


def test_pipeline_finishes_after_the_slowest_upstream_that_it_waits_for():
    quick = history("04:00", [30] * 5, running_since=monday("05:00"))
    slow = history("04:00", [100] * 5, running_since=monday("05:00"))
    assert finish("05:10", history(upstream=["quick", "slow", "unknown"]), quick=quick, slow=slow) == monday("07:40")


def test_upstream_that_has_not_started_is_waited_for():
    assert finish("03:00", history(upstream=["silver"]), silver=history("04:00", [30] * 5)) == monday("04:30")


def test_upstream_that_has_new_data_is_not_waited_for():
    silver = replace(history("04:00", [30] * 5), refreshed_at=monday("04:30"))
    assert finish("05:00", history(upstream=["silver"]), silver=silver) == monday("06:00")


def test_upstream_that_does_not_run_before_the_due_time_is_waited_for_only_while_it_runs():
    gold, weekly = history(upstream=["weekly"]), history("12:00", [30] * 5, every=7 * DAY)
    assert finish("05:00", gold, weekly=weekly) == monday("06:00")
    assert finish("05:00", gold, weekly=replace(weekly, running_since=monday("05:00"))) == monday("06:30")


def test_time_spent_waiting_for_an_upstream_is_not_work():
    # Each run waited until 06:45 and then worked for 15 minutes. Today its upstream ended at 08:00.
    silver = replace(history("06:00", [45] * 5), refreshed_at=monday("08:00"))
    gold = history(upstream=["silver"], running_since=monday("06:00"))
    assert finish("08:00", gold, silver=silver) == monday("08:15")


def test_run_with_a_finished_node_no_longer_waits_for_upstreams():
    silver = history("01:00", [200] * 5, running_since=monday("06:00"))
    gold = history(upstream=["silver"], running_since=monday("06:00"), node_ends={"extract": monday("06:05")})
    assert finish("06:10", gold, silver=silver) == monday("07:00")


def test_pipelines_that_wait_for_each_other_still_get_a_forecast():
    gold = history(upstream=["silver"])
    silver = replace(history("04:00", upstream=["gold"]), refreshed_at=gold.refreshed_at)
    assert finish("03:00", gold, silver=silver) == monday("05:00")


def test_upstream_that_has_never_run_adds_nothing():
    assert finish("05:00", history(upstream=["new"]), new=PipelineHistory([], None)) == monday("06:00")
