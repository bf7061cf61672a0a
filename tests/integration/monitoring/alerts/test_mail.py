import smtplib
from dataclasses import replace
from importlib.util import find_spec

import pytest
from aiosmtpd.smtp import AuthResult

from pipeledger.monitoring.alerts.services.apprise_services import apprise_version
from pipeledger.monitoring.alerts.services.mail.layout import html_of
from pipeledger.monitoring.alerts.services.service import SendError
from tests.support.services.incident import CARD, FULL_CARD, HOSTILE, Incident, send
from tests.support.services.mail import MailServer
from tests.support.sql import column

ANN, BO, CY = "ann@example.com", "bo@example.com", "cy@example.com"
STORY = ["Run failed: orders", "SLA breached: orders", "Recovered: orders"]
# aiosmtpd warns of its own attribute on each login.
pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")


@pytest.fixture
def server():
    with MailServer() as started:
        yield started


def subjects(server, address):
    return [mail["Subject"] for mail in server.mails_to(address)]


def test_each_recipient_gets_an_incident_once_as_one_conversation(clock, write_config, server):
    incident = Incident(clock, write_config, f"{server.url}&to={ANN},{BO}&cc={CY},{ANN}&bcc=log@example.com")
    assert [step().sent for step in (incident.fail, incident.breach, incident.recover)] == [1, 1, 1]
    for address in (ANN, BO, CY, "log@example.com"):
        opening, *later = mails = server.mails_to(address)
        assert subjects(server, address) == STORY
        assert (opening["In-Reply-To"], len({mail["Message-ID"] for mail in mails})) == (None, 3)
        assert {(mail["In-Reply-To"], mail["References"]) for mail in later} == {(opening["Message-ID"],) * 2}
    copy = server.mails_to(CY)[0]
    assert (copy["To"], copy["Cc"], copy["Auto-Submitted"]) == (f"{ANN}, {BO}", CY, "auto-generated")
    assert not [mail for _, mail in server.delivered if "log@" in str(mail.items())]


def test_550_holds_nothing_and_450_is_retried_for_that_recipient_alone(store_url, clock, write_config, server):
    server.refusals = {ANN: f"550 5.1.1 <{ANN}>: User unknown", BO: "450 4.2.0 Greylisted"}
    incident = Incident(clock, write_config, f"{server.url}&to={ANN},{BO},{CY}")
    for step in (incident.fail, incident.breach, incident.recover):
        step()
    assert (subjects(server, BO), subjects(server, CY)) == ([], STORY)
    del server.refusals[BO]
    clock.tick(minutes=10)
    assert (subjects(server, BO), subjects(server, CY), server.asked.count(ANN)) == (STORY, STORY, 3)
    assert server.mails_to(BO)[2]["In-Reply-To"] == server.mails_to(BO)[0]["Message-ID"]
    reason = f"The mail server refused the mail to {ANN}: 550 5.1.1 <{ANN}>: User unknown."
    assert column(store_url, "SELECT last_error FROM meta_alert_deliveries WHERE status = 'refused'") == [reason] * 3


def test_refused_sender_holds_every_mail_until_it_is_taken(clock, write_config, server):
    server.refusals = {"ledger@example.com": "550 5.7.1 No"}
    incident = Incident(clock, write_config, f"{server.url}&to={ANN},{BO}")
    assert (incident.fail().failed_to_send, incident.breach().failed_to_send) == (1, 1)
    server.refusals = {}
    clock.tick(minutes=1)
    assert subjects(server, ANN) == subjects(server, BO) == STORY[:2]


def test_retry_has_the_same_message_id(clock, write_config, server):
    server.refusals = {"DATA": "451 4.3.0 Try again"}
    Incident(clock, write_config, f"{server.url}&to={ANN}").fail()
    server.refusals = {"QUIT": "421 Gone"}
    assert clock.tick(minutes=1).sent == 1
    assert (len(server.offered), len({mail["Message-ID"] for mail in server.offered})) == (2, 1)


def test_round_that_runs_out_of_time_leaves_the_other_recipients_to_the_next(clock, write_config, server, mocker):
    # Each recipient takes longer than a round may.
    mocker.patch("pipeledger.monitoring.alerts.sending.time").monotonic = lambda: 16 * len(server.delivered)
    Incident(clock, write_config, f"{server.url}&to={ANN},{BO}").fail()
    assert server.asked == [ANN]
    clock.tick()
    assert server.asked == [ANN, BO]


@pytest.mark.parametrize(
    ("step", "reply", "outcome"),
    [
        (ANN, "550 5.1.1 User unknown in relay recipient table", "permanent"),
        (ANN, "550 <relay@example.com> is unknown", "permanent"),
        (ANN, "550 5.7.133 SenderNotAuthenticatedForGroup", "permanent"),
        ("DATA", "552 5.3.4 Too big", "permanent"),
        (ANN, "452 4.2.2 Mailbox full", "retried"),
        (ANN, f"554 5.7.1 <{ANN}>: Relay access denied", "retried"),
        (ANN, "553 5.7.1 <ledger@example.com>: Sender address rejected: not owned", "retried"),
        (ANN, "530 5.7.0 Log in first", "held"),
        (ANN, "421 4.3.2 Shutting down", "held"),
        ("DATA", "554 Message rejected: Email address is not verified", "retried"),
    ],
)
def test_refusal_is_the_recipients_or_ours(server, step, reply, outcome):
    server.refusals = {step: reply}
    with pytest.raises(SendError, match=reply[:3]) as raised:
        send(f"{server.url}&to={ANN}")
    assert (raised.value.is_permanent, raised.value.holds_destination) == (outcome == "permanent", outcome == "held")


def test_each_owner_gets_their_own_mail_and_cc_a_copy_of_it(clock, write_config, server):
    url = f"{server.url}&to=unused@example.com&cc={CY}"
    incident = Incident(clock, write_config, url, owner=f"{ANN}, team, {BO}", route="email_owner: true")
    assert incident.fail().sent == 2
    addressed = sorted((recipient, mail["To"]) for recipient, mail in server.delivered)
    assert addressed == [(ANN, ANN), (BO, BO), (CY, ANN), (CY, BO)]


def test_long_and_hostile_name_stays_in_the_subject(clock, write_config, server):
    name = "a\r\nBcc: spy@example.com " + "é" * 5_000
    Incident(clock, write_config, f"{server.url}&to={ANN}", name=name, error=HOSTILE).fail()
    [(recipient, mail)] = server.delivered
    assert (recipient, mail["Bcc"]) == (ANN, None)
    assert mail["Subject"].startswith("Run failed: a Bcc: spy@example.com é")
    assert "<b>x</b>" in mail.get_body(["plain"]).get_content()


def test_users_text_stays_text_in_headers_and_html(server):
    title, link = "=?utf-8?q?a=0D=0ABcc:_spy@example.com?= <b>", ("<b>", "https://example.com/'><b>")
    card = replace(CARD, title=title, lead=HOSTILE, error="\ud800" + HOSTILE, rows=[(HOSTILE, HOSTILE)], links=[link])
    send(f"{server.url}&to={ANN}", replace(card, state=HOSTILE))
    [mail] = server.mails_to(ANN)
    html = mail.get_body(["html"]).get_content()
    assert (mail["Subject"], mail.get_content_type()) == (title, "multipart/alternative")
    assert ("<b>" in html, html.count("<a "), html.count("&lt;b&gt;x&lt;/b&gt;")) == (False, 1, 5)


def test_mail_has_the_options_of_its_url(server):
    options = f"name=Dätä Ledger&to=Ann Lee <{ANN}>&reply={BO}&+X-Team=data&+Subject=mine&format=text"
    send(f"{server.url}&{options}")
    [mail] = server.mails_to(ANN)
    assert [mail[name] for name in ("From", "To", "Reply-To", "X-Team")] == [
        "Dätä Ledger <ledger@example.com>",
        f"Ann Lee <{ANN}>",
        BO,
        "data",
    ]
    assert (mail.get_all("Subject"), mail.get_content_type()) == ([CARD.title], "text/plain")


def test_providers_address_leads_to_its_server(internet, mocker):
    connect = mocker.patch("smtplib.SMTP")
    send("mailto://ann:madeup@gmail.com")
    assert connect.call_args.args == ("smtp.gmail.com", 587)
    assert [call[0] for call in connect().method_calls] == ["starttls", "login", "sendmail", "quit", "close"]
    assert connect().sendmail.call_args.args[:2] == ("ann@gmail.com", ["ann@gmail.com"])


@pytest.mark.parametrize("mode", ["starttls", "ssl"])
def test_certificate_is_checked_where_apprise_would_or_the_url_says(internet, mode):
    with MailServer(
        **{"tls_context" if mode == "starttls" else "ssl_context": internet.context_for("other")}
    ) as server:
        url = f"mailtos://{server.address}?from=ledger@example.com&mode={mode}"
        send(f"{url}&verify=no")
        with pytest.raises(SendError, match=r"TLS certificate verify failed \(it is for another host\)"):
            send(url if apprise_version() >= (1, 12) else f"{url}&verify=yes")
    assert len(server.delivered) == 1


def test_failed_login_holds_the_destination_and_is_not_repeated_in_the_reason(internet):
    def check(server, session, envelope, mechanism, login):
        words = f"535 5.7.8 {login.login.decode()} and {login.password.decode()} are wrong"
        return AuthResult(
            success=login.password == b"right", handled=False, message=None if b"right" in login else words
        )

    with MailServer(authenticator=check, tls_context=internet.context_for("mail")) as server:
        url = f"mailtos://robot:{{}}@{server.address}?from=ledger@example.com&verify=no"
        send(url.format("right"))
        with pytest.raises(SendError, match=r"refused the login: 535 5\.7\.8 \W+ and \W+ are wrong") as raised:
            send(url.format("hunter2"))
    assert (raised.value.holds_destination, len(server.delivered)) == (True, 1)


def test_server_without_starttls_gets_nothing(server):
    with pytest.raises(SendError, match="STARTTLS extension not supported"):
        send(f"{server.url}&mode=starttls")
    assert server.asked == []


@pytest.mark.skipif(bool(find_spec("pgpy")), reason="PGPy would make a key")
def test_mail_that_cannot_be_encrypted_is_not_sent(server):
    with pytest.raises(SendError, match="PGP failed"):
        send(f"{server.url}&to={ANN}&pgp={'encrypt' if apprise_version() >= (2,) else 'yes'}")
    assert server.asked == []


def test_stand_in_refuses_a_malformed_mail(server):
    head = b"From: a@example.com\r\nDate: Mon, 3 Aug 2026 00:00:00 +0000\r\n\r\n"
    for mail in (b"Subject: no sender\r\n\r\nx", head + b"x" * 1_100, head + b"bare\nline"):
        with smtplib.SMTP(server.address) as client, pytest.raises(smtplib.SMTPDataError):
            client.sendmail(ANN, [BO], mail)


@pytest.mark.slow
def test_mail_fits_a_phone_in_light_and_dark():
    from tests.support.browser import browse, keep_picture

    with browse() as page:
        page.set_viewport_size({"width": 360, "height": 640})
        for scheme, background in (("light", "rgb(255, 255, 255)"), ("dark", "rgb(21, 24, 29)")):
            page.emulate_media(color_scheme=scheme)
            for card in (replace(FULL_CARD, title="x" * 150, error="x" * 1_500), CARD):
                page.set_content(html_of(card))
                assert page.evaluate("document.documentElement.scrollWidth") == 360
            assert page.evaluate("getComputedStyle(document.body).backgroundColor") == background
            keep_picture(page, f"mail-{scheme}")
