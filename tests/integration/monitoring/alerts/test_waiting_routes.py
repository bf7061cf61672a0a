"""Routes that wait: for escalation, for their hours, or for their digest."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from pipeledger import Ledger
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.marts import build, extract
from tests.support.past_runs import flow, past_run
from tests.support.sql import column

OFFICE = "calendars: {office: {timezone: Europe/Paris, days: mon-fri, closed: [2026-08-10]}}"


def end_runs(clock, names, error=None):
    clock.store(*(past_run(name, clock.now + timedelta(minutes=1), error=error, minutes=1) for name in names))
    clock.tick()


def test_only_what_is_open_and_not_taken_escalates(store_url, clock, write_config, webhook):
    write_config(f"alerts: {{routes: [{{to: '{webhook.url}', after: 30m}}]}}")
    end_runs(clock, ["fixed", "ignored", "snoozed", "taken"], "no")
    assert ({one["delivery"] for one in cli("alerts", "--json").json}, "unrouted" in cli("status").words) == (
        {"waiting"},
        False,
    )
    cli("incident", "snooze", "3", "--for", "1h")
    cli("incident", "ack", "4")
    end_runs(clock, ["fixed"])
    clock.tick(minutes=28)
    assert webhook.events() == []
    clock.tick(minutes=1)
    assert webhook.events() == [("opened", "ignored")]
    cli("incident", "ack", "2")
    clock.tick(minutes=30)
    end_runs(clock, ["ignored", "taken"])
    assert webhook.events()[1:] == [("opened", "snoozed"), ("resolved", "ignored")]


def test_what_has_escalated_does_not_wait_again_in_a_new_incident(clock, write_config, webhook):
    route = f"{{to: '{webhook.url}', after: 30m, match: {{kind: sla_breach}}}}"
    write_config(f"datasets: [{{dataset: mart.a, due_by: '06:00'}}]\nalerts: {{routes: [{route}]}}")
    clock.store(extract(at("2026-08-03 01:00")), build(at("2026-08-03 01:30"), ["mart.a"]))
    clock.tick()
    for moment, error in (("01:00", "no"), ("06:30", "no"), ("07:00", None), ("07:20", "again")):
        clock.store(extract(at(f"2026-08-04 {moment}"), error=error))
        clock.tick()
    assert [(body["incident"], body["outcome"]) for body in webhook.bodies] == [(1, None), (2, None), (1, "superseded")]


def test_hours_and_outside_hours_leave_no_gap_on_a_holiday(clock, write_config, webhook):
    routes = (
        f"{{to: '{webhook.url}/{key}', {key}: 09:00-18:00, calendar: office}}" for key in ("hours", "outside_hours")
    )
    write_config(f"{OFFICE}\nalerts: {{routes: [{', '.join(routes)}]}}")
    for moment in ("2026-08-07 10:00", "2026-08-07 20:00", "2026-08-10 10:00"):
        clock.tick(moment)
        end_runs(clock, [moment], "no")
        end_runs(clock, [moment])
    opened = [path for path, _, body in webhook.requests if body["event"] == "opened"]
    assert opened == ["/hook/hours", "/hook/outside_hours", "/hook/outside_hours"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("hours: [mon-fri, 09:00-17:00]", "Put them together"),
        ("hours: sat-sun, calendar: office", "never come"),
        ("hours: 09:00-17:00, calendar: ofice", 'Did you mean "office"'),
        ("hours: sat, outside_hours: sun", "Keep one"),
        ("calendar: office", 'needs "hours" or "digest"'),
        ("only_digest: true", "needs the time of the digest"),
        ("digest: noon", "is not a time"),
        ("match: {severity: []}", "severity is empty"),
        ("match: {severity: warn}", 'Did you mean "warning"'),
    ],
)
def test_route_that_cannot_work_is_refused_with_its_line(write_config, keys, message):
    write_config(f"{OFFICE}\nalerts: {{routes: [{{to: 'https://hooks.example.com', {keys}}}]}}")
    result = cli("config", "check")
    assert (result.code, message in result.words, "pipeledger.yaml:2:" in result.words) == (2, True, True)


def test_pager_that_could_only_get_a_digest_leaves_its_alerts_unrouted(clock, write_config, internet):
    write_config("alerts: {routes: [{to: 'pagerduty://key@apikey', digest: '09:00', only_digest: true}]}")
    end_runs(clock, ["p"], "no")
    assert "1 unrouted alert" in cli("status").words
    assert cli("alerts", "explain", "p", "--json").json["routes"][0]["is_told"] is False


def test_digest_names_what_expired_without_a_fix(clock, write_config, chat):
    route = f"{{to: '{chat.to}', digest: '09:00', only_digest: true}}"
    write_config(f"datasets: [{{dataset: raw.orders, min_rows: 10}}]\nalerts: {{routes: [{route}]}}")
    clock.store(extract(at("2026-08-03 02:00"), rows=0))
    clock.tick()
    assert "Nobody has been told yet of 1 open alert" in cli("status").words
    clock.tick("2026-08-04 09:00")
    assert "Expired, and not fixed: raw.orders" in chat.texts()[-1]


def test_address_of_two_routes_is_told_once_by_the_one_that_waits_least(clock, write_config, webhook):
    routes = f"{{to: '{webhook.url}', after: 30m}}, {{to: '{webhook.url}', match: {{severity: critical}}}}"
    write_config(f"pipelines: [{{pipeline: b, business_criticality: High}}]\nalerts: {{routes: [{routes}]}}")
    end_runs(clock, "ab", "no")
    clock.tick(hours=1)
    assert webhook.events() == [("opened", "b"), ("opened", "a")]


def test_what_falls_outside_the_hours_waits_and_a_closing_does_not(store_url, clock, write_config, webhook):
    write_config(f"{OFFICE}\nalerts: {{routes: [{{to: '{webhook.url}', hours: 9am-5pm, calendar: office}}]}}")
    clock.tick("2026-08-07 14:50")
    clock.store(past_run("load", clock.now, detail=flow(outputs=["t"], columns=(("a", "int"),))))
    end_runs(clock, ["by day"], "no")
    clock.tick("2026-08-07 15:00")
    end_runs(clock, ["lasting", "passing"], "no")
    clock.store(past_run("load", clock.now, detail=flow(outputs=["t"], columns=(("b", "int"),))))
    end_runs(clock, ["by day", "passing"])
    for moment in ("2026-08-08 10:00", "2026-08-10 10:00", "2026-08-11 06:59"):
        clock.tick(moment)
    assert webhook.events() == [("opened", "by day"), ("resolved", "by day")]
    clock.tick("2026-08-11 07:00")
    clock.tick(minutes=1)
    assert sorted(webhook.told()[2:]) == [("opened", "run_failure", "lasting"), ("opened", "schema_change", "t")]
    assert column(store_url, "SELECT count(*) FROM meta_alert_threads") == [1]


def test_thread_stays_open_for_a_breach_that_waits_for_the_hours(clock, write_config, webhook):
    route = f"{{to: '{webhook.url}', hours: '00:00-03:00'}}"
    write_config(
        f"datasets: [{{dataset: mart.a, due_by: '06:00'}}]\nalerts: {{routes: [{route}], early_warning: false}}"
    )
    clock.store(extract(at("2026-08-03 01:00")), build(at("2026-08-03 01:30"), ["mart.a"]))
    clock.tick()
    clock.store(extract(at("2026-08-04 01:00"), error="no"))
    clock.tick()
    clock.tick("2026-08-04 06:01")
    clock.store(extract(at("2026-08-04 07:00")))
    clock.tick()
    assert len(webhook.bodies) == 1
    clock.tick("2026-08-05 00:00")
    assert (webhook.told()[-1], webhook.bodies[-1]["incident"]) == (("opened", "sla_breach", "mart.a"), 1)


def test_digest_tells_what_is_open_was_late_and_is_at_risk(store_url, clock, write_config, chat):
    write_config(f"""
        {OFFICE}
        pipelines:
          - {{pipeline: extract, owner: ours}}
          - {{match: {{name: 'late_*'}}, owner: ours, due_by: '02:00'}}
          - {{pipeline: theirs, owner: others}}
        datasets: [{{dataset: mart.a, owner: ours, due_by: '12:00'}}]
        alerts:
          routes: [{{to: '{chat.to}', match: {{owner: ours}}, digest: '09:00', only_digest: true, calendar: office}}]
    """)
    first = [past_run(name, at("2026-08-03 01:00")) for name in ("late_once", "late_still")]
    clock.store(extract(at("2026-08-03 01:00")), build(at("2026-08-03 01:30"), ["mart.a"]), *first)
    clock.tick("2026-08-03 07:00")
    assert chat.texts() == [
        "No incident is open, nothing is at risk, and no SLA was missed since 09:00 CEST on Fri 31 Jul."
    ]
    clock.tick("2026-08-04 02:01")
    clock.store(past_run("late_once", at("2026-08-04 03:30")))
    clock.tick()
    clock.store(extract(at("2026-08-04 05:00"), error="no"), past_run("theirs", at("2026-08-04 05:00"), error="no"))
    clock.tick()
    numbers = {one["subject"]: one["number"] for one in cli("incidents", "--json").json}
    cli("incident", "close", numbers["late_still"])
    cli("incident", "ack", numbers["extract"], "--by", "ann")
    clock.tick("2026-08-04 06:59")
    clock.now = at("2026-08-04 07:00")
    with Ledger() as one, Ledger() as other, ThreadPoolExecutor() as pool:
        list(pool.map(Ledger.tick, [one, other]))
    clock.tick(hours=1)
    assert chat.titles()[1:] == ["Daily digest: 1 open, 2 late, 1 at risk"]
    assert chat.texts()[1].splitlines()[1:] == [
        f"Open: #{numbers['extract']} extract: Run failed, error, open for 2h, ann has it",
        "Late:",
        "  late_still: still late, by 5h",
        "  late_once: was late for 1h30m",
        "At risk: mart.a, due at 14:00 CEST on Tue 4 Aug",
    ]
    for moment in ("2026-08-08 07:00", "2026-08-10 07:00", "2026-08-11 07:00"):
        clock.tick(moment)
    assert (len(chat.bodies), column(store_url, "SELECT count(*) FROM meta_alert_deliveries")) == (3, [1])


def test_digest_is_a_one_off_to_a_webhook_and_is_not_sent_in_shadow_mode(clock, write_config, webhook):
    route = f"routes: [{{to: '{webhook.url}', digest: '09:00'}}]"
    write_config(f"alerts: {{{route}, shadow: true}}")
    clock.tick("2026-08-03 09:00")
    write_config(f"alerts: {{{route}}}")
    clock.tick("2026-08-03 22:00")
    end_runs(clock, ["p"], "no")
    clock.tick("2026-08-04 09:00")
    assert [(body["kind"], body["affected"], "brief" in body) for body in webhook.bodies] == [
        ("run_failure", ["p"], False),
        ("digest", ["p"], False),
    ]
