from importlib.util import find_spec

import pytest

collect_ignore_glob = [] if find_spec("dagster") else ["*.py"]

# Dagster warns of its preview features, and 1.11 of its own use of what it has deprecated.
_IGNORED = [
    "ignore::dagster.PreviewWarning",
    "ignore::dagster.BetaWarning",
    "ignore:Property `OpDefinition.version` is deprecated",
    "ignore:Parameter `legacy_freshness_policies_by_output_name`",
]


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.filterwarnings(*_IGNORED))


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def any_storage(request, tmp_path, monkeypatch, sqlite_url):
    """A deployment on each of Dagster's storages, with a ledger on the same engine.

    The PostgreSQL server's zone is not UTC, which shifts the times in Dagster's own tables by hours.
    """
    from tests.support.dagster_ticks import Deployment

    urls = [sqlite_url, None]
    if request.param == "postgres":
        urls = [request.getfixturevalue("postgres").create_database() for _ in urls]
    monkeypatch.setenv("PIPELEDGER_URL", urls[0])
    with Deployment(tmp_path / "dagster", *urls) as deployment:
        yield deployment


@pytest.fixture
def deployment(tmp_path, sqlite_url):
    from tests.support.dagster_ticks import Deployment

    with Deployment(tmp_path / "dagster", sqlite_url) as opened:
        yield opened
