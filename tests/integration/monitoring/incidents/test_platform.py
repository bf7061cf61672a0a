"""Load errors, stuck queues and stopped triggers."""

import json
from datetime import timedelta

import pytest

from pipeledger.model.ids import PipelineId
from pipeledger.model.platform import PlatformReported, StoppedTrigger
from tests.support.cli import cli
from tests.support.past_runs import store
from tests.support.platform import Platform, broken, queue
from tests.support.sql import column, query


@pytest.fixture
def airflow(clock, configure):
    configure(alerts="early_warning: false")
    return Platform(clock)


def states():
    return {one["pipeline_name"]: one["state"] for one in cli("status", "--json").json["pipelines"]}


def test_broken_file_is_one_incident_until_what_it_held_has_run(store_url, airflow, webhook):
    airflow.declare("orders", owner="ana", freshness_sla="1h")
    airflow.declare("refunds", owner="ben", business_criticality="High")
    airflow.declare("report", owner="cy", freshness_sla="1h", upstream=("orders",))
    airflow.run("orders"), airflow.run("report")
    airflow.tick(load_errors=[broken("sales.py", "orders", "refunds")])
    [opened] = webhook.bodies
    assert (opened["kind"], opened["owner"], opened["severity"]) == ("load_error", "ana, ben", "critical")
    assert opened["message"].endswith("No module named 'pandas' (line 1). Held back: orders, refunds.")
    assert states() == {"orders": "FAILED", "refunds": "FAILED", "report": "OK"}

    airflow.tick(70)
    why = cli("why", "report", "--json").json
    assert (why["fault"], [step["name"] for step in why["path"]]) == ("load_error", ["sales.py", "orders", "report"])
    airflow.tick(load_errors=[])
    airflow.run("orders"), airflow.run("report")
    airflow.tick()
    assert [told[:2] for told in webhook.told()] == [
        ("opened", "load_error"),
        ("opened", "sla_breach"),
        ("resolved", "load_error"),
    ]
    assert len(set(column(store_url, "SELECT incident_id FROM meta_alerts"))) == 1


def test_files_that_fail_alike_are_told_together_and_syntax_errors_apart(sqlite_url, airflow, webhook):
    alike = [broken(f"{n}.py", error=f"ImportError: no pandas (line {n})") for n in range(1, 30)]
    typos = [broken(name, error="SyntaxError: invalid syntax (line 3)") for name in ("a.py", "b.py")]
    airflow.tick(load_errors=alike + typos)
    assert len(webhook.bodies) == 3
    assert "Muted 1 name" in cli("mute", "a.py", "--for", "1h", "--reason", "known").words
    assert "The DAG file a.py fails to load: SyntaxError" in cli("why", "a.py").words


@pytest.mark.parametrize(
    "error",
    [
        "TypeError: <Db at 0x7f{n}> (line 2)",
        "KeyError: 'dag_{n}' (lib/db.py, line 4)",
        "Timeout: import of /dags/{n}.py",
    ],
)
def test_files_fail_alike_though_their_messages_differ(sqlite_url, airflow, webhook, error):
    airflow.tick(load_errors=[broken(f"{n}.py", error=error.format(n=n)) for n in range(3)])
    assert len(webhook.bodies) == 1


def test_file_that_goes_on_to_fail_in_another_way_is_told_once_more(sqlite_url, airflow, webhook):
    airflow.tick(load_errors=[broken("a.py"), broken("b.py")])
    for error in ("KeyError: 1", "KeyError: 2", broken("b.py").message, "KeyError: 3"):
        airflow.tick(load_errors=[broken("b.py", error=error)])
    assert webhook.events() == [("opened", "a.py"), ("opened", "b.py"), ("resolved", "a.py")]


def test_load_error_is_named_before_a_queue(sqlite_url, airflow, clock):
    airflow.declare("orders")
    airflow.tick(31, queues=[queue("default", clock.now, "orders")], load_errors=[broken("sales.py", "orders")])
    assert cli("why", "orders", "--json").json["fault"] == "load_error"


def test_retiring_what_a_broken_file_held_ends_its_alert(sqlite_url, airflow, webhook):
    airflow.declare("orders")
    airflow.tick(load_errors=[broken("sales.py", "orders")])
    assert cli("retire", "orders").code == 0
    airflow.tick()
    assert [body["outcome"] for body in webhook.bodies] == [None, "retired"]


def test_load_error_reaches_the_route_of_a_dag_that_the_file_held(sqlite_url, airflow, write_config, webhook):
    write_config(f"alerts: {{routes: [{{match: {{pipeline: 'sales_*'}}, to: '{webhook.url}'}}]}}")
    airflow.declare("sales_orders"), airflow.declare("hr")
    airflow.tick(load_errors=[broken("sales.py", "sales_orders"), broken("hr.py", "hr", error="KeyError: 'x'")])
    assert webhook.events() == [("opened", "sales.py")]


def test_secret_in_a_load_error_is_neither_stored_nor_sent(sqlite_url, airflow, webhook):
    airflow.tick(load_errors=[broken("a.py", error="OSError: postgresql://etl:made-up-secret@db refused")])
    assert "refused" in webhook.bodies[0]["message"]
    stored = [query(sqlite_url, f"SELECT * FROM {name}") for name in ("meta_platform_reports", "meta_alerts")]
    assert "made-up-secret" not in json.dumps(webhook.bodies) + str(stored)


def test_dead_workers_are_one_incident_though_airflow_requeues_and_fails_the_tasks(store_url, airflow, clock, webhook):
    for name in ("orders", "training"):
        airflow.declare(name, freshness_sla="40m")
        airflow.run(name)
    died_at, runs = clock.now, [airflow.start(name) for name in ("orders", "training")]
    for _ in range(3):
        since = clock.now + timedelta(seconds=1)
        queues = [queue("default", since, "orders", moved_at=died_at), queue("heavy", since, "training")]
        assert webhook.bodies == []
        airflow.tick(11, queues=queues, in_flight=runs)
    assert webhook.told() == [("opened", "queue_stuck", "default")]
    assert "has started none of it" in webhook.bodies[0]["message"]
    assert states() == {"orders": "STUCK", "training": "STUCK"}

    for run in runs:
        airflow.end(run, is_lost=True)
    airflow.tick(15, queues=[queue("default", moved_at=died_at)], in_flight=[])
    assert "The queue heavy has had work waiting" in cli("why", "training").words

    airflow.run("orders"), airflow.run("training")
    airflow.tick(queues=[queue(name, moved_at=clock.now) for name in ("default", "heavy")])
    assert [event for event, _ in webhook.events()] == ["opened", "opened", "resolved"]
    assert [body["kind"] for body in webhook.bodies[:2]] == ["queue_stuck", "sla_breach"]
    kinds = column(store_url, "SELECT kind FROM meta_alerts")
    assert sorted(kinds) == ["queue_stuck"] * 2 + ["run_failure"] * 2 + ["sla_breach"] * 2
    assert len(set(column(store_url, "SELECT incident_id FROM meta_alerts"))) == 1


def test_queue_that_stalls_hours_after_another_is_told(sqlite_url, airflow, clock, webhook):
    typo = queue("typo", clock.now, "trial")
    airflow.tick(600, queues=[typo])
    airflow.tick(31, queues=[typo, queue("default", clock.now, "orders")])
    assert webhook.events() == [("opened", "typo"), ("opened", "default")]


def test_queue_is_let_go_once_what_waited_has_succeeded_elsewhere(sqlite_url, airflow, clock, webhook):
    airflow.declare("orders")
    airflow.tick(31, queues=[queue("typo", clock.now, "orders")])
    airflow.tick(queues=[])
    assert states() == {"orders": "STUCK"}
    airflow.run("orders")
    airflow.tick()
    assert ([body["outcome"] for body in webhook.bodies], states()) == ([None, "expired"], {"orders": "OK"})


def test_report_of_a_removed_location_is_deleted(sqlite_url, clock):
    for location in ("removed", "kept"):
        clock.now += timedelta(days=2)
        store([PlatformReported("dagster", clock.now, location=location)])
    assert ["kept" in text for text in column(sqlite_url, "SELECT report_json FROM meta_platform_reports")] == [True]


def test_busy_queue_that_keeps_moving_is_not_stuck(sqlite_url, airflow, clock, webhook):
    airflow.declare("orders")
    for _ in range(5):
        airflow.tick(10, queues=[queue("default", clock.now, "orders", moved_at=clock.now + timedelta(minutes=9))])
    assert webhook.bodies == []


def test_queue_is_the_cause_of_a_breach_before_it_is_an_alert(sqlite_url, airflow, clock, webhook):
    airflow.declare("orders", freshness_sla="20m")
    airflow.run("orders")
    airflow.tick(22, queues=[queue("default", clock.now, "orders")])
    [breach] = webhook.bodies
    assert (breach["kind"], breach["cause"][:38]) == ("sla_breach", "The queue default has had work waiting")
    airflow.tick(10)
    assert len(set(column(sqlite_url, "SELECT incident_id FROM meta_alerts"))) == 1


def test_queued_after_none_turns_the_alert_off(sqlite_url, airflow, clock, configure, webhook):
    configure(alerts="queued_after: none")
    airflow.declare("orders")
    airflow.tick(300, queues=[queue("default", clock.now, "orders")])
    assert webhook.bodies == []


@pytest.mark.parametrize(
    ("error", "cause"),
    [(None, "The schedule nightly is off."), ("KeyError: 'day'", "The schedule nightly has been failing: KeyError")],
)
def test_stopped_trigger_is_only_a_cause(sqlite_url, airflow, webhook, error, cause):
    airflow.declare("orders", freshness_sla="1h")
    airflow.run("orders")
    airflow.tick(triggers=[StoppedTrigger("schedule", "nightly", error, pipelines=(PipelineId("orders"),))])
    assert webhook.bodies == []
    airflow.tick(60)
    assert webhook.bodies[0]["cause"].startswith(cause)
    airflow.run("orders")
    airflow.tick(triggers=[])
    assert webhook.told() == [("opened", "sla_breach", "orders"), ("resolved", "sla_breach", "orders")]
