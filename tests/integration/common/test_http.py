import pytest

from pipeledger.common.http import HttpClient, UnreachableError
from tests.support.webhook import Webhook

CLIENT = HttpClient(30)


def test_error_status_is_a_response_with_its_headers_and_body(webhook):
    webhook.status, webhook.headers, webhook.reply = 429, {"Retry-After": "7"}, b"slow down"
    response = CLIENT.request(webhook.url, b"{}")
    assert (response.is_ok, response.status, response.body) == (False, 429, b"slow down")
    assert response.headers["retry-after"] == "7"


def test_login_becomes_a_header_and_the_path_is_quoted_once(webhook):
    CLIENT.request(webhook.url.replace("//", "//ana:p%40ss@") + "/café x%2Fy?a=1&b=%20", b"{}")
    [(path, headers, _)] = webhook.requests
    assert path == "/hook/caf%C3%A9%20x%2Fy?a=1&b=%20"
    assert headers["Authorization"] == "Basic YW5hOnBAc3M="


def test_only_a_get_follows_a_redirect_and_it_leaves_its_login_behind(webhook):
    with Webhook() as elsewhere:
        webhook.status, webhook.headers = 302, {"Location": elsewhere.url}
        assert CLIENT.request(webhook.url, b"{}").status == 302
        assert elsewhere.requests == []
        assert CLIENT.request(webhook.url.replace("//", "//ana:pass@")).is_ok
    [(_, headers, _)] = elsewhere.requests
    assert "Authorization" not in headers


def test_errors_quote_neither_the_url_nor_a_header(webhook):
    with Webhook() as stopped:
        pass
    with pytest.raises(UnreachableError, match=r"^Connection refused$"):
        CLIENT.request(f"{stopped.url}/made-up-token", b"{}")
    with pytest.raises(UnreachableError, match=r"^ValueError$"):
        CLIENT.request(webhook.url, b"{}", {"Authorization": "made-up\ntoken"})
    webhook.is_answering.clear()
    with pytest.raises(UnreachableError, match=r"^TimeoutError$"):
        HttpClient(0.1).request(webhook.url, b"{}")


@pytest.mark.parametrize(
    ("exempt", "is_proxied"), [("example.com, 127.0.0.0/8", False), ("127.0.0.1", False), ("127.0.1.0/24", True)]
)
def test_no_proxy_takes_names_and_address_ranges(webhook, monkeypatch, exempt, is_proxied):
    with Webhook() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", exempt)
        HttpClient(30).request(webhook.url, b"1")
    assert (proxy.bodies, webhook.bodies) == (([1], []) if is_proxied else ([], [1]))
