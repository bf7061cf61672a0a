"""Builds events and declarations from their type hints, so that a field that is added later is filled too."""

from dataclasses import is_dataclass
from datetime import UTC, datetime
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints


def planted(kind, text_for, given=None, field=""):
    """Return a value with every field filled. `text_for("Class.field")` gives each text, unless `given` has it."""
    given, origin, arguments = given or {}, get_origin(kind), get_args(kind)
    for name in (field, field.partition(".")[2]):
        if name in given:
            return given[name]
    if origin in (Union, UnionType):
        return planted(next(one for one in arguments if one is not NoneType), text_for, given, field)
    if origin is Literal:
        return arguments[0]
    if origin is tuple:
        return tuple(planted(one, text_for, given, field) for one in arguments if one is not ...)
    if is_dataclass(kind) or issubclass(kind, tuple):
        hints = get_type_hints(kind).items()
        return kind(**{name: planted(hint, text_for, given, f"{kind.__name__}.{name}") for name, hint in hints})
    return text_for(field) if kind is str else {int: 1, float: 1.0, bool: False, datetime: datetime.now(UTC)}[kind]
