"""The backend over `pipeledger serve`, for processes that have no access to the database."""

import gzip
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import cache
from http import HTTPStatus
from http.client import HTTPException
from typing import Any, TypeVar, cast
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, build_opener

from pipeledger.common.http import NoRedirects
from pipeledger.config.settings import Settings
from pipeledger.delivery.backends.http_messages import (
    WORKER_PATH,
    CheckIn,
    ConfigRequest,
    FreshnessRequest,
    Receipt,
    TickRequest,
)
from pipeledger.delivery.backends.sql import TickResult
from pipeledger.model import codec
from pipeledger.model.cursors import CursorRequest, CursorResponse
from pipeledger.model.errors import ConfigError, StoreUnavailableError
from pipeledger.model.events import Event
from pipeledger.model.gates import GateRequest, GateResult
from pipeledger.model.urls import store_label
from pipeledger.monitoring.alerts.sending import SendCounts
from pipeledger.monitoring.slas.status import SlaStatus
from pipeledger.monitoring.tick import Backlog
from pipeledger.recorder.recorder import logger

_Answer = TypeVar("_Answer")
_TIMEOUT_SECONDS = 60
_BODY_BYTES = 8 * 1024 * 1024
_TOKEN_HINTS: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "Set PIPELEDGER_TOKEN to a token that it accepts.",
    HTTPStatus.FORBIDDEN: "PIPELEDGER_TOKEN needs the worker scope.",
}


class HttpBackend:
    def __init__(self, settings: Settings, describe: Callable[[BaseException | str], str]) -> None:
        #: When the server last answered, on the monotonic clock.
        self.answered_at = 0.0
        self._settings = settings
        self._describe = describe
        self._opener = build_opener(NoRedirects)
        self._has_pushed_config = False

    def deliver(self, events: Sequence[Event]) -> None:
        """Return once the server has committed them. Raise ValueError if it never will."""
        self.push_config()
        for body in _bodies(events):
            # Only our own receipt counts. Any other server's 200 would empty the spool into nothing.
            if self.post(f"{WORKER_PATH}/deliver", body, "application/x-ndjson") != {"committed": body.count(b"\n")}:
                raise self._unavailable("its answer is not that of pipeledger serve.")

    def tick(self, backlog: Backlog, now: datetime | None = None) -> TickResult:
        self.push_config()
        return self._call("tick", TickRequest(backlog.saw_outage, backlog.is_behind, now), TickResult)

    def alert_failures(self) -> SendCounts:
        return self._call("alert-failures", None, SendCounts)

    def freshness(self, at: datetime | None = None) -> list[SlaStatus]:
        return self._call("freshness", FreshnessRequest(at), list[SlaStatus])

    def gate(self, request: GateRequest) -> GateResult:
        self.push_config()
        return self._call("gate", request, GateResult)

    def cursors(self, request: CursorRequest) -> CursorResponse:
        return self._call("bookmarks", request, CursorResponse)

    def read_cursor(self, orchestrator: str) -> str | None:
        return self._call("cursor", CheckIn(self._source(orchestrator)), CheckIn).cursor

    def check_in(self, orchestrator: str, cursor: str | None) -> None:
        self._call("check-in", CheckIn(self._source(orchestrator), cursor), Receipt)

    def push_config(self) -> None:
        declared = self._settings.file.declared
        if declared and not self._has_pushed_config:
            refusal = self._call("config", ConfigRequest(codec.encode(declared)), Receipt).refusal
            if refusal and (declared.pipelines or declared.datasets):
                path = self._settings.config_path
                logger.warning("pipeledger: The declarations in %s are not in use. %s", path, refusal)
        self._has_pushed_config = True

    def close(self) -> None:
        """No connection outlives its call."""

    def _source(self, orchestrator: str) -> str:
        return self._settings.scope.source_of(orchestrator)

    def _call(self, name: str, question: object, kind: type[_Answer]) -> _Answer:
        try:
            answer = self.post(
                f"{WORKER_PATH}/{name}", _adapter(cast(Any, type(question))).dump_json(question), "application/json"
            )
            checked: _Answer = _adapter(cast(Any, kind)).validate_python(answer)
        except ValueError as error:
            raise self._unavailable(f"it and this process do not understand each other. {error}") from None
        return checked

    def post(self, path: str, body: bytes, content_type: str = "application/json") -> Any:
        """Raise ValueError if the server turns the request down for what it holds."""
        try:
            with self._opener.open(self._request(path, body, content_type), timeout=_TIMEOUT_SECONDS) as reply:
                answer = json.load(reply)
        except HTTPError as error:
            with error:
                raise self._refusal(error) from None
        except (OSError, HTTPException, ValueError) as error:
            raise self._unavailable(str(getattr(error, "reason", error))) from None
        self.answered_at = time.monotonic()
        return answer

    def _request(self, path: str, body: bytes, content_type: str) -> Request:
        url, token = self._settings.store_url, os.environ.get("PIPELEDGER_TOKEN", "").strip()
        if "@" in urlsplit(url).netloc or "?" in url:
            raise ConfigError("A server's URL takes no login and no query. Put its token in PIPELEDGER_TOKEN.")
        if not (token.isascii() and token.isprintable()):
            raise ConfigError("PIPELEDGER_TOKEN may hold only printable ASCII characters.")
        scope = self._settings.scope
        headers = {
            "Content-Type": content_type,
            "Content-Encoding": "gzip",
            "Pipeledger-Project": json.dumps([scope.project, scope.environment]),
        } | ({"Authorization": f"Bearer {token}"} if token else {})
        return Request(f"{url}{path}", gzip.compress(body, 1), headers)

    def _refusal(self, error: HTTPError) -> Exception:
        try:
            detail = str(json.load(error)["detail"])
        except (OSError, HTTPException, ValueError, KeyError, TypeError):
            detail = ""
        if error.code == HTTPStatus.CONFLICT and detail:
            return ConfigError(detail)
        if error.code in (HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY):
            return ValueError(f"The server answered {error.code}. {detail}")
        return self._unavailable(f"it answered {error.code}. {_TOKEN_HINTS.get(error.code, detail)}".strip())

    def _unavailable(self, reason: str) -> StoreUnavailableError:
        label = store_label(self._settings.store_url)
        return StoreUnavailableError(self._describe(f"The store {label} is unavailable: {reason}"))


def _bodies(events: Sequence[Event]) -> Iterator[bytes]:
    body = bytearray()
    for event in events:
        if len(body) > _BODY_BYTES:
            yield bytes(body)
            body.clear()
        body += f"{codec.encode(event)}\n".encode()
    yield bytes(body)


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter  # delivering events needs none

    return TypeAdapter(kind)
