import json
from datetime import timedelta
from email import message_from_bytes, policy
from email.utils import format_datetime

import pytest
from aiosmtpd.controller import Controller
from apprise.plugins import pagerduty, slack

from tests.support.cli import cli
from tests.support.past_runs import past_run
from tests.support.waiting import free_port
from tests.support.webhook import Webhook

HOSTILE = (
    "<!channel> <@U1> <http://evil.example|click> <at>boss</at> <b>x</b> [a](http://evil.example)\r\nBcc: "
    "spy@example.com"
)


@pytest.fixture
def fails(clock, write_config):
    def arrange(*routes, names=("orders",), error="no", owner="ops"):
        write_config(
            f"pipelines: [{{match: {{name: '*'}}, owner: '{owner}'}}]\nalerts: {{routes: [{', '.join(routes)}]}}"
        )
        clock.store(*(past_run(name, clock.now, error=error) for name in names))

    return arrange


@pytest.fixture
def mailbox():
    class Box(list):
        async def handle_DATA(self, server, session, envelope):
            self.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
            return "250 OK"

    box = Box()
    server = Controller(box, hostname="127.0.0.1", port=free_port())
    server.start()
    box.url = f"mailto://127.0.0.1:{server.port}?from=ledger@example.com"
    yield box
    server.stop()


def test_failing_receiver_is_retried_with_one_id_and_shows_in_status(store_url, clock, fails, webhook):
    fails(f"{{to: '{webhook.url}'}}")
    webhook.status = 500
    assert clock.tick().failed_to_send == 1
    clock.tick(seconds=4)
    assert len(webhook.requests) == 1
    assert "1 undelivered alert message" in cli("status").words
    clock.store(past_run("orders", clock.now))
    webhook.status = 200
    clock.tick(seconds=2)
    assert webhook.events() == [("opened", "orders"), ("resolved", "orders")]
    assert len({headers["Idempotency-Key"] for _, headers, _ in webhook.requests[:2]}) == 1


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_holds_every_message_of_that_destination(clock, fails, webhook, as_date):
    fails(f"{{to: '{webhook.url}'}}", names="abc")
    wait = format_datetime(clock.now + timedelta(minutes=30), usegmt=True) if as_date else "1800"
    webhook.status, webhook.headers = 429, {"Retry-After": wait}
    clock.tick()
    webhook.status = 200
    clock.tick(minutes=29)
    assert len(webhook.requests) == 1
    assert clock.tick(minutes=1).sent == 3


def test_hanging_receiver_delays_no_other(clock, fails, webhook, monkeypatch):
    monkeypatch.setattr("pipeledger.monitoring.alerts.services.posting.TIMEOUT_SECONDS", 1)
    with Webhook() as hung:
        hung.is_answering.clear()
        fails(f"{{to: ['{hung.url}', '{webhook.url}']}}", names="abc")
        result = clock.tick()
    assert (result.sent, result.failed_to_send, len(hung.requests)) == (3, 1, 1)


def test_redirect_is_no_delivery(clock, fails, webhook):
    fails(f"{{to: '{webhook.url}'}}")
    webhook.status, webhook.headers = 302, {"Location": webhook.url}
    assert clock.tick().sent == 0


def test_each_owner_gets_mail_with_no_route_of_their_own(clock, fails, mailbox):
    fails(
        f"{{to: '{mailbox.url}', email_owner: true}}",
        names=["a\r\nBcc: spy@example.com"],
        error=HOSTILE,
        owner="ann@example.com, team, bo@example.com",
    )
    assert clock.tick().sent == 2
    assert sorted(to for to, _ in mailbox) == [["ann@example.com"], ["bo@example.com"]]
    mail = mailbox[0][1]
    assert (mail["Subject"], mail["Bcc"]) == ("Run failed: a Bcc: spy@example.com", None)
    assert (mail.get_content_type(), "<b>x</b>" in mail.get_content()) == ("text/plain", True)


def test_users_text_stays_text_in_slack(clock, fails, webhook, monkeypatch):
    monkeypatch.setattr(slack.NotifySlack, "webhook_url", webhook.url)
    fails("{to: 'slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ'}", error=HOSTILE)
    assert clock.tick().sent == 1
    sent = json.dumps(webhook.bodies, ensure_ascii=False)
    assert "Run failed: orders" in sent
    assert webhook.bodies[0]["mrkdwn"] is False
    assert not [markup for markup in ("<!channel", "<@U1", "<http") if markup in sent]


def test_users_text_stays_text_in_teams(clock, fails, webhook, mocker):
    import requests

    send = requests.Session.send

    def to_loopback(session, request, **options):
        request.url = webhook.url
        return send(session, request, **options)

    mocker.patch.object(requests.Session, "send", to_loopback)
    fails("{to: 'workflows://127.0.0.1:1/workflow/signature'}", error=HOSTILE)
    assert clock.tick().sent == 1
    card = webhook.bodies[0]["attachments"][0]["content"]
    text = card["body"][-1]["text"]
    assert "[a](" not in text
    assert "ValueError" in text
    assert not card.get("msteams", {}).get("entities")


def test_recovery_resolves_its_pagerduty_incident(clock, fails, webhook, monkeypatch):
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", webhook.url)
    fails("{to: 'pagerduty://integration@apikey'}")
    clock.tick()
    clock.store(past_run("orders", clock.now + timedelta(1)))
    clock.tick()
    assert [body["event_action"] for body in webhook.bodies] == ["trigger", "resolve"]
    assert webhook.bodies[0]["dedup_key"] == webhook.bodies[1]["dedup_key"]


def test_pagerduty_event_has_the_options_of_its_url(clock, fails, webhook, monkeypatch):
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "eu", webhook.url)
    monkeypatch.delitem(pagerduty.PAGERDUTY_API_LOOKUP, "us")
    options = "region=eu&severity=info&group=data&class=etl&+team=ops&click=https://wiki.example.com"
    fails(f"{{to: 'pagerduty://integration@apikey/ledger/loads?{options}'}}", error="long " * 300)
    assert clock.tick().sent == 1
    (event,) = webhook.bodies
    summary = event["payload"].pop("summary")
    assert (summary.splitlines()[0], len(summary) <= 1_024) == ("Run failed: orders", True)
    assert (event["routing_key"], event["links"]) == ("integration", [{"href": "https://wiki.example.com"}])
    assert event["payload"] == {
        "severity": "info",
        "source": "ledger",
        "component": "loads",
        "group": "data",
        "class": "etl",
        "custom_details": {"team": "ops"},
    }


@pytest.mark.parametrize("url", ["slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ", "pagerduty://key@apikey"])
def test_rate_limited_service_is_left_alone_for_a_minute(clock, fails, webhook, monkeypatch, url):
    monkeypatch.setattr(slack.NotifySlack, "webhook_url", webhook.url)
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", webhook.url)
    fails(f"{{to: '{url}'}}", names="ab")
    webhook.status = 429
    clock.tick()
    clock.tick(seconds=59)
    assert len(webhook.requests) == 1
    assert "HTTP 429" in cli("status").words


def test_heartbeat_follows_each_good_tick(clock, configure, webhook):
    configure(alerts=f"heartbeat_url: {webhook.url}/alive")
    clock.tick()
    clock.tick()
    assert [path for path, _, _ in webhook.requests] == ["/hook/alive"] * 2


def test_alerts_test_tries_each_route_and_shows_no_secret(write_config, webhook, mailbox):
    dead = f"http://me:hunter2secret@127.0.0.1:{free_port()}/tokenpath"
    write_config(
        f"alerts: {{routes: [{{to: '{webhook.url}'}}, {{to: ['{dead}', '${{UNSET_URL}}']}}, {{to: "
        f"'{mailbox.url}', email_owner: true}}]}}"
    )
    result = cli("alerts", "test", "--json", "--owner", "me@example.com")
    assert result.code == 1
    assert [(one["route"], one["error"] is None) for one in result.json] == [
        (1, True),
        (2, False),
        (2, False),
        (3, True),
    ]
    assert (webhook.bodies[0]["kind"], mailbox[0][0]) == ("test", ["me@example.com"])
    assert not [secret for secret in ("hunter2secret", "tokenpath") if secret in result.words]
