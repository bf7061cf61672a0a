"""Authenticates every request and limits the size of its body, before any route sees it."""

import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from io import BytesIO

from fastapi import HTTPException, Request, Response
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pipeledger.delivery.backends.http_messages import WORKER_PATH
from pipeledger.model.errors import PipeledgerError
from pipeledger.web.access import Guard
from pipeledger.web.forms import is_form, refuse_other_origins

_BODY_LIMIT = 64 * 1024 * 1024
_ANONYMOUS_BODY_LIMIT = 8 * 1024
# A worker's other calls are parsed whole, which can take 25 times their size in memory.
_CALL_LIMIT = 16 * 1024 * 1024
_GZIP = 16 + zlib.MAX_WBITS
POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "form-action 'self'; frame-ancestors 'self'; base-uri 'none'"
)
_HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass(eq=False)
class RequestGuard:
    """Applies the guard as middleware, which also covers unknown paths and routes that require no scope."""

    app: ASGIApp
    guard: Guard
    open_paths: Collection[str]
    on_error: Callable[[Request, Exception], Response]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        request = Request(scope, receive)
        try:
            unread = [{"type": "http.request", "body": await self._admit(request)}]
        except (HTTPException, PipeledgerError) as error:
            return await self.on_error(request, error)(scope, receive, send_with_headers)
        except ClientDisconnect:
            return None

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self.app(scope, replay, send_with_headers)

    async def _admit(self, request: Request) -> bytes:
        path = own_path(request)
        is_open = path in self.open_paths
        if not is_open:
            request.state.pipeledger_user = await self.guard(request)
        if is_form(request.method, path):
            refuse_other_origins(request, request.app.state.public_urls)
        if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
            raise HTTPException(400, "The address holds a NUL character.")
        limit = _CALL_LIMIT if path.startswith(WORKER_PATH) and path != f"{WORKER_PATH}/deliver" else _BODY_LIMIT
        return await _read_body(request, _ANONYMOUS_BODY_LIMIT if is_open else limit)


def own_path(request: Request) -> str:
    """Return the path without the prefix under which the app is mounted."""
    path: str = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
    return path


async def _read_body(request: Request, limit: int) -> bytes:
    size = f"{limit >> 20} MiB" if limit >> 20 else f"{limit >> 10} KiB"
    too_large = HTTPException(413, f"The request is over the limit of {size}, after decompression.")
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("identity", "gzip"):
        raise HTTPException(415, "The only Content-Encoding that is understood is gzip.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body, received = BytesIO(), 0  # unlike a bytearray, it gives up its bytes without a copy
    inflater = zlib.decompressobj(_GZIP) if encoding == "gzip" else None
    try:
        async for chunk in request.stream():
            received += len(chunk)
            body.write(inflater.decompress(chunk, limit + 1 - body.tell()) if inflater else chunk)
            if max(received, body.tell()) > limit:
                raise too_large
        if inflater and (inflater.unused_data or not inflater.eof):
            raise zlib.error
    except zlib.error:
        raise HTTPException(400, "The body is not one whole gzip stream.") from None
    return body.getvalue()
