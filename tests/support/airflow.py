"""A real Airflow, 2.10 or later, in a scratch folder and on loopback ports."""

import json
import os
import shutil
import signal
import subprocess
import sys
from base64 import urlsafe_b64encode
from contextlib import suppress
from importlib.metadata import version
from itertools import count
from pathlib import Path
from urllib.parse import quote

import httpx
import psutil

from tests.support.sql import column, query
from tests.support.waiting import free_port, wait_for

VERSION = tuple(map(int, version("apache-airflow").split(".")[:2]))
IS_AIRFLOW_2 = VERSION < (3, 0)
#: The tables that hold tries, and what selects the current and the earlier ones.
TRY_TABLES = ("task_instance",) if VERSION >= (3, 4) else ("task_instance", "task_instance_history")
CURRENT_TRIES = "(SELECT * FROM task_instance WHERE working_set)" if VERSION >= (3, 4) else TRY_TABLES[0]
EARLIER_TRIES = "(SELECT * FROM task_instance WHERE working_set IS NULL)" if VERSION >= (3, 4) else TRY_TABLES[1]
USER = PASSWORD = "admin"

_BIN = Path(sys.executable).parent
_SETTINGS = {
    "CORE__LOAD_EXAMPLES": "False",
    "CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
    "CORE__DAG_DISCOVERY_SAFE_MODE": "False",  # a file that imports only `authoring` never says "airflow"
    "CORE__EXECUTOR": "LocalExecutor",
    "CORE__PARALLELISM": "3",
    "CORE__DAGBAG_IMPORT_TIMEOUT": "300",
    "CORE__KILLED_TASK_CLEANUP_TIME": "5",
    "SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.5",
}
_SETTINGS_2 = {
    "CORE__DAG_FILE_PROCESSOR_TIMEOUT": "300",
    "SCHEDULER__PARSING_PROCESSES": "1",
    "SCHEDULER__JOB_HEARTBEAT_SEC": "2",
    "API__AUTH_BACKENDS": "airflow.api.auth.backend.basic_auth,airflow.api.auth.backend.session",
    "WEBSERVER__WORKER_REFRESH_BATCH_SIZE": "0",
    "WEBSERVER__WEB_SERVER_WORKER_TIMEOUT": "600",
    "WEBSERVER__WEB_SERVER_MASTER_TIMEOUT": "600",
    "USAGE_DATA_COLLECTION__ENABLED": "False",
}
_SETTINGS_3 = {
    "API_AUTH__JWT_SECRET": "scratch" * 10,
    "CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USER}:admin,viewer:viewer,limited:op",
    "WORKERS__EXECUTION_API_TIMEOUT": "60",
    "WORKERS__MIN_HEARTBEAT_INTERVAL": "2",
}


class Airflow:
    """Entering it migrates the database, parses the DAGs and starts a scheduler.

    `dags` are files to copy in, which may import `authoring`.
    `env` is laid over the caller's, less its AIRFLOW and PIPELEDGER names.
    `database` is an empty PostgreSQL database; Airflow 3 can do without, on SQLite.
    `base_path` is the path in its base_url. With None, it has no base_url.
    With a `broker`, tasks run on a Celery worker that shares no file with the scheduler.
    `programs` is the bin folder of the environment to run it from, which has the same major version as this one.
    """

    def __init__(
        self, folder, dags, *, database=None, env=None, base_path="", broker=None, schedulers=1, programs=_BIN
    ):
        self.folder = Path(folder)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}{base_path or ''}"
        self.database = database or f"sqlite:///{self.folder / 'airflow.db'}"
        self.processes = {}
        self._broker, self._schedulers, self._programs = broker, schedulers, programs
        self._headers = {}
        self._numbers = count(1)
        (self.folder / "dags").mkdir(parents=True, exist_ok=True)
        for path in dags:
            shutil.copy(path, self.folder / "dags")
        (self.folder / "config").mkdir(exist_ok=True)
        shutil.copy(Path(__file__).with_name("authoring.py"), self.folder / "config")
        passwords = self.folder / "simple_auth_manager_passwords.json.generated"
        passwords.write_text(json.dumps(dict.fromkeys([USER, "viewer", "limited"], PASSWORD)))
        settings = _SETTINGS | (_SETTINGS_2 if IS_AIRFLOW_2 else _SETTINGS_3)
        settings["DATABASE__SQL_ALCHEMY_CONN"] = self.database.replace("postgresql:", "postgresql+psycopg2:")
        settings["CORE__EXECUTION_API_SERVER_URL"] = f"{self.url}/execution/"
        if broker:
            settings |= {"CORE__EXECUTOR": "CeleryExecutor", "CORE__PARALLELISM": "16", "CELERY__BROKER_URL": broker}
            settings["CORE__FERNET_KEY"] = urlsafe_b64encode(os.urandom(32)).decode()
        if base_path is not None:
            settings["WEBSERVER__BASE_URL" if IS_AIRFLOW_2 else "API__BASE_URL"] = self.url
        elif IS_AIRFLOW_2:
            settings |= {"WEBSERVER__WEB_SERVER_HOST": "127.0.0.1", "WEBSERVER__WEB_SERVER_PORT": str(self.port)}
        self.env = {
            **{name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "PIPELEDGER"))},
            **{f"AIRFLOW__{name}": value for name, value in settings.items()},
            "AIRFLOW_HOME": str(self.folder),
            "PIPELEDGER_HOME": str(self.folder / "pipeledger"),
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "SCARF_ANALYTICS": "false",
            "DO_NOT_TRACK": "1",
            **{name: str(value) for name, value in (env or {}).items()},
        }

    def __enter__(self):
        try:
            self.cli("db", "migrate")
            if not IS_AIRFLOW_2:
                self.start("server")
            self.cli("dags", "reserialize")
            if not IS_AIRFLOW_2:
                self.wait_for_server()
            for number in range(1, self._schedulers + 1):
                self.start("scheduler" if number == 1 else f"scheduler-{number}")
            if self._broker:
                self.start("worker")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in list(self.processes):
            self.kill(name)

    def start(self, name):
        """Start the scheduler, scheduler-2, triggerer, dag-processor, worker or server."""
        arguments = [name] if name == "dag-processor" else [name.partition("-")[0], "--skip-serve-logs"]
        env = self._own_home(name) if name == "worker" or name.startswith("scheduler-") else {}
        if name == "worker":
            arguments = ["celery", *arguments, "--concurrency", "3", "--queues", "default,heavy", "--without-mingle"]
            arguments += ["--pid", self.folder / name / f"{next(self._numbers)}.pid"]
        if name == "server":
            arguments = ["webserver" if IS_AIRFLOW_2 else "api-server", "-H", "127.0.0.1"]
            arguments += ["--port", str(self.port), "--workers", "1"]
        with (self.folder / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                [self._programs / "airflow", *arguments],
                env=self.env | env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def kill(self, name):
        """End it with all that it started, some of which has left its process group."""
        process = self.processes.pop(name)
        family = self.descendants(process)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        for member in family:
            with suppress(psutil.Error):
                member.kill()
        process.wait()

    def descendants(self, process):
        with suppress(psutil.Error):
            return psutil.Process(process.pid).children(recursive=True)
        return []

    def couriers(self):
        found = []
        for process in self.descendants(self.processes["scheduler"]):
            with suppress(psutil.Error):
                if process.cmdline()[-2:] == ["-m", "pipeledger_airflow.courier"]:
                    found.append(process)
        return found

    def cli(self, *arguments, program="airflow", env=None):
        command = [self._programs / program, *arguments]
        done = subprocess.run(command, env=self.env | (env or {}), cwd=self.folder, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{program} {' '.join(arguments)} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def wait_for_server(self):
        """Airflow 2 needs no server to run tasks, so there it starts on first use."""
        if "server" not in self.processes:
            if IS_AIRFLOW_2:
                names = ["-f", "A", "-l", "A", "-e", "admin@example.com"]
                self.cli("users", "create", "-u", USER, "-p", PASSWORD, "-r", "Admin", *names)
            self.start("server")

        def is_up():
            with suppress(httpx.HTTPError):
                path = "/health" if IS_AIRFLOW_2 else "/execution/health"
                return httpx.get(self.url + path, trust_env=False).is_success

        self.wait(is_up, "Airflow's server")

    def login(self, user=USER):
        """Return the headers of a user of Airflow 3."""
        if user not in self._headers:
            self.wait_for_server()
            self._headers[user] = {} if IS_AIRFLOW_2 else {"Authorization": f"Bearer {self._token(user)}"}
        return self._headers[user]

    def api(self, method, path, body=None):
        """Call the REST API, as its admin."""
        response = httpx.request(
            method,
            f"{self.url}/api/{'v1' if IS_AIRFLOW_2 else 'v2'}/{quote(path)}",
            json=body,
            headers=self.login(),
            auth=(USER, PASSWORD) if IS_AIRFLOW_2 else None,
            timeout=120,
            trust_env=False,
        )
        assert response.is_success, response.text
        return response.json()

    def trigger(self, dag_id, run_id=None, **conf):
        body = {"dag_run_id": run_id or f"run_{next(self._numbers)}", "conf": conf}
        self.api("POST", f"dags/{dag_id}/dagRuns", body if IS_AIRFLOW_2 else body | {"logical_date": None})
        return body["dag_run_id"]

    def run(self, dag_id, **conf):
        """Trigger a run, and return its state once it has ended."""
        return self.wait_for_run(dag_id, self.trigger(dag_id, **conf))

    def clear(self, dag_id, run_id, *task_ids):
        body = {"dry_run": False, "only_failed": False, "reset_dag_runs": True, "dag_run_id": run_id}
        self.api("POST", f"dags/{dag_id}/clearTaskInstances", body | {"task_ids": task_ids})

    def mark(self, dag_id, run_id, task_id, state):
        body = {"new_state": state} | ({"dry_run": False} if IS_AIRFLOW_2 else {})
        self.api("PATCH", f"dags/{dag_id}/dagRuns/{run_id}/taskInstances/{task_id}", body)

    def wait_for_run(self, dag_id, run_id):
        ended = "SELECT state FROM dag_run WHERE dag_id = :dag AND run_id = :run AND state IN ('success', 'failed')"
        return self.wait(lambda: column(self.database, ended, dag=dag_id, run=run_id), f"{dag_id} to end")[0]

    def wait_for_task(self, dag_id, task_id, state):
        found = "SELECT 1 FROM task_instance WHERE dag_id = :dag AND task_id = :task AND state = :state"
        self.wait(lambda: self.query(found, dag=dag_id, task=task_id, state=state), f"{task_id} to be {state}")

    def wait(self, condition, what):
        """Like `wait_for`, but stop at once if one of Airflow's processes has died."""

        def check():
            for name, process in self.processes.items():
                assert process.poll() is None, f"The {name} died:\n{self.log(name)[-4_000:]}"
            return condition()

        return wait_for(check, what, seconds=480)

    def query(self, statement, **parameters):
        return query(self.database, statement, **parameters)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def _own_home(self, name):
        """Return the variables of a process on another host, which has a copy of the DAGs."""
        home = self.folder / name
        for part in ("dags", "config"):
            shutil.copytree(self.folder / part, home / part, dirs_exist_ok=True)
        homes = {"HOME": str(home), "PIPELEDGER_HOME": str(home / "pipeledger")}
        # Airflow 2 stores each DAG's full path, which two schedulers must agree on.
        return homes | ({"AIRFLOW_HOME": str(home)} if name == "worker" else {})

    def _token(self, user):
        login = {"username": user, "password": PASSWORD}
        return httpx.post(f"{self.url}/auth/token", json=login, timeout=120, trust_env=False).json()["access_token"]
