"""The config's `providers` list. Only a provider knows its options, so they are checked when it is loaded."""

import re
from dataclasses import dataclass, field
from typing import Any

from pipeledger.config.document import Value
from pipeledger.model.ids import stable_id

_NAME = re.compile(r"[\w.:-]{1,200}")
_MODES = ("best_effort", "durable")


@dataclass(frozen=True)
class ProviderEntry:
    name: str
    type: str
    #: file:line
    place: str
    #: None takes the mode that the provider declares.
    delivery: str | None = None
    #: Text, lists and mappings, with keys as they were typed, and ${VAR} still unexpanded.
    options: dict[str, Any] = field(default_factory=dict, repr=False)
    option_places: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def digest(self) -> str:
        return stable_id(self.name, self.type, self.delivery, self.options)


def providers_in(document: Value, problems: list[str]) -> tuple[ProviderEntry, ...]:
    """Return the valid entries, and add a line to `problems` for each other."""
    entries: dict[str, ProviderEntry] = {}
    for item in document.mapping.get("providers", Value(None, document.place)).items:
        try:
            entry = _entry(item)
        except ValueError as error:
            problems.append(str(error))
            continue
        if entry.name in entries:
            problems.append(
                f'{entry.place}: there is already a provider "{entry.name}" at {entries[entry.name].place}. '
                'Give each its own "name".'
            )
        entries.setdefault(entry.name, entry)
    return tuple(entries.values())


def _entry(item: Value) -> ProviderEntry:
    keys = {"type": item} if isinstance(item.content, str) else dict(item.mapping)
    kind, name, delivery = (_word(key, keys.pop(key, None)) for key in ("type", "name", "delivery"))
    if kind is None:
        raise ValueError(f'{item.place}: a provider needs a "type". Write it like: - type: opentelemetry')
    mode = delivery and delivery.lower().replace("-", "_")
    if mode not in (None, *_MODES):
        place = item.place_of(["delivery"])
        raise ValueError(f'{place}: delivery "{delivery}" is not supported. Write {" or ".join(_MODES)}.')
    kind = kind if re.search("[.:]", kind) else kind.lower()
    given = {value.key: value for value in keys.values() if value.content is not None}
    options = {key: _plain(value) for key, value in given.items()}
    places = {key: value.place for key, value in given.items()}
    return ProviderEntry(name or kind, kind, item.place, mode, options, places)


def _word(key: str, value: Value | None) -> str | None:
    if value is None or value.content is None:
        return None
    if not (isinstance(value.content, str) and _NAME.fullmatch(value.content)):
        raise ValueError(f"{value.place}: a provider's {key} must be one word of letters, digits and _ . : -")
    return value.content


def _plain(value: Value) -> Any:
    if isinstance(value.content, dict):
        return {child.key: _plain(child) for child in value.content.values()}
    return [_plain(child) for child in value.content] if isinstance(value.content, list) else value.content
