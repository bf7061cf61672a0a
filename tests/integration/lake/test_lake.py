import os
import subprocess
import sys
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pytest

from pipeledger import Ledger
from pipeledger.config.loading import load_valid_settings
from pipeledger.config.settings import Options
from pipeledger.lake import guard, recording
from pipeledger.lake.delta import DeltaLake
from pipeledger.lake.opening import delta_lake
from pipeledger.lakehouse import Lake
from pipeledger.model.times import utc_now
from pipeledger.recorder.recorder import Recorder
from pipeledger.store import tables
from tests.support import lakes
from tests.support.cli import cli
from tests.support.comparing import BOOKKEEPING
from tests.support.contents import DERIVED, contents, lake_table
from tests.support.histories import CONFIG, seeded_history
from tests.support.past_runs import ago, flow, past_run, store

FACTS = (tables.runs, tables.nodes, tables.failures, tables.checks, tables.active_runs)


def test_rebuilt_lake_equals_the_database(sqlite_url, lake_url, write_config, tmp_path):
    write_config(CONFIG)
    lakes.fill(sqlite_url, tmp_path)
    lakes.check_rebuild(sqlite_url, lake_url, ["--engine", "delta"])


@pytest.mark.parametrize("node", ["", "sla_node: load,"])
def test_lake_passes_over_empty_loads_as_the_database_does(lake_url, write_config, node):
    write_config(f"pipelines: [{{pipeline: etl, {node} freshness_sla: 2h, refresh_needs_rows: true}}]")
    loads = [(ago(hours=hours), flow(outputs=["orders"], rows=rows)) for hours, rows in ((5, 9), (1, 0))]
    store(*(past_run("etl", ended_at, detail=detail, terminal_nodes=("load",)) for ended_at, detail in loads))
    assert cli("sync", "--to", lake_url).code == 0
    assert cli("verify", "--db", lake_url, "--engine", "delta", "--json").json == []


def test_cleaned_lake_equals_the_cleaned_database(sqlite_url, lake_url, write_config, tmp_path):
    write_config(lakes.SHORT_RETENTION)
    lakes.fill(sqlite_url, tmp_path)
    lakes.check_cleanup(sqlite_url, lake_url, [])


def test_cleanup_that_dies_after_folding_counts_no_run_twice(lake_url, write_config, mocker):
    write_config(lakes.SHORT_RETENTION)
    store(seeded_history(runs=40))
    cli("sync", "--to", lake_url)
    broken = mocker.patch("pipeledger.lake.retention._erase_error_text", side_effect=KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        Lake(lake_url).cleanup()
    mocker.stop(broken)
    assert Lake(lake_url).cleanup()["meta_pipeline_runs"] > 0
    assert sum(row["total_runs"] for row in delta_lake(lake_url).read(tables.health)) == 40


def test_provider_keeps_the_same_tables_as_the_database(sqlite_url, lake_url, write_config):
    write_config(f"{CONFIG}providers: [{{type: delta, path: '{lake_url}'}}]")
    history = seeded_history(runs=40)
    with Ledger() as ledger:
        for start in range(0, len(history), 110):
            ledger._channels.current.deliver_directly(history[start : start + 110])
            ledger.flush(120)
    # Each store's clock for an SLA starts when that store first sees it.
    unshared = (*BOOKKEEPING, "reporter", "placement", "due_at", "due_second", "next_forecast_at")
    assert contents(lake_url, [*FACTS, *DERIVED], unshared) == contents(sqlite_url, [*FACTS, *DERIVED], unshared)
    assert len(delta_lake(lake_url).read(tables.dataset_metrics)) > 40
    assert Lake(lake_url).verify() == []


@pytest.mark.parametrize("dies_at", ["meta_failures", "meta_pipeline_runs", "meta_pipeline_health"])
def test_batch_that_was_cut_short_is_finished_by_its_retry(lake_url, mocker, dies_at):
    lake, events = delta_lake(lake_url), past_run("orders", ago(hours=1), error="no rows")
    events = [*map(_scoped, events)]
    lake.create()
    merge = DeltaLake.merge

    def failing(self, table, *arguments):
        if table.name == dies_at:
            raise OSError("the disk is gone")
        merge(self, table, *arguments)

    broken = mocker.patch.object(DeltaLake, "merge", failing)
    with pytest.raises(OSError, match="gone"):
        recording.record(lake, events, recording.Declared({}, []), utc_now())
    mocker.stop(broken)
    recording.record(lake, events, recording.Declared({}, []), utc_now())
    assert [row["error_message"] for row in lake.read(tables.failures)] == ["no rows"]
    assert [row["total_failures"] for row in lake.read(tables.health)] == [1]
    assert Lake(lake_url).verify() == []


def _scoped(event):
    return Recorder(load_valid_settings(Options())).preparer.prepare([event])[0]


def test_claimant_that_lost_its_claim_cannot_settle_it(lake_url):
    store(past_run("orders", ago(hours=1)))
    cli("sync", "--to", lake_url)
    lake = delta_lake(lake_url)
    lake.merge(tables.guard, "delete", lake.read(tables.guard))
    first = guard.claim(lake, "1 = 1", utc_now())
    assert Lake(lake_url).rebuild_summaries().live_claims == 3
    second = guard.claim(lake, "1 = 1", utc_now() + timedelta(minutes=61))
    guard.settle(lake, first, utc_now())
    assert {(row["status"], row["claim_token"]) for row in lake.read(tables.guard)} == {("CLAIMED", second)}


@pytest.mark.slow
def test_four_writers_lose_no_run_and_no_guard_row(lake_url, tmp_path):
    config = tmp_path / "pipeledger.yaml"
    config.write_text(f"providers: [{{type: delta, path: '{lake_url}'}}]")
    writers = [
        subprocess.Popen(
            [sys.executable, Path(__file__).with_name("delta_writer.py"), name],
            env=os.environ | {"PIPELEDGER_HOME": str(tmp_path / name), "PIPELEDGER_CONFIG": str(config)},
        )
        for name in "abcd"
    ]
    assert [writer.wait(600) for writer in writers] == [0] * 4
    lake = delta_lake(lake_url)
    counts = {"shared": 24, "own_a": 6, "own_b": 6, "own_c": 6, "own_d": 6}
    assert Counter(row["pipeline_name"] for row in lake.read(tables.runs)) == counts
    assert {row["pipeline_name"]: row["total_runs"] for row in lake.read(tables.health)} == counts
    assert sum(row["total_rows"] for row in lake.read(tables.daily_stats)) == 480
    assert [row["status"] for row in lake.read(tables.guard)] == ["APPLIED"] * 48 * 3
    assert Lake(lake_url).verify() == []
    assert len(lake_table(lake_url, tables.nodes).file_uris()) < 24


def test_upkeep_names_what_is_wrong(lake_url, tmp_path):
    assert "There is no ledger at" in cli("verify", "--db", lake_url).words
    assert not (tmp_path / "lake").exists()
    assert "--db delta://PATH" in cli("cleanup", "--engine", "delta").words
    store(past_run("orders", ago(hours=1)))
    cli("sync", "--to", lake_url)
    assert 'Did you mean "orders"' in cli("verify", "--db", lake_url, "--pipeline", "order").words


def test_lake_on_a_clock_ahead_loses_nothing_until_told_to_and_then_takes_new_runs(lake_url, write_config, clock):
    write_config("system: {retention_days: {runs: 180}}")
    clock.now = ago()
    columns = tuple((f"column_{number}", "text") for number in range(20))
    deleted = past_run("orders", ago(minutes=2), detail=flow(outputs=["orders"], columns=columns))
    store(deleted)
    cli("sync", "--to", lake_url)
    lake = delta_lake(lake_url)
    clock.now += timedelta(days=365)
    assert (sum(Lake(lake_url).cleanup().values()), len(lake.read(tables.shared_details))) == (0, 1)
    assert Lake(lake_url).cleanup(trust_clock=True)["meta_pipeline_runs"] == 1
    assert lake.read(tables.shared_details) == []

    clock.now = ago()
    facts = [*deleted, *past_run("orders", ago(minutes=1), error="no")]
    recorder = Recorder(load_valid_settings(Options()))
    recording.record(lake, recorder.preparer.prepare(facts), recording.Declared({}, ()), clock.now)
    Lake(lake_url).cleanup()
    assert [len(lake.read(table)) for table in (tables.runs, tables.failures)] == [1, 1]
    assert [row["total_runs"] for row in lake.read(tables.health)] == [2]
