from datetime import timedelta

from tests.support.cli import cli
from tests.support.clock import at
from tests.support.past_runs import past_run
from tests.support.sql import column

ORDERS = "pipelines: [{pipeline: orders, freshness_sla: 1h}]"


def test_every_matching_route_is_used_and_each_url_once(clock, write_config, webhook):
    matches = {
        "owner": "{owner: FIN@example.com}",
        "kind": "{kind: run_failure}",
        "pipeline": "{pipeline: 'ord*'}",
        "dataset": "{dataset: 'gold.*'}",
        "high": "{criticality: high, kind: sla_breach}",
    }
    routes = [f"{{match: {match}, to: '{webhook.url}/{name}'}}" for name, match in matches.items()]
    write_config(f"""
        pipelines: [{{pipeline: orders, freshness_sla: 1h, business_criticality: High}}]
        datasets: [{{dataset: gold.revenue, freshness_sla: 1h, owner: [fin@example.com, ops]}}]
        alerts: {{routes: [{", ".join(routes * 2)}]}}
    """)
    clock.store(past_run("other", clock.now, error="no"))
    clock.tick(hours=2)
    assert sorted(
        (path.rpartition("/")[2], body["subject"], body["severity"]) for path, _, body in webhook.requests
    ) == [
        ("dataset", "gold.revenue", "error"),
        ("high", "orders", "critical"),
        ("kind", "other", "warning"),
        ("owner", "gold.revenue", "error"),
        ("pipeline", "orders", "critical"),
    ]


def test_breach_still_open_when_a_planned_mute_expires_is_sent_then(store_url, clock, configure, webhook):
    configure("pipelines: [{pipeline: orders, freshness_sla: 1h}, {pipeline: orders_eu, freshness_sla: 1h}]")
    clock.tick()
    assert "Muted 2 names" in cli("mute", "orders*", "--from", "30m", "--for", "2h", "--reason", "migration").out
    clock.tick("2026-08-03 01:30")
    assert "muted until 2026-08-03 02:30:00 UTC. migration" in cli("status").words
    clock.store(past_run("orders_eu", at("2026-08-03 02:00")))
    clock.tick()
    assert not webhook.bodies
    clock.tick("2026-08-03 02:31")
    assert webhook.events() == [("opened", "orders")]


def test_recovery_of_what_was_sent_is_never_muted(clock, configure, webhook):
    configure(ORDERS)
    clock.tick()
    clock.tick(hours=2)
    cli("mute", "--all", "--for", "1d")
    clock.store(past_run("orders", clock.now))
    clock.tick()
    clock.tick(hours=2)
    assert [event for event, _ in webhook.events()] == ["opened", "resolved"]
    assert cli("unmute", "typo").code == 2
    assert "Ended 1 mute" in cli("unmute", "--all").out
    clock.tick(minutes=1)
    assert len(webhook.bodies) == 3


def test_shadow_mode_records_and_sends_nothing_until_it_is_off(clock, configure, webhook):
    configure(ORDERS, "shadow: true")
    clock.tick()
    assert clock.tick(hours=2).opened == 1
    assert (webhook.bodies, cli("alerts", "--json").json[0]["delivery"]) == ([], "shadow")
    configure(ORDERS)
    clock.tick()
    assert webhook.events() == [("opened", "orders")]


def test_reminders_come_at_their_interval_until_the_recovery(store_url, clock, write_config, webhook):
    write_config(f"{ORDERS}\nalerts: {{routes: [{{to: '{webhook.url}', remind_every: 4h}}]}}")
    for _ in range(12):
        clock.tick(hours=1)
    clock.store(past_run("orders", clock.now))
    clock.tick(minutes=30)
    told = [(body["event"], body["is_reminder"]) for body in webhook.bodies]
    assert told == [("opened", False), ("opened", True), ("opened", True), ("resolved", False)]


def test_flapping_pipeline_raises_no_storm(store_url, clock, configure, webhook):
    configure()
    for step in range(20):
        clock.store(past_run("flaky", clock.now + timedelta(minutes=5), error=None if step % 2 else "again"))
        clock.tick()
    assert [event for event, _ in webhook.events()] == ["opened", "resolved"] * 2 + ["opened"]
    assert "keeps happening" in webhook.bodies[-1]["message"]
    assert column(store_url, "SELECT count(*) FROM meta_alerts") == [10]
    clock.tick(minutes=31)
    assert (len(webhook.bodies), webhook.bodies[-1]["event"]) == (6, "resolved")


def test_staging_never_pages_production(clock, configure, webhook):
    configure("system: {environment: prod}")
    clock.store(past_run("orders", clock.now, error="no", project="default", environment="staging"))
    assert (clock.tick().opened, webhook.bodies) == (1, [])
