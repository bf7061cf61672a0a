"""Which failures share an incident, and when one leaves it."""

from datetime import timedelta

import pytest

from tests.support.cli import cli
from tests.support.past_runs import flow, past_run
from tests.support.sql import query

MINUTE = timedelta(minutes=1)
BELOW = ("a", "b", "c")


@pytest.fixture
def run(clock):
    def record(name, reads=(), writes=(), error=None, **more):
        detail = flow(reads, () if error else writes)
        clock.store(past_run(name, clock.now + 2 * MINUTE, error=error, minutes=1, detail=detail, **more))

    return record


@pytest.fixture
def chain(clock, configure, run):
    """source → a → b → c, each with an SLA of three hours but the first."""
    configure("pipelines: [{match: {name: '?'}, freshness_sla: 3h}]")
    run("source", [], ["raw"])
    for name, above in zip(BELOW, ("raw", "a.out", "b.out"), strict=True):
        run(name, [above], [f"{name}.out"])
    clock.tick()


def test_failure_for_its_own_reason_after_the_fix_is_a_new_incident(store_url, clock, chain, run, webhook):
    run("source", error="the API is down")
    clock.tick(hours=4)
    run("source", [], ["raw"])
    run("a", ["raw"], error="a bug")
    clock.tick()
    assert [(body["incident"], body["kind"], body["subject"], body["outcome"]) for body in webhook.bodies] == [
        (1, "run_failure", "source", None),
        (1, "sla_breach", "a", None),
        (2, "run_failure", "a", None),
        (2, "sla_breach", "a", None),
        (1, "run_failure", "source", "superseded"),
    ]
    closing = webhook.bodies[-1]
    assert (closing["affected"], "recover" in closing["message"].lower()) == (["source"], False)
    assert len({body["id"] for body in webhook.bodies[:4]}) == 4
    incidents = query(store_url, "SELECT number, cause_subject, outcome FROM meta_incidents ORDER BY number")
    assert [tuple(row.values()) for row in incidents] == [(1, "source", "superseded"), (2, "a", None)]


def test_breach_does_not_join_an_incident_through_an_input_that_it_merely_shares(
    store_url, clock, configure, run, webhook
):
    configure("pipelines: [{pipeline: both, freshness_sla: 2h}, {pipeline: one, freshness_sla: 5h}]")
    run("source", [], ["raw"])
    run("rates", [], ["fx"])
    run("one", ["fx"], ["one.out"])
    run("both", ["raw", "fx"], ["both.out"])
    run("source", error="the API is down")
    clock.tick(hours=3)
    run("source", [], ["raw"])
    clock.tick(hours=3)
    rows = query(store_url, "SELECT subject, incident_id FROM meta_alerts WHERE kind <> 'sla_at_risk'")
    incidents = {row["subject"]: row["incident_id"] for row in rows}
    assert incidents["source"] == incidents["both"] != incidents["one"]


def test_failure_that_is_not_rerun_stays_and_one_that_fails_again_leaves(clock, chain, run, webhook):
    run("source", error="the API is down")
    run("a", ["raw"], error="raw is empty")
    clock.tick()
    assert "Also failed: a." in webhook.bodies[0]["message"]
    assert cli("why", "a", "--json").json["path"][0]["name"] == "source"
    run("source", [], ["raw"])
    clock.tick()
    assert len(webhook.bodies) == 1
    run("a", ["raw"], error="a bug")
    clock.tick()
    assert [(body["incident"], body["outcome"]) for body in webhook.bodies] == [(1, None), (2, None), (1, "superseded")]


def test_cause_that_is_reported_after_its_effect_takes_it_over(clock, chain, run, webhook):
    late = past_run("source", clock.now + MINUTE, error="the API is down", minutes=1)
    run("a", ["raw"], error="raw is empty")
    clock.tick()
    clock.store(late)
    clock.tick()
    assert [(body["subject"], body["outcome"]) for body in webhook.bodies] == [
        ("a", None),
        ("source", None),
        ("a", "superseded"),
    ]


def test_outage_is_one_incident_whose_cause_is_fixed_when_every_root_is(store_url, clock, configure, run, webhook):
    configure()
    for name, host in (("x", "dw"), ("y", "dw"), ("z", "crm")):
        run(name, error=f"could not connect to {host}:5439 for {name}")
    clock.tick()
    assert [body["affected"] for body in webhook.bodies] == [["x", "y"], ["z"]]
    run("x")
    clock.tick(hours=1)
    assert len(webhook.bodies) == 2
    run("y")
    clock.tick()
    assert (webhook.bodies[2]["outcome"], webhook.bodies[2]["affected"]) == ("recovered", ["x", "y"])


def test_run_that_fails_and_breaches_recovers_in_one_chat_message(clock, write_config, run, chat):
    write_config(f"pipelines: [{{pipeline: p, freshness_sla: 1h}}]\nalerts: {{routes: [{{to: '{chat.to}'}}]}}")
    run("p", error="no")
    clock.tick(hours=2)
    run("p")
    clock.tick()
    assert chat.titles() == ["Run failed: p", "SLA breached: p", "Recovered: p"]


def test_overview_and_status_show_the_newest_error(clock, configure, run, webhook):
    configure()
    for error in ("first error", "second error"):
        run("p", error=error)
        clock.tick()
    for shown in (cli("status").words, cli("alerts").words, cli("why", "p").words):
        assert ("second error" in shown, "first error" in shown) == (True, False)
    assert len(webhook.bodies) == 1


def test_backfill_of_an_older_period_closes_nothing(store_url, clock, configure, run, webhook):
    configure()
    today, yesterday = clock.now, clock.now - timedelta(days=1)
    run("p", period_end=yesterday)
    run("p", error="no", period_end=today)
    run("p", period_end=yesterday)
    clock.tick()
    assert (webhook.events(), cli("status", "--json").json["pipelines"][0]["state"]) == ([("opened", "p")], "FAILED")
    run("p", period_end=today)
    clock.tick()
    assert webhook.bodies[-1]["outcome"] == "recovered"


def test_success_dated_hours_ahead_counts_when_its_time_comes(store_url, clock, configure, run, webhook):
    configure("pipelines: [{pipeline: p, freshness_sla: 1h}]")
    run("p")
    run("p", error="no")
    now = clock.now
    clock.store(past_run("p", now + timedelta(hours=5)))
    clock.tick(now)
    clock.tick(now, hours=2)
    assert webhook.told() == [("opened", "run_failure", "p"), ("opened", "sla_breach", "p")]
    clock.tick(now, hours=5)
    assert [body["outcome"] for body in webhook.bodies[2:]] == ["recovered"] * 2


def test_breach_after_the_fix_names_what_made_it_miss_its_turn(clock, chain, run, webhook):
    run("source", error="the API is down")
    run("source", [], ["raw"])
    clock.tick(hours=4)
    (body,) = webhook.bodies
    assert (body["cause_subject"], body["affected"]) == ("source", list(BELOW))
    assert body["cause"].endswith("That is over, and it has yet to be rerun.")
    assert [step["name"] for step in cli("why", "a", "--json").json["path"]] == ["source", "raw", "a"]


def test_runs_that_read_a_failure_between_two_ticks_share_its_incident(clock, chain, run, webhook):
    run("source", error="the API is down")
    run("export", ["raw"], error="raw is empty")
    run("mail", ["raw"], error="raw is empty")
    run("source", [], ["raw"])
    clock.tick()
    assert [(body["cause_subject"], body["affected"]) for body in webhook.bodies] == [("source", ["export", "mail"])]


def test_outage_days_later_is_not_swallowed_by_a_job_that_was_never_rerun(clock, configure, run, webhook):
    configure()
    run("weekly", error="could not connect to dw:5439")
    clock.tick()
    clock.tick(days=3)
    run("billing", error="could not connect to dw:5439")
    clock.tick()
    assert [(body["incident"], body["subject"]) for body in webhook.bodies] == [(1, "weekly"), (2, "billing")]


def test_failure_that_a_job_has_lived_with_for_days_is_not_its_cause(clock, configure, run, webhook):
    configure()
    run("dim", [], ["countries"])
    run("dim", error="the API is down")
    clock.tick()
    clock.tick(days=2)
    run("billing", ["countries"], ["invoices"])
    run("billing", ["countries"], error="a bug")
    clock.tick()
    assert [body["cause_subject"] for body in webhook.bodies] == ["dim", "billing"]


def test_muted_member_holds_back_no_closing(clock, configure, run, webhook):
    configure()
    run("dev", error="could not connect to dw:5439")
    cli("mute", "dev", "--for", "9d")
    run("billing", error="could not connect to dw:5439")
    clock.tick()
    run("billing")
    clock.tick()
    assert webhook.events() == [("opened", "billing"), ("resolved", "billing")]


def test_cleanup_keeps_the_run_behind_an_open_failure(store_url, clock, configure, run, webhook):
    configure("system: {retention_days: {runs: 30}}")
    run("monthly", error="no")
    clock.tick()
    clock.tick(days=40)
    assert cli("cleanup", "--trust-clock").code == 0
    clock.tick()
    assert (len(webhook.bodies), cli("why", "monthly", "--json").json["fault"]) == (1, "failed")


@pytest.mark.parametrize(("source_minute", "cause"), [(200, "source"), (120, "report")], ids=["late", "in time"])
def test_input_that_came_after_its_readers_turn_is_the_cause(clock, configure, webhook, source_minute, cause):
    configure("pipelines: [{pipeline: report, freshness_sla: 3h}]", "early_warning: false")
    start = clock.now + 120 * MINUTE
    for minute in (-120, 0):
        clock.store(past_run("source", start + minute * MINUTE, minutes=1, detail=flow([], ["raw"])))
        clock.store(past_run("report", start + (minute + 30) * MINUTE, minutes=1, detail=flow(["raw"], ["out"])))
    clock.store(past_run("source", start + source_minute * MINUTE, minutes=1, detail=flow([], ["raw"])))
    clock.tick(start, minutes=215)
    assert [body["cause_subject"] for body in webhook.bodies] == [cause]
