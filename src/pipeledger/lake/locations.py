"""Parses a lake's location. Each table is a folder under that path, named after the table."""

from pathlib import Path

from pipeledger.model.errors import ConfigError
from pipeledger.model.urls import scheme_of

_PREFIX = "delta://"


def is_lake(url: str) -> bool:
    return scheme_of(url) == "delta"


def lake_path(text: str, *, is_local: bool = True) -> str:
    """Parse delta://PATH, or a bare PATH, which may be a URL such as s3://bucket/ledger.

    A relative path is made absolute only if `is_local`, which means that it is on this machine.
    """
    path = text[len(_PREFIX) :] if is_lake(text) else text
    if not path.strip("/"):
        raise ConfigError("The lake has no path. Write delta:///data/ledger or delta://s3://bucket/ledger.")
    if is_local and not scheme_of(path):
        return str(Path(path).expanduser().resolve())
    return path.rstrip("/")
