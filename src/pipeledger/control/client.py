"""Validates a call and sends it to the store: a database, or a pipeledger server."""

import json
from collections.abc import Mapping
from datetime import date, datetime
from pathlib import Path
from typing import Any

from pipeledger.common.users import login_name
from pipeledger.config.loading import load_settings
from pipeledger.config.settings import Options
from pipeledger.control.arguments import RequestValidator
from pipeledger.control.calls import CALLS, REGISTER, Call, path_of
from pipeledger.control.catalog import ControlCatalog, read_catalog
from pipeledger.control.database import Database
from pipeledger.delivery.backends.http import HttpBackend
from pipeledger.model.errors import ConfigError
from pipeledger.model.urls import scheme_of
from pipeledger.recorder.recorder import Recorder, logger
from pipeledger.store.rows import Row

_TIMES = ("StartTime", "EndTime", "LastUpdatedOn", "RunStart", "RunEnd")


class Client:
    def __init__(self, options: Options) -> None:
        settings = load_settings(options)
        is_server = scheme_of(settings.store_url) in ("http", "https")
        if settings.problem:
            logger.warning("pipeledger: Using the last valid config. %s", settings.problem)
        self._checker = RequestValidator(settings)
        self._store = HttpBackend(settings, Recorder(settings).describe) if is_server else Database(settings)

    def call(self, name: str, arguments: Mapping[str, Any]) -> Row:
        call = CALLS[name]
        return self._send(name, call, self._checker.check(call.model, arguments))

    def register_file(self, path: Path) -> Row:
        return self._send("register", REGISTER, read_catalog(path, self._checker))

    def close(self) -> None:
        self._store.close()

    def _send(self, name: str, call: Call, request: Any) -> Row:
        if isinstance(self._store, Database):
            return self._store.run(call, request, login_name())
        body = request.as_json() if isinstance(request, ControlCatalog) else request.model_dump(mode="json")
        self._store.push_config()
        try:
            response: Row = _parse_times(self._store.post(path_of(name), json.dumps(body).encode()))
        except ValueError as error:
            raise ConfigError(str(error)) from None
        return response


def _parse_times(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _parse_times(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_parse_times(inner) for inner in value]
    if value and key == "ProcessingDate":
        return date.fromisoformat(value)
    return datetime.fromisoformat(value) if value and key in _TIMES else value
