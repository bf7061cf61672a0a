"""An HTTP destination whose error messages quote neither its URL nor its headers."""

import os
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from pipeledger.common.http import HttpClient, UnreachableError
from pipeledger.model.errors import PipeledgerError
from pipeledger.model.urls import scheme_of
from pipeledger.providers import RecordRejectedError

_TIMEOUT_SECONDS = 8
# These blame the record. Any other status may clear up with time, or with a fix to the config.
_REJECTED_STATUSES = (400, 413, 422)


def _http_url(text: str) -> str:
    if scheme_of(text) not in ("http", "https"):
        raise ValueError("it must start with http:// or https://")
    return text


HttpUrl = Annotated[str, AfterValidator(_http_url)]


class Endpoint:
    def __init__(self, headers: Mapping[str, str], ca_file: Path | None) -> None:
        self._headers = headers
        self._ca_path = ca_file or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
        self._client: HttpClient | None = None

    def post(self, url: str, body: bytes) -> bytes:
        self._client = self._client or HttpClient(_TIMEOUT_SECONDS, tls=self._tls(url))
        try:
            response = self._client.request(url, body, self._headers)
        except UnreachableError as error:
            raise PipeledgerError(f"Its endpoint cannot be reached ({error}).") from None
        if not response.is_ok:
            kind = RecordRejectedError if response.status in _REJECTED_STATUSES else PipeledgerError
            raise kind(f"Its endpoint answered HTTP {response.status}.")
        return response.body

    def _tls(self, url: str) -> ssl.SSLContext | None:
        if scheme_of(url) != "https" or not (path := self._ca_path):
            return None
        try:
            is_folder = Path(path).is_dir()
            return ssl.create_default_context(capath=path) if is_folder else ssl.create_default_context(cafile=path)
        except OSError:
            raise PipeledgerError(f"{path} is missing, or holds no PEM certificate. Check ca_file.") from None
