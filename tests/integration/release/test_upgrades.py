"""What users stored with each format opens whole. `tests/support/format_fixture.py` writes a new format's fixture."""

import gzip
import shutil
import tarfile
from contextlib import closing
from pathlib import Path

import psycopg2
import pytest
from sqlalchemy import create_engine, inspect
from sqlalchemy.pool import NullPool

from pipeledger.control import ETLMonitor
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.loads import states, steps
from tests.support.spools import recorder
from tests.support.sql import column, query, with_driver

FIXTURES = Path(__file__).parents[2] / "fixtures"
RUNS = "SELECT count(*) FROM meta_pipeline_runs"


def restore(name, home, url):
    folder = FIXTURES / name
    home.mkdir()
    shutil.copy(folder / "pipeledger.yaml", home)
    if url.startswith("sqlite"):
        (home / "pipeledger.db").write_bytes(gzip.decompress((folder / "pipeledger.db.gz").read_bytes()))
    else:
        with closing(psycopg2.connect(url)) as connection, connection:
            connection.cursor().execute(gzip.decompress((folder / "postgresql.sql.gz").read_bytes()).decode())
    shutil.copytree(folder / "spool", recorder().spool.folder, dirs_exist_ok=True)


def row_counts(url):
    names = inspect(create_engine(with_driver(url), poolclass=NullPool)).get_table_names()
    return {name: column(url, f'SELECT count(*) FROM "{name}"')[0] for name in names}


def test_first_formats_store_spool_and_config_open_whole(home, sqlite_url):
    restore("format_1", home, sqlite_url)
    assert cli("db", "upgrade").code == cli("verify").code == 0
    assert column(sqlite_url, RUNS) == [14]
    assert column(sqlite_url, "SELECT subject FROM meta_owners WHERE owner = 'sales@example.com'") == ["orders"]
    assert cli("tick").code == cli("verify").code == 0
    assert column(sqlite_url, "SELECT sum(total_runs) FROM meta_pipeline_health") == [21]
    assert "gold.load" in cli("lineage", "report").words
    with ETLMonitor() as monitor:
        assert monitor.get_active_watermark("hr", "payroll", "last_id") == 7


@pytest.mark.parametrize("store_url", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)], indirect=True)
def test_second_formats_store_spool_and_config_open_whole(home, store_url, clock, webhook, monkeypatch):
    monkeypatch.setenv("ALERT_URL", webhook.url)
    clock.now = at("2026-12-09 06:00")
    restore("format_2", home, store_url)
    before = row_counts(store_url)
    assert cli("db", "upgrade").code == cli("verify").code == 0
    assert before.items() <= row_counts(store_url).items()
    # Seven days of three pipelines, the failure, dbt's build and an OpenLineage job.
    assert column(store_url, RUNS) == [24]
    assert states("raw") == {"2026-12-03": "suspect", "2026-12-04": "suspect", "2026-12-08": "failed"}
    assert [name for name, _ in steps("clean")] == ["load_raw", "load_clean"]
    [taken] = [one for one in cli("incidents", "--owner", "équipe", "--json").json if one["acknowledged_by"]]
    assert (taken["subject"], taken["state"]) == ("load_raw", "acknowledged")
    assert column(store_url, "SELECT sum(actual_cost_usd) FROM meta_daily_stats") == [7.5]
    with ETLMonitor() as monitor:
        assert monitor.get_active_watermark("hr", "payroll", "last_id") == 7

    # The spool has every event again, and the rerun.
    assert cli("tick").code == cli("verify").code == 0
    assert not list(recorder().spool.folder.glob("**/*.jsonl"))
    assert column(store_url, RUNS) == [25]
    assert query(store_url, "SELECT * FROM meta_observability_errors") == []
    assert "2026-12-08" not in states("raw")


def test_second_formats_lake_opens_whole(tmp_path, lake_url, clock):
    clock.now = at("2026-12-09 06:00")
    with tarfile.open(FIXTURES / "format_2" / "lake.tar.xz") as lake:
        lake.extractall(tmp_path, filter="data")
    assert cli("verify", "--db", lake_url).code == 0
    assert "from 23 runs" in cli("rebuild-summaries", "--db", lake_url, "--all", "--since", "2026-12-01").words
