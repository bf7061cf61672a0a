"""What every engine of a lake must do, as functions of a way to run the command line on it."""

from datetime import UTC, datetime

import pytest

from pipeledger.lake.opening import delta_lake
from pipeledger.store import tables
from tests.support.cli import cli
from tests.support.contents import DERIVED, contents
from tests.support.histories import CONFIG, seeded_history
from tests.support.past_runs import store
from tests.support.sql import query

_OF_THE_CLOCK = ("updated_at", "minutes_since_success", "hours_overdue", "next_forecast_at")
SHORT_RETENTION = CONFIG.replace(
    "2.37}", "2.37, retention_days: {runs: 30, metrics: 20, failures: 10, daily_stats: 35}}"
)


def derived(url):
    def close_to(row):
        return {name: pytest.approx(one, abs=1e-6) if isinstance(one, float) else one for name, one in row.items()}

    return {name: list(map(close_to, rows)) for name, rows in contents(url, DERIVED, _OF_THE_CLOCK).items()}


def fill(source, folder):
    """A history with bills for a run, for a day, and for both on one day."""
    store(seeded_history())
    runs = query(source, "SELECT * FROM meta_pipeline_runs WHERE pipeline_name = 'close' ORDER BY run_end_at")
    lines = [f"{run['run_id']},,,1.25" for run in runs[-3:]]
    lines += [f",{day},close,7" for day in {run["run_end_at"].date() for run in runs[-6:-1]}]
    (folder / "bill.csv").write_text("\n".join(["run_id,date,pipeline,amount", *lines]))
    assert cli("cost", "import", folder / "bill.csv", "--source", "cloud").code == 0


def check_rebuild(source, lake_url, flags):
    assert cli("sync", "--to", lake_url).code == 0
    assert cli("verify", "--db", lake_url, *flags, "--json").json == []
    lake = delta_lake(lake_url)
    for table in (tables.health, tables.sla_status, tables.guard):
        lake.merge(table, "delete", lake.read(table))
    day, *others = lake.read(tables.daily_stats)
    lake.merge(tables.daily_stats, "delete", others[::2])
    stray = day | {"date": datetime(2020, 1, 1, tzinfo=UTC).date()}
    lake.merge(tables.daily_stats, "upsert", [day | {"runs": 99}, stray])

    found = cli("verify", "--db", lake_url, *flags, "--json")
    assert found.code == 1
    assert ("runs", 99, day["runs"]) in [(one["column"], one["stored"], one["expected"]) for one in found.json]
    rebuilt = cli("rebuild-summaries", "--db", lake_url, *flags, "--all", "--since", "2019-01-01")
    assert "from 90 runs" in rebuilt.words
    assert contents(lake_url, DERIVED, _OF_THE_CLOCK) == derived(source)
    assert [row["status"] for row in lake.read(tables.guard)] == ["APPLIED"] * 270
    assert cli("verify", "--db", lake_url, *flags).code == 0


def check_cleanup(source, lake_url, flags):
    query(source, "UPDATE meta_asset_failures SET is_open = '0' WHERE asset_failure_id < '8'")
    assert cli("sync", "--to", lake_url).code == 0
    planned = cli("cleanup", "--db", lake_url, *flags, "--dry-run", "--json").json
    assert planned["meta_pipeline_runs"] > 0
    assert cli("cleanup", "--db", lake_url, *flags, "--json").json == planned == cli("cleanup", "--json").json
    assert not any(cli("cleanup", "--db", lake_url, *flags, "--json").json.values())
    facts = (tables.runs, tables.nodes, tables.failures, tables.notes, tables.guard, tables.horizons)
    facts += (tables.checks, tables.asset_failures)
    assert contents(lake_url, facts) == contents(source, facts)
    assert contents(lake_url, DERIVED, _OF_THE_CLOCK) == derived(source)
    assert sum(row["total_runs"] for row in contents(lake_url, [tables.health])["meta_pipeline_health"]) == 90
    assert cli("verify", "--db", lake_url, *flags).code == 0
