"""The server's authentication: bearer tokens, and the session cookie that a browser gets for one."""

import hmac
import ipaddress
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from hashlib import sha256

from fastapi import HTTPException, Request
from itsdangerous import BadSignature, TimestampSigner

from pipeledger.config.reader import read_config
from pipeledger.config.settings import Settings, Token
from pipeledger.config.variables import expand
from pipeledger.model.errors import ConfigError
from pipeledger.web.access import FULL, User

COOKIE = "pipeledger_session"
SESSION = timedelta(days=30)


class TokenGuard:
    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens = tokens

    async def __call__(self, request: Request) -> User:
        if not self.tokens:
            return _local_user(request)
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            if scopes := self.scopes_of(secret):
                return User(scopes)
        elif request.method == "GET" and self._has_session(request.cookies.get(COOKIE, "")):
            # A cookie is read-only, so another site gains nothing by having a browser send it.
            return User(frozenset(["read"]), can_sign_out=True)
        raise HTTPException(401, "Send a token: Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"})

    def scopes_of(self, secret: str) -> frozenset[str]:
        given = secret.strip().encode(errors="replace")
        matching = [token for token in self.tokens if hmac.compare_digest(given, token.token.encode())]
        return frozenset(scope for token in matching for scope in token.scopes)

    def _has_session(self, cookie: str) -> bool:
        for token in self.tokens:
            with suppress(BadSignature):
                _signer(token.token).unsign(cookie, int(SESSION.total_seconds()))
                return User(frozenset(token.scopes)).has_scope("read")
        return False


def new_session(secret: str) -> str:
    """Return a session cookie. It is signed with the token, so it survives a restart and ends with the token."""
    return _signer(secret.strip()).sign("read").decode()


def read_tokens(settings: Settings, env: str | None) -> Iterator[Token]:
    full = os.environ.get("PIPELEDGER_TOKEN", "").strip()
    tokens = [Token("PIPELEDGER_TOKEN", full, (FULL,))] if full else []
    for token in read_config(settings.config_path, env).tokens if settings.config_path else ():
        tokens.append(Token(token.name, expand(token.token, f'The token "{token.name}"'), token.scopes))
    for token in tokens:
        if not (token.token and token.token.isascii() and token.token.isprintable()):
            raise ConfigError(f'The token "{token.name}" must be printable ASCII, and not empty.')
        yield token


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _local_user(request: Request) -> User:
    """Admit only local requests, so that no web page gets in through a form or its own DNS name for this host."""
    host = request.headers.get("host", "")
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    if not is_loopback(name) or (request.method != "GET" and "origin" in request.headers):
        raise HTTPException(403, "With no token, this server answers only as localhost. Set PIPELEDGER_TOKEN.")
    return User(frozenset([FULL]))


def _signer(secret: str) -> TimestampSigner:
    return TimestampSigner(secret, salt=COOKIE, key_derivation="hmac", digest_method=sha256)
