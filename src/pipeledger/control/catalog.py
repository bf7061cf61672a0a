"""Registers many things at once, from a YAML file or from JSON of the same shape."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeledger.config.document import Value, read_document
from pipeledger.control import parameters, registry, requests
from pipeledger.control.arguments import RequestValidator, normalize_key
from pipeledger.control.session import Session
from pipeledger.model.errors import ConfigError, did_you_mean
from pipeledger.store.rows import Row

_Path = tuple[str | int, ...]
_MAX_PROBLEMS = 20
_MAX_ENTRIES = 10_000


@dataclass(frozen=True)
class _Kind:
    model: type[requests.Request]
    register: Callable[[Session, Any], None]
    identity: tuple[str, ...]
    #: The lists that may be nested in an entry, and the arguments in which they inherit its identity.
    children: tuple[str, ...] = ()
    inherited_as: tuple[str, ...] = ()


_PROCESS = ("project_code", "process_load")
#: In the order of registration.
_KINDS = {
    "sequences": _Kind(requests.RegisterSequence, registry.register_sequence, ("id",)),
    "organisations": _Kind(
        requests.RegisterOrganisation, registry.register_organisation, ("code",), ("projects",), ("organisation_code",)
    ),
    "projects": _Kind(
        requests.RegisterProject, registry.register_project, ("code",), ("processes",), ("project_code",)
    ),
    "processes": _Kind(
        requests.RegisterProcess, registry.register_process, _PROCESS, ("parameters", "tasks"), _PROCESS
    ),
    "parameters": _Kind(requests.RegisterParameter, parameters.register_parameter, (*_PROCESS, "name")),
    "tasks": _Kind(requests.RegisterTask, registry.register_task, (*_PROCESS, "workflow_id", "task_id")),
}


@dataclass(frozen=True)
class CatalogEntry:
    kind: str
    request: requests.Request
    place: str


@dataclass(frozen=True)
class ControlCatalog:
    entries: tuple[CatalogEntry, ...]

    def of_kind(self, kind: str) -> list[CatalogEntry]:
        return [entry for entry in self.entries if entry.kind == kind]

    def as_json(self) -> Row:
        return {kind: [entry.request.model_dump(mode="json") for entry in self.of_kind(kind)] for kind in _KINDS}


def read_catalog(path: Path, checker: RequestValidator) -> ControlCatalog:
    if not path.exists():
        raise ConfigError(f"{path}: no such file. Check the path.")
    document = read_document(path)
    return _CatalogParser(checker, document.place_of).catalog(_unwrap(document))


def parse_catalog(content: Mapping[str, Any], checker: RequestValidator) -> ControlCatalog:
    def place_of(path: _Path) -> str:
        return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:] or "The body"

    return _CatalogParser(checker, place_of).catalog(content)


def register_catalog(session: Session, catalog: ControlCatalog) -> Row:
    for name, kind in _KINDS.items():
        for entry in catalog.of_kind(name):
            try:
                kind.register(session, entry.request)
            except ConfigError as error:
                raise ConfigError(f"{entry.place}: {error}") from None
    return {name: len(catalog.of_kind(name)) for name in _KINDS}


class _CatalogParser:
    def __init__(self, checker: RequestValidator, place_of: Callable[[_Path], str]) -> None:
        self._checker = checker
        self._place_of = place_of
        self._entries: dict[tuple[object, ...], CatalogEntry] = {}
        self._problems: list[str] = []

    def catalog(self, content: Mapping[str, Any]) -> ControlCatalog:
        for key, items in _without_anchors(content):
            if name := _kind_named(key, tuple(_KINDS)):
                self._read_list(name, items, (key,), {})
            else:
                hint = did_you_mean(key, _KINDS) or f" The keys here are: {', '.join(_KINDS)}."
                self._problems.append(f'{self._place_of((key,))}: "{key[:80]}" is unknown.{hint}')
        if not (self._problems or self._entries):
            self._problems.append(f'{self._place_of(())}: nothing to register. Start with "organisations:".')
        if self._problems:
            raise ConfigError("\n".join(self._problems[:_MAX_PROBLEMS]))
        return ControlCatalog(tuple(self._entries.values()))

    def _read_list(self, name: str, items: Any, path: _Path, inherited: Row) -> None:
        for index, item in enumerate(items if isinstance(items, list) else [items]):
            if len(self._entries) >= _MAX_ENTRIES:
                raise ConfigError(f"{self._place_of(path)}: over the limit of {_MAX_ENTRIES:,} entries.")
            if isinstance(item, dict):
                self._read_entry(name, item, (*path, index), inherited)
            elif item is not None:
                self._problems.append(f"{self._place_of((*path, index))}: expected keys and values here.")

    def _read_entry(self, name: str, item: Row, path: _Path, inherited: Row) -> None:
        kind, place = _KINDS[name], self._place_of(path)
        own = {key: value for key, value in _without_anchors(item) if not _kind_named(key, kind.children)}
        # An entry may repeat its parent's arguments, but not contradict them.
        repeated = {normalize_key(key): value for key, value in inherited.items()}
        own = {key: value for key, value in own.items() if repeated.get(normalize_key(key), own) != value}
        if clash := next((key for key in own if normalize_key(key) in repeated), None):
            self._problems.append(
                f'{self._place_of((*path, clash))}: {clash} differs from "{repeated[normalize_key(clash)]}", under '
                "which this entry stands. Remove it, or move the entry."
            )
            return
        try:
            request = self._checker.check(
                kind.model, inherited | own, lambda key: self._place_of((*path, key) if key else path), kind.children
            )
        except ConfigError as error:
            self._problems += str(error).splitlines()
            return
        entry = CatalogEntry(name, request, place)
        identity = [getattr(request, key) for key in kind.identity]
        first = self._entries.setdefault((name, *identity), entry)
        if first is not entry:
            keys = " and ".join(key for key in kind.identity if key not in inherited)
            self._problems.append(f"{place}: the entry at {first.place} has the same {keys}. Keep one.")
        for key, items in item.items():
            if child := _kind_named(key, kind.children):
                self._read_list(child, items, (*path, key), dict(zip(kind.inherited_as, identity, strict=True)))


def _kind_named(key: str, names: tuple[str, ...]) -> str | None:
    name = normalize_key(key)
    return name if name in names else None


def _without_anchors(content: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Skip the keys that start with x-, which only hold YAML anchors."""
    return ((key, value) for key, value in content.items() if not key.startswith("x-"))


def _unwrap(value: Value) -> Any:
    if isinstance(value.content, dict):
        return {key: _unwrap(child) for key, child in value.content.items()}
    return [_unwrap(item) for item in value.content] if isinstance(value.content, list) else value.content
