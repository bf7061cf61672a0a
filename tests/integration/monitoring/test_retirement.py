"""Retiring and renaming pipelines and datasets."""

from datetime import timedelta

from tests.support.cli import cli
from tests.support.clock import at
from tests.support.past_runs import flow, past_run
from tests.support.sql import column

ORDERS = "pipelines: [{pipeline: orders, freshness_sla: 1h}]"


def test_retired_pipeline_keeps_its_history_and_leaves_views_alerts_and_edges(store_url, clock, configure, webhook):
    configure(ORDERS)
    clock.store(
        past_run("orders", clock.now, detail=flow(["a"], ["b"])),
        past_run("orders", clock.now + timedelta(1), error="no"),
    )
    clock.tick()
    assert cli("retire", "orders").code == 0
    clock.tick()

    def seen():
        sources = (
            "meta_pipeline_runs",
            "vw_pipeline_health_status",
            "meta_alerts WHERE resolved_at IS NULL",
            "meta_lineage_edges WHERE is_current",
        )
        return [column(store_url, f"SELECT count(*) FROM {source}")[0] for source in sources]

    assert seen() == [2, 0, 0, 0]
    cli("retire", "orders", "--undo")
    assert seen() == [2, 1, 0, 1]
    assert cli("verify").code == 0


def test_renamed_pipeline_goes_on_from_the_old_ones_refresh(clock, configure):
    configure("pipelines: [{match: {name: 'orders*'}, freshness_sla: 6h}]")
    clock.store(past_run("orders", at("2026-08-03 01:00")))
    clock.now = at("2026-08-03 05:00")
    assert cli("retire", "orders", "--replaced-by", "orders_v2").code == 0
    assert [(one["subject"], one["due_at"][:16]) for one in cli("sla", "--json").json] == [
        ("orders_v2", "2026-08-03T07:00")
    ]


def test_renamed_dataset_keeps_its_writes_and_edges(store_url, clock, configure):
    configure()
    clock.store(past_run("p", clock.now, detail=flow(["raw"], ["a.old"])))
    assert cli("retire", "a.old", "--replaced-by", "z.new").code == 0
    assert column(store_url, "SELECT dataset_name FROM meta_dataset_metrics") == ["z.new"]
    assert column(store_url, "SELECT downstream_name FROM meta_lineage_edges") == ["z.new"]
    cli("retire", "z.new")
    assert cli("lineage", "raw", "--json").json["downstream"] == []
