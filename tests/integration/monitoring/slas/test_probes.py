from concurrent.futures import ThreadPoolExecutor

import pytest

from pipeledger.monitoring.slas import probes
from tests.support.cli import cli
from tests.support.relay import Relay
from tests.support.sql import query


@pytest.fixture
def warehouse(tmp_path):
    url = f"sqlite:///{tmp_path / 'warehouse.db'}"
    query(url, 'CREATE TABLE "order lines" (loaded_at TEXT)')
    return url


def load(url, when):
    query(url, 'INSERT INTO "order lines" VALUES (:at)', at=when)


def entry(name="lines", connection="wh", table="order lines", more=""):
    return (
        f"{{dataset: {name}, freshness_sla: 2h, probe: {{connection: {connection}, table: '{table}', column: "
        f"loaded_at, every: 30m, {more}}}}}"
    )


def states():
    return {one["subject"]: one["state"] for one in cli("sla", "--json").json}


def test_probe_runs_only_when_it_could_change_the_verdict(store_url, clock, configure, warehouse, webhook, mocker):
    configure(f"connections: {{wh: {{url: '{warehouse}'}}}}\ndatasets: [{entry()}]")
    asked = mocker.spy(probes, "read_newest")
    load(warehouse, "2026-08-02 23:30:00")
    for _ in range(4):  # to 01:00, and due at 01:30
        clock.tick(minutes=15)
    assert (asked.call_count, states()) == (1, {"lines": "MET"})

    clock.now = clock.now.replace(minute=31)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: clock.tick(), range(4)))
    clock.tick(minutes=29)
    assert (asked.call_count, webhook.told()) == (2, [("opened", "sla_breach", "lines")])

    load(warehouse, "2026-08-03 01:55:00")
    clock.tick(minutes=1)
    assert (asked.call_count, webhook.events()[1:]) == (3, [("resolved", "lines")])
    assert query(store_url, "SELECT minutes_late FROM meta_sla_history") == [{"minutes_late": 25}]


def test_column_with_no_zone_takes_the_configured_one(clock, configure, warehouse):
    configure(f"connections: {{wh: {{url: '{warehouse}'}}}}\ndatasets: [{entry(more='timezone: America/New_York')}]")
    load(warehouse, "2026-08-02T19:30:00")
    clock.tick()
    assert cli("sla", "--json").json[0]["last_success_at"] == "2026-08-02T23:30:00+00:00"


def test_failed_and_hung_probes_are_unknown_and_delay_no_other(clock, configure, warehouse, webhook, postgres):
    load(warehouse, "2026-08-02 23:30:00")
    with Relay(postgres.url("x")) as relay:
        relay.hang()
        hung = relay.url
        entries = [entry(), entry("absent", table="no; DROP TABLE x"), entry("hung", "pg", more="timeout: 1s")]
        configure(
            f"connections: {{wh: {{url: '{warehouse}'}}, pg: {{url: '{hung}'}}}}\ndatasets: [{', '.join(entries)}]"
        )
        clock.tick()
    assert states() == {"lines": "MET", "absent": "UNKNOWN", "hung": "UNKNOWN"}
    causes = {body["subject"]: body["cause"] for body in webhook.bodies}
    assert "no such table: no; DROP TABLE x" in causes["absent"]
    assert causes["hung"].endswith("no answer within 1 s.")
    assert cli("sla", "--check").code == 1


def test_probe_reads_postgresql_for_a_pipeline(clock, configure, postgres, sqlite_url):
    url = postgres.create_database()
    query(
        url,
        "CREATE SCHEMA gold; CREATE TABLE gold.t (updated_at timestamptz); INSERT INTO gold.t VALUES "
        "('2026-08-03 01:00+02')",
    )
    probe = "{connection: wh, table: GOLD.t, column: Updated_At}"
    configure(
        f"connections: {{wh: {{url: '{url}'}}}}\npipelines: [{{pipeline: p, freshness_sla: 30m, "
        f"freshness_anchor: table_max_timestamp, probe: {probe}}}]"
    )
    clock.tick()
    assert query(sqlite_url, "SELECT state, hours_overdue FROM meta_sla_status") == [
        {"state": "BREACHED", "hours_overdue": 0.5}
    ]
