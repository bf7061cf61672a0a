"""Works out the address at which people reach Airflow's UI."""

from dataclasses import dataclass
from urllib.parse import SplitResult, urlsplit

_DEFAULT_PORT = 8080
_ANY_HOST = ("", "0.0.0.0", "::", "[::]")
_INTERNAL_DOMAINS = (".svc", ".cluster.local", ".docker.internal")


@dataclass(frozen=True)
class ServerSettings:
    """What Airflow's configuration says of its web server. An option that is not set is empty."""

    base_url: str = ""
    host: str = ""
    port: str = ""
    has_tls: bool = False
    execution_api: str = ""


def ui_address(server: ServerSettings) -> str:
    """Return base_url or, where that is missing or only a path, the best guess from the other options."""
    if "://" in server.base_url:
        return server.base_url.rstrip("/")
    api = _parse(server.execution_api)
    scheme, port = "https" if server.has_tls else "http", int(server.port) if server.port.isdecimal() else _DEFAULT_PORT
    # A port that was given on the server's command line shows only in the address that the workers call.
    if api and port == _DEFAULT_PORT:
        scheme, port = api.scheme, api.port or (443 if api.scheme == "https" else 80)
    host = _public_host(api) if server.host in _ANY_HOST else server.host
    host = f"[{host}]" if ":" in host and not host.startswith("[") else host
    suffix = "" if (scheme, port) in (("http", 80), ("https", 443)) else f":{port}"
    path = server.base_url.rstrip("/") or (api.path.rstrip("/").removesuffix("/execution") if api else "")
    return f"{scheme}://{host}{suffix}{path}"


def _parse(url: str) -> SplitResult | None:
    try:
        parts = urlsplit(url)
        return parts if parts.scheme in ("http", "https") and parts.port != 0 else None
    except ValueError:
        return None


def _public_host(api: SplitResult | None) -> str:
    # No browser resolves the name of a Compose or Kubernetes service. Those are reached by a forwarded port.
    host = (api.hostname if api else None) or ""
    return host if ("." in host or ":" in host) and not host.endswith(_INTERNAL_DOMAINS) else "localhost"
