"""Plans for random warehouses, checked by carrying them out on a model that knows what every partition holds."""

import os
import random
from datetime import timedelta

import pytest

from pipeledger import Ledger
from pipeledger.model.checks import failed_checks
from pipeledger.model.events import CheckResult, Detail, Output
from pipeledger.model.ids import DatasetId
from tests.support.clock import at
from tests.support.past_runs import past_run, store
from tests.support.warehouse_model import DAY, HOUR, START, Warehouse, above, live, random_tables

SEEDS = range(int(os.environ.get("REPAIR_SEEDS", "25")))


def config_of(tables):
    def entry(table):
        regions = ", by: {region: [eu, us]}" if len(table.regions) > 1 else ""
        return f"{{dataset: {table.name}, partitions: {{every: {table.grain}h, within: 30m{regions}}}}}"

    return f"datasets: [{', '.join(entry(one) for one in tables if one.grain)}]"


def events_of(load):
    def named(name):
        return DatasetId("default", name)

    first = load.tables[0]
    outputs = tuple(
        Output(named(one.name), partition=region and f"region={region}")
        for one in load.tables
        for region in one.regions
    )
    checks = (CheckResult(outputs[0].dataset, "sane", load.fault != "bad rows", partition=outputs[0].partition),)
    detail = Detail(tuple(map(named, first.inputs)), outputs, failed_checks=failed_checks(checks), checks=checks)
    return past_run(
        f"load_{first.name}",
        load.ended_at,
        error="boom" if load.fault == "error" else None,
        minutes=0.1,
        native_id=str(load.number),
        detail=None if load.fault == "error" else detail,
        period_end=load.end and START + timedelta(hours=load.end),
    )


def reruns_in(warehouse, step):
    """Return a step as the (table, end of period) of each run."""
    table = warehouse.tables[step.pipeline.removeprefix("load_")]
    starts = dict.fromkeys(at(key.partition("/")[0]) for key in step.partitions)
    return [(table.name, (start - START) // timedelta(hours=1) + table.grain) for start in starts] or [
        (table.name, None)
    ]


def wrong_after(warehouse, reruns):
    warehouse = warehouse.fork()
    for rerun in reruns:
        warehouse.run(*rerun)
    return warehouse.wrong()


def latest_first(steps):
    """Return another order that `after` allows."""
    ordered = []
    while left := [one for one in steps if one not in ordered]:
        done = {one.number for one in ordered}
        ordered.append([one for one in left if done.issuperset(one.after)][-1])
    return ordered


@pytest.fixture
def lived(clock, write_config):
    def lived(seed, trouble):
        chance = random.Random(seed)
        warehouse = Warehouse(random_tables(chance))
        write_config(config_of(warehouse.tables.values()))
        live(warehouse, chance, trouble)
        clock.now = warehouse.now
        store(*map(events_of, warehouse.loads))
        return warehouse, chance

    return lived


def plan_of(name, url=None):
    with Ledger(url) as ledger:
        return ledger.repair(name)


@pytest.mark.parametrize("seed", SEEDS)
def test_plan_is_enough_in_order_and_has_nothing_to_spare(lived, clock, tmp_path, seed):
    warehouse, chance = lived(seed, trouble=0.3)
    tables = list(warehouse.tables.values())
    name = chance.choice(tables[:2]).name
    plan, before = plan_of(name), warehouse.wrong()
    reruns = [rerun for step in plan.steps for rerun in reruns_in(warehouse, step)]

    left = wrong_after(warehouse, reruns)
    assert left <= before
    assert not {slot for slot in left if name == slot[0] or name in above(tables, slot[0])}

    assert all(earlier < step.number for step in plan.steps for earlier in step.after)
    assert (
        wrong_after(warehouse, [one for step in latest_first(plan.steps) for one in reruns_in(warehouse, step)]) == left
    )

    assert len(set(reruns)) == len(reruns)
    for spared in reruns:
        assert wrong_after(warehouse, [one for one in reruns if one != spared]) > left, spared

    events = [event for load in warehouse.loads for event in events_of(load)]
    events += chance.sample(events, len(events) // 4)
    chance.shuffle(events)
    shuffled = f"sqlite:///{tmp_path / 'shuffled.db'}"
    for part in range(4):
        store(events[part::4], url=shuffled)
    assert plan_of(name, shuffled) == plan

    for done, step in enumerate(plan.steps, 1):
        warehouse.loads.clear()
        for rerun in reruns_in(warehouse, step):
            warehouse.run(*rerun)
        clock.store(*map(events_of, warehouse.loads))
        remaining = {one for table in tables for own in plan_of(table.name).steps for one in reruns_in(warehouse, own)}
        assert remaining >= {one for own in plan.steps[done:] for one in reruns_in(warehouse, own)}
        assert remaining.isdisjoint(reruns_in(warehouse, step))
    assert plan_of(name).steps == []


@pytest.mark.parametrize("seed", SEEDS[:5])
def test_healthy_warehouse_has_no_plan_and_no_alert(lived, clock, seed):
    warehouse, _ = lived(seed, trouble=0)

    assert not warehouse.wrong()
    assert [step for name in warehouse.tables for step in plan_of(name).steps] == []
    assert clock.tick().opened == 0


def test_the_graphs_have_every_shape():
    shapes = set()
    for tables in (random_tables(random.Random(seed)) for seed in SEEDS):
        grains = {one.name: one.grain for one in tables}
        for table in tables:
            shapes |= {(grains[name], table.grain) for name in table.inputs}
            ancestors = [above(tables, name) | {name} for name in table.inputs]
            shapes |= {"diamond" for a in ancestors for b in ancestors if a is not b and a & b}
            shapes |= {"cycle" for name in table.inputs if name != table.name and table.name in above(tables, name)}
            shapes |= {"twin"} if table.twin_of else set()
    assert shapes >= {"diamond", "cycle", "twin", (HOUR, DAY), (DAY, None), (None, DAY), (None, None), (HOUR, None)}
