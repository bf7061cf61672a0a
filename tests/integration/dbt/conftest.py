import pytest

from tests.support import dbt_artifacts
from tests.support.cli import cli


@pytest.fixture(autouse=True)
def no_profile_of_the_users(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("DBT_PROFILES_DIR", "DBT_PROJECT_DIR", "DBT_TARGET", "DBT_TARGET_PATH", "DBT_PROFILE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def shop(tmp_path):
    return dbt_artifacts.shop(tmp_path / "shop")


@pytest.fixture
def ingest():
    def run(*arguments):
        result = cli("ingest", *arguments)
        assert result.code == 0, result.words
        return result

    return run
