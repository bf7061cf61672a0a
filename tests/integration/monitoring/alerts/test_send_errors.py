import logging
import socket

import pytest

from pipeledger.monitoring.alerts.services.service import SendError
from tests.support.cli import cli
from tests.support.services.incident import Incident, send
from tests.support.services.internet import Reply
from tests.support.waiting import free_port

#: The plain webhook, a post of ours with each of the two clients, and Apprise's own.
HTTPS = {
    "webhook": "https://me:secret@hooks.example.com/secret?token=secret",
    "pasted": "https://events.pagerduty.com/integration/secret/enqueue",
    "plugin": "opsgenie://secret",
    "apprise": "jsons://me:secret@secret.example.com/secret",
}
#: Those whose host and port the URL sets.
DIRECT = {
    "webhook": "http://me:secret@{}/secret?token=secret",
    "apprise": "json://me:secret@{}/secret?rto=0.2",
    "mail": "mailto://me:secret@{}?from=secret@example.com&cto=0.2",
}
on_https = pytest.mark.parametrize("url", HTTPS.values(), ids=HTTPS)
on_direct = pytest.mark.parametrize("url", DIRECT.values(), ids=DIRECT)


class Anything:
    hosts = ("*",)

    def answer(self, request):
        return Reply(503)


@pytest.fixture
def reason(caplog, internet):
    """Send, and return why that failed."""

    def find(url):
        with caplog.at_level(logging.DEBUG, "apprise"), pytest.raises(SendError) as raised:
            send(url)
        assert raised.value.holds_destination
        assert "secret" not in caplog.text
        return str(raised.value).removeprefix("Sending failed: ").removesuffix(".")

    return find


@pytest.fixture
def no_dns(mocker):
    return mocker.patch("socket.getaddrinfo", side_effect=socket.gaierror(socket.EAI_NONAME, "Name not known"))


def use_proxy(monkeypatch, address):
    for name in ("https_proxy", "HTTPS_PROXY"):
        monkeypatch.setenv(name, f"http://me:secret@{address}")


@on_https
def test_untrusted_certificate(reason, internet, monkeypatch, url):
    internet.add(Anything())
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.delenv(name)
    assert reason(url) == "TLS certificate verify failed (unable to get local issuer certificate)"


@on_https
def test_certificate_of_another_host(reason, internet, mocker, url):
    internet.add(Anything())
    mocker.patch.object(internet, "context_for", return_value=internet.context_for("other.example.com"))
    assert reason(url) == "TLS certificate verify failed (it is for another host)"


@on_https
def test_proxy_that_refuses(reason, url):
    assert reason(url) == "The proxy answered HTTP 502"


@on_https
def test_proxy_that_is_down(reason, monkeypatch, url):
    use_proxy(monkeypatch, f"127.0.0.1:{free_port()}")
    assert reason(url) == "The proxy cannot be reached: Connection refused"


@on_https
def test_proxy_whose_name_is_unknown(reason, no_dns, monkeypatch, url):
    use_proxy(monkeypatch, "proxy.example.com:3128")
    assert reason(url) == "The proxy cannot be reached: DNS lookup failed (Name not known)"


@on_https
def test_status(reason, internet, url):
    internet.add(Anything())
    assert reason(url).endswith(" answered HTTP 503")


@pytest.mark.parametrize("url", [*HTTPS.values(), DIRECT["mail"].format("secret.example.com")], ids=[*HTTPS, "mail"])
def test_unknown_name(reason, no_dns, monkeypatch, url):
    for name in ("https_proxy", "HTTPS_PROXY"):
        monkeypatch.delenv(name)
    assert reason(url) == "DNS lookup failed (Name not known)"


@on_direct
def test_closed_port(reason, url):
    assert reason(url.format(f"127.0.0.1:{free_port()}")) == "Connection refused"


@on_direct
def test_server_that_never_answers(reason, monkeypatch, url):
    monkeypatch.setattr("pipeledger.monitoring.alerts.services.posting.TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert reason(url.format(f"127.0.0.1:{silent.getsockname()[1]}")) == "TimeoutError"


def test_server_that_speaks_no_tls(reason, webhook):
    assert reason(webhook.url.replace("http:", "https:")).startswith("TLS failed (")


def test_reason_shows_in_status(clock, write_config, internet):
    Incident(clock, write_config, HTTPS["apprise"]).fail()
    words = cli("status").words
    assert ("The proxy answered HTTP 502" in words, "secret" in words) == (True, False)
