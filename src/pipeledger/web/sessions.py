"""The session cookie that a browser gets for a token. It is signed with that token, and so ends with it."""

import secrets
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import sha256

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from itsdangerous import BadSignature, TimestampSigner

from pipeledger.model.errors import StoreMissingError
from pipeledger.model.ids import stable_id
from pipeledger.store import sessions
from pipeledger.store.database import Store
from pipeledger.web.request_context import store_of

COOKIE = "pipeledger_session"
LIFETIME = timedelta(days=30)


@dataclass(frozen=True)
class Session:
    key: str
    expires_at: datetime


def new_cookie(secret: str) -> str:
    return _signer(secret.strip()).sign(secrets.token_hex(16)).decode()


def session_in(cookie: str, secret: str) -> Session | None:
    """Return the cookie's session, if this token signed it and it has not expired."""
    try:
        value, signed_at = _signer(secret).unsign(cookie, int(LIFETIME.total_seconds()), return_timestamp=True)
    except BadSignature:
        return None
    # Not of the cookie's text: base64 has several spellings of one signature.
    return Session(stable_id("session", value.decode(), signed_at.isoformat()), signed_at + LIFETIME)


async def has_ended(request: Request, session: Session) -> bool:
    with suppress(StoreMissingError):
        return await run_in_threadpool(_store(request).read, lambda db: sessions.has_ended(db, session.key))
    return False


def end_session(request: Request, session: Session) -> None:
    _store(request).write(lambda connection: sessions.end_session(connection, session.key, session.expires_at), ())


def _store(request: Request) -> Store:
    return store_of(request.app.state.channel())


def _signer(secret: str) -> TimestampSigner:
    return TimestampSigner(secret, salt=COOKIE, key_derivation="hmac", digest_method=sha256)
