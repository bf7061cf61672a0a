"""An HTTP destination whose error messages quote neither its URL nor its headers."""

import os
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from pipeledger.common.http import HttpClient, Response, UnreachableError, retry_after
from pipeledger.model.errors import PipeledgerError
from pipeledger.model.urls import scheme_of
from pipeledger.providers import RecordRejectedError
from pipeledger.providers.errors import ThrottledError

_TIMEOUT_SECONDS = 8.0
# These blame the record. Any other status may clear up with time, or with a fix to the config.
_REJECTED_STATUSES = (400, 413, 422)


def _http_url(text: str) -> str:
    if scheme_of(text) not in ("http", "https"):
        raise ValueError("it must start with http:// or https://")
    return text


HttpUrl = Annotated[str, AfterValidator(_http_url)]


def status_error(status: int, retry_after_header: str | None, who: str = "Its endpoint") -> PipeledgerError:
    """Return the error for a status that is not a success."""
    message = f"{who} answered HTTP {status}."
    if status in _REJECTED_STATUSES:
        return RecordRejectedError(message)
    wait = retry_after(retry_after_header)
    return ThrottledError(message, wait) if wait.total_seconds() > 0 else PipeledgerError(message)


class Endpoint:
    def __init__(
        self,
        headers: Mapping[str, str],
        ca_file: Path | str | None,
        timeout: float = _TIMEOUT_SECONDS,
        client_certificate: tuple[str, str | None] | None = None,
    ) -> None:
        """`client_certificate` is the certificate's file, and the key's if that is apart."""
        self._headers, self._timeout, self._client_certificate = headers, timeout, client_certificate
        self._ca_path = ca_file or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
        self._client: HttpClient | None = None

    def post(self, url: str, body: bytes) -> None:
        """Post the body, and raise unless it is accepted."""
        if not (response := self.request(url, body)).is_ok:
            raise status_error(response.status, response.headers.get("Retry-After"))

    def request(self, url: str, body: bytes) -> Response:
        self._client = self._client or HttpClient(self._timeout, tls=self._tls() if scheme_of(url) == "https" else None)
        try:
            return self._client.request(url, body, self._headers)
        except UnreachableError as error:
            raise PipeledgerError(f"Its endpoint cannot be reached ({error}).") from None

    def _tls(self) -> ssl.SSLContext:
        path = self._ca_path or None
        try:
            is_folder = path and Path(path).is_dir()
            tls = ssl.create_default_context(capath=path) if is_folder else ssl.create_default_context(cafile=path)
        except OSError:
            raise PipeledgerError(f"{path} is missing, or holds no PEM certificate. Check ca_file.") from None
        if self._client_certificate:
            try:
                # Without a password, OpenSSL would prompt for that of an encrypted key.
                tls.load_cert_chain(*self._client_certificate, password="")
            except OSError:
                files = " and ".join(filter(None, self._client_certificate))
                raise PipeledgerError(f"{files} must hold a PEM certificate and its unencrypted key.") from None
        return tls
