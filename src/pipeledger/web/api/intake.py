"""OpenLineage events over HTTP. Each is on this server's disk before it is acknowledged."""

import json
import threading
from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import JSONResponse

from pipeledger.delivery.channel import Channel
from pipeledger.delivery.ingestion import events_from
from pipeledger.model.errors import PipeledgerError
from pipeledger.model.events import Event
from pipeledger.openlineage.documents import DEPTH_LIMIT, EVENT_LIMIT
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.spool import SpoolFullError
from pipeledger.web.request_context import Body, Context, RequestContext

router = APIRouter(prefix="/api/v1/lineage", tags=["OpenLineage"])
_RETRY_SECONDS = 2.0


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
    if len(body) > EVENT_LIMIT:
        raise HTTPException(413, "The event is over the limit of 16 MiB.")
    try:
        _spool_events(context, events_from(_parse_json(body)))
    except ValueError as error:
        raise HTTPException(400, context.channel.recorder.describe(str(error))) from None
    return Response(status_code=201)


@router.post("/batch")
def batch(context: Context, body: Body) -> Response:
    """Take an array of events. The good ones are kept, and the answer names the others by their index."""
    if not isinstance(values := _parse_json(body), list):
        raise HTTPException(400, "The body must be a JSON array of events.")
    events: list[Event] = []
    failed = []
    for index, value in enumerate(values):
        try:
            if len(body) > EVENT_LIMIT and len(json.dumps(value)) > EVENT_LIMIT:
                raise ValueError("over the limit of 16 MiB for one event.")
            events += events_from(value)
        except ValueError as error:
            failed.append({"index": index, "reason": context.channel.recorder.describe(str(error)), "retriable": False})
    _spool_events(context, events)
    counts = {"received": len(values), "successful": len(values) - len(failed), "failed": len(failed)}
    summary = counts | {"retriable": 0, "non_retriable": len(failed)}
    return JSONResponse(
        {"status": "partial_success" if failed else "success", "summary": summary, "failed_events": failed[:1_000]}
    )


def _parse_json(body: bytes) -> Any:
    try:
        return json.loads(body, strict=False)
    except RecursionError:
        raise HTTPException(400, f"The body is nested deeper than the limit of {DEPTH_LIMIT} levels.") from None
    except ValueError as error:
        raise HTTPException(400, f"The body is not JSON: {error}") from None


def _spool_events(context: RequestContext, events: list[Event]) -> None:
    recorder = context.channel.recorder
    try:
        recorder.record(events)
    except (OSError, SpoolFullError) as error:
        raise HTTPException(
            503, f"The event could not be kept. {recorder.describe(error)}", {"Retry-After": "30"}
        ) from None
    except PipeledgerError as error:
        raise HTTPException(413, str(error)) from None
    context.request.app.state.intake.has_events.set()
