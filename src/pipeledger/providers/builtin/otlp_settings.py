"""Where and how each OTLP signal is sent: from the config's options, else from OTEL_EXPORTER_OTLP_*."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from pipeledger.model.urls import scheme_of
from pipeledger.recorder.recorder import logger

SIGNALS = ("traces", "metrics", "logs")
_PREFIX = "OTEL_EXPORTER_OTLP"
_TIMEOUT_SECONDS = 10.0
_MAX_TIMEOUT_SECONDS = 600.0
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e\x80-\xff]*")


@dataclass(frozen=True)
class ExportSettings:
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    is_compressed: bool = False
    timeout_seconds: float = _TIMEOUT_SECONDS
    ca_file: str | None = None
    client_certificate: tuple[str, str | None] | None = None


def export_settings(signal: str, endpoint: str | None) -> ExportSettings | None:
    """Read the variables for one signal, or return None if neither they nor `endpoint` give it an address."""
    variables = _Variables(signal)
    url = variables.url()
    if endpoint and url and _origin(url) != _origin(endpoint):
        # The variables are some other exporter's, and its keys must not go to this endpoint.
        return ExportSettings(_signal_url(endpoint, signal))
    if endpoint:
        url = _signal_url(endpoint, signal)
    elif url is None:
        return None
    elif scheme_of(url) not in ("http", "https"):
        raise ValueError(f"{variables.name('ENDPOINT')} must start with http:// or https://")
    elif variables.get("PROTOCOL").lower() not in ("", "http/protobuf"):
        raise ValueError(f'{variables.name("PROTOCOL")} must be http/protobuf. Or set "endpoint" to an OTLP/HTTP port.')
    certificate = variables.get("CLIENT_CERTIFICATE")
    return ExportSettings(
        url,
        variables.headers(),
        variables.is_compressed(),
        variables.timeout_seconds(),
        variables.get("CERTIFICATE") or None,
        (certificate, variables.get("CLIENT_KEY") or None) if certificate else None,
    )


class _Variables:
    """A signal's own variable replaces the general one. As the specification asks, a bad value is only a warning."""

    def __init__(self, signal: str) -> None:
        self._signal = signal

    def name(self, setting: str) -> str:
        own = f"{_PREFIX}_{self._signal.upper()}_{setting}"
        return own if os.environ.get(own, "").strip() else f"{_PREFIX}_{setting}"

    def get(self, setting: str) -> str:
        return os.environ.get(self.name(setting), "").strip()

    def url(self) -> str | None:
        if not (url := self.get("ENDPOINT")):
            return None
        return _signal_url(url, self._signal) if self.name("ENDPOINT") == f"{_PREFIX}_ENDPOINT" else url

    def headers(self) -> dict[str, str]:
        headers = {}
        for pair in filter(str.strip, self.get("HEADERS").split(",")):
            name, equals, value = (unquote(part, "latin-1").strip() for part in pair.partition("="))
            if equals and _HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value):
                headers[name] = value
            else:
                self._ignore("HEADERS", "name=value pairs, with commas between them")
        return headers

    def is_compressed(self) -> bool:
        compression = self.get("COMPRESSION").lower()
        if compression not in ("", "none", "gzip"):
            self._ignore("COMPRESSION", "gzip or none")
        return compression == "gzip"

    def timeout_seconds(self) -> float:
        text = self.get("TIMEOUT")
        if re.fullmatch(r"[0-9]+", text):
            # Zero means no limit.
            return min(float(text) / 1_000 or _MAX_TIMEOUT_SECONDS, _MAX_TIMEOUT_SECONDS)
        if text:
            self._ignore("TIMEOUT", "a whole number of milliseconds")
        return _TIMEOUT_SECONDS

    def _ignore(self, setting: str, expected: str) -> None:
        logger.warning("pipeledger: a value in %s is ignored. Write %s.", self.name(setting), expected)


def _signal_url(base: str, signal: str) -> str:
    address = urlsplit(base)
    return address._replace(path=f"{address.path.rstrip('/')}/v1/{signal}").geturl()


def _origin(url: str) -> tuple[str, str]:
    address = urlsplit(url.lower())
    default_port = ":443" if address.scheme == "https" else ":80"
    return address.scheme, address.netloc.rpartition("@")[2].removesuffix(default_port)
