"""Secrets are planted in every field of every event and config entry, and looked for wherever those go."""

import json
from datetime import timedelta
from typing import get_args

import pytest

from pipeledger import Ledger
from pipeledger.config import schema
from pipeledger.config.loading import load_valid_settings
from pipeledger.config.settings import Options
from pipeledger.model.events import Event
from pipeledger.model.times import utc_now
from pipeledger.recorder.recorder import Recorder
from pipeledger.testing import captured
from tests.support.contents import contents
from tests.support.past_runs import ago, past_run, store
from tests.support.planting import planted
from tests.support.sql import query

#: The store parses these, and the config's reader refuses other text in them.
PARSED = {
    "freshness_sla": "1h", "due_by": "0 9 * * *", "timezone": "UTC", "freshness_anchor": "run_completion",
    "business_criticality": "High", "anomaly_sensitivity": "low", "calendar": None, "probe": None, "watermark": None,
    "max_duration": "2h", "node_due_by": (), "node_max_duration": (), "nodes": None, "min_rows": 1, "max_rows": 9,
    "refresh_needs_rows": True, "partitions": None, "partitions_within": "6h", "partitions_look_back": "7d",
    "tool": "dbt", "version": "1.10", "due": None, "on_day_off": None, "working_day": None, "node_on_day_off": (),
    "node_working_day": (), "every": "0 0 * * *", "key_format": None, "starts_at": None, "ends_at": None,
    "excluded": (),
}  # fmt: skip
OURS = {"project": "", "environment": "", "source": "", "orchestrator": "python", "status": "FAILURE"}


def secret_in(field):
    return f"{field}/postgres://etl:madeUp1@db/shop/ACME-madeUp2"


def entry(model, *skipped):
    free = model.model_fields.keys() - {*PARSED, "match", "kind", *skipped}
    parsed = {"freshness_sla": "1h", "partitions": {"every": "1d", "by": {"region": [secret_in("by")]}}}
    return {name: secret_in(f"{model.noun}.{name}") for name in free} | parsed


@pytest.fixture
def config(tmp_path, monkeypatch, webhook):
    """It lies outside the home, which is searched."""
    path = tmp_path / "pipeledger.yaml"
    match = {"match": {"name": secret_in("match.name"), "tag": secret_in("match.tag")}}
    content = {
        "system": {"redact": [r"ACME-\w+"]},
        "pipelines": [entry(schema.Pipeline), entry(schema.Pipeline, "pipeline") | match],
        "datasets": [entry(schema.Dataset), entry(schema.Dataset, "dataset", "aliases") | match],
        "alerts": {"routes": [{"to": webhook.url}, {"to": webhook.url, "match": {"owner": secret_in("route")}}]},
        "providers": ["capture"],
    }
    path.write_text(json.dumps(content))
    monkeypatch.setenv("PIPELEDGER_CONFIG", str(path))


def test_no_planted_secret_reaches_a_file_a_table_a_message_or_a_provider(config, store_url, home, webhook):
    def files():
        return b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file()).decode(errors="replace")

    captured().clear()
    given = PARSED | OURS | {"code": None, "component": "spool", "native_status": "failed"}
    events = [planted(kind, secret_in, given) for kind in get_args(Event)]
    Recorder(load_valid_settings(Options())).record(events)
    spooled = files()
    with Ledger() as ledger:
        ledger.tick()
        ledger.tick(utc_now() + timedelta(hours=3))
    rows = contents(store_url)
    places = {
        "spool": spooled,
        "tables": repr(rows),
        "messages": repr(webhook.bodies),
        "provider": "".join(record.to_json() for record in captured()),
    }
    assert [place for place, text in {**places, "files": files()}.items() if "madeUp" in text] == []
    # Every event was stored, and the masked text did get everywhere.
    # The planted query is no SQL.
    assert sorted(row["component"] for row in rows["meta_observability_errors"]) == ["dbt", "spool"]
    assert [place for place, text in places.items() if "Failure.message/postgres://etl:***@" not in text] == []
    assert "dataset.notes/postgres://etl:***@" in places["tables"]


def test_masked_owner_is_still_routed_to(write_config, webhook):
    write_config(f"""
        system: {{redact: ['\\w+@example\\.com']}}
        pipelines:
          - {{pipeline: orders, owner: [data, lead@example.com]}}
          - {{pipeline: refunds, owner: ops@example.com}}
        alerts: {{routes: [{{to: '{webhook.url}', match: {{owner: lead@example.com}}}}]}}
    """)
    store(past_run("orders", ago(minutes=1), error="no"), past_run("refunds", ago(minutes=1), error="no"))
    with Ledger() as ledger:
        ledger.tick()
    [sent] = map(json.dumps, webhook.bodies)
    assert ("orders" in sent, "refunds" in sent, "lead@" in sent) == (True, False, False)


@pytest.mark.parametrize(
    "name", ["feeds/password=made-up-7q", "s3://lake/feeds/password=made-up-7q", "https://hc-ping.com/made-up-7q"]
)
def test_config_entry_still_matches_the_dataset_whose_name_is_masked(sqlite_url, write_config, name):
    write_config(f"datasets: [{{dataset: '{name}', freshness_sla: 1d}}]")
    with Ledger() as ledger, ledger.run("orders") as run, run.node("load") as node:
        node.output(name)
    (row,) = query(sqlite_url, "SELECT dataset_name, last_success_at FROM meta_dataset_freshness")
    assert row["last_success_at"]
    assert "made-up" not in row["dataset_name"]
