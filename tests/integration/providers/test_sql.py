"""The `sql` provider's copy says what the ledger says."""

import pytest

from pipeledger import Ledger
from pipeledger.model.datasets import parse_dataset
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import DatasetDeclared, DatasetsListed, PipelineDeclared
from pipeledger.model.ids import PipelineId
from tests.support.cli import cli
from tests.support.past_runs import ago, flow, past_run, store, store_and_send
from tests.support.sql import column, query

CONFIG = """
system: {cost_per_compute_hour: 6}
pipelines: [{pipeline: orders, owner: OWNER, freshness_sla: 6h}]
datasets: [{dataset: gold.orders, owner: bi, freshness_sla: 2h}]
providers: [{type: sql, url: 'COPY'}]
"""


@pytest.fixture
def copy(store_url, write_config, monkeypatch, tmp_path):
    """The copy is on each engine, and the ledger on SQLite."""
    monkeypatch.setenv("PIPELEDGER_URL", f"sqlite:///{tmp_path / 'source.db'}")
    write_config(CONFIG.replace("OWNER", "sales").replace("COPY", store_url))
    return store_url


def rows(url, statement):
    return sorted(tuple(row.values()) for row in query(url, statement))


def test_copy_has_the_owners_costs_and_slas_of_the_config_and_the_code(copy):
    stock = parse_dataset("gold.stock")
    store_and_send(
        [PipelineDeclared(PipelineId("stock"), "airflow", ago(hours=9), Declaration(owner="ops", freshness_sla="1h"))],
        [DatasetDeclared(stock, "dagster", ago(hours=9), Declaration(owner="ml", freshness_sla="3h"))],
        past_run("orders", ago(hours=1), minutes=10, detail=flow([], ["gold.orders"])),
        past_run("stock", ago(hours=2), minutes=30, detail=flow([], ["gold.stock"]), owner="ops"),
    )
    runs = rows(copy, "SELECT pipeline_name, owner, estimated_cost_usd FROM meta_pipeline_runs")
    assert runs == [("orders", "sales", pytest.approx(1)), ("stock", "ops", pytest.approx(3))]
    assert column(copy, "SELECT owner FROM meta_pipelines ORDER BY pipeline_name") == ["sales", "ops"]
    assert rows(copy, "SELECT dataset_name, owner FROM meta_datasets") == [("gold.orders", "bi"), ("gold.stock", "ml")]
    assert rows(copy, "SELECT freshness_sla, sla_met FROM meta_sla_status") == [("1h", False), ("6h", True)]
    assert rows(copy, "SELECT freshness_sla, sla_met FROM meta_dataset_freshness") == [("2h", True), ("3h", True)]
    assert column(copy, "SELECT count(*) FROM meta_provider_outbox") == [0]
    assert cli("verify", "--db", copy).code == 0


def test_copy_follows_a_changed_config_and_its_rollback(copy, write_config):
    for owner in ("sales", "finance", "sales"):
        write_config(CONFIG.replace("OWNER", owner).replace("COPY", copy))
        assert cli("config", "apply").code == 0
        store_and_send(past_run("orders", ago(minutes=1)))
        assert column(copy, "SELECT owner FROM meta_pipelines") == [owner]


def test_provider_that_keeps_running_copies_what_the_code_changes(copy):
    kept, gone = parse_dataset("kept"), parse_dataset("gone")
    with Ledger() as ledger:
        for hours, owner, listed in ((2, "ops", (kept, gone)), (1, "platform", (kept,))):
            at, declaration = ago(hours=hours), Declaration(owner=owner)
            store(
                [PipelineDeclared(PipelineId("stock"), "dagster", at, declaration)],
                [DatasetDeclared(one, "dagster", at, declaration) for one in listed],
                [DatasetsListed("dagster", at, listed)],
                past_run("stock", at),
            )
            ledger.flush()
            assert column(copy, "SELECT owner FROM meta_pipelines WHERE pipeline_name = 'stock'") == [owner]
    datasets = rows(copy, "SELECT dataset_name, owner, state FROM meta_datasets WHERE dataset_name <> 'gold.orders'")
    assert datasets == [("gone", "ops", "retired"), ("kept", "platform", "active")]
