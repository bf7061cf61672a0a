"""What users stored with each released format opens whole."""

import gzip
import shutil
from pathlib import Path

import pytest

from pipeledger.config.loading import load_settings
from pipeledger.config.settings import Options
from pipeledger.control import ETLMonitor
from pipeledger.recorder.recorder import Recorder
from tests.support.cli import cli
from tests.support.sql import column

FORMATS = sorted((Path(__file__).parents[2] / "fixtures").glob("format_*"))


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_store_spool_and_config_open_whole(folder, home, sqlite_url):
    home.mkdir()
    (home / "pipeledger.db").write_bytes(gzip.decompress((folder / "pipeledger.db.gz").read_bytes()))
    shutil.copy(folder / "pipeledger.yaml", home)
    shutil.copytree(folder / "spool", Recorder(load_settings(Options())).spool.folder)
    assert cli("db", "upgrade").code == cli("verify").code == 0
    assert column(sqlite_url, "SELECT count(*) FROM meta_pipeline_runs") == [14]
    assert column(sqlite_url, "SELECT subject FROM meta_owners WHERE owner = 'sales@example.com'") == ["orders"]
    assert cli("tick").code == cli("verify").code == 0
    assert column(sqlite_url, "SELECT sum(total_runs) FROM meta_pipeline_health") == [21]
    assert "gold.load" in cli("lineage", "report").words
    with ETLMonitor() as monitor:
        assert monitor.get_active_watermark("hr", "payroll", "last_id") == 7
