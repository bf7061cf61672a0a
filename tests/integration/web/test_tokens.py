"""A withdrawn token and an ended session stop working, and no edit of the config opens a server up."""

import json

import httpx
import pytest
from itsdangerous import TimestampSigner

from tests.support.cli import cli
from tests.support.server import TOKEN, Server

ANA, BO = "the-token-that-ana-has", "the-token-that-bo-has"
COOKIE = "pipeledger_session"


def config(*secrets, **more):
    tokens = [{"name": secret[-7:], "token": secret, "scopes": "read"} for secret in secrets]
    return json.dumps({"server": {"tokens": tokens}} | more)


def answer(server, token=None, *, cookie=None, path="/api/v1/pipelines"):
    headers = {"Authorization": f"Bearer {token}"} if token else {"Cookie": f"{COOKIE}={cookie}"} if cookie else {}
    return httpx.get(server.url + path, headers=headers, trust_env=False, timeout=60).status_code


def sign_in(server, token):
    return httpx.post(f"{server.url}/sign-in", data={"token": token}, trust_env=False).cookies.get(COOKIE)


def test_server_follows_the_tokens_in_its_config_and_never_opens_up(write_config):
    cli("db", "upgrade")
    with Server(token=None) as server:
        assert answer(server) == 200
        path = write_config(config(ANA, BO))
        of_ana, of_bo = sign_in(server, ANA), sign_in(server, BO)

        def answers():
            """For nobody, Ana's token and session, and Bo's."""
            sent = [(None, None), (ANA, None), (None, of_ana), (BO, None), (None, of_bo)]
            return [answer(server, token, cookie=cookie) for token, cookie in sent]

        assert answers() == [401, 200, 200, 200, 200]
        write_config(config(BO, "${NOT_SET_HERE}", pipelnes=[], include="no-such-file.yaml"))
        assert (answers(), sign_in(server, ANA)) == ([401, 401, 401, 200, 200], None)
        for unreadable in ("server: [", "", "server: {tokens: [{name: bo}]}", None):
            path.unlink() if unreadable is None else write_config(unreadable)
            assert (answers(), sign_in(server, BO)) == ([401, 401, 401, 503, 503], None)
        write_config(config(BO))
        assert answers() == [401, 401, 401, 200, 200]
        for no_tokens in (config(), "{}", "server:"):
            write_config(no_tokens)
            assert answers() == [401] * 5


@pytest.mark.slow
def test_cookie_copied_before_sign_out_is_refused_by_every_server(postgres, write_config, monkeypatch):
    monkeypatch.setenv("PIPELEDGER_URL", postgres.create_database())
    write_config(config(ANA))
    signer = TimestampSigner(ANA, salt=COOKIE, key_derivation="hmac", digest_method="sha256")
    with Server() as one:
        copied, other, of_first_release = sign_in(one, ANA), sign_in(one, ANA), signer.sign("read").decode()
        for cookie in (copied, of_first_release):
            assert [answer(one, cookie=cookie), answer(one, cookie=cookie, path="/sign-out")] == [200, 303]
        with Server() as started_later:
            for server in (one, started_later):
                cookies = (copied, f"{copied}=", of_first_release, other)
                assert [answer(server, cookie=cookie) for cookie in cookies] == [401, 401, 401, 200]
            answer(started_later, cookie=other, path="/sign-out")
        assert answer(one, cookie=other) == 401
        write_config("server: [")
        assert answer(one, TOKEN) == 200
