"""A real dagster-daemon in a scratch folder. It opens no port: its code servers use Unix sockets."""

import os
import signal
import subprocess
import sys
import time
import warnings
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

import dagster as dg
import httpx
import yaml
from dagster._core.definitions.selector import JobSubsetSelector
from dagster._core.execution.backfill import PartitionBackfill
from dagster._core.execution.plan.resume_retry import ReexecutionStrategy
from dagster._core.scheduler.instigation import TickStatus
from dagster._core.test_utils import InProcessTestWorkspaceLoadTarget
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
from dagster._core.utils import make_new_backfill_id
from dagster._core.workspace.context import WorkspaceProcessContext

from tests.support.dagster_versions import origins, takes
from tests.support.waiting import free_port, wait_for

RECORDER, SLAS = "pipeledger_recorder", "pipeledger_slas"
# A run may wait behind a dozen others, which takes three minutes on two busy cores.
_PATIENCE = 600


def open_instance(folder, storage_url=None, *, compute_logs=False, **settings):
    """Dagster's own storage: SQLite in `folder`, or an empty PostgreSQL database."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    settings |= {name: {"enabled": False} for name in ("telemetry", "nux")}  # the second is a welcome dialog
    # Capturing them starts `tail` processes that outlive a killed run.
    if not compute_logs:
        settings["compute_logs"] = {
            "module": "dagster._core.storage.noop_compute_log_manager",
            "class": "NoOpComputeLogManager",
        }
    if storage_url:  # with psycopg 3, Dagster's NOTIFY fails
        settings["storage"] = {"postgres": {"postgres_url": storage_url.replace(":", "+psycopg2:", 1)}}
    (folder / "dagster.yaml").write_text(yaml.safe_dump(settings))
    with warnings.catch_warnings():
        # SQLAlchemy 1.4 says this of Dagster's queries, once in a process.
        warnings.filterwarnings("ignore", "Deprecated API features detected")
        return dg.DagsterInstance.from_config(str(folder))


def _kill_group(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Dagster:
    """Entering it starts the daemon. Runs and backfills may be asked for before that.

    `locations` maps each code location's name to its Python file. `env` is laid over the caller's,
    less its DAGSTER and PIPELEDGER names.
    """

    def __init__(self, folder, locations, *, env=None, storage_url=None, **settings):
        self.folder = Path(folder)
        self.instance = open_instance(
            self.folder,
            storage_url,
            run_queue={"max_concurrent_runs": 2, "dequeue_interval_seconds": 1},
            code_servers={"local_startup_timeout": _PATIENCE},
            **settings,
        )
        self.url = f"http://127.0.0.1:{free_port()}"
        self.env = {
            **{key: text for key, text in os.environ.items() if not key.startswith(("DAGSTER", "PIPELEDGER"))},
            "DAGSTER_HOME": str(self.folder),
            "DAGSTER_DISABLE_TELEMETRY": "1",
            "DAGSTER_URL": self.url,
            "PYTHONPATH": str(Path(__file__).parents[2]),
            "PIPELEDGER_HOME": str(self.folder / "pipeledger"),
            **{name: str(value) for name, value in (env or {}).items()},
        }
        self._locations = {name: str(Path(path).absolute()) for name, path in locations.items()}
        files = [{"relative_path": path, "location_name": name} for name, path in self._locations.items()]
        workspace = {"load_from": [{"python_file": file} for file in files]}
        (self.folder / "workspace.yaml").write_text(yaml.safe_dump(workspace))
        self._daemons = []
        self._open = ExitStack()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._open.close()
        self.instance.dispose()

    def start(self):
        self._daemons.append(self._start("daemon", "run"))

    @contextmanager
    def webserver(self):
        """Serve Dagster's UI at `url`, which the code locations have as DAGSTER_URL."""
        process = self._start("webserver", "--host", "127.0.0.1", "--port", self.url.rpartition(":")[2])

        def answers():
            assert process.poll() is None, (self.folder / "webserver.log").read_text()
            with suppress(httpx.TransportError):
                return self.graphql("{version}")

        try:
            wait_for(answers, "the webserver", _PATIENCE)
            yield
        finally:
            _kill_group(process)

    def graphql(self, query):
        reply = httpx.post(f"{self.url}/graphql", json={"query": query}, timeout=_PATIENCE, trust_env=False).json()
        assert "errors" not in reply, reply
        return reply["data"]

    def kill(self):
        """SIGKILL the daemon alone. Its runs go on."""
        self._daemons[-1].kill()
        self._daemons[-1].wait()

    def stop(self):
        """SIGKILL the daemon, its code servers and its runs."""
        while self._daemons:
            _kill_group(self._daemons.pop())

    def log(self):
        return (self.folder / "daemon.log").read_text(errors="replace")

    def launch(self, job="__ASSET_JOB", *, assets=None, tags=None, run_config=None, location=None):
        """Queue a run of a job, or of some assets, as the UI does. Return its id."""
        keys = assets and {dg.AssetKey.from_user_string(name) for name in assets}
        with self._as_a_client() as workspace:
            code = workspace.get_code_location(location or next(iter(self._locations)))
            remote = code.get_job(JobSubsetSelector(code.name, "__repository__", job, None, keys))
            plan = code.get_execution_plan(remote, run_config or {}, None, None, self.instance)
            run = self.instance.create_run(
                job_name=job,
                run_id=None,
                run_config=run_config or {},
                status=dg.DagsterRunStatus.NOT_STARTED,
                tags={**remote.run_tags, **(tags or {})},
                root_run_id=None,
                parent_run_id=None,
                step_keys_to_execute=None,
                execution_plan_snapshot=plan.execution_plan_snapshot,
                job_snapshot=remote.job_snapshot,
                parent_job_snapshot=remote.parent_job_snapshot,
                asset_selection=keys and frozenset(keys),
                asset_check_selection=None,
                resolved_op_selection=None,
                op_selection=None,
                remote_job_origin=remote.get_remote_origin(),
                job_code_origin=remote.get_python_origin(),
                asset_graph=workspace.asset_graph,
            )
            return self.instance.submit_run(run.run_id, workspace).run_id

    def rerun_from_failure(self, run_id):
        parent = self.instance.get_run_by_id(run_id)
        with self._as_a_client() as workspace:
            code = workspace.get_code_location(parent.remote_job_origin.location_name)
            run = self.instance.create_reexecuted_run(
                **(
                    {"request_context": workspace}
                    if takes(self.instance.create_reexecuted_run, "request_context")
                    else {}
                ),
                parent_run=parent,
                code_location=code,
                remote_job=code.get_repository("__repository__").get_full_job(parent.job_name),
                strategy=ReexecutionStrategy.FROM_FAILURE,
            )
            return self.instance.submit_run(run.run_id, workspace).run_id

    def backfill(self, asset, partitions):
        """Ask the daemon for a backfill. Return its id."""
        with self._as_a_client() as workspace:
            backfill = PartitionBackfill.from_asset_partitions(
                backfill_id=make_new_backfill_id(),
                asset_graph=workspace.asset_graph,
                partition_names=partitions,
                asset_selection=[dg.AssetKey.from_user_string(asset)],
                backfill_timestamp=time.time(),
                tags={},
                dynamic_partitions_store=self.instance,
                all_partitions=False,
                title=None,
                description=None,
                **({"run_config": None} if takes(PartitionBackfill.from_asset_partitions, "run_config") else {}),
            )
        self.instance.add_backfill(backfill)
        return backfill.backfill_id

    def cancel(self, run_id):
        assert self.instance.run_coordinator.cancel_run(run_id)

    def wait_for(self, condition, what):
        def checked():
            assert self._daemons[-1].poll() is None, self.log()[-5_000:]
            return condition()

        return wait_for(checked, lambda: f"{what}. The daemon's log ends:\n{self.log()[-5_000:]}", _PATIENCE)

    def wait_for_run(self, run_id):
        """Return SUCCESS, FAILURE or CANCELED."""
        self.wait_for(lambda: self.instance.get_run_by_id(run_id).is_finished, f"run {run_id}")
        return self.instance.get_run_by_id(run_id).status.value

    def ticks(self, sensor, since=0):
        """Return, by code location, the ticks that began after `since` and have ended, newest first."""
        return {
            state.origin.location_name: [
                tick
                for tick in self.instance.get_ticks(state.instigator_origin_id, state.selector_id, limit=100)
                if tick.timestamp > since and tick.status != TickStatus.STARTED
            ]
            for state in self.instance.all_instigator_state()
            if state.name == sensor
        }

    def wait_for_ticks(self, sensor, count=1, location=None):
        """Wait until this sensor has begun, and got through, this many ticks from now: in every location, or one."""
        since = time.time()

        def complete(ticks):
            return sum("next tick" not in (tick.skip_reason or "next tick") for tick in ticks)

        def fewest():
            ticks = self.ticks(sensor, since)
            return min((complete(ticks[name]) for name in ticks if location in (None, name)), default=0)

        self.wait_for(lambda: fewest() >= count, f"{count} ticks of {sensor}")

    def _start(self, program, *arguments):
        command = [Path(sys.executable).with_name(f"dagster-{program}"), *arguments, "-w", "workspace.yaml"]
        with (self.folder / f"{program}.log").open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            return subprocess.Popen(command, env=self.env, cwd=self.folder, start_new_session=True, **streams)

    @contextmanager
    def _as_a_client(self):
        """Stand where Dagster's web server does, which has the definitions but runs none of them."""
        with patch.dict(os.environ, self.env), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield self._workspace.create_request_context()

    @cached_property
    def _workspace(self):
        targets = [
            origins.InProcessCodeLocationOrigin(
                LoadableTargetOrigin(
                    executable_path=sys.executable, python_file=path, working_directory=str(self.folder)
                ),
                location_name=name,
            )
            for name, path in self._locations.items()
        ]
        target = InProcessTestWorkspaceLoadTarget(targets)
        return self._open.enter_context(WorkspaceProcessContext(self.instance, target))
