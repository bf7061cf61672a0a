import random
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from pipeledger import Ledger
from tests.support.cli import cli
from tests.support.sql import column
from tests.support.waiting import wait_for

WRITER = Path(__file__).with_name("writer.py")


@pytest.mark.slow
def test_eight_writers_killed_at_random_lose_nothing_and_double_nothing(store_url, tmp_path, write_config):
    write_config("pipelines: [{pipeline: shared, freshness_sla: 1h}]\ndatasets: [{dataset: target, freshness_sla: 1h}]")
    log, chance = tmp_path / "log", random.Random(1)
    log.touch()

    def start(number):
        return subprocess.Popen([sys.executable, WRITER, f"own{number}", log], stderr=subprocess.DEVNULL)

    def logged(word):
        return {line.split()[1] for line in log.read_text().splitlines() if line.startswith(word)}

    def kill(writer):
        wait_for(lambda: any(f"-{writer.pid}-" in label for label in logged("acknowledged")), "a first run")
        time.sleep(chance.random() * 0.3)
        writer.kill()
        writer.wait()

    writers = list(map(start, range(8)))
    try:
        for number in chance.choices(range(8), k=6):
            kill(writers[number])
            writers[number] = start(number)
        for writer in writers:
            kill(writer)
    finally:
        for writer in writers:
            writer.kill()
            writer.wait()

    with Ledger() as ledger:
        assert ledger.flush(120)
    stored = Counter(
        column(store_url, "SELECT node_name FROM meta_node_runs n JOIN meta_pipeline_runs r ON r.run_id = n.run_id")
    )
    assert logged("acknowledged") <= stored.keys() <= logged("begun")
    assert set(stored.values()) == {1}
    assert sum(column(store_url, "SELECT total_runs FROM meta_pipeline_health")) == len(stored)
    assert sum(column(store_url, "SELECT runs FROM meta_daily_stats")) == len(stored)
    assert cli("verify").code == 0
