"""YAML with the line of every value, so that an error can point at it.

Scalars stay text: a pipeline named `no` or `007` keeps its name.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from pipeledger.config.files import read_text
from pipeledger.model.errors import ConfigError

_DEPTH_LIMIT = 50
_VALUE_LIMIT = 500_000
_NULLS = ("", "~", "null", "Null", "NULL")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# What pasting from a wiki or a chat leaves behind.
_PASTED = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u200b": None, "\ufeff": None})
_CURLY_QUOTED = re.compile("[\u201c\u2018](.*)[\u201d\u2019]")


@dataclass(frozen=True)
class Value:
    content: "str | list[Value] | dict[str, Value] | None"
    #: file:line
    place: str
    #: How many values this is once aliases are expanded.
    size: int = 1
    #: Its key as it was typed. `mapping` has that in lower case.
    key: str = ""

    @property
    def mapping(self) -> "dict[str, Value]":
        return self.content if isinstance(self.content, dict) else {}

    @property
    def items(self) -> "list[Value]":
        """A list's items. A single value counts as a list of one."""
        if isinstance(self.content, list):
            return self.content
        return [] if self.content is None else [self]

    def place_of(self, path: Iterable[str | int]) -> str:
        """Return the place of the deepest value on this path."""
        value = self
        for step in path:
            if isinstance(step, int) and step < len(value.items):
                value = value.items[step]
            elif isinstance(step, str) and step.lower() in value.mapping:
                value = value.mapping[step.lower()]
        return value.place

    def merged_with(self, overlay: "Value") -> "Value":
        """Apply an overlay to this value. Mappings merge; anything else is replaced."""
        if not (isinstance(self.content, dict) and isinstance(overlay.content, dict)):
            return overlay
        merged = dict(self.content)
        for key, value in overlay.content.items():
            merged[key] = merged[key].merged_with(value) if key in merged else value
        return replace(self, content=merged)


def read_document(path: Path) -> Value:
    text = read_text(path).translate(_PASTED)
    try:
        documents = _Builder(path, yaml.parse(text, Loader=_LOADER)).documents()
    except yaml.YAMLError as error:
        raise ConfigError(_explain(error, path, text)) from None
    if len(documents) > 1:
        raise ConfigError(f'{documents[1].place}: a second YAML document starts here. Remove the "---" above.')
    document = documents[0] if documents else Value({}, f"{path}:1")
    if not isinstance(document.content, dict):
        raise ConfigError(f'{document.place}: expected settings such as "pipelines:" at the top level.')
    return document


class _Builder:
    def __init__(self, path: Path, events: Iterator[Any]) -> None:
        self._path = path
        self._events = events
        self._anchors: dict[str, Value] = {}

    def documents(self) -> list[Value]:
        roots = (self._build(event, 0) for event in self._events if isinstance(event, yaml.NodeEvent))
        return [root for root in roots if root.content is not None]

    def _build(self, event: Any, depth: int) -> Value:
        place = f"{self._path}:{event.start_mark.line + 1}"
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise ConfigError(f"{place}: a value that starts with * is a YAML alias. Put it in quotes.")
            return self._anchors[event.anchor]
        if depth > _DEPTH_LIMIT:
            raise ConfigError(f"{place}: nested deeper than the limit of {_DEPTH_LIMIT} levels.")
        if isinstance(event, yaml.ScalarEvent):
            value = Value(_scalar(event), place)
        else:
            children, size = self._children(place, depth)
            is_list = isinstance(event, yaml.SequenceStartEvent)
            value = Value(children if is_list else _mapping(children), place, size)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _children(self, place: str, depth: int) -> tuple[list[Value], int]:
        children: list[Value] = []
        size = 1
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            children.append(self._build(event, depth + 1))
            size += children[-1].size
            if size > _VALUE_LIMIT:
                raise ConfigError(
                    f"{place}: over the limit of {_VALUE_LIMIT:,} values, counting what YAML aliases repeat."
                )
        return children, size


def _scalar(event: Any) -> str | None:
    text: str = event.value.strip()
    if event.style:
        return text
    quoted = _CURLY_QUOTED.fullmatch(text)
    return None if text in _NULLS else quoted[1] if quoted else text


def _mapping(children: list[Value]) -> dict[str, Value]:
    own: dict[str, Value] = {}
    inherited: dict[str, Value] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key.content, str):
            raise ConfigError(f"{key.place}: a key must be a word. Put a value with braces in quotes.")
        name = key.content.lower()
        if name == "<<":
            for parent in value.items:
                inherited = parent.mapping | inherited
        elif name in own:
            raise ConfigError(f'{key.place}: "{key.content}" is already set at {own[name].place}. Keep one.')
        else:
            own[name] = replace(value, place=key.place, key=key.content)
    return inherited | own


def _explain(error: yaml.YAMLError, path: Path, text: str) -> str:
    # PyYAML's own message quotes the line, which may hold a secret.
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        control = re.search("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", text)
        line = text.count("\n", 0, control.start() if control else 0) + 1
        return f"{path}:{line}: holds a control character. Delete it, and save the file as UTF-8."
    source = "".join(text.splitlines()[mark.line : mark.line + 1])
    if "\t" in source[: mark.column + 1]:
        advice = "Indent with spaces, not tabs."
    elif "${" in source:
        advice = 'Inside [ ] or { }, put a variable in quotes: "${NAME}".'
    else:
        advice = "Check the indentation, brackets and quotes here and on the line above."
    return f"{path}:{mark.line + 1}: not valid YAML ({getattr(error, 'problem', 'syntax error')}). {advice}"
