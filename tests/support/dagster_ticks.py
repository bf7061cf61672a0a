"""Real Dagster runs on real storage, in this process. The caller ticks the sensors, where a daemon would."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import dagster as dg
from dagster._core.scheduler.instigation import InstigatorState, InstigatorStatus, InstigatorType
from dagster._core.storage.runs.schema import RunsTable
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
from dagster._serdes import serialize_value

from pipeledger_dagster import pipeledger_definitions
from tests.support.dagster import RECORDER, SLAS, open_instance
from tests.support.dagster_versions import origins
from tests.support.sql import column, query
from tests.support.waiting import wait_for

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Deployment:
    def __init__(self, folder, url, storage_url=None, **settings):
        self.url = url
        self.instance = open_instance(folder, storage_url, **settings)
        self.cursors = {}
        self._repositories = {}
        self._origins = {}
        self.define()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.instance.dispose()

    def define(self, location="main", *, resource=None, budget=30, **definitions):
        """Deploy a code location's definitions, with pipeledger's beside them."""
        ours = pipeledger_definitions(resource, tick_budget_seconds=budget)
        self.load(location, dg.Definitions.merge(dg.Definitions(**definitions), ours))

    def load(self, location, definitions):
        self._repositories[location] = definitions.get_repository_def()

    def load_file(self, path, location=None):
        """Deploy a Python file, which the command line can then load too. Return the location's name."""
        code = LoadableTargetOrigin(python_file=str(path), working_directory=str(path.parent))
        origin = origins.ManagedGrpcPythonEnvCodeLocationOrigin(code, location)
        self._origins[origin.location_name] = origin
        self.load(origin.location_name, runpy.run_path(str(path))["defs"])
        return origin.location_name

    def job(self, name, location="main"):
        return self._repositories[location].get_job(name)

    def run(self, job="__ASSET_JOB", *, assets=None, location="main", config=None, **arguments):
        """Run a job of a location, or some of its assets. Return the run's id."""
        definition = self.job(job, location) if isinstance(job, str) else job
        keys = assets and [dg.AssetKey.from_user_string(name) for name in assets]
        result = definition.execute_in_process(
            QUIET | (config or {}), instance=self.instance, raise_on_error=False, asset_selection=keys, **arguments
        )
        self._give_origin(result.run_id, location)
        return result.run_id

    def shell(self, command):
        """Run a command of Dagster's command line on this instance, far from the code."""
        home, path = self.instance.root_directory, f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = os.environ | {"DAGSTER_HOME": home, "DAGSTER_DISABLE_TELEMETRY": "1", "PATH": path}
        done = subprocess.run(
            ["sh", "-c", command], env=env, cwd=Path(home).parent, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, f"{command}\n{done.stderr[-3000:]}"

    def tick(self, sensor=RECORDER, location="main"):
        """Evaluate a sensor once, as a code server does. Return what it said."""
        repository = self._repositories[location]
        with dg.SensorEvaluationContext(
            instance_ref=self.instance.get_ref(),
            instance=self.instance,
            cursor=self.cursors.get((sensor, location)),
            repository_name=repository.name,
            repository_def=repository,
            sensor_name=sensor,
            resources={"pipeledger": repository.get_top_level_resources()["pipeledger"]},
            code_location_origin=self._origins.get(location) or origins.RegisteredCodeLocationOrigin(location),
        ) as context:
            result = repository.get_sensor_def(sensor).evaluate_tick(context)
        self.cursors[sensor, location] = result.cursor
        return result.skip_message

    def switch_sensor(self, sensor, *, is_on, location="main"):
        """Turn on or off, as the UI does, a sensor that has never ticked."""
        repository = origins.RemoteRepositoryOrigin(origins.RegisteredCodeLocationOrigin(location), "__repository__")
        status = InstigatorStatus.RUNNING if is_on else InstigatorStatus.STOPPED
        origin = origins.RemoteInstigatorOrigin(repository, sensor)
        self.instance.add_instigator_state(InstigatorState(origin, InstigatorType.SENSOR, status))

    def catch_up(self, location="main"):
        return self._until_done(RECORDER, location)

    def check_slas(self, location="main"):
        return self._until_done(SLAS, location)

    def rows(self, statement, **parameters):
        return [tuple(row.values()) for row in query(self.url, statement, **parameters)]

    def column(self, statement, **parameters):
        return column(self.url, statement, **parameters)

    def _until_done(self, sensor, location):
        said = [""]

        def is_done():
            said.append(self.tick(sensor, location))
            return "next tick" not in said[-1]

        wait_for(is_done, lambda: f"{sensor}, which said: {said[-1]}", 60)
        return said[-1]

    def _give_origin(self, run_id, location):
        """A run that Dagster launches names its code location. One run in process does not."""
        run = self.instance.get_run_by_id(run_id)
        repository = origins.RemoteRepositoryOrigin(origins.RegisteredCodeLocationOrigin(location), "__repository__")
        body = serialize_value(run.with_job_origin(origins.RemoteJobOrigin(repository, run.job_name)))
        with self.instance.run_storage.connect() as connection:
            connection.execute(RunsTable.update().where(RunsTable.c.run_id == run_id).values(run_body=body))
