"""Alerts with one cause are sent as one."""

from datetime import timedelta

import pytest

from pipeledger import Ledger
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import PipelineDeclared
from pipeledger.model.ids import PipelineId
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.marts import MARTS, build, extract
from tests.support.past_runs import past_run
from tests.support.sql import query
from tests.support.webhook import Webhook


@pytest.fixture
def source_fails(clock, write_config, webhook):
    """Forty marts, due ten minutes apart from 06:00, stand on one source that fails on Wednesday at 02:00."""

    def arrange(routes=""):
        entries = [
            f"{{dataset: {name}, due_by: '{6 + number // 6}:{number % 6}0', owner: team{number % 2}}}"
            for number, name in enumerate(MARTS)
        ]
        write_config(f"datasets: [{', '.join(entries)}]\nalerts: {{routes: [{{to: '{webhook.url}'}}, {routes}]}}")
        for day in ("2026-08-03", "2026-08-04"):
            clock.store(extract(at(f"{day} 02:00")), build(at(f"{day} 03:00")))
        clock.tick()
        clock.store(extract(at("2026-08-05 02:00"), "the API is down"))

    return arrange


def pass_the_morning(clock):
    clock.tick()
    for step in range(15):
        clock.tick(at("2026-08-05 06:01") + timedelta(minutes=30 * step))


def test_one_failed_source_above_forty_datasets_gives_three_messages(store_url, clock, source_fails, webhook):
    source_fails()
    pass_the_morning(clock)
    clock.store(extract(at("2026-08-05 14:00")))
    for index in range(0, 40, 10):
        clock.tick()
        clock.store(build(clock.now + timedelta(minutes=3), MARTS[index : index + 10]))
    clock.tick()
    clock.tick(hours=2)

    assert webhook.told() == [
        ("opened", "run_failure", "extract"),
        ("opened", "sla_breach", "mart.t00"),
        ("resolved", "run_failure", "extract"),
    ]
    assert all("extract" in body["message"] and body["cause_subject"] == "extract" for body in webhook.bodies)
    assert webhook.bodies[0]["affected"] == ["extract", *MARTS]
    assert webhook.bodies[2]["resolves"] == [body["id"] for body in webhook.bodies[:2]]
    breaches = query(store_url, "SELECT * FROM meta_alerts WHERE kind = 'sla_breach'")
    assert len(breaches) == 40
    assert {(row["cause_alert_id"], row["resolved_at"] is None) for row in breaches} == {
        (webhook.bodies[0]["id"], False)
    }


def test_every_owner_is_still_told(clock, source_fails):
    with Webhook() as odd:
        source_fails(f"{{match: {{owner: team1}}, to: '{odd.url}'}}")
        pass_the_morning(clock)
        clock.store(extract(at("2026-08-05 14:00")), build(at("2026-08-05 14:10")))
        clock.tick()
    assert [told[:2] for told in odd.told()] == [
        ("opened", "sla_at_risk"),
        ("opened", "sla_breach"),
        ("resolved", "sla_at_risk"),
    ]
    assert all("extract" in body["message"] for body in odd.bodies)


def test_breach_that_outlasts_its_cause_stays_in_its_incident_and_is_told_once(clock, source_fails, webhook):
    source_fails()
    pass_the_morning(clock)
    clock.store(extract(at("2026-08-05 14:00")), build(at("2026-08-05 14:10"), MARTS[:-1]))
    clock.tick()
    assert len(webhook.bodies) == 2
    clock.tick(hours=1)
    clock.tick(hours=1)
    (update,) = webhook.bodies[2:]
    assert (update["id"], update["is_update"]) == (webhook.bodies[0]["id"], True)
    assert update["message"] == "The cause, extract, is fixed. Still late: mart.t39."
    assert "build mart.t39 has not started" in update["cause"]
    clock.store(build(clock.now, MARTS[-1:]))
    clock.tick()
    assert webhook.told()[3:] == [("resolved", "run_failure", "extract")]
    assert len({body["incident"] for body in webhook.bodies}) == 1


def test_silent_source_is_one_cause_for_all_its_pipelines(clock, configure, webhook):
    configure()
    sla = Declaration(freshness_sla="1h")
    clock.store([PipelineDeclared(PipelineId(name), "airflow", clock.now, sla) for name in "abc"])
    with Ledger() as ledger:
        backend = ledger._channels.current.backend
        backend.check_in("airflow", None)
        assert clock.tick(minutes=15).opened == 0
        clock.tick(minutes=1)
        clock.tick(hours=1)
        backend.check_in("airflow", None)
    clock.store(*(past_run(name, clock.now) for name in "abc"))
    clock.tick()
    assert webhook.told() == [
        ("opened", "source_silent", "airflow"),
        ("opened", "sla_breach", "a"),
        ("resolved", "source_silent", "airflow"),
    ]
    assert cli("retire", "source:airflow").code == 0
    assert clock.tick(minutes=30).opened == 0
