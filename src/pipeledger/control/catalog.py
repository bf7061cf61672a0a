"""Registers many things at once, from a YAML file or from JSON of the same shape."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pipeledger.config.document import Value, read_document
from pipeledger.control import parameters, registry, requests
from pipeledger.control.arguments import Checker, plain_key
from pipeledger.control.session import Session
from pipeledger.model.errors import ConfigError, did_you_mean
from pipeledger.store.rows import Row

_Path = tuple[str | int, ...]
_MOST_PROBLEMS = 20
_MOST_ENTRIES = 10_000


@dataclass(frozen=True)
class _Kind:
    model: type[requests.Request]
    register: Callable[[Session, Any], None]
    identity: tuple[str, ...]
    #: The lists that may stand inside an entry, and the arguments that it hands down to them.
    holds: tuple[str, ...] = ()
    hands_down: Mapping[str, str] = field(default_factory=dict)


_PROCESS = ("project_code", "process_load")
#: In the order of registration.
_KINDS = {
    "sequences": _Kind(requests.RegisterSequence, registry.register_sequence, ("id",)),
    "organisations": _Kind(
        requests.RegisterOrganisation,
        registry.register_organisation,
        ("code",),
        ("projects",),
        {"organisation_code": "code"},
    ),
    "projects": _Kind(
        requests.RegisterProject, registry.register_project, ("code",), ("processes",), {"project_code": "code"}
    ),
    "processes": _Kind(
        requests.RegisterProcess,
        registry.register_process,
        _PROCESS,
        ("parameters", "tasks"),
        {name: name for name in _PROCESS},
    ),
    "parameters": _Kind(requests.RegisterParameter, parameters.register_parameter, (*_PROCESS, "name")),
    "tasks": _Kind(requests.RegisterTask, registry.register_task, (*_PROCESS, "workflow_id", "task_id")),
}


@dataclass(frozen=True)
class Entry:
    kind: str
    request: requests.Request
    place: str


@dataclass(frozen=True)
class Catalog:
    entries: tuple[Entry, ...]

    def as_json(self) -> Row:
        return {
            kind: [one.request.model_dump(mode="json") for one in self.entries if one.kind == kind] for kind in _KINDS
        }


def read_catalog(path: Path, checker: Checker) -> Catalog:
    if not path.exists():
        raise ConfigError(f"{path}: no such file. Check the path.")
    document = read_document(path)
    return _Parser(checker, document.place_of).catalog(_plain(document))


def catalog_in(content: Mapping[str, Any], checker: Checker) -> Catalog:
    def place_of(path: _Path) -> str:
        return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:] or "The body"

    return _Parser(checker, place_of).catalog(content)


def register_catalog(session: Session, catalog: Catalog) -> Row:
    counts = dict.fromkeys(_KINDS, 0)
    for name, kind in _KINDS.items():
        for entry in (entry for entry in catalog.entries if entry.kind == name):
            try:
                kind.register(session, entry.request)
            except ConfigError as error:
                raise ConfigError(f"{entry.place}: {error}") from None
            counts[name] += 1
    return counts


class _Parser:
    def __init__(self, checker: Checker, place_of: Callable[[_Path], str]) -> None:
        self._checker = checker
        self._place_of = place_of
        self._entries: dict[tuple[object, ...], Entry] = {}
        self._problems: list[str] = []

    def catalog(self, content: Mapping[str, Any]) -> Catalog:
        for key, items in _without_anchors(content):
            if name := _kind_named(key, tuple(_KINDS)):
                self._read_list(name, items, (key,), {})
            else:
                hint = did_you_mean(key, _KINDS) or f" The keys here are: {', '.join(_KINDS)}."
                self._problems.append(f'{self._place_of((key,))}: "{key[:80]}" is unknown.{hint}')
        if not (self._problems or self._entries):
            self._problems.append(f'{self._place_of(())}: nothing to register. Start with "organisations:".')
        if self._problems:
            raise ConfigError("\n".join(self._problems[:_MOST_PROBLEMS]))
        return Catalog(tuple(self._entries.values()))

    def _read_list(self, name: str, items: Any, path: _Path, inherited: Row) -> None:
        for index, item in enumerate(items if isinstance(items, list) else [items]):
            if len(self._entries) >= _MOST_ENTRIES:
                raise ConfigError(f"{self._place_of(path)}: over the limit of {_MOST_ENTRIES:,} entries.")
            if isinstance(item, dict):
                self._read_entry(name, item, (*path, index), inherited)
            elif item is not None:
                self._problems.append(f"{self._place_of((*path, index))}: expected keys and values here.")

    def _read_entry(self, name: str, item: Row, path: _Path, inherited: Row) -> None:
        kind, place = _KINDS[name], self._place_of(path)
        own = {key: value for key, value in _without_anchors(item) if not _kind_named(key, kind.holds)}
        # An entry may repeat what its parent says, but not contradict it.
        repeated = {plain_key(key): value for key, value in inherited.items()}
        own = {key: value for key, value in own.items() if repeated.get(plain_key(key), own) != value}
        if clash := next((key for key in own if plain_key(key) in repeated), None):
            self._problems.append(
                f'{self._place_of((*path, clash))}: {clash} differs from "{repeated[plain_key(clash)]}", under '
                "which this entry stands. Remove it, or move the entry."
            )
            return
        try:
            request = self._checker.check(
                kind.model, inherited | own, lambda key: self._place_of((*path, key) if key else path), kind.holds
            )
        except ConfigError as error:
            self._problems += str(error).splitlines()
            return
        entry = Entry(name, request, place)
        first = self._entries.setdefault((name, *(getattr(request, key) for key in kind.identity)), entry)
        if first is not entry:
            keys = " and ".join(key for key in kind.identity if key not in inherited)
            self._problems.append(f"{place}: the entry at {first.place} has the same {keys}. Keep one.")
        handed = {key: getattr(request, source) for key, source in kind.hands_down.items()}
        for key, items in item.items():
            if held := _kind_named(key, kind.holds):
                self._read_list(held, items, (*path, key), handed)


def _kind_named(key: str, names: tuple[str, ...]) -> str | None:
    name = plain_key(key)
    return name if name in names else None


def _without_anchors(content: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Keys that start with x- are there to hold YAML anchors."""
    return ((key, value) for key, value in content.items() if not key.startswith("x-"))


def _plain(value: Value) -> Any:
    if isinstance(value.content, dict):
        return {key: _plain(child) for key, child in value.content.items()}
    return [_plain(item) for item in value.content] if isinstance(value.content, list) else value.content
