"""Judging one more write reads as much after a long history as after a short one."""

from collections import Counter
from contextlib import closing
from datetime import timedelta
from functools import partial
from random import Random

from pipeledger.model.gates import GateRequest, UnrecordedWrite
from pipeledger.monitoring.anomalies.gate import judge_gate
from pipeledger.monitoring.anomalies.review import judge_writes
from pipeledger.store.database import Store
from tests.support.frequent_writes import (
    COLUMNS,
    EVERY,
    counting,
    fill,
    instance,
    mapped_run_end,
    one_write,
    usual_rows,
)
from tests.support.past_runs import store
from tests.support.sql import column

SECOND = timedelta(seconds=1)


def costs(url, clock, *writes):
    """Return what the gates and the tick ask of the store for these writes, and the gates' last results."""
    found = {}
    with counting() as counts, closing(Store(url)) as ledger:
        judge_writes(ledger)
        for events in writes:
            clock.now = events[-1].reported_at
            store(events, url=url)
            unrecorded = UnrecordedWrite("load", clock.now + EVERY, 1_000, COLUMNS)
            gate, since = partial(judge_gate, environment=""), clock.now - timedelta(hours=26)
            steps = {
                "gate": partial(ledger.read, partial(gate, request=GateRequest("orders"))),
                "gate within": partial(ledger.read, partial(gate, request=GateRequest("orders", since))),
                "gate ahead": partial(ledger.read, partial(gate, request=GateRequest("orders", write=unrecorded))),
                "tick": partial(judge_writes, ledger),
            }
            results = {}
            for name, step in steps.items():
                counts.clear()
                results[name] = step()
                found[name] = found.get(name, Counter()) + counts
    return found, results["gate"]


def assert_flat(few, many):
    ratios = {(step, what): many[step][what] / few[step][what] for step in few for what in ("rows", "bytes", "steps")}
    assert {key: ratio for key, ratio in ratios.items() if ratio > 1.5} == {}


def test_one_more_write_after_90_days_of_five_minute_writes(tmp_path, clock):
    start, found = clock.now, []
    for days in (9, 90):
        url, random, clock.now = f"sqlite:///{tmp_path}/{days}.db", Random(0), start
        fill(url, start, days)
        usual = [one_write(at, usual_rows(at, random)) for at in (start + n * EVERY for n in range(1, 5))]
        cost, result = costs(url, clock, *usual, one_write(start + 5 * EVERY, 3, COLUMNS[:1]))
        assert result.verdict == "block"
        assert column(url, "SELECT kind FROM meta_anomalies ORDER BY kind") == ["schema", "volume"]
        found.append(cost)
    assert_flat(*found)


def test_one_more_instance_of_a_mapped_node_and_the_write_after_its_run(tmp_path, clock):
    start, during, after = clock.now, [], []
    for size in (200, 2_000):
        # The earlier ones all report one time.
        url, reports = (
            f"sqlite:///{tmp_path}/{size}.db",
            [instance(1, n, start + max(0, n - size + 2) * SECOND) for n in range(size + 3)],
        )
        clock.now = reports[size].reported_at
        store(reports[:size], url=url)
        cost, result = costs(url, clock, *([report] for report in reports[size:]))
        assert result.rows == 10 * (size + 3)
        during.append(cost)

        store([mapped_run_end(1, clock.now)], url=url)
        cost, _ = costs(url, clock, *([instance(2, n, clock.now + EVERY + n * SECOND)] for n in range(2)))
        assert column(url, "SELECT row_count FROM meta_volume_checks") == [10 * (size + 3)]
        after.append(cost)
    assert_flat(*during)
    assert_flat(*after)
