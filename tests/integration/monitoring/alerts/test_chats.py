"""Slack, Teams, Discord and Google Chat, through stand-ins that answer at their own addresses."""

import json
import sys
from dataclasses import replace
from datetime import timedelta
from importlib.util import find_spec
from urllib.parse import quote

import apprise
import pytest

from pipeledger.monitoring.alerts.services import posting
from pipeledger.monitoring.alerts.services.registry import service_of
from pipeledger.monitoring.alerts.services.service import Envelope, FirstMessage, SendError
from pipeledger.rules.incidents.cards import Card
from pipeledger.rules.incidents.messages import Message
from tests.support.cli import cli
from tests.support.past_runs import past_run
from tests.support.services import discord, google_chat, slack, teams
from tests.support.services.discord import Discord
from tests.support.services.google_chat import GoogleChat
from tests.support.services.internet import Reply
from tests.support.services.slack import Slack
from tests.support.services.teams import Teams
from tests.support.sql import column

pytestmark = pytest.mark.usefixtures("internet")

IS_APPRISE_1 = apprise.__version__.startswith("1.")
needs_msteams = pytest.mark.skipif(not find_spec("apprise.plugins.msteams"), reason="Apprise 1.11 dropped it")
needs_apprise_2 = pytest.mark.skipif(IS_APPRISE_1, reason="The oldest Apprise lacks this option")

SLACK = f"https://hooks.slack.com/services/{slack.HOOK}"
BOT = f"slack://{slack.BOT_TOKEN}/#alerts"
TRIGGER = (
    f"workflows/{teams.WORKFLOW}/triggers/manual/paths/invoke"
    f"?api-version=1&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig={teams.SIGNATURE}"
)
WORKFLOW = f"https://prod-12.westeurope.logic.azure.com:443/{TRIGGER}"
PLATFORM = "default0f8f.ad.environment.api.powerplatform.com:443"
CONNECTOR = "https://acme.webhook.office.com/webhookb2/{}/IncomingWebhook/{}/{}".format(*teams.CONNECTOR)
DISCORD = f"https://discord.com/api/webhooks/{discord.HOOK}"
TOKEN = quote(google_chat.TOKEN)
GOOGLE = f"https://chat.googleapis.com/v1/spaces/{google_chat.SPACE}/messages?key={google_chat.KEY}&token={TOKEN}"
GCHAT = f"gchat://{google_chat.SPACE}/{google_chat.KEY}/{TOKEN}"
PASTED = {
    "slack": (Slack, SLACK),
    "workflow": (Teams, WORKFLOW),
    "connector": (Teams, CONNECTOR),
    "discord": (Discord, DISCORD),
    "google": (GoogleChat, GOOGLE),
}
EACH_SERVICE = [pytest.param(*pair, id=name) for name, pair in (PASTED | {"bot": (Slack, BOT)}).items()]
APPRISE_URLS = [
    pytest.param(Slack, f"slack://{slack.HOOK}", id="slack://"),
    pytest.param(Teams, f"workflows://a.logic.azure.com:443/{teams.WORKFLOW}/{teams.SIGNATURE}", id="workflows://"),
    pytest.param(Teams, "msteams://acme/{}/{}/{}".format(*teams.CONNECTOR), id="msteams://", marks=needs_msteams),
    pytest.param(Discord, f"discord://{discord.HOOK}", id="discord://"),
    pytest.param(GoogleChat, GCHAT, id="gchat://"),
]
each_service = pytest.mark.parametrize(("kind", "url"), EACH_SERVICE)

HOSTILE = (
    "<!channel> <@U1> <@123> <#1> @everyone @here <at>boss</at> <users/all> <http://evil.example|click> "
    '[a](http://evil.example) <a href="x">b</a> *b* _i_ __u__ ~~s~~ ||x|| `c` ``` :fire: &amp; \\* '
    "{{DATE(2026-08-03T00:00:00Z)}}"
)
LINKS = [(label, f"https://ledger.example.com/{label}?a=1&b=2") for label in ("Incident", "Log", "Runbook")]
STATE = "Incident 42 · critical · acknowledged by ann"
ROWS = [("Owner", "data-eng"), ("At risk", "revenue, due 06:00\nchurn, due 07:00")]
CARD = Card("Run failed: orders", "critical", "It failed in load.", "KeyError: 'id'\nat line 3", ROWS, LINKS, STATE)
MESSAGE = Message(
    *("a1", "g1", "opened", "run_failure", "orders", "pipeline", "", "", None, "critical", "It failed.", None),
    *("orders", ["orders"], None, None, "2026-08-03T00:00:00Z"),
    incident=42,
)


def send(url, card=CARD, message=MESSAGE, **details):
    """Send to each target, and return the last receipt."""
    service = service_of(url)
    return [service.send(Envelope(url, message, card, one, **details)) for one in service.targets(url, None)][-1]


def failure(url, **details):
    with pytest.raises(SendError) as raised:
        send(url, **details)
    return raised.value


@pytest.fixture
def fails(clock, write_config):
    def arrange(url, *names, error="no"):
        write_config(f"pipelines: [{{pipeline: orders, freshness_sla: 2h}}]\nalerts: {{routes: [{{to: '{url}'}}]}}")
        clock.store(past_run("orders", clock.now))
        clock.store(*(past_run(name, clock.now + timedelta(minutes=20), error=error) for name in names or ["orders"]))
        return clock.tick()

    return arrange


def recover(clock):
    clock.store(past_run("orders", clock.now + timedelta(minutes=20)))
    return clock.tick()


def left_open(sqlite_url):
    unsent = column(sqlite_url, "SELECT status FROM meta_alert_deliveries WHERE status != 'sent'")
    return unsent + column(sqlite_url, "SELECT thread_id FROM meta_alert_threads")


def titles(chat):
    return [shown.text.splitlines()[0].split(" ", 1)[1] for shown in chat.messages]


@pytest.mark.parametrize(("kind", "url"), [*EACH_SERVICE[:-1], *APPRISE_URLS])
def test_incident_is_opened_updated_and_closed(sqlite_url, clock, fails, internet, kind, url):
    chat = internet.add(kind())
    fails(url, error="<!channel> @everyone [a](http://evil.example)")
    clock.tick(hours=2)
    recover(clock)
    assert titles(chat) == ["Run failed: orders", "SLA breached: orders", "Recovered: orders"]
    assert "<!channel> @everyone [a](http://evil.example)" in chat.messages[0].text
    assert [one for shown in chat.messages for one in (*shown.markup, *shown.links)] == []
    assert (chat.refusals, left_open(sqlite_url)) == ([], [])
    assert len({shown.thread for shown in chat.messages}) == 1


def test_bot_keeps_an_incident_in_one_thread_whose_first_message_shows_its_state(sqlite_url, clock, fails, internet):
    chat = internet.add(Slack())
    fails(f"{BOT}/+C2")
    clock.tick(hours=2)
    assert titles(chat) == ["Run failed: orders"] * 2 + ["SLA breached: orders"] * 2
    recover(clock)
    assert titles(chat) == ["Recovered: orders"] * 2 + ["SLA breached: orders"] * 2 + ["Recovered: orders"] * 2
    for channel in ("C1", "C2"):
        first, *replies = (shown for shown in chat.messages if shown.channel == channel)
        assert (first.thread, "ValueError" in first.text) == (None, True)
        assert [(chat.by_ts[one.thread] is first, one.body["reply_broadcast"]) for one in replies] == [(True, True)] * 2
    assert (chat.refusals, left_open(sqlite_url)) == ([], [])


def test_bot_shows_who_has_an_incident_and_posts_nothing_for_it(sqlite_url, clock, fails, internet):
    chat = internet.add(Slack())
    fails(BOT)
    for words, state in (
        (["ack", "1", "--by", "<!here> ann"], "acknowledged by <!here> ann"),
        (["snooze", "1", "--for", "10m"], "snoozed until 00:30 UTC"),
    ):
        cli("incident", *words)
        clock.tick()
        (first,) = chat.messages
        assert (state in first.text, "ValueError" in first.text, list(first.markup)) == (True, True, [])
    clock.tick(minutes=10)
    assert (len(chat.messages), "snoozed" in chat.messages[0].text) == (1, False)
    cli("incident", "close", "1")
    clock.tick()
    assert (titles(chat), chat.refusals, left_open(sqlite_url)) == (["Closed by hand: orders"] * 2, [], [])


def test_route_can_ask_for_our_json_at_a_known_address(write_config):
    write_config(f"alerts: {{routes: [{{to: '{WORKFLOW}', format: json}}, {{to: '{SLACK}'}}]}}")
    plain, chat = cli("alerts", "test", "--dry-run", "--json").json
    assert (plain["service"], "attachments" in plain["body"], chat["service"]) == ("JSON webhook", False, "Slack")


def test_bot_retries_only_the_channel_that_it_was_not_in(sqlite_url, clock, fails, internet):
    chat = internet.add(Slack())
    chat.uninvited.add("C1")
    fails(f"{BOT}/data")
    (error,) = column(sqlite_url, "SELECT last_error FROM meta_alert_deliveries")
    assert error == "Slack answered not_in_channel. Invite the app to the channel."
    recover(clock)
    chat.uninvited.clear()
    clock.tick(minutes=15)
    assert [(one.channel, one.body.get("reply_broadcast")) for one in chat.messages if one.thread] == [
        ("C2", False),
        ("C1", False),
    ]
    assert (titles(chat), left_open(sqlite_url)) == (["Recovered: orders"] * 4, [])


def test_rate_limited_reply_is_posted_once(sqlite_url, clock, fails, internet):
    chat = internet.add(Slack())
    fails(BOT)
    chat.next_replies = [None, Reply(429, {"ok": False, "error": "ratelimited"})]
    assert recover(clock).failed_to_send == 1
    clock.tick(minutes=1)
    assert (titles(chat), left_open(sqlite_url)) == (["Recovered: orders"] * 2, [])


def test_edit_posts_nothing(internet):
    chat = internet.add(Slack())
    first = FirstMessage(send(BOT), replace(CARD, state="Incident 42 · assigned to bo"))
    send(BOT, first=first, is_edit=True)
    assert ["assigned to bo" in shown.text for shown in chat.messages] == [True]
    chat.by_ts.clear()
    send(BOT, first=first, is_edit=True)
    assert len(chat.messages) == 1


@pytest.mark.parametrize(
    ("codes", "is_reply"),
    [
        (["message_not_found"], False),
        (["channel_not_found"], False),
        (["edit_window_closed"], True),
        (["a_code_of_next_year"], True),
        ([None, "restricted_action_thread_locked"], False),
    ],
)
def test_closing_reaches_the_channel_if_its_thread_cannot_show_it(internet, codes, is_reply):
    chat = internet.add(Slack())
    first = FirstMessage(send(BOT), CARD)
    chat.next_replies = [code and Reply(200, {"ok": False, "error": code}) for code in codes]
    send(BOT, message=replace(MESSAGE, event="resolved"), first=first)
    _, closing = chat.messages
    assert (bool(closing.thread), closing.body.get("reply_broadcast", False)) == (is_reply, is_reply)


def test_edit_that_may_succeed_later_is_retried_before_the_reply(internet):
    chat = internet.add(Slack())
    first = FirstMessage(send(BOT), CARD)
    chat.next_replies = [Reply(200, {"ok": False, "error": "internal_error"})]
    assert (failure(BOT, first=first).is_permanent, len(chat.messages)) == (False, 1)


@pytest.mark.parametrize(
    ("url", "reply", "holds", "is_permanent"),
    [
        (BOT, Reply(200, {"ok": False, "error": "invalid_auth"}), True, False),
        (BOT, Reply(200, {"ok": False, "error": "channel_not_found"}), False, False),
        (BOT, Reply(200, {"ok": False, "error": "is_archived"}), False, True),
        (BOT, Reply(200, "<html>Sign in to the network</html>"), True, False),
        (SLACK, Reply(200, "<html>Sign in to the network</html>"), True, False),
        (SLACK, Reply(410, "channel_is_archived"), True, False),
        (f"slack://{slack.HOOK}/#old", Reply(410, "channel_is_archived"), False, True),
    ],
)
def test_slack_refusal_holds_only_what_it_is_about(internet, url, reply, holds, is_permanent):
    internet.add(Slack()).next_replies = [reply]
    error = failure(url)
    assert (error.holds_destination, error.is_permanent) == (holds, is_permanent)


def test_slack_gets_plain_text_if_it_refuses_the_blocks(internet):
    chat = internet.add(Slack())
    chat.next_replies = [Reply(400, "invalid_blocks")]
    send(SLACK, replace(CARD, error=HOSTILE * 20))
    (shown,) = chat.messages
    assert (shown.markup, shown.body["mrkdwn"]) == ([], False)
    assert all(part in shown.text for part in (HOSTILE, STATE, LINKS[2][1]))


@each_service
def test_layout_has_every_part_on_its_own_line(internet, kind, url):
    chat = internet.add(kind())
    send(url, replace(CARD, title="Run failed: a_b_c", lead="See https://x.example/a__b at 02:30:00 for a_b_c."))
    (shown,) = chat.messages
    lines = shown.text.splitlines()
    assert lines[0] == "🚨 Run failed: a_b_c"
    assert {"KeyError: 'id'", "at line 3", "Owner: data-eng", "churn, due 07:00", STATE} <= set(lines)
    assert (shown.links, shown.notification.startswith(lines[0])) == (LINKS, True)
    assert "See https://x.example/a__b at 02:30:00 for a_b_c." in json.dumps(shown.body)


@each_service
@pytest.mark.parametrize("text", [HOSTILE, "# a\n> b\n- c\n1. d\n-# e"], ids=["inline", "lines"])
def test_users_text_stays_text(internet, kind, url, text):
    chat, line = internet.add(kind()), text.replace("\n", " ")
    send(url, Card(line[:100], "error", line, text, [("Cause", text)], [], line[-100:]))
    (shown,) = chat.messages
    assert (shown.markup, shown.links) == ([], [])
    assert shown.text.count(text) == (3 if text == line else 2)
    sent = json.dumps({name: value for name, value in shown.body.items() if name not in vars(MESSAGE)})
    assert not [one for one in ("<!channel", "<@U1", "<http", "@everyone", "<at>", "<users/", "[a](") if one in sent]


@each_service
@pytest.mark.parametrize("letter", ["x", "<", "*", "🔥", "表\n"])
def test_longest_card_fits_with_its_links_and_state(internet, kind, url, letter):
    chat, text = internet.add(kind()), letter * 5_000
    line, links = text.replace("\n", ""), [(label, address.ljust(2_000, "y")) for label, address in LINKS]
    rows = [(f"Row {number}", text[:1_500]) for number in range(12)]
    send(url, Card(line, "error", line, text, rows, links, f"{STATE} {line}"))
    (shown,) = chat.messages
    assert (shown.links, shown.markup, chat.refusals) == (links, [], [])
    assert STATE in shown.text
    assert "Row 0" in shown.text  # or it is named as left out


@each_service
def test_long_digest_says_what_it_leaves_out(internet, kind, url):
    chat, lines = internet.add(kind()), "\n".join(f"table_{number:03} was late" for number in range(75))
    rows = [(f"Row {number}", lines) for number in range(30)]
    send(url, Card("Daily digest: ops", "info", "", None, rows, [], None), replace(MESSAGE, incident=None))
    (shown,) = chat.messages
    first_row = shown.text.partition("Row 1:")[0]
    assert f"… and {75 - first_row.count('was late')} more lines" in first_row
    assert ("Left out: Row " in shown.text, shown.thread) == (True, None)


@each_service
def test_address_that_no_message_could_hold_does_not_stop_the_alert(internet, kind, url):
    chat = internet.add(kind())
    send(url, replace(CARD, links=[LINKS[0], ("Log", "https://x.example/" + "🔥" * 3_000)]))
    assert (chat.messages[0].links, "churn" in chat.messages[0].text) == (LINKS[:1], True)


@each_service
def test_long_name_arrives_once_the_service_has_had_the_wait_that_it_asks_for(
    sqlite_url, clock, fails, internet, kind, url
):
    chat = internet.add(kind())
    chat.is_throttled = True
    fails(url, "a" * 5_000, "<🔥_" * 1_700, error="long " * 1_000)
    assert "HTTP 429" in str(column(sqlite_url, "SELECT last_error FROM meta_alert_deliveries"))
    chat.is_throttled = False
    clock.tick(seconds=59 if url in (CONNECTOR, GOOGLE) else 89)  # these two name no time
    assert len(chat.requests) == 1
    assert (clock.tick(seconds=1).sent, len(chat.messages), chat.refusals) == (2, 2, [])


@pytest.mark.parametrize(
    ("kind", "url", "reason"),
    [
        (Slack, f"{SLACK}X", "Slack answered HTTP 404 (no_service)."),
        (Slack, "slack://xoxb-9-wrong/#alerts", "Slack answered invalid_auth."),
        (Teams, f"{WORKFLOW}X", "Teams answered HTTP 401 (AuthorizationFailed)."),
        (Teams, CONNECTOR[:-1], "Teams answered HTTP 400 (Invalid webhook URL)."),
        (Discord, f"{DISCORD}X", "Discord answered HTTP 404 (Unknown Webhook)."),
        (GoogleChat, f"{GOOGLE}X", "Google Chat answered HTTP 400 (Missing or malformed token)."),
        (GoogleChat, GOOGLE.replace("AAAA", "BBBB"), "Google Chat answered HTTP 404 (No /v1/spaces/***/messages)."),
    ],
)
def test_error_gives_the_services_reason_and_no_secret(internet, kind, url, reason):
    internet.add(kind())
    assert str(failure(url)) == reason


def test_connectors_200_with_an_error_is_no_delivery(internet):
    internet.add(Teams()).next_replies = [Reply(200, f"Delivery failed for {CONNECTOR}")]
    assert str(failure(CONNECTOR)) == "Teams answered HTTP 200 (Delivery failed for ***)."


@pytest.mark.parametrize(
    ("kind", "url"),
    [
        *PASTED.values(),
        (Slack, SLACK.replace("slack.com", "slack-gov.com")),
        (Slack, SLACK.replace("https", "HTTPS") + "/"),
        (Teams, f"https://{PLATFORM}/powerautomate/automations/direct/{TRIGGER}"),
        (Teams, f"https://{PLATFORM}/powerautomate/automations/direct/cu/12/{TRIGGER}"),
        (Teams, f"{CONNECTOR}/V2abc-DEF_1"),
        (Teams, CONNECTOR.replace("acme.webhook.office.com/webhookb2", "outlook.office.com/webhook")),
        (Discord, DISCORD.replace("discord.com", "discordapp.com")),
        (Discord, DISCORD.replace("discord.com/api", "canary.discord.com/api/v9")),
        (Discord, DISCORD.replace("discord.com", "ptb.discord.com")),
    ],
)
def test_pasted_address_needs_no_apprise(internet, monkeypatch, kind, url):
    chat = internet.add(kind())
    monkeypatch.setitem(sys.modules, "apprise", None)
    send(url)
    assert titles(chat) == ["Run failed: orders"]


@pytest.mark.parametrize(
    "url",
    [
        "https://hooks.slack.com/triggers/T1/123/abc",
        "https://hooks.slack.com/workflows/T1/A1/123/abc",
        SLACK.replace("slack.com", "slack.com.example.com"),
        SLACK.replace("slack.com", "slack.com@example.com"),
        f"https://example.com/?next={SLACK}",
        f"{DISCORD}/github",
        DISCORD.replace("discord.com", "notdiscord.com"),
        WORKFLOW.replace("triggers/manual", "triggers/When_a_HTTP_request_is_received"),
        f"https://example.com/{TRIGGER}",
        "https://chat.googleapis.com/v1/other",
        "https://[broken",
    ],
)
def test_address_of_no_known_service_keeps_our_json(url):
    assert service_of(url).name == "JSON webhook"


def test_logic_app_behind_a_workflows_address_keeps_our_fields(internet):
    chat = internet.add(Teams())
    send(WORKFLOW, message=replace(MESSAGE, delivery_id="d1"))
    (request,) = chat.requests
    assert [request.json[name] for name in ("event", "subject", "affected")] == ["opened", "orders", ["orders"]]
    assert request.headers["Idempotency-Key"] == "d1"


@pytest.mark.parametrize(
    "url",
    [
        f"{BOT}?template=/blocks.json",
        f"slack://{slack.HOOK}?mode=trigger",
        f"slack://{slack.HOOK}?image=yes",
        "workflows://a.logic.azure.com/id/signature?template=/card.json&:team=ops",
        "workflows://a.logic.azure.com/id/signature?wrap=no",
        f"discord://{discord.HOOK}?flags=4",
        f"{GCHAT}?overflow=split",
    ],
)
def test_url_with_an_option_that_our_layout_lacks_is_left_to_apprise(url):
    assert service_of(url).name == "Apprise"


@pytest.mark.parametrize(
    ("url", "places"),
    [
        (f"slack://{slack.BOT_TOKEN}", [("C0", None)]),
        (f"slack://{slack.BOT_TOKEN}/@ann", [("D1", None)]),
        (f"slack://{slack.BOT_TOKEN}/ann@example.com", [("D1", None)]),
        (f"slack://{slack.BOT_TOKEN}/#data:1700000000.1?footer=no&image=no", [("C2", "1700000000.1")]),
        (f"slack://?token={slack.BOT_TOKEN}&to=alerts,data", [("C1", None), ("C2", None)]),
        (f"slack://{slack.HOOK}/#alerts/#data?blocks=yes", [("C1", None), ("C2", None)]),
    ],
)
def test_slack_url_names_its_targets(internet, url, places):
    chat = internet.add(Slack())
    send(url.replace("://", "://ledger@") if "token=" not in url else f"{url}&user=ledger")
    assert [(shown.channel, shown.thread) for shown in chat.messages] == places
    assert {shown.body["username"] for shown in chat.messages} == {"ledger"}


def test_unknown_mail_address_holds_no_other_target(internet):
    internet.add(Slack())
    error = failure(f"slack://{slack.BOT_TOKEN}/nobody@example.com")
    assert ("users:read.email" in str(error), error.holds_destination) == (True, False)


def test_discord_url_has_its_options(internet):
    chat = internet.add(Discord())
    send(f"{DISCORD}?thread_id=7")
    send(f"discord://ledger@{discord.HOOK}?thread=7&tts=yes&avatar_url=https://x.example/a.png&href=https://x.example")
    pasted, shown = chat.messages
    assert (pasted.thread, shown.thread, shown.links[-1]) == ("7", "7", ("More", "https://x.example"))
    assert [shown.body[name] for name in ("username", "tts", "avatar_url")] == [
        "ledger",
        True,
        "https://x.example/a.png",
    ]
    assert pasted.body["allowed_mentions"] == {"parse": []}


@needs_apprise_2
def test_options_of_newer_apprise_are_honoured(internet):
    chats = [internet.add(kind()) for kind in (Discord, Teams, Slack)]
    send(f"discord://{discord.HOOK}?ping=<@12>,<@%2634>,@here&flags=4096", replace(CARD, title="<@56> @everyone"))
    send(f"workflows://{PLATFORM}/{teams.WORKFLOW}/{teams.SIGNATURE}?pa=yes&route=12")
    send(f"slack://{slack.HOOK}?mode=gov-hook")
    pinged, routed, government = (chat.requests[0] for chat in chats)
    assert (chats[0].messages[0].markup, pinged.json["flags"]) == (["@here", "<@&34>", "<@12>"], 4096)
    assert pinged.json["allowed_mentions"] == {"parse": ["everyone"], "users": ["12"], "roles": ["34"]}
    assert routed.path.startswith("/powerautomate/automations/direct/cu/12/workflows/")
    assert government.host == "hooks.slack-gov.com"


def test_google_chat_has_a_thread_for_each_incident_unless_its_url_names_one(internet):
    chat = internet.add(GoogleChat())
    for url, group in [(GOOGLE, "g1"), (GCHAT, "g2"), (f"{GOOGLE}&threadKey=ops", "g3"), (f"{GCHAT}/ops", "g4")]:
        send(url, message=replace(MESSAGE, group_id=group))
    assert [shown.thread for shown in chat.messages] == ["pipeledger-g1", "pipeledger-g2", "ops", "ops"]


@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
def test_url_can_turn_verification_off(internet, monkeypatch):
    chat = internet.add(GoogleChat())
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    failure(GCHAT)
    send(f"{GCHAT}?verify=no")
    assert len(chat.messages) == 1


@pytest.mark.parametrize(("kind", "url"), [*EACH_SERVICE, *APPRISE_URLS])
def test_shown_body_holds_no_secret(kind, url):
    service = service_of(url)
    body = json.dumps(service.body(Envelope(url, MESSAGE, CARD, service.targets(url, None)[0])))
    secrets = (slack.HOOK[-9:], slack.BOT_TOKEN, teams.SIGNATURE, teams.CONNECTOR[1], discord.HOOK[-9:], "Secret_t0ken")
    assert ("Run failed: orders" in body, [secret for secret in secrets if secret in body]) == (True, [])


def adaptive(text):
    card = {"type": "AdaptiveCard", "version": "1.2", "body": [{"type": "TextBlock", "text": text}]}
    return {
        "type": "message",
        "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}],
    }


@pytest.mark.parametrize(
    ("kind", "url", "body"),
    [
        *((kind, url, MESSAGE.webhook_body()) for kind, url in PASTED.values()),
        (Slack, SLACK, {"blocks": [{"type": "header", "text": {"type": "plain_text", "text": "x" * 151}}]}),
        (Slack, SLACK, {"blocks": [{"type": "section", "text": {"type": "mrkdwn", "text": "x" * 3_000}}] * 5}),
        (Teams, WORKFLOW, adaptive("x" * 28_000)),
        (Teams, CONNECTOR, adaptive("x" * 28_000)),
        (Discord, DISCORD, {"embeds": [{"description": "x" * 3_001}] * 2}),
        (Discord, DISCORD, {"embeds": [{"fields": [{"name": "a", "value": "🔥" * 513}]}]}),
        (GoogleChat, GOOGLE, {"text": "x" * 32_000}),
    ],
)
def test_stand_in_refuses_what_its_service_would(internet, kind, url, body):
    chat = internet.add(kind())
    posting.post(url, body)
    assert (len(chat.refusals), chat.messages) == (1, [])


@pytest.mark.parametrize(
    ("kind", "url", "body"),
    [
        (Slack, SLACK, {"text": HOSTILE}),
        (Teams, WORKFLOW, adaptive(HOSTILE)),
        (Discord, DISCORD, {"content": HOSTILE}),
        (GoogleChat, GOOGLE, {"text": HOSTILE}),
    ],
)
def test_stand_in_finds_markup(internet, kind, url, body):
    chat = internet.add(kind())
    posting.post(url, body)
    assert len(chat.messages[0].markup) >= 3
