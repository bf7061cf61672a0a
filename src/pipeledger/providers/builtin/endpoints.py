"""An HTTP destination whose failures are put in words that quote neither its URL nor its headers."""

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
# Any other status may be mended, by time or in the config.
_ABOUT_THE_RECORD = (400, 413, 422)


def _web_address(text: str) -> str:
    if scheme_of(text) not in ("http", "https"):
        raise ValueError("it must start with http:// or https://")
    return text


WebAddress = Annotated[str, AfterValidator(_web_address)]


class Endpoint:
    def __init__(self, headers: Mapping[str, str], ca_file: Path | None) -> None:
        self._headers = headers
        self._trusted = ca_file or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
        self._client: HttpClient | None = None

    def post(self, url: str, body: bytes) -> bytes:
        self._client = self._client or HttpClient(_TIMEOUT_SECONDS, tls=self._tls(url))
        try:
            response = self._client.request(url, body, self._headers)
        except UnreachableError as error:
            raise PipeledgerError(f"Its endpoint cannot be reached ({error}).") from None
        if not response.is_ok:
            kind = RecordRejectedError if response.status in _ABOUT_THE_RECORD else PipeledgerError
            raise kind(f"Its endpoint answered HTTP {response.status}.")
        return response.body

    def _tls(self, url: str) -> ssl.SSLContext | None:
        if scheme_of(url) != "https":
            return None
        if self._trusted and Path(self._trusted).is_dir():
            return ssl.create_default_context(capath=self._trusted)
        return ssl.create_default_context(cafile=self._trusted)
