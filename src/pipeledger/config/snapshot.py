"""The last valid config, kept as JSON: quick for a hook to read, and there when the file breaks.

A URL written into the file may hold a secret, so the snapshot keeps only its first letters, its
length and a digest. With those it is found again in the file, even one that is no longer valid YAML.
"""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pipeledger.config.files import included_files, read_text
from pipeledger.config.settings import ConfigFile
from pipeledger.config.variables import is_one_variable
from pipeledger.model import codec
from pipeledger.model.errors import ConfigError
from pipeledger.model.ids import stable_id
from pipeledger.rules.incidents.routing import Route

#: Raise it when the reader would make something else of the same file.
_FORMAT = 2


@dataclass(frozen=True)
class Snapshot:
    file: ConfigFile
    #: The files and variables are as they were, and every URL was found.
    is_current: bool
    #: The store's URL was not found, so only the spool can be used.
    lost_url: bool


def save_snapshot(target: Path, config: Path, file: ConfigFile, text_before_reading: str) -> None:
    with suppress(OSError):  # a read-only home only costs speed
        texts = _texts(config, file.include)
        if texts[0] != text_before_reading:
            return
        content = asdict(replace(file, declared=None, tokens=(), providers=())) | {
            "declared": codec.encode(file.declared),
            "url": file.url and _seal(file.url),
            "routes": [asdict(route) | {"to": [_seal(url) for url in route.to]} for route in file.routes],
            "connections": [(name, _seal(url)) for name, url in file.connections],
            "heartbeat_url": file.heartbeat_url and _seal(file.heartbeat_url),
        }
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_suffix(f".{os.urandom(6).hex()}.tmp")
        draft.write_text(json.dumps({"fingerprint": _fingerprint(texts, file.variables), "file": content}))
        draft.replace(target)


def load_snapshot(target: Path, config: Path) -> Snapshot | None:
    try:
        stored = json.loads(target.read_bytes())
        return _restore(stored["file"], stored["fingerprint"], config)
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _restore(content: dict[str, Any], fingerprint: str, config: Path) -> Snapshot:
    texts = _texts(config, content["include"])
    text = "\n".join(texts)
    url = content["url"] and _unseal(content["url"], text)
    lost_url = bool(content["url"] and not url)
    routes = [route | {"to": [_unseal(sealed, text) for sealed in route["to"]]} for route in content["routes"]]
    lost_route = any(None in route["to"] for route in routes)
    connections = [(name, _unseal(sealed, text)) for name, sealed in content["connections"]]
    heartbeat_url = content["heartbeat_url"] and _unseal(content["heartbeat_url"], text)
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
    is_current = fingerprint == _fingerprint(texts, file.variables) and not (lost_url or lost_route or lost_other)
    return Snapshot(file, is_current, lost_url)


def _with_tuples(content: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in content.items()}


def _texts(config: Path, include: Sequence[str]) -> list[str]:
    texts = []
    for path in [config, *included_files(config, include)]:
        try:
            texts.append(read_text(path))
        except ConfigError as error:
            texts.append(str(error))
    return texts


def _fingerprint(texts: Sequence[str], variables: Sequence[str]) -> str:
    return stable_id(_FORMAT, *texts, *(os.environ.get(name) for name in variables))


def _seal(url: str) -> str | dict[str, Any]:
    if is_one_variable(url) or re.fullmatch(r"sqlite:///[^?]*", url):
        return url
    return {"start": url[:3], "length": len(url), "digest": stable_id(url)}


def _unseal(sealed: str | dict[str, Any], text: str) -> str | None:
    if isinstance(sealed, str):
        return sealed
    for match in re.finditer(re.escape(sealed["start"]), text):
        candidate = text[match.start() : match.start() + sealed["length"]]
        if stable_id(candidate) == sealed["digest"]:
            return candidate
    return None
