"""Acknowledging, assigning, snoozing, noting and closing."""

from datetime import timedelta

import pytest

from pipeledger import ConfigError, Ledger
from pipeledger.monitoring import review
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.marts import build, extract
from tests.support.past_runs import flow, past_run
from tests.support.platform import Platform, broken, queue
from tests.support.sql import column

MINUTE = timedelta(minutes=1)


def end_run(clock, name="orders", error=None, **more):
    clock.store(past_run(name, clock.now + MINUTE, error=error, minutes=1, **more))
    clock.tick()


@pytest.fixture
def reminding(write_config, webhook):
    def write(text=""):
        write_config(f"{text}\nalerts: {{routes: [{{to: '{webhook.url}', remind_every: 1h}}]}}")

    return write


def reminders(webhook):
    return sum(body["is_reminder"] for body in webhook.bodies)


def test_each_action_is_on_the_timeline_with_who_and_when(store_url, clock, configure, webhook):
    configure("pipelines: [{pipeline: orders, owner: [Équipe, ops]}]")
    end_run(clock, error="no")
    for words in (
        ["ack", "#1", "--by", "ann"],
        ["assign", "1", "--to", "bo", "--by", "ann"],
        ["snooze", "1", "--for", "2h", "--by", "bo"],
        ["note", "1", "--text", "tried postgres://etl:hunter2secret@db/shop", "--by", "bo"],
        ["close", "1", "--text", "the vendor is down", "--by", "bo"],
    ):
        clock.now += MINUTE
        assert cli("incident", *words).code == 0
    clock.tick()
    shown = cli("incident", "show", "1", "--json").json
    hook = webhook.url.removesuffix("/hook")
    assert [(entry["at"][11:16], entry["by"], entry["text"]) for entry in shown["timeline"]] == [
        ("00:01", None, "Run failed: orders."),
        ("00:01", None, f"The opening went to {hook}."),
        ("00:02", "ann", "ann acknowledged it."),
        ("00:03", "ann", "ann assigned it to bo."),
        ("00:04", "bo", "bo snoozed it until 2026-08-03 02:04:00 UTC."),
        ("00:05", "bo", "bo noted: tried postgres://etl:***@db/shop"),
        ("00:06", "bo", "bo closed it: the vendor is down"),
        ("00:06", None, "Closed by hand (Run failed: orders)."),
        ("00:06", None, f"The closing went to {hook}."),
    ]
    assert (shown["state"], shown["acknowledged_by"], shown["assignee"]) == ("closed", "ann", "bo")
    closing = webhook.bodies[-1]
    assert (closing["outcome"], closing["affected"]) == ("closed_by_hand", [])
    assert closing["message"] == "bo closed it by hand: the vendor is down. Still failed or late: orders."
    assert "ann acknowledged it." in cli("incident", "show", "1").words
    listed = {
        words: len(cli("incidents", *words, "--json").json)
        for words in ((), ("--open",), ("--owner", "équipe"), ("--owner", "[o]p"))
    }
    assert list(listed.values()) == [1, 0, 1, 0]


def test_acknowledgement_stops_reminders_and_outlasts_the_risks_that_follow(clock, reminding, webhook):
    reminding("datasets: [{match: {name: 'mart.*'}, due_by: '06:00'}]")
    clock.store(extract(at("2026-08-03 01:00")), build(at("2026-08-03 01:30"), ["mart.a"]))
    clock.tick()
    clock.store(extract(at("2026-08-04 01:00"), error="no"))
    with Ledger() as ledger:
        ledger._backend().alert_failures()
        ledger.ack_incident(1, by="ann")
        clock.tick(hours=4)
        assert (ledger.incident(1).open_alerts, ledger.incident(1).state, len(webhook.bodies)) == (2, "acknowledged", 1)
        clock.tick("2026-08-04 06:01")
        risen = ledger.incident(1)
    assert (risen.state, risen.severity, webhook.bodies[-1]["kind"]) == ("open", "error", "sla_breach")
    assert "Its severity has risen to error, so it is no longer acknowledged." in [
        entry.text for entry in risen.timeline
    ]
    clock.tick(hours=1)
    assert reminders(webhook) == 1


def test_acknowledged_incidents_bring_no_reminder_of_their_summary(clock, write_config, chat):
    write_config(f"alerts: {{routes: [{{to: '{chat.to}', max_openings: 1, remind_every: 1h}}]}}")
    clock.store(*(past_run(name, clock.now, error="no") for name in "ab"))
    clock.tick()
    assert "A summary of this and other incidents went to" in cli("incident", "show", "2").words
    cli("incident", "ack", "2")
    clock.tick(hours=2)
    assert chat.titles()[2:] == ["Still open: a"]


def test_snooze_holds_updates_and_ends_with_one_reminder(clock, configure, webhook):
    configure("pipelines: [{pipeline: orders, business_criticality: High, freshness_sla: 2h}]")
    end_run(clock)
    end_run(clock, error="no")
    end_run(clock, "other", error="no")
    with Ledger() as ledger:
        assert ledger.snooze_incident(1, timedelta(hours=3)).state == ledger.snooze_incident(2, "3h").state == "snoozed"
    clock.tick(minutes=179)
    assert len(webhook.bodies) == 2
    clock.tick(minutes=1)
    clock.tick(hours=5)
    assert [(body["kind"], body["is_reminder"]) for body in webhook.bodies[2:]] == [
        ("sla_breach", False),
        ("run_failure", True),
    ]


def test_recovery_is_not_held_by_a_snooze(clock, configure, webhook):
    configure()
    end_run(clock, error="no")
    cli("incident", "snooze", "1", "--for", "1d")
    end_run(clock)
    assert webhook.bodies[-1]["outcome"] == "recovered"


def test_closed_failure_and_breach_stay_quiet_and_true_until_a_new_failure(store_url, clock, reminding, webhook):
    reminding("pipelines: [{pipeline: orders, freshness_sla: 1h}]")
    end_run(clock)
    end_run(clock, error="no")
    clock.tick(hours=2)
    cli("incident", "close", "1")
    clock.tick()
    sent = len(webhook.bodies)
    for _ in range(3):
        clock.tick(days=4)
    assert (len(webhook.bodies), cli("incidents", "--open", "--json").json) == (sent, [])
    assert (cli("sla", "--json").json[0]["state"], cli("status", "--json").json["pipelines"][0]["state"]) == (
        "BREACHED",
    ) * 2
    assert cli("why", "orders", "--json").json["fault"] == "failed"
    end_run(clock, error="again")
    end_run(clock)
    assert [(body["incident"], body["outcome"]) for body in webhook.bodies[sent:]] == [(2, None), (2, "recovered")]
    assert column(store_url, "SELECT count(*) FROM meta_dismissals") == [0]
    clock.tick(hours=2)
    assert (webhook.bodies[-1]["incident"], webhook.bodies[-1]["kind"]) == (3, "sla_breach")


def test_next_missed_deadline_opens_a_new_incident(clock, configure, webhook):
    configure("pipelines: [{pipeline: orders, due_by: '06:00'}]", "early_warning: false")
    clock.tick()
    clock.tick("2026-08-03 06:01")
    cli("incident", "close", "1")
    clock.tick("2026-08-04 05:59")
    assert [body["event"] for body in webhook.bodies] == ["opened", "resolved"]
    clock.tick("2026-08-04 06:01")
    assert (webhook.bodies[-1]["incident"], "missed its SLA (by 06:00 UTC)" in webhook.bodies[-1]["message"]) == (
        2,
        True,
    )


def test_closing_a_failure_opens_nothing_for_its_risks_and_a_new_incident_for_their_breach(clock, configure, webhook):
    configure("datasets: [{match: {name: 'mart.*'}, due_by: '06:00'}]")
    clock.store(extract(at("2026-08-03 01:00")), build(at("2026-08-03 01:30"), ["mart.a"]))
    clock.tick()
    clock.store(extract(at("2026-08-04 01:00"), error="no"))
    clock.tick()
    cli("incident", "close", "1")
    clock.tick(minutes=1)
    clock.tick("2026-08-04 05:59")
    assert [body["event"] for body in webhook.bodies] == ["opened", "resolved"]
    clock.tick("2026-08-04 06:01")
    assert [webhook.bodies[-1][name] for name in ("incident", "kind", "cause_subject")] == [2, "sla_breach", "extract"]


def test_breaches_below_a_closed_failure_share_one_incident_and_stay_in_it(clock, configure, webhook):
    configure("pipelines: [{pipeline: a, freshness_sla: 2h}, {pipeline: b, freshness_sla: 3h}]", "early_warning: false")
    end_run(clock, "source", detail=flow([], ["raw"]))
    for name in "ab":
        end_run(clock, name, detail=flow(["raw"], [f"of_{name}"]))
    end_run(clock, "source", "no")
    for name in "ab":
        end_run(clock, name, "no raw", detail=flow(["raw"]))
    end_run(clock, "source", detail=flow([], ["raw"]))
    cli("incident", "close", "1")
    for _ in range(5):
        clock.tick(hours=1)
    assert [(one["number"], one["open_alerts"]) for one in cli("incidents", "--json").json] == [(2, 2), (1, 0)]


@pytest.mark.parametrize("fault", ["load_errors", "queues"])
def test_closed_platform_fault_stays_closed_until_it_comes_again(clock, configure, webhook, fault):
    configure("pipelines: [{pipeline: a, freshness_sla: 3h}]", "early_warning: false")
    platform = Platform(clock)
    platform.declare("a")
    platform.run("a")

    def state():
        return {fault: [broken("dags/a.py", "a") if fault == "load_errors" else queue("default", clock.now, "a")]}

    for minutes, changes in ((1, state()), (40, {})):
        platform.tick(minutes, **changes)
    cli("incident", "close", "1")
    for _ in range(6):
        platform.tick(60)
    assert [(body["incident"], body["event"]) for body in webhook.bodies] == [
        (1, "opened"),
        (1, "resolved"),
        (2, "opened"),
    ]
    assert webhook.bodies[-1]["kind"] == "sla_breach"
    platform.run("a")
    platform.tick(**{fault: []})
    for minutes, changes in ((1, state()), (40, {})):
        platform.tick(minutes, **changes)
    assert (webhook.bodies[-1]["incident"], webhook.bodies[-1]["kind"]) == (3, webhook.bodies[0]["kind"])


def test_closed_failure_stays_closed_under_a_new_name(clock, configure, webhook):
    configure("datasets: [{dataset: old, freshness_sla: 1h}]")
    end_run(clock, detail=flow(outputs=["old"]))
    clock.tick(hours=2)
    cli("incident", "close", "1")
    cli("retire", "old", "--replaced-by", "new")
    clock.tick(minutes=1)
    assert [body["event"] for body in webhook.bodies] == ["opened", "resolved"]


def test_closing_what_flaps_and_is_well_ends_its_wait(clock, configure, webhook):
    configure()
    for error in ("no", None) * 3:
        end_run(clock, error=error)
    cli("incident", "close", "3")
    clock.tick()
    assert (webhook.bodies[-1]["incident"], webhook.bodies[-1]["outcome"]) == (3, "recovered")


def test_review_that_is_under_way_does_not_undo_a_closing(store_url, clock, configure, webhook, mocker):
    configure("pipelines: [{pipeline: orders, freshness_sla: 1h}]")
    end_run(clock)
    end_run(clock, error="no")
    commit, closings = review._commit, ["1"]

    def close_first(store, plan):
        if closings:
            cli("incident", "close", closings.pop())
        commit(store, plan)

    mocker.patch.object(review, "_commit", close_first)
    clock.tick(hours=2)
    assert sorted((body["incident"], body["event"]) for body in webhook.bodies) == [
        (1, "opened"),
        (1, "resolved"),
        (2, "opened"),
    ]


def test_expected_volume_closes_its_incident_and_is_normal_from_then_on(clock, configure, webhook):
    configure()
    for rows in (*[1_000] * 8, 5_000):
        clock.store(extract(clock.now + timedelta(days=1), rows=rows))
    clock.tick()
    assert webhook.told() == [("opened", "volume_anomaly", "raw.orders")]
    assert "now count as normal" in cli("incident", "close", "1", "--expected").out
    assert cli("why", "raw.orders", "--json").json["cause"] is None
    for rows in (5_100, 1_000):
        clock.store(extract(clock.now + timedelta(days=1), rows=rows))
        clock.tick()
    assert len(webhook.bodies) == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["ack", "orders"], "is not the number of an incident"),
        (["ack", "9"], "There is no incident 9."),
        (["show", str(10**20)], "There is no incident"),
        (["ack", "1"], "Incident 1 is already over: recovered."),
        (["close", "2", "--expected"], "Incident 2 has no unusual volume."),
        (["snooze", "2", "--for", "2"], "has no unit"),
        (["snooze", "2", "--for", "31d"], "30d at most"),
        (["note", "2", "--text", " "], "A note needs"),
        (["note", "2", "--text", "x" * 2_001], "longer than 2,000 characters"),
        (["assign", "2", "--to", ""], "An assignment needs"),
    ],
)
def test_wrong_action_is_refused_and_leaves_no_trace(sqlite_url, clock, words, message):
    for error in ("no", None, "no"):
        end_run(clock, error=error)
    result = cli("incident", *words)
    assert (result.code, message in result.words) == (2, True)
    assert column(sqlite_url, "SELECT count(*) FROM meta_incident_actions") == [0]


def test_python_raises_for_an_unknown_incident(clock):
    with Ledger() as ledger, pytest.raises(ConfigError, match="no incident 1"):
        ledger.note_incident(1, "hello")
