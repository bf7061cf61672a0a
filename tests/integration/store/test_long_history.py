"""What people ask about the present reads no more after years of runs."""

import pytest

from tests.support.cli import cli
from tests.support.past_runs import ago, flow, past_run, store
from tests.support.work import sqlite_steps

CONFIG = """
pipelines: [{match: {name: "*"}, freshness_sla: 2d}]
datasets: [{match: {name: "*"}, freshness_sla: 2d}]
"""


def run_of(name, days, error=None):
    return past_run(name, ago(days=days, hours=1), error=error, detail=flow(["raw"], [f"gold.{name}"], rows=10))


@pytest.mark.parametrize("command", ["tick", "status", "alerts", "anomalies", "why failing", "lineage gold.well"])
def test_old_runs_add_no_work(write_config, command):
    def steps():
        cli("tick")
        results = []
        taken = sqlite_steps(lambda: results.append(cli(*command.split())))
        assert results[0].code in (0, 1)
        return taken

    write_config(CONFIG)
    store(*(run_of(name, days) for name in ("well", "failing", "abandoned") for days in range(10, 14)))
    store(run_of("well", 0), run_of("failing", 0, "no file"), run_of("abandoned", 9, "no file"))
    short = steps()
    store(*(run_of(name, 120 + days) for name in ("well", "failing", "abandoned") for days in range(400)))
    assert steps() < 1.2 * short
