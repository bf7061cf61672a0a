"""Validates and normalizes store URLs."""

import re
from pathlib import Path

from pipeledger.model.errors import ConfigError
from pipeledger.model.ids import stable_id
from pipeledger.model.urls import scheme_of, store_label

_EXAMPLES = "Write sqlite:///ledger.db, or postgresql://user:password@host/database (also mysql:// and mssql://)."


def normalize_store_url(url: str, base: Path) -> str:
    """Make an SQLite path absolute, since the processes that share it have different working folders."""
    scheme = scheme_of(url)
    if not scheme and url.endswith((".db", ".sqlite", ".sqlite3")):
        url, scheme = f"sqlite:///{url}", "sqlite"
    if scheme in ("postgres", "postgresql"):
        return f"postgresql{url[len(scheme) :]}"
    if scheme in ("mysql", "mariadb"):
        return f"mysql{url[len(scheme) :]}"
    if scheme == "mssql":
        return f"mssql{url[len(scheme) :]}"
    if scheme in ("http", "https"):
        return scheme + url[len(scheme) :].rstrip("/")
    if scheme != "sqlite":
        problem = f'is for "{scheme}", which is not supported' if scheme else "is not a URL"
        raise ConfigError(f"the store URL {problem}. {_EXAMPLES}")
    path = re.fullmatch(r"[^:]+:///([^?]+)(\?.*)?", url)
    if path is None or path[1] == ":memory:":
        raise ConfigError(f"an SQLite store must be a file. {_EXAMPLES}")
    return f"sqlite:///{(base / Path(path[1]).expanduser()).resolve()}"


def sqlite_path(url: str) -> Path | None:
    return Path(url.removeprefix("sqlite:///")) if scheme_of(url) == "sqlite" else None


def store_id(url: str, schema: str | None) -> str:
    """Identify a store, whatever the driver, login or options that reach it."""
    location, _, query = store_label(url).split("://", 1)[1].partition("?")
    address = sorted(re.findall(r"\b(?:host|port|dbname|service|options)=[^&]*", query))
    host_and_path = location if sqlite_path(url) else location.rpartition("@")[2]
    return f"{scheme_of(url)}-{stable_id(host_and_path, *address, schema)[:13]}"
