"""Cases that are too many for a real scheduler. tests/acceptance/airflow/test_repair.py runs each kind of command."""

import shlex
from datetime import UTC, datetime, timedelta

import pytest

from pipeledger.model.declarations import ExpectedPartitions
from pipeledger.model.partitions import Launch, Partitions
from pipeledger.rules.partitions.grid import grid_of
from pipeledger.rules.partitions.periods import Period
from pipeledger.rules.repair.commands import commands_for
from pipeledger.rules.repair.reruns import PastRun, Rerun, Target, Work

DAY = timedelta(days=1)
DAILY = Partitions("0 0 * * *", "UTC", style="airflow")
CHAIN = ("fetch", ("load.eu",)), ("load.eu", ("check",)), ("check", ("sum",)), ("sum", ("mail",)), ("mail", ())


def midnight(day):
    return datetime(2026, 3, day, tzinfo=UTC)


def dates(first, last=None, names=("start", "end")):
    return f"--{names[0]}-date {midnight(first).isoformat()} --{names[1]}-date {midnight(last or first).isoformat()}"


def run(day, has_failed=False, **fields):
    return PastRun(f"run {day}", "scheduled", has_failed, midnight(day + 1), None, midnight(day))._replace(**fields)


def rerun(day, state, past=None, task="load.eu"):
    period = day and Period(midnight(day), midnight(day + 1))
    return Rerun(Target("orders", bool(task), task), state, period, (), None, past)


def commands(version, *reruns, runs=(), is_paused=False, grid=DAILY, **launch):
    own = Launch("airflow", version, schedule=DAILY, catches_up=True, tasks=CHAIN)._replace(**launch)
    work = Work("etl", "airflow", own, grid and grid_of(ExpectedPartitions(grid)), is_paused, reruns, runs)
    return [shlex.join(words[1:]) for words in commands_for(work)]


def test_range_stops_at_a_gap_and_at_a_manual_run():
    manual = PastRun("by hand", "manual", True, midnight(4), None, midnight(4) + DAY / 2)
    failed = [rerun(day, "failed", run(day, True)) for day in (1, 2, 4, 5, 6)]
    assert commands("3.3.2", *failed, runs=[manual]) == [
        f"tasks clear etl --only-failed --downstream --yes {dates(*ends)}" for ends in ((1, 2), (4, 4), (5, 6))
    ]


def test_airflow_2_gets_one_anchored_pattern_with_the_tasks_between():
    bad = rerun(1, "suspect", run(1)), rerun(1, "outdated", run(1), "sum")
    assert commands("2.11.2", *bad) == [rf"tasks clear etl --task-regex '^(check|load\.eu|sum)$' --yes {dates(1)}"]


@pytest.mark.parametrize(
    ("graph", "options"),
    [
        ({"load": ["mail"], "mail": []}, ["--task-regex load "]),
        ({"load": ["load_check"], "load_check": ["mail"], "mail": []}, ["--task-regex load "]),
        ({"load": ["x"], "x": ["reload"], "reload": [], "y": []}, ["--task-regex load --downstream "]),
        ({"load": [], "upload": []}, []),
        ({"load": []}, [""]),
        ({"renamed": []}, []),
        ({}, []),
    ],
)
def test_airflow_3_matches_part_of_a_name_and_may_take_in_only_what_is_downstream(graph, options):
    found = commands("3.3.2", rerun(1, "suspect", run(1), "load"), tasks=tuple(graph.items()))
    assert found == [f"tasks clear etl {one}--yes {dates(1)}" for one in options]


def test_airflow_3_4_takes_a_regular_expression_again():
    graph = ("load.eu", ()), ("load.eu_2", ()), ("load_eu", ())
    found = commands("3.4.0", rerun(1, "suspect", run(1), "load.eu"), tasks=graph)
    assert found == [rf"tasks clear etl --task-regex '^load\.eu$' --yes {dates(1)}"]


def test_task_that_starts_with_a_dash_stays_a_value():
    [command] = commands("3.3.2", rerun(1, "suspect", run(1), "-x"), tasks=(("-x", ()), ("y", ())))
    assert " --task-regex=-x " in command


def test_bad_write_in_a_failed_run_is_rerun_before_what_failed():
    assert commands("3.3.2", rerun(1, "suspect", run(1, True)), rerun(1, "failed", run(1, True), None)) == [
        f"tasks clear etl --task-regex load.eu --downstream --yes {dates(1)}",
        f"tasks clear etl --only-failed --downstream --yes {dates(1)}",
    ]


def test_airflow_3_spans_gaps_only_where_it_will_skip_the_days_between():
    missing, span = [rerun(day, "missing") for day in (1, 3)], dates(1, 3, ("from", "to"))
    for has_failed, behavior in ((False, "failed"), (True, "none")):
        found = commands("3.3.2", *missing, runs=[run(2, has_failed)])
        assert found == [f"backfill create --dag-id etl --reprocess-behavior {behavior} {span}"]
    assert commands("3.3.2", *missing) == []
    assert commands("2.11.2", *missing) == [f"dags backfill etl {dates(day)}" for day in (1, 3)]


def test_paused_dag_catches_up_its_newest_days_by_itself():
    found = commands("2.11.2", rerun(1, "missing"), rerun(3, "missing"), runs=[run(2)], is_paused=True)
    assert found == [f"dags backfill etl {dates(1)}", "dags unpause etl"]


def test_backfill_reaches_a_run_that_a_change_of_the_clocks_moved():
    schedule = Partitions("30 2 * * *", "Europe/Paris", style="airflow", is_named_by_end=True)
    period = grid_of(ExpectedPartitions(schedule)).periods.of_write(midnight(29) + DAY / 2)
    [command] = commands("3.3.2", rerun(1, "missing")._replace(period=period), grid=schedule, schedule=schedule)
    # Airflow runs it at 03:30.
    assert command.endswith("--from-date 2026-03-29T03:00:00+02:00 --to-date 2026-03-29T04:00:00+02:00")


def test_day_before_the_start_date_has_no_command():
    assert commands("3.3.2", rerun(1, "missing"), schedule=DAILY._replace(starts_at=midnight(2).isoformat())) == []


def test_only_airflow_2_can_trigger_a_dag_with_no_schedule_for_a_past_day():
    missing, grid = rerun(1, "missing"), DAILY._replace(style="named")
    assert commands("2.11.2", missing, schedule=None, grid=grid) == [
        "dags trigger etl --exec-date 2026-03-02T00:00:00+00:00"
    ]
    assert commands("3.3.2", missing, schedule=None, grid=grid) == []


def test_run_with_no_logical_date_is_cleared_by_its_id_where_airflow_can():
    failed = rerun(None, "failed", PastRun("my run", "manual", True))
    assert commands("3.3.0", failed) == ["dags clear etl --only-failed --yes --run-id 'my run'"]
    assert commands("3.2.1", failed) == ["dags trigger etl"]


def test_partition_with_an_earlier_run_is_cleared_by_the_id_of_its_last():
    schedule = DAILY._replace(key_format="%F", is_named_by_end=True)
    earlier, last = (run(1, True, native_run_id=name, partition="key", logical_date=None) for name in "ab")
    found = commands("3.3.2", rerun(1, "failed", last), runs=[earlier], schedule=schedule, grid=schedule)
    assert found == ["dags clear etl --only-failed --yes --run-id b"]


def test_logical_date_of_an_old_record_allows_for_the_timetables_interval():
    schedule, failed = DAILY._replace(is_named_by_end=True), rerun(4, "failed", run(4, True, logical_date=None))
    [command] = commands("3.0.6", failed, schedule=schedule, grid=schedule, interval_seconds=3 * 86_400)
    assert command.endswith(dates(2))
