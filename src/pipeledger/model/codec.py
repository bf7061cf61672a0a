"""The JSON form of the model, for the spool and for the store's private columns.

Spooled events outlive upgrades: add fields with defaults, and never rename a class or a field.
"""

import json
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from datetime import datetime
from typing import Any

from pipeledger.model import declarations, events, ids, platform

_TYPE = "@"
_CLASSES: dict[str, Any] = {
    name: member
    for module in (ids, declarations, platform, events)
    for name, member in vars(module).items()
    if is_dataclass(member)
}
_DEFAULTS = {name: {field.name: field.default for field in fields(kind)} for name, kind in _CLASSES.items()}


def encode(value: object, edit: Callable[[dict[str, Any]], None] | None = None) -> str:
    """Return a value's JSON. `edit` may change the fields of each record before it is written."""
    if edit is None:
        return _ENCODER.encode(value)

    def to_edited_json(item: Any) -> dict[str, Any]:
        edit(record := _to_json(item))
        return record

    return _encoder(to_edited_json).encode(value)


def decode(text: str | bytes) -> Any:
    """Raise ValueError if the text is not something that `encode` wrote."""
    try:
        return _frozen(json.loads(text, object_hook=_from_json))
    except (KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"not a pipeledger record ({type(error).__name__}: {error})") from error


def _to_json(value: Any) -> dict[str, Any]:
    if isinstance(value, datetime):
        return {_TYPE: "time", "iso": value.isoformat()}
    name = type(value).__name__
    # Defaults are left out, so that a new field changes no stored text and no id made from one.
    record = {_TYPE: name}
    for field, default in _DEFAULTS[name].items():
        if (item := getattr(value, field)) is not default and item != default:
            record[field] = item
    return record


def _from_json(record: dict[str, Any]) -> Any:
    name = record[_TYPE]
    if name == "time":
        return datetime.fromisoformat(record["iso"])
    # A field that a newer version added is skipped.
    return _CLASSES[name](**{key: _frozen(item) for key, item in record.items() if key in _DEFAULTS[name]})


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _encoder(default: Callable[[Any], dict[str, Any]]) -> json.JSONEncoder:
    return json.JSONEncoder(default=default, separators=(",", ":"), allow_nan=False)


_ENCODER = _encoder(_to_json)
