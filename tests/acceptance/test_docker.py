"""No Docker engine is needed: the compose file is checked, and its services' commands are run natively."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.programs import require
from tests.support.sql import column
from tests.support.waiting import free_port, wait_for

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.matrix
if not (find_spec("airflow") and find_spec("dagster")):
    pytest.skip("The stack has Dagster beside Airflow.", allow_module_level=True)


def compose_config(folder):
    require(shutil.which("docker-compose"), "Compose is missing. Install it: apt-get install docker-compose")
    command = ["docker-compose", "-f", "compose.yaml", "config"]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


@pytest.fixture
def folder(tmp_path):
    copy = shutil.copytree(ROOT / "docker", tmp_path / "docker", ignore=shutil.ignore_patterns(".env"))
    # Debian has Compose 1, which knows all of the file but the project's name.
    compose = copy / "compose.yaml"
    compose.write_text(re.sub(r"^name: .*", "", compose.read_text(), flags=re.MULTILINE))
    return copy


def test_stack_has_no_secret_of_its_own_and_no_image_runs_as_root(folder):
    refused = compose_config(folder)
    assert (refused.returncode != 0, "secrets.sh" in refused.stderr) == (True, True)
    for stage in (folder / "Dockerfile").read_text().split("\nFROM ")[1:]:
        assert re.findall(r"^USER (\w+)", stage, re.MULTILINE)[-1] != "root"


def test_services_come_up_on_one_ledger(folder, tmp_path, postgres):
    subprocess.run([folder / "secrets.sh"], check=True, capture_output=True)
    checked = compose_config(folder)
    assert checked.returncode == 0, checked.stderr
    store, ports = postgres.create_database(), {port: free_port() for port in (8765, 8080, 3000)}
    here = {
        r"postgres:5432/ledger": store.partition("@")[2],
        r"postgres:5432/airflow": postgres.create_database().partition("@")[2],
        r"0\.0\.0\.0": "127.0.0.1",
        r'"/examples': f'"{ROOT}/example_dags',
        r"/var/tmp": str(tmp_path),
        **{f'"{port}"': f'"{free}"' for port, free in ports.items()},
    }
    text = json.dumps(yaml.safe_load(checked.stdout)["services"])
    for pattern, replacement in here.items():
        text = re.sub(pattern, replacement, text)
    services = json.loads(text)
    (tmp_path / "dagster").mkdir()
    (tmp_path / "dagster" / "dagster.yaml").write_text("telemetry: {enabled: false}")
    shared = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "AIRFLOW_HOME": str(tmp_path / "airflow"),
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{ports[8080]}/execution/",
        "DAGSTER_HOME": str(tmp_path / "dagster"),
    }
    # `airflow standalone` also opens log servers on every address, so its parts are started without them.
    assert services["airflow"]["command"] == ["airflow", "standalone"]
    airflow = shared | services["airflow"]["environment"]
    for arguments in (["db", "migrate"], ["dags", "reserialize"]):
        subprocess.run(["airflow", *arguments], env=airflow, check=True, capture_output=True)
    commands = [(["airflow", "api-server"], airflow), (["airflow", "scheduler", "--skip-serve-logs"], airflow)]
    commands += [(services[name]["command"], shared | services[name]["environment"]) for name in ("server", "dagster")]

    def slas():
        token = services["server"]["environment"]["PIPELEDGER_TOKEN"]
        with suppress(httpx.TransportError):
            address = f"http://127.0.0.1:{ports[8765]}/api/v1/slas"
            return httpx.get(address, headers={"Authorization": f"Bearer {token}"}, trust_env=False).text
        return ""

    with ExitStack() as stack, (tmp_path / "log").open("w") as log:
        for command, env in commands:
            process = subprocess.Popen(command, env=env, cwd=tmp_path, stdout=log, stderr=log, start_new_session=True)
            stack.callback(process.wait)
            stack.callback(os.killpg, process.pid, signal.SIGKILL)
        wait_for(
            lambda: "orders_silver" in slas() and "gold_daily_revenue" in slas(),
            lambda: (tmp_path / "log").read_text()[-3_000:],
            240,
        )
    assert set(column(store, "SELECT orchestrator FROM meta_pipelines")) == {"airflow", "dagster"}
