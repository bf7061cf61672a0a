"""When a failed run is alerted on."""

from dataclasses import replace

import pytest

from tests.support.past_runs import past_run


def airflow_failure(ended_at, node="load"):
    return [
        replace(one, run=replace(one.run, orchestrator="airflow"))
        for one in past_run("orders", ended_at, error="no rows", node=node)
    ]


@pytest.mark.parametrize("node", ["load", "x" * 600], ids=["short name", "name that fills the summary"])
def test_airflow_failure_with_no_error_is_alerted_on_after_ten_seconds(clock, configure, node):
    configure()
    attempt, finished = airflow_failure(clock.now, node)
    clock.store([replace(attempt, failure=None), finished])
    assert clock.tick(seconds=9).opened == 0
    assert clock.tick(seconds=1).opened == 1


def test_airflow_failure_is_alerted_on_as_soon_as_its_error_arrives(clock, configure, webhook):
    configure()
    attempt, finished = airflow_failure(clock.now)
    clock.store([replace(attempt, failure=None), finished])
    assert clock.tick(seconds=1).opened == 0
    clock.store([attempt])
    clock.tick(seconds=1)
    assert [body["cause"] for body in webhook.bodies] == ["load: ValueError: no rows"]
