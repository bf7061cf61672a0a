"""OpenLineage events over HTTP. Each is on this server's disk before it is acknowledged."""

import codecs
import json
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import JSONResponse

from pipeledger.common.batching import chunks
from pipeledger.delivery.backends.http_messages import REQUEST_EVENTS, TOO_MANY_EVENTS
from pipeledger.delivery.channel import Channel
from pipeledger.delivery.ingestion import events_from
from pipeledger.model.events import Event
from pipeledger.model.oversize import EVENT_LIMIT
from pipeledger.model.redaction import Redactor
from pipeledger.openlineage.arrays import as_utf8, is_array, item_spans
from pipeledger.openlineage.documents import DEPTH_LIMIT
from pipeledger.openlineage.scanner import Scanner
from pipeledger.openlineage.trimming import PIECE, TooLargeError, read_trimmed
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.spool import SpoolFullError
from pipeledger.web.request_context import Body, Context, RequestContext

router = APIRouter(prefix="/api/v1/lineage", tags=["OpenLineage"])
_RETRY_SECONDS = 2.0
_LISTED_FAILURES = 1_000
_PREPARED_TOGETHER = 20


class Intake:
    """Drains the spool in a background thread, so that a slow store does not slow the producers."""

    def __init__(self, channel: Callable[[], Channel]) -> None:
        self._channel = channel
        self.has_events = threading.Event()

    def keep_draining(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self.has_events.clear()
            with never_raises("delivery", lambda: self._channel().recorder):
                self._channel().drain()
            self.has_events.wait(_RETRY_SECONDS)
            # Events that come in a burst are written together.
            stop.wait(0.05)


@router.post("", status_code=201)
def one_event(context: Context, body: Body) -> Response:
    """Take one run, job or dataset event."""
    with _reading_json():
        if is_array(body := as_utf8(body)):
            _spans(body)
            raise HTTPException(400, "An event must be a JSON object. Send an array to /api/v1/lineage/batch.")
        value = _parsed(body, 0, len(body))
    try:
        events = events_from(value, context.channel)
    except ValueError as error:
        raise HTTPException(400, context.channel.recorder.describe(str(error))) from None
    _spool_events(context, events, 1)
    return Response(status_code=201)


@router.post("/batch")
def batch(context: Context, body: Body) -> Response:
    """Take an array of up to 100,000 events. The good ones are kept, and the answer names the others by their index."""
    with _reading_json():
        if not is_array(body := as_utf8(body)):
            raise HTTPException(400, "The body must be a JSON array of events.")
        spans = _spans(body)
    failures, listed = 0, []

    def good_events() -> Iterator[Event]:
        nonlocal failures
        for index, (start, end) in enumerate(spans):
            try:
                yield from events_from(_parsed(body, start, end), context.channel)
            except (ValueError, RecursionError) as error:
                failures += 1
                if failures <= _LISTED_FAILURES:
                    reason = context.channel.recorder.describe(str(error))
                    listed.append({"index": index, "reason": reason, "retriable": False})

    _spool_events(context, good_events(), len(spans))
    counts = {"received": len(spans), "successful": len(spans) - failures, "failed": failures}
    summary = counts | {"retriable": 0, "non_retriable": failures}
    status = "partial_success" if failures else "success"
    return JSONResponse({"status": status, "summary": summary, "failed_events": listed})


def _parsed(body: bytes, start: int, end: int) -> Any:
    if end - start <= EVENT_LIMIT:
        return json.loads(body[start:end], strict=False)
    chunked = (body[at : min(at + PIECE, end)] for at in range(start, end, PIECE))
    pieces = codecs.iterdecode(chunked, "utf-8", "surrogatepass")
    value = read_trimmed(scanner := Scanner(pieces))
    if any(map(str.strip, chain([scanner.rest], pieces))):
        raise ValueError("Extra data")
    return value


def _spans(body: bytes) -> list[tuple[int, int]]:
    spans = list(islice(item_spans(body), REQUEST_EVENTS + 1))
    if len(spans) > REQUEST_EVENTS:
        raise HTTPException(413, TOO_MANY_EVENTS)
    return spans


@contextmanager
def _reading_json() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise HTTPException(400, f"The body is nested deeper than the limit of {DEPTH_LIMIT} levels.") from None
    except TooLargeError as error:
        raise HTTPException(413, Redactor().text(f"The event is {error}")) from None
    except ValueError as error:
        raise HTTPException(400, f"The body is not JSON: {error}") from None


def _spool_events(context: RequestContext, events: Iterable[Event], received: int) -> None:
    """Spool all of the events or none, holding only a few in memory."""
    recorder = context.channel.recorder
    prepared = (event for few in chunks(events, _PREPARED_TOGETHER) for event in recorder.preparer.prepare(few))
    try:
        recorder.spool.write(prepared)
    except (OSError, SpoolFullError) as error:
        recorder.spool.drops.add(received)  # the producer may not try again
        raise HTTPException(
            503, f"The event could not be kept. {recorder.describe(error)}", {"Retry-After": "30"}
        ) from None
    context.request.app.state.intake.has_events.set()
