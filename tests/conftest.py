import os
from textwrap import dedent

import pytest
from hypothesis import HealthCheck, settings

from pipeledger import Ledger
from tests.support import sqlserver
from tests.support.clock import Clock, at
from tests.support.mysql import MariaDb, Mysql, find_mariadb, find_mysql
from tests.support.postgres import Postgres, find_programs
from tests.support.programs import require
from tests.support.services.internet import Internet
from tests.support.webhook import Webhook

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ENGINES = [
    "sqlite",
    pytest.param("postgres", marks=pytest.mark.slow),
    pytest.param("mariadb", marks=pytest.mark.matrix),
    pytest.param("mysql", marks=pytest.mark.matrix),
    *(["mssql"] if sqlserver.URL else []),
]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Keep every test away from the user's own ledger and settings."""
    for name in [name for name in os.environ if name.startswith(("PIPELEDGER_", "OTEL_EXPORTER_OTLP_"))]:
        monkeypatch.delenv(name)
    folder = tmp_path / "home"
    monkeypatch.setenv("PIPELEDGER_HOME", str(folder))
    return folder


@pytest.fixture(autouse=True)
def patience(request, monkeypatch):
    """A busy machine can stall for the two seconds after which a sound store is taken to hang."""
    if not request.node.get_closest_marker("real_waits"):
        monkeypatch.setattr("pipeledger.delivery.timeouts.TASK_WAIT_SECONDS", 30.0)


@pytest.fixture
def write_config(home):
    def write(text):
        home.mkdir(exist_ok=True)
        path = home / "pipeledger.yaml"
        path.write_text(dedent(text))
        return path

    return write


@pytest.fixture(scope="session")
def postgres():
    require(find_programs(), "PostgreSQL's server is missing. Install it: apt-get install postgresql")
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    require(find_mariadb(), "MariaDB's server is missing. Install it: apt-get install mariadb-server")
    with MariaDb() as server:
        yield server


@pytest.fixture(scope="session")
def mysql():
    require(find_mysql(), "MySQL's server is missing. Install micromamba, and run: make mysql")
    with Mysql() as server:
        yield server


@pytest.fixture(scope="session")
def mssql():
    with sqlserver.SqlServer() as server:
        yield server


@pytest.fixture
def sqlite_url(home):
    """The default store, for tests that need no second engine."""
    return f"sqlite:///{home / 'pipeledger.db'}"


@pytest.fixture(params=ENGINES)
def store_url(request, sqlite_url, monkeypatch):
    """An empty store on each engine, which is also the one that PIPELEDGER_URL names."""
    url = sqlite_url if request.param == "sqlite" else request.getfixturevalue(request.param).create_database()
    monkeypatch.setenv("PIPELEDGER_URL", url)
    return url


@pytest.fixture
def ledger(store_url):
    with Ledger(store_url) as opened:
        yield opened


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server


@pytest.fixture
def internet(tmp_path, monkeypatch):
    """Every address but loopback leads to a stand-in that the test adds, or nowhere."""
    with Internet(tmp_path, monkeypatch) as proxy:
        yield proxy


@pytest.fixture
def clock(monkeypatch):
    """It starts at midnight on Monday, 3 August 2026."""
    return Clock(monkeypatch, at("2026-08-03"))


@pytest.fixture
def configure(write_config, webhook):
    """Write a config whose alerts all go to the webhook."""

    def write(text="", alerts=""):
        return write_config(f"{dedent(text)}\nalerts:\n  routes: [{{to: ['{webhook.url}']}}]\n  {alerts}\n")

    return write
