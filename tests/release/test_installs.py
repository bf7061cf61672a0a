"""The package as users get it, in environments of its own. These download much, so `make test-release` runs them."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.utils import canonicalize_name

from tests.support.programs import require
from tests.support.sql import column, query

ROOT = Path(__file__).parents[2]
UV = ROOT / ".venvs" / "tools" / "bin" / "uv"
CONSTRAINTS = Path(os.environ.get("AIRFLOW_CONSTRAINTS") or ROOT.parent / "shared" / "data" / "constraints")
CONSTRAINED = sorted(path.stem.removeprefix("airflow-") for path in CONSTRAINTS.glob("airflow-*.txt")) or [
    pytest.param(None, marks=pytest.mark.skip(reason=f"Airflow's constraints files are not in {CONSTRAINTS}."))
]
EXTRAS = ",".join(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"])
UNION = """
from pipeledger.openlineage.sql import detail_from_sql

sql = "CREATE TABLE t AS SELECT a FROM x UNION SELECT b FROM y"
print(*sorted(edge.upstream_column for edge in detail_from_sql(sql, namespace="db").outputs[0].column_edges))
"""
MAIN_JOB = """
import pipeledger
from fastapi.testclient import TestClient
from pipeledger.web.app import server_app
from pipeledger.web.tokens import TokenGuard

assert "site-packages" in pipeledger.__file__
with pipeledger.Ledger() as ledger:
    with ledger.run("orders") as run, run.node("load"):
        pass
    ledger.tick()
    pages = TestClient(server_app(ledger._channels.refresh, TokenGuard([])), base_url="http://localhost")
    assert "orders" in pages.get("/pipelines").text
    assert pages.get("/static/style.css").is_success
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr)[-4_000:]
    return done.stdout


def environment(folder, *requirements, python=sys.executable):
    run(UV, "venv", "--python", python, folder / "env")
    run(UV, "pip", "install", "--python", folder / "env", *requirements, cwd=ROOT)
    return folder / "env" / "bin"


def find_python(version):
    # uv stops at a pyenv shim whose version is not active.
    if installed := sorted(Path.home().glob(f".pyenv/versions/{version}.*/bin/python")):
        return installed[-1]
    found = subprocess.run([UV, "python", "find", "--no-project", version], capture_output=True, text=True)
    require(found.returncode == 0, f"Python {version} is missing.")
    return found.stdout.strip()


def versions(packages):
    return {canonicalize_name(one["name"]): one["version"] for one in packages}


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(UV, "build", "--wheel", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_install_runs_the_main_job_outside_the_checkout(source, wheel, tmp_path):
    programs = environment(
        tmp_path, f"pipeledger[web] @ {wheel.as_uri() if source == 'wheel' else f'git+{ROOT.as_uri()}'}", "httpx"
    )
    run(programs / "python", "-c", MAIN_JOB, cwd=tmp_path)
    assert "orders" in run(programs / "pipeledger", "status", cwd=tmp_path)


@pytest.mark.parametrize("version", CONSTRAINED)
def test_uv_resolves_every_extra_under_airflows_constraints(version, wheel):
    command = [UV, "pip", "compile", "-", "--python-version", "3.12", "-c", CONSTRAINTS / f"airflow-{version}.txt"]
    pins = run(*command, input=f"{wheel}[{EXTRAS}]\napache-airflow=={version}").splitlines()
    assert {"apprise", "dagster", "deltalake", "pyspark", "sqlglot"} <= {line.partition("==")[0] for line in pins}


@pytest.mark.parametrize("version", CONSTRAINED)
def test_pip_resolves_every_extra_under_airflows_constraints(version, wheel, tmp_path):
    pip = [environment(tmp_path, "pip", python=find_python("3.12")) / "pip", "install", "--quiet", "--dry-run"]
    wanted = [f"{wheel}[{EXTRAS}]", f"apache-airflow=={version}", "-c", CONSTRAINTS / f"airflow-{version}.txt"]
    run(*pip, "--report", tmp_path / "report.json", *wanted)
    chosen = versions(one["metadata"] for one in json.loads((tmp_path / "report.json").read_text())["install"])
    assert {"apprise", "dagster", "deltalake", "pyspark", "sqlglot"} <= chosen.keys()


@pytest.mark.parametrize("wanted", ["dagster-dbt", "dagster-dbt==0.29.10", "dagster-dbt==0.28.10"])
def test_install_beside_dagster_dbt_keeps_its_version(wanted, wheel, tmp_path):
    """The two that are pinned hold sqlglot below 28.1."""
    programs = environment(tmp_path, wanted, f"{wheel}[dagster,openlineage]")
    installed = versions(json.loads(run(UV, "pip", "list", "--python", programs.parent, "--format", "json")))
    alone = run(UV, "pip", "compile", "-", "--python", programs.parent, input=wanted).splitlines()
    assert f"dagster-dbt=={installed['dagster-dbt']}" in alone
    assert run(programs / "python", "-c", UNION).split() == ["a", "b"]


@pytest.mark.parametrize("version", ["2.11.2", "3.0.6", "3.3.2", "3.4.1"])
def test_install_beside_airflow_moves_no_package(version, wheel, tmp_path):
    programs = environment(tmp_path, f"apache-airflow=={version}")
    (pins := tmp_path / "pins.txt").write_text(run(UV, "pip", "freeze", "--python", programs.parent))
    run(
        UV,
        "pip",
        "install",
        "--python",
        programs.parent,
        "--constraints",
        pins,
        f"{wheel}[airflow,openlineage,postgres,web]",
    )
    env = os.environ | {"AIRFLOW_HOME": str(tmp_path)}
    assert "pipeledger_airflow.listener" in run(programs / "airflow", "plugins", "--output", "json", env=env)


@pytest.mark.parametrize("version", ["3.12", "3.13"])
def test_core_passes_on_other_pythons(version, wheel, tmp_path):
    extras = "alerts,delta,mysql,openlineage,otel,postgres,web,xlsx"
    programs = environment(tmp_path, f"{wheel}[{extras}]", "--group", "test", python=find_python(version))
    core = ["tests/unit", "tests/integration", "-m", "not matrix", "-k", "not postgres"]
    core += [f"--ignore=tests/integration/{name}" for name in ("dagster", "release")]  # these need the orchestrators
    run(
        programs / "python",
        "-m",
        "pytest",
        "-q",
        "-x",
        "--numprocesses",
        "2",
        "--basetemp",
        tmp_path / "tests",
        *core,
        cwd=ROOT,
    )


def test_real_dbt_project_gives_its_models_and_edges(wheel, tmp_path, sqlite_url):
    # Later versions of dbt download a program as they are installed.
    programs = environment(tmp_path, f"{wheel}[openlineage]", "dbt-duckdb", "dbt-core<1.11", "openlineage-dbt")
    project = shutil.copytree(Path(__file__).with_name("dbt_project"), tmp_path / "shop")
    env = os.environ | {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "DO_NOT_TRACK": "1",
        "OPENLINEAGE__TRANSPORT__TYPE": "pipeledger.transport.PipeledgerTransport",
    }
    run(programs / "dbt-ol", "run", "--profiles-dir", project, cwd=project, env=env)
    run(programs / "pipeledger", "tick")
    assert query(sqlite_url, "SELECT status, nodes_succeeded FROM meta_pipeline_runs") == [
        {"status": "SUCCESS", "nodes_succeeded": 2}
    ]
    assert column(sqlite_url, "SELECT upstream_name || ' > ' || downstream_name FROM meta_lineage_edges") == [
        "shop.main.orders > shop.main.revenue"
    ]
