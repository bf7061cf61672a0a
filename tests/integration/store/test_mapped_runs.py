from dataclasses import replace
from datetime import timedelta
from itertools import product

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from pipeledger import Ledger
from pipeledger.model.events import AttemptReported, Detail, Outcome, Output, RunFinished
from pipeledger.model.ids import DatasetId, PipelineId, RunKey
from tests.support.clock import at
from tests.support.mapped_runs import CONFIG, SHAPES, MappedRun, Shape
from tests.support.past_runs import ago, open_channel, store
from tests.support.sql import column, query
from tests.support.work import sqlite_steps

AS_THE_FIRST_RELEASE = "UPDATE meta_node_runs SET instance_hash = NULL, lineage_at = NULL, lineage_last_at = NULL"
DUE_BY = CONFIG.replace("freshness_sla: 1d", "due_by: '0 9 * * *'")


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_one_more_instance_takes_the_same_work_however_many_came_before(sqlite_url, write_config, shape):
    write_config(CONFIG)
    run, steps = MappedRun("orders", shape, ago(hours=1)), []
    for done, size in ((0, 20), (21, 200)):
        store(run.opening(), map(run.instance, range(done, size)))
        steps.append(sqlite_steps(lambda size=size: store([run.instance(size)])))
    assert column(sqlite_url, "SELECT count(*) FROM meta_node_runs") == [201]
    assert 0 < steps[1] < 1.1 * steps[0]


@pytest.mark.parametrize("has_failure", [False, True])
def test_judging_mapped_runs_takes_work_in_step_with_their_instances(tmp_path, write_config, has_failure):
    write_config(DUE_BY)
    steps = []
    for size in (30, 300):
        url = f"sqlite:///{tmp_path}/{size}.db"
        for hours in (26, 2):
            run = MappedRun("orders", Shape(), ago(hours=hours), str(hours))
            failing = replace(run, shape=Shape(fails=True))
            retried = [failing.instance(number) for number in range(size + has_failure)]
            store(run.opening(), retried, (replace(run.instance(one), attempt=2) for one in range(size)), url=url)
            store(run.end(), url=url)
        with Ledger(url) as ledger:
            steps.append(sqlite_steps(ledger.freshness))
        assert column(url, "SELECT nodes_succeeded FROM meta_pipeline_runs") == [size, size]
    assert steps[1] < 20 * steps[0]


def test_mapped_sla_node_is_done_when_its_last_instance_is(store_url, write_config, clock):
    write_config(DUE_BY)
    run = MappedRun("orders", Shape(), at("2026-08-03 08:59:59"))
    clock.now = at("2026-08-03 08:00")
    store(run.opening())
    clock.now = at("2026-08-03 10:00")
    store([run.instance(0), run.instance(6_000)], run.end())
    clock.tick("2026-08-04 01:00")
    history = "SELECT minutes_late FROM meta_sla_history WHERE subject = 'orders' ORDER BY date"
    assert column(store_url, history)[0] == pytest.approx(1, abs=0.1)


def report(run, instance, attempt, minute, status, table, rows):
    key, moment = RunKey(PipelineId("orders"), "airflow", str(run)), at("2026-08-03") + timedelta(minutes=minute)
    outcome = status and Outcome(status, status.lower(), moment, moment)
    detail = Detail((DatasetId("default", "raw"),), (Output(DatasetId("default", table), rows),))
    return AttemptReported(key, "load", attempt, "task", moment, outcome, str(instance), detail=detail)


@st.composite
def reports(draw):
    """Draw reports of three overlapping runs, no two at one time, with some that correct others."""
    minutes = draw(st.lists(st.integers(0, 99), min_size=4, max_size=10, unique=True))
    attempts = st.sampled_from(list(product(range(3), range(2), (1, 2))))
    statuses = st.sampled_from(["SUCCESS", "SUCCESS", "SUCCESS", "FAILURE", "SKIPPED", None])
    details = st.tuples(statuses, st.sampled_from("abcd"), st.sampled_from([None, 0, 7]))
    return [report(*draw(attempts), minute, *draw(details)) for minute in minutes]


def current_tables(reported):
    reported = sorted(reported, key=lambda one: one.reported_at)
    statuses = {one.node_id: one.outcome.status for one in reported if one.outcome}
    successes = [one for one in reported if statuses.get(one.node_id) == "SUCCESS"]
    since = next((one.reported_at for one in successes if one.run == successes[-1].run), at("2026-08-03"))
    recent = {one.node_id for one in reported if one.reported_at >= since}
    return {one.detail.outputs[0].dataset.name for one in reported if one.node_id in recent}


@pytest.fixture
def channel(store_url):
    with open_channel() as opened:
        opened.backend.store.open()
        yield opened


@settings(max_examples=15, phases=[Phase.explicit, Phase.generate])
@given(reported=reports(), upgraded_after=st.integers(0, 5))
@example(
    reported=[report(run, 0, 1, run, status, "abc"[run], 7) for run, status in enumerate(["SUCCESS", "SUCCESS", None])],
    upgraded_after=2,
)
@example(reported=[report(1, 0, 1, 2, "SUCCESS", "b", 7), report(0, 0, 1, 1, "SUCCESS", "a", 7)], upgraded_after=1)
@example(reported=[report(0, 0, 1, 1, "SUCCESS", "a", 7), report(0, 1, 1, 2, "SUCCESS", "b", 7)], upgraded_after=1)
def test_edges_and_totals_are_right_after_each_late_report(store_url, channel, reported, upgraded_after):
    for table in ("node_runs", "node_notes", "lineage_edges", "dataset_metrics", "failures"):
        query(store_url, f"DELETE FROM meta_{table}")
    ended_at = at("2026-08-04")
    keys = [RunKey(PipelineId("orders"), "airflow", str(run)) for run in range(3)]
    ends = [RunFinished(key, "SUCCESS", "success", None, ended_at, ended_at, terminal_nodes=("load",)) for key in keys]
    channel.deliver_directly(ends)
    for count, one in enumerate(reported, 1):
        channel.deliver_directly([one])
        edges = query(store_url, "SELECT downstream_name, is_current FROM meta_lineage_edges")
        assert {edge["downstream_name"] for edge in edges if edge["is_current"]} == current_tables(reported[:count])
        if count == upgraded_after:
            query(store_url, AS_THE_FIRST_RELEASE)
    runs = query(store_url, "SELECT * FROM meta_pipeline_runs ORDER BY run_id")
    channel.deliver_directly(ends)  # a run's own record counts all of its attempts again
    assert query(store_url, "SELECT * FROM meta_pipeline_runs ORDER BY run_id") == runs
