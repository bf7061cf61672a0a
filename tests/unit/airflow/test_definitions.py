"""Airflow runs in a process of its own, since importing it configures logging and loads plugins."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest

from pipeledger.model import codec
from pipeledger.rules.partitions.grid import Grid
from pipeledger.rules.partitions.resolution import expected_partitions

pytestmark = [
    pytest.mark.skipif(not find_spec("airflow"), reason="It needs Airflow."),
    pytest.mark.xdist_group("airflow_definitions"),
]
YEAR = datetime(2025, 3, 1, tzinfo=UTC), datetime(2025, 12, 31, tzinfo=UTC)
UNDECLARED = {"none", "once", "seconds", "months", "events", "one asset", "any asset", "all assets", "no catch-up"}


@pytest.fixture(scope="module")
def dags(tmp_path_factory):
    env = os.environ | {"AIRFLOW_HOME": str(tmp_path_factory.mktemp("airflow")), "PIPELEDGER_DISABLED": "1"}
    command = [sys.executable, "-m", "tests.unit.airflow.timetable_cases"]
    done = subprocess.run(command, env=env, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    described = json.loads(done.stdout.splitlines()[-1])
    return {name: (codec.decode(declaration), runs) for name, (declaration, runs) in described.items()}


def test_expected_periods_are_those_of_the_runs_that_airflow_schedules(dags):
    wrong = {}
    for name in dags.keys() - UNDECLARED:
        declaration, runs = dags[name]
        grid = Grid(expected_partitions(declaration, ()))
        expected = grid.expected_between(*YEAR)
        ran = {grid.periods.of_write(datetime.fromisoformat(end)): key for end, key in runs}
        assert ran
        # Airflow 3.2 spells its keys in UTC.
        if not version("apache-airflow").startswith("3.2."):
            assert all(key in (None, grid.key(period, ())) for period, key in ran.items())
        if differing := set(expected) ^ ran.keys():
            wrong[name] = sorted((str(period.end), period in ran) for period in differing)
    assert wrong == {}


def test_timetable_that_has_no_periods_or_does_not_catch_up_declares_no_partitions(dags):
    assert {name for name, (declaration, _) in dags.items() if declaration.partitions is None} == UNDECLARED


def test_every_dag_declares_its_version_and_tasks(dags):
    launches = {(one.launch.tool, one.launch.version, one.launch.tasks) for one, _ in dags.values()}
    assert launches == {("airflow", version("apache-airflow"), (("first", ("second",)), ("second", ())))}


def test_only_a_dag_that_any_one_asset_starts_follows_its_inputs(dags):
    following = {name for name, (declaration, _) in dags.items() if declaration.launch.follows_inputs != "no"}
    assert following == {"one asset", "any asset"}
