"""The server's authentication, by a bearer token or a browser's session."""

import hmac
import ipaddress
import os
from collections.abc import Sequence

from fastapi import HTTPException, Request

from pipeledger.config.settings import Token
from pipeledger.web.access import FULL, User
from pipeledger.web.forms import is_form
from pipeledger.web.middleware import own_path
from pipeledger.web.sessions import COOKIE, Session, has_ended, session_in
from pipeledger.web.token_file import TokenFile, checked


class TokenGuard:
    """Admits the `fixed` tokens, and those that the file has at the time of each request."""

    def __init__(self, fixed: Sequence[Token], file: TokenFile | None = None) -> None:
        self._fixed, self._file = fixed, file

    async def __call__(self, request: Request) -> User:
        if not self.needs_token():
            return _local_user(request)
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            if tokens := self._matching(secret):
                return User(_scopes_in(tokens), token_name=tokens[0].name)
        elif _is_of_a_page(request) and (one := self.session_of(request)):
            tokens = self._matching(self._signers(request)[0].token)
            # Whatever else its token may do, a cookie only reads, and sends the pages' own forms.
            scopes = frozenset(filter(User(_scopes_in(tokens)).has_scope, ("read", "respond")))
            if not await has_ended(request, one):
                return User(scopes, can_sign_out=True, token_name=tokens[0].name)
        raise HTTPException(401, "Send a token: Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"})

    def needs_token(self) -> bool:
        """Read the file's tokens again, and return whether a request needs a token."""
        if self._file:
            self._file.refresh()
        return bool(self._fixed or (self._file and self._file.had_tokens))

    def scopes_of(self, secret: str) -> frozenset[str]:
        return _scopes_in(self._matching(secret))

    def session_of(self, request: Request) -> Session | None:
        signers = self._signers(request)
        return session_in(request.cookies[COOKIE], signers[0].token) if signers else None

    def _signers(self, request: Request) -> list[Token]:
        cookie = request.cookies.get(COOKIE, "")
        readers = [token for token in self._tokens() if User(frozenset(token.scopes)).has_scope("read")]
        return self._in_force([token for token in readers if session_in(cookie, token.token)])

    def _matching(self, secret: str) -> list[Token]:
        given = secret.strip().encode(errors="replace")
        return self._in_force([token for token in self._tokens() if hmac.compare_digest(given, token.token.encode())])

    def _tokens(self) -> list[Token]:
        return [*self._fixed, *(self._file.tokens if self._file else ())]

    def _in_force(self, matching: list[Token]) -> list[Token]:
        """Leave out the tokens of a file that cannot be read. Their clients get an answer that they retry."""
        if not (matching and self._file and self._file.is_unreadable):
            return matching
        if fixed := [token for token in matching if token in self._fixed]:
            return fixed
        message = "The server cannot read the tokens in its config. Run on its host: pipeledger config check"
        raise HTTPException(503, message, {"Retry-After": "5"})


def environment_tokens() -> list[Token]:
    full = os.environ.get("PIPELEDGER_TOKEN", "").strip()
    return [checked(Token("PIPELEDGER_TOKEN", full, (FULL,)))] if full else []


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _scopes_in(tokens: Sequence[Token]) -> frozenset[str]:
    return frozenset(scope for token in tokens for scope in token.scopes)


def _is_of_a_page(request: Request) -> bool:
    return request.method == "GET" or is_form(request.method, own_path(request))


def _local_user(request: Request) -> User:
    """Admit only local requests, so that no web page gets in through a form or its own DNS name for this host."""
    host = request.headers.get("host", "")
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    if not is_loopback(name) or ("origin" in request.headers and not _is_of_a_page(request)):
        raise HTTPException(403, "With no token, this server answers only as localhost. Set PIPELEDGER_TOKEN.")
    return User(frozenset([FULL]))
