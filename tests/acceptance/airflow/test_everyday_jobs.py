"""The made-up warehouse inside Airflow's UI. No scheduler runs, since it would report DAGs that never ran here."""

import shutil
from pathlib import Path

import pytest

from tests.support import warehouse
from tests.support.airflow import IS_AIRFLOW_2, USER, Airflow
from tests.support.airflow_ui import open_pages, signed_in
from tests.support.browser import keep_picture
from tests.support.everyday_jobs import FINANCE_DAGS, Visit, do_every_job
from tests.support.sql import column

pytestmark = [
    pytest.mark.slow,
    pytest.mark.matrix,
    pytest.mark.xdist_group("airflow_jobs"),
    pytest.mark.skipif(IS_AIRFLOW_2, reason="Airflow 2 has only the status page"),
]
DAGS = """
from airflow.sdk import DAG

for name in {names}:
    globals()[name] = DAG(name)
"""


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, postgres):
    folder = tmp_path_factory.mktemp("airflow")
    url = warehouse.fill(folder / "pipeledger", postgres.create_database())
    names = column(url, "SELECT pipeline_name FROM meta_pipelines WHERE project = :own", own=warehouse.PROJECT)
    (folder / "warehouse.py").write_text(DAGS.format(names=names))
    (folder / "config").mkdir()
    shutil.copy(Path(__file__).with_name("strict_login.py"), folder / "config")
    env = {"PIPELEDGER_URL": url, "AIRFLOW__CORE__AUTH_MANAGER": "strict_login.StrictLogin"}
    env["HIDDEN_DAGS"] = " ".join(set(names) - set(FINANCE_DAGS))
    with Airflow(folder, [folder / "warehouse.py"], env=env, schedulers=0) as started:
        yield started


@pytest.mark.parametrize("user", ["limited", USER])
def test_manager_engineer_and_analyst_finish_their_jobs(airflow, user):
    with signed_in(airflow, user) as page:
        tab, pages = open_pages(page)
        do_every_job(Visit(tab, pages, is_limited=user == "limited"), user)
        keep_picture(tab, f"airflow_{user}", whole=False)
