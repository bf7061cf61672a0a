import json
from dataclasses import replace
from datetime import timedelta
from importlib.util import find_spec

import pytest

from pipeledger.monitoring.alerts.services.posting import post
from pipeledger.monitoring.alerts.services.registry import service_of
from pipeledger.monitoring.alerts.services.service import FirstMessage, SendError
from tests.support.cli import cli
from tests.support.marts import extract
from tests.support.past_runs import past_run
from tests.support.services import better_stack, keyed_pagers, opsgenie, pagerduty
from tests.support.services.better_stack import BetterStack
from tests.support.services.incident import CARD, FULL_CARD, HOSTILE, Incident, envelope, send
from tests.support.services.opsgenie import Jira, Opsgenie
from tests.support.services.pagerduty import PagerDuty

PAGERDUTY, OPSGENIE = f"pagerduty://{pagerduty.KEY}@apikey", f"opsgenie://{opsgenie.KEY}"
BETTER_STACK = f"betterstack://{better_stack.TOKEN}/ann@example.com"
SPLUNK = "https://alert.victorops.com/integrations/generic/20131114/alert/madeupkey/data"


def needs(plugin):
    return pytest.mark.skipif(not find_spec(f"apprise.plugins.{plugin}"), reason="This Apprise lacks it")


PAGERS = [
    pytest.param(url, stand_in, id=name, marks=needs(name.partition(" ")[0]))
    for name, url, stand_in in [
        ("pagerduty", PAGERDUTY, PagerDuty),
        ("pagerduty pasted", f"https://events.pagerduty.com/integration/{pagerduty.KEY}/enqueue", PagerDuty),
        ("opsgenie", OPSGENIE, Opsgenie),
        ("jira", f"jira://{opsgenie.KEY}?region=eu", Jira),
        ("betterstack", BETTER_STACK, BetterStack),
        ("incidentio", "incidentio://01MADEUPSOURCE/madeuptoken", keyed_pagers.incident_io),
        ("ilert", "ilert://madeupkey?action=trigger&dedup=one", keyed_pagers.ilert),
        ("squadcast", "squadcast://madeupkey", keyed_pagers.squadcast),
        ("firehydrant", "firehydrant://madeuptoken", keyed_pagers.firehydrant),
        ("goalert", f"goalerts://goalert.example.com/{opsgenie.KEY}", keyed_pagers.goalert),
        ("signl4", "signl4://madeupsecret", keyed_pagers.signl4),
        ("splunk", "victorops://data@madeupkey?action=critical", keyed_pagers.splunk),
        ("splunk pasted", SPLUNK, keyed_pagers.splunk),
    ]
]


@pytest.mark.parametrize(("url", "stand_in"), PAGERS)
def test_incident_is_one_alert_from_its_failure_to_its_recovery(clock, write_config, internet, url, stand_in):
    pager = internet.add(stand_in())
    incident = Incident(clock, write_config, url, name="orders" + "s" * 5_000, error=HOSTILE * 50)
    assert incident.fail().sent == 1
    [key] = pager.open
    assert "Run failed: orders" in str(pager.open)
    assert incident.breach().sent == 1
    assert (list(pager.open), "SLA breached: orders" in str(pager.open)) == ([key], True)
    assert incident.recover().sent == 1
    assert pager.open == {}


@pytest.mark.parametrize(("url", "stand_in"), PAGERS)
def test_alerts_test_leaves_nothing_open(write_config, internet, url, stand_in):
    pager = internet.add(stand_in())
    write_config(f"alerts: {{routes: [{{to: '{url}'}}]}}")
    assert (cli("alerts", "test").code, pager.open) == (0, {})


def test_page_of_a_lone_anomaly_is_closed_and_no_digest_pages(clock, write_config, internet, webhook):
    pager = internet.add(PagerDuty())
    route = f"{{to: ['{PAGERDUTY}', '{webhook.url}'], digest: '00:00'}}"
    write_config(f"datasets: [{{dataset: raw.orders, min_rows: 10}}]\nalerts: {{routes: [{route}]}}")
    clock.store(extract(clock.now + timedelta(hours=1), rows=3))
    clock.tick()
    assert len(pager.open) == 1
    clock.store(extract(clock.now + timedelta(hours=1)))
    clock.tick()
    assert (pager.open, sorted(body["kind"] for body in webhook.bodies)) == ({}, ["digest", "volume_anomaly"])


@pytest.mark.parametrize(("url", "stand_in"), PAGERS)
def test_closing_that_is_no_recovery_closes_its_own_alert_and_no_other(internet, url, stand_in):
    pager = internet.add(stand_in())
    receipt = send(url, FULL_CARD, group_id="first")
    send(url, FULL_CARD, group_id="second")
    _, second = pager.open
    first = receipt and FirstMessage(receipt, CARD)
    send(url, replace(CARD, tone="closed"), first=first, group_id="first", event="resolved", outcome="expired")
    assert list(pager.open) == [second]
    assert "https://ledger.example.com/runbook" in str(pager.open).replace("\\", "")


@pytest.mark.parametrize(("url", "stand_in"), PAGERS)
def test_rate_limit_asks_for_a_minute_and_no_preview_has_a_secret(internet, url, stand_in):
    internet.add(stand_in()).is_throttling = True
    with pytest.raises(SendError, match="HTTP 429") as raised:
        send(url)
    assert (raised.value.holds_destination, raised.value.retry_after) == (True, timedelta(minutes=1))
    preview = json.dumps(service_of(url).body(envelope(url)))
    assert not [secret for secret in (pagerduty.KEY, opsgenie.KEY, "madeup", "apikey") if secret in preview]
    assert service_of(url).is_pager


def test_rate_limited_pager_gets_every_page_a_minute_later(clock, write_config, internet):
    pager = internet.add(PagerDuty())
    write_config(f"alerts: {{routes: [{{to: '{PAGERDUTY}'}}]}}")
    clock.store(past_run("a", clock.now, error="no"), past_run("b", clock.now, error="never"))
    pager.is_throttling = True
    clock.tick()
    pager.is_throttling = False
    clock.tick(seconds=59)
    assert (len(pager.requests), "HTTP 429" in cli("status").words) == (1, True)
    clock.tick(seconds=1)
    assert len(pager.open) == 2


def test_pagerduty_has_one_line_to_read_out_and_the_rest_as_details(internet):
    pager = internet.add(PagerDuty())
    send(PAGERDUTY, subject="orders", kind="run_failure")
    [event] = pager.events
    assert event["payload"] == {
        "summary": "Run failed: orders. orders failed at 03:10 CEST on Mon 3 Aug, in its node load. "
        'UndefinedColumn: column "total" does not exist LINE 4: sum(total) as revenue ^',
        "severity": "error",
        "source": "pipeledger",
        "component": "orders",
        "class": "run_failure",
        "custom_details": {"What is wrong": CARD.lead, "Error": CARD.error, **dict(CARD.rows), "State": CARD.state},
    }
    assert [(link["text"], link["href"]) for link in event["links"]] == CARD.links


def test_pagerduty_event_has_the_options_of_its_url(internet):
    pager = internet.add(PagerDuty("events.eu.pagerduty.com"))
    options = "region=eu&severity=info&group=data&class=etl&+team=ops&click=https://wiki.example.com"
    send(f"{PAGERDUTY}/ledger/loads?{options}")
    [event] = pager.events
    stated = {"severity": "info", "source": "ledger", "component": "loads", "group": "data", "class": "etl"}
    assert stated.items() <= event["payload"].items()
    assert event["payload"]["custom_details"]["team"] == "ops"
    assert event["links"][-1] == {"href": "https://wiki.example.com"}


def test_wrong_pagerduty_key_is_named_and_not_shown(internet):
    internet.add(PagerDuty())
    with pytest.raises(SendError, match=r"^PagerDuty answered HTTP 400 \('routing_key' is invalid\)\.$"):
        send("pagerduty://wrong@apikey")


def test_breach_raises_opsgenies_priority_and_is_shown(clock, write_config, internet):
    pager = internet.add(Opsgenie("api.eu.opsgenie.com"))
    incident = Incident(clock, write_config, f"{OPSGENIE}?region=eu", error=HOSTILE)
    incident.fail()
    [alert] = pager.open.values()
    assert (alert["message"], alert["priority"]) == ("Run failed: orders", "P3")
    incident.breach()
    assert (alert["message"], alert["priority"], len(alert["notes"])) == ("SLA breached: orders", "P2", 1)
    incident.recover()
    assert alert["notes"][-1].startswith("Recovered: orders")
    assert not [tag for tag in ("<b>", "<a ", "</") if tag in str(alert)]
    assert "<b>x</b>" in alert["description"].replace("\u200b", "")


def test_reminder_leaves_what_a_responder_has_set_in_opsgenie(internet):
    pager = internet.add(Opsgenie())
    first = FirstMessage(send(OPSGENIE, severity="warning"), CARD)
    alert = pager.open["key-1"]
    alert["priority"] = "P1"
    send(OPSGENIE, replace(CARD, title="Still open: orders"), first=first, is_reminder=True)
    assert (alert["message"], alert["priority"], len(alert["notes"])) == ("Run failed: orders", "P1", 1)


def test_opsgenie_alert_has_the_options_of_its_url(internet):
    pager = internet.add(Opsgenie())
    url = f"opsgenie://bot@{opsgenie.KEY}/%23data/@ann?priority=P4&tags=etl,night&entity=warehouse&+team=ops"
    send(url, first=FirstMessage(send(url), CARD), severity="critical")
    alert = pager.open["key-1"]
    assert {"priority": "P4", "tags": ["etl", "night"], "entity": "warehouse", "user": "bot"}.items() <= alert.items()
    assert alert["responders"] == [{"type": "team", "name": "data"}, {"type": "user", "username": "ann"}]
    assert alert["details"]["team"] == "ops"


@needs("betterstack")
def test_each_better_stack_team_has_an_incident_that_is_closed(clock, write_config, internet):
    pager = internet.add(BetterStack())
    incident = Incident(clock, write_config, f"{BETTER_STACK}/data/ops?alert=sms&policy=7")
    incident.fail()
    fields = [[one[name] for name in ("team_name", "policy_id", "sms", "call")] for [one] in pager.open.values()]
    assert fields == [["data", "7", True, False], ["ops", "7", True, False]]
    del pager.open["1"]  # resolved by hand
    assert (incident.recover().sent, pager.open) == (1, {})


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://events.pagerduty.com/x-ere/key", "JSON webhook"),
        ("https://events.pagerduty.com.example.com/integration/key/enqueue", "JSON webhook"),
        ("https://connect.signl4.com/webhook/secret", "JSON webhook"),
        ("https://api.squadcast.com/v2/incidents/api/key", "JSON webhook"),
        ("https://api.incident.io/v2/alert_events/http/01SOURCE?token=x", "JSON webhook"),
        ("betterstack://token@logs.example.com", "Apprise"),
        ("betterstack://logs.example.com?token=x", "Apprise"),
        ("betterstack://?token=x&from=ann@example.com", "Better Stack"),
    ],
)
def test_address_that_may_take_our_json_or_is_a_log_is_no_pager(url, name):
    assert service_of(url).name == name


def test_stand_ins_refuse_what_the_services_would(internet):
    for stand_in in (PagerDuty(), Opsgenie(), Jira(), keyed_pagers.splunk()):
        internet.add(stand_in)
    payload = {"summary": "x", "source": "x", "severity": "info"}
    event = {"routing_key": pagerduty.KEY, "event_action": "trigger", "payload": payload}
    faults = [{"event_action": "resolve"}, {"dedup_key": "x" * 256}, {"routing_key": "x"}]
    faults += [{"payload": payload | one} for one in ({"summary": "x" * 1_025}, {"severity": "high"}, {"source": ""})]
    statuses = [post("https://events.pagerduty.com/v2/enqueue", event | fault).status for fault in ({}, *faults)]
    assert statuses == [202] + [400] * 6

    alerts, login = "https://api.opsgenie.com/v2/alerts", {"Authorization": f"GenieKey {opsgenie.KEY}"}
    bodies = [{"message": "x"}, {}, {"message": "x" * 131}, {"message": "x", "priority": "high"}]
    assert [post(alerts, body, login).status for body in bodies] == [202, 422, 422, 422]
    assert post(alerts, bodies[0]).status == 401
    assert post(f"https://api.atlassian.com{Jira.path}/a/message", bodies[0], login, method="PUT").status == 404
    assert post(SPLUNK, envelope(SPLUNK).message.webhook_body()).status == 400
