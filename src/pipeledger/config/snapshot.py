"""The last valid config, kept as JSON: quick for a hook to read, and a fallback when the file is invalid.

A URL written into the file may hold a secret, so the snapshot keeps only its first letters, its
length and a digest. With those it is found again in the file, even one that is no longer valid YAML.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pipeledger.common.text import decode_text
from pipeledger.config.files import included_files, read_bytes
from pipeledger.config.settings import ConfigFile
from pipeledger.config.variables import is_one_variable
from pipeledger.model import codec
from pipeledger.model.errors import ConfigError
from pipeledger.model.ids import stable_id
from pipeledger.rules.incidents.routing import Route

#: Increase it when the same file would be parsed differently.
_FORMAT = 4


@dataclass(frozen=True)
class Snapshot:
    file: ConfigFile
    #: The files and variables are as they were, and every URL was found.
    is_current: bool
    #: The store's URL was not found, so only the spool can be used.
    lost_url: bool


def save_snapshot(target: Path, config: Path, file: ConfigFile, bytes_before_parsing: bytes) -> None:
    with suppress(OSError):  # a read-only home only costs speed
        sources = _read_sources(config, file.include)
        if sources[config] != bytes_before_parsing:
            return
        content = asdict(replace(file, declared=None, tokens=(), providers=())) | {
            "declared": codec.encode(file.declared),
            "url": file.url and _mask_url(file.url),
            "routes": [asdict(route) | {"to": [_mask_url(url) for url in route.to]} for route in file.routes],
            "connections": [(name, _mask_url(url)) for name, url in file.connections],
            "heartbeat_url": file.heartbeat_url and _mask_url(file.heartbeat_url),
        }
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_suffix(f".{os.urandom(6).hex()}.tmp")
        draft.write_text(json.dumps({"fingerprint": _fingerprint(sources, file.variables), "file": content}))
        draft.replace(target)


def load_snapshot(target: Path, config: Path) -> Snapshot | None:
    try:
        stored = json.loads(target.read_bytes())
        return _restore(stored["file"], stored["fingerprint"], config)
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _restore(content: dict[str, Any], fingerprint: str, config: Path) -> Snapshot:
    sources = _read_sources(config, content["include"])
    find = partial(_find_url, sources)
    url = content["url"] and find(content["url"])
    lost_url = bool(content["url"] and not url)
    routes = [route | {"to": list(map(find, route["to"]))} for route in content["routes"]]
    lost_route = any(None in route["to"] for route in routes)
    connections = [(name, find(stored)) for name, stored in content["connections"]]
    heartbeat_url = content["heartbeat_url"] and find(content["heartbeat_url"])
    lost_other = not all(url for _, url in connections) or bool(content["heartbeat_url"] and not heartbeat_url)
    file = replace(
        ConfigFile(**_with_tuples(content)),
        url=url,
        connections=tuple((name, url) for name, url in connections if url),
        heartbeat_url=heartbeat_url,
        declared=codec.decode(content["declared"]),
        # With one route missing, its owners would never be told. Incidents wait for all of them instead.
        routes=() if lost_route else tuple(Route(**_with_tuples(route)) for route in routes),
    )
    is_current = fingerprint == _fingerprint(sources, file.variables) and not (lost_url or lost_route or lost_other)
    return Snapshot(file, is_current, lost_url)


def _with_tuples(content: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in content.items()}


def _read_sources(config: Path, include: Sequence[str]) -> dict[Path, bytes]:
    sources = {}
    for path in [config, *included_files(config, include)]:
        try:
            sources[path] = read_bytes(path)
        except ConfigError as error:
            sources[path] = os.fsencode(str(error))
    return sources


def _fingerprint(sources: dict[Path, bytes], variables: Sequence[str]) -> str:
    return stable_id(_FORMAT, *map(_escaped, sources.values()), *(os.environ.get(name) for name in variables))


def _escaped(raw: bytes) -> str:
    """Return a lossless view of a file, which spares a hook the cost of detecting its encoding."""
    return raw.decode(errors="backslashreplace")


def _mask_url(url: str) -> str | dict[str, Any]:
    if is_one_variable(url) or re.fullmatch(r"sqlite:///[^?]*", url):
        return url
    return {"start": url[:3], "length": len(url), "digest": stable_id(url)}


def _find_url(sources: dict[Path, bytes], masked: str | dict[str, Any]) -> str | None:
    if isinstance(masked, str):
        return masked
    for text in _texts(sources):
        for match in re.finditer(re.escape(masked["start"]), text):
            candidate = text[match.start() : match.start() + masked["length"]]
            if stable_id(candidate) == masked["digest"]:
                return candidate
    return None


def _texts(sources: dict[Path, bytes]) -> Iterator[str]:
    yield from map(_escaped, sources.values())
    for path, raw in sources.items():  # reached only for a URL that is not saved as UTF-8
        with suppress(ConfigError):
            yield decode_text(raw, path)
