"""The backend over `pipeledger serve`, for processes that have no access to the database."""

import gzip
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache
from http import HTTPStatus
from typing import Any, TypeVar, cast
from urllib.parse import urlencode, urlsplit

from pipeledger.common.batching import chunks, chunks_by_size
from pipeledger.common.http import HttpClient, Response, UnreachableError, value_in
from pipeledger.config.settings import Settings
from pipeledger.delivery.backends.http_messages import (
    INCIDENTS_PATH,
    REPAIR_PATH,
    REQUEST_EVENTS,
    WORKER_PATH,
    CheckIn,
    ConfigRequest,
    FreshnessRequest,
    Receipt,
    SchemasRequest,
    TickAge,
    TickRequest,
)
from pipeledger.delivery.backends.sla_states import SlaState, SlaStatesRequest
from pipeledger.model import codec
from pipeledger.model.cursors import CursorRequest, CursorResponse
from pipeledger.model.errors import ConfigError, StoreUnavailableError, UnknownNameError
from pipeledger.model.events import Event
from pipeledger.model.gates import GateRequest, GateResult
from pipeledger.model.ids import DatasetId
from pipeledger.model.oversize import encode_within_limit
from pipeledger.model.repairs import RepairRequest
from pipeledger.model.responses import IncidentFilter, IncidentResponse
from pipeledger.model.results import IncidentDetail, IncidentSummary, RepairPlan, SlaStatus, TickResult
from pipeledger.model.ticks import Backlog, SendCounts
from pipeledger.model.urls import store_label
from pipeledger.recorder.recorder import logger

_Reply = TypeVar("_Reply")
_TIMEOUT_SECONDS = 60
_BODY_BYTES = 8 * 1024 * 1024
_REFUSALS = (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND, HTTPStatus.UNPROCESSABLE_ENTITY)
_TOKEN_HINTS: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "Set PIPELEDGER_TOKEN to a token that it accepts.",
    HTTPStatus.FORBIDDEN: "PIPELEDGER_TOKEN needs the worker scope.",
}


class HttpBackend:
    store = None

    def __init__(self, settings: Settings, describe: Callable[[BaseException | str], str]) -> None:
        self.answered_at = 0.0
        self._settings = settings
        self._describe = describe
        self._client = HttpClient(_TIMEOUT_SECONDS)
        self._has_pushed_config = False

    def deliver(self, events: Sequence[Event]) -> None:
        self.push_config()
        for body in _bodies(events):
            # Require pipeledger's own receipt. Trusting another server's 200 would lose the spooled events.
            if self.post(f"{WORKER_PATH}/deliver", body, "application/x-ndjson") != {"committed": body.count(b"\n")}:
                raise self._unavailable("its answer is not that of pipeledger serve.")

    def drain_inbox(self, deliver: Callable[[Mapping[str, str]], None], stop_at: float) -> bool:
        return True  # the server drains the inbox itself

    def tick(self, backlog: Backlog, now: datetime | None = None) -> TickResult:
        self.push_config()
        return self._call("tick", TickRequest(backlog.saw_outage, backlog.is_behind, now), TickResult)

    def seconds_since_tick(self) -> float | None:
        return self._call("tick-age", None, TickAge).seconds

    def database_time(self) -> datetime | None:
        return None

    def alert_failures(self) -> SendCounts:
        return self._call("alert-failures", None, SendCounts)

    def freshness(self, at: datetime | None = None) -> list[SlaStatus]:
        return self._call("freshness", FreshnessRequest(at), list[SlaStatus])

    def sla_states(self, request: SlaStatesRequest) -> list[SlaState]:
        return self._call("sla-states", request, list[SlaState])

    def schemas(self, datasets: Sequence[DatasetId]) -> list[list[str] | None]:
        return self._call("schemas", SchemasRequest(tuple(datasets)), list[list[str] | None])

    def gate(self, request: GateRequest) -> GateResult:
        self.push_config()
        return self._call("gate", request, GateResult)

    def incidents(self, wanted: IncidentFilter) -> list[IncidentSummary]:
        return self._api_call(f"{INCIDENTS_PATH}?{_query_of(wanted)}", None, list[IncidentSummary])

    def incident(self, number: int) -> IncidentDetail:
        return self._api_call(f"{INCIDENTS_PATH}/{number}", None, IncidentDetail)

    def respond(self, response: IncidentResponse) -> IncidentDetail:
        values = {"by": response.by, "to": response.to, "for": response.duration, "text": response.text}
        body = {
            name: one for name, one in (values | {"expected": response.expected or None}).items() if one is not None
        }
        return self._api_call(
            f"{INCIDENTS_PATH}/{response.number}/{response.action}", json.dumps(body).encode(), IncidentDetail
        )

    def repair(self, request: RepairRequest) -> RepairPlan:
        return self._api_call(f"{REPAIR_PATH}?{_query_of(request)}", None, RepairPlan)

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
        """Do nothing: each request closes its own connection."""

    def _source(self, orchestrator: str) -> str:
        return self._settings.scope.source_of(orchestrator)

    def _call(self, name: str, request: object, kind: type[_Reply]) -> _Reply:
        try:
            body = _adapter(cast(Any, type(request))).dump_json(request)
            reply = self.post(f"{WORKER_PATH}/{name}", body)
            checked: _Reply = _adapter(cast(Any, kind)).validate_python(reply)
        except ValueError as error:
            raise self._unavailable(f"it and this process do not understand each other. {error}") from None
        return checked

    def _api_call(self, path: str, body: bytes | None, kind: type[_Reply]) -> _Reply:
        response = self._request(path, body, "application/json")
        if response.status in _REFUSALS and (detail := _detail_of(response)):
            raise UnknownNameError(detail) if response.status == HTTPStatus.NOT_FOUND else ConfigError(detail)
        try:
            checked: _Reply = _adapter(cast(Any, kind)).validate_python(self._json_in(response))
        except ValueError:
            raise self._unavailable("its answer is not that of pipeledger serve.") from None
        return checked

    def post(self, path: str, body: bytes, content_type: str = "application/json") -> Any:
        """Send a request and return the response's JSON. Raise ValueError if the server rejects the content."""
        return self._json_in(self._request(path, body, content_type))

    def _request(self, path: str, body: bytes | None, content_type: str) -> Response:
        url, headers = f"{self._settings.store_url}{path}", self._headers(content_type)
        try:
            if body is None:
                return self._client.request(url, None, headers)
            return self._client.request(url, gzip.compress(body, 1), headers | {"Content-Encoding": "gzip"})
        except UnreachableError as error:
            raise self._unavailable(str(error)) from None

    def _json_in(self, response: Response) -> Any:
        if not response.is_ok:
            raise self._error_for(response)
        try:
            reply = json.loads(response.body)
        except ValueError as error:
            raise self._unavailable(str(error)) from None
        self.answered_at = time.monotonic()
        return reply

    def _headers(self, content_type: str) -> dict[str, str]:
        url, token = self._settings.store_url, os.environ.get("PIPELEDGER_TOKEN", "").strip()
        if "@" in urlsplit(url).netloc or "?" in url:
            raise ConfigError("A server's URL takes no login and no query. Put its token in PIPELEDGER_TOKEN.")
        if not (token.isascii() and token.isprintable()):
            raise ConfigError("PIPELEDGER_TOKEN may hold only printable ASCII characters.")
        return {
            "Content-Type": content_type,
            "Pipeledger-Project": json.dumps(self._settings.scope.project_id),
        } | ({"Authorization": f"Bearer {token}"} if token else {})

    def _error_for(self, response: Response) -> Exception:
        detail = _detail_of(response)
        if response.status == HTTPStatus.CONFLICT and detail:
            return ConfigError(detail)
        if response.status in (HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY):
            return ValueError(f"The server answered {response.status}. {detail}")
        return self._unavailable(f"it answered {response.status}. {_TOKEN_HINTS.get(response.status, detail)}".strip())

    def _unavailable(self, reason: str) -> StoreUnavailableError:
        label = store_label(self._settings.store_url)
        return StoreUnavailableError(self._describe(f"The store {label} is unavailable: {reason}"))


def _detail_of(response: Response) -> str:
    return str(value_in(response, "detail", default=""))


def _bodies(events: Sequence[Event]) -> Iterator[bytes]:
    if not events:
        yield b""
    for some in chunks(encode_within_limit(events), REQUEST_EVENTS):
        for lines in chunks_by_size(some, len, _BODY_BYTES):
            yield ("\n".join(lines) + "\n").encode()


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter  # delivering events needs none

    return TypeAdapter(kind)


def _query_of(request: IncidentFilter | RepairRequest) -> str:
    values = {"env" if name == "environment" else name: one for name, one in vars(request).items() if one is not None}
    return urlencode(values)
