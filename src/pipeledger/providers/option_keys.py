"""A key that names a parameter or a field may be in any letter case, like the config's own. Others stay as typed."""

from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from inspect import isclass
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from pydantic import BaseModel

_Value = TypeVar("_Value")


def respelled(options: Mapping[str, _Value], names: Iterable[str]) -> dict[str, _Value]:
    """Spell each key like the name that it matches, if there is one."""
    exact = set(names)
    by_lower_case = {name.lower(): name for name in sorted(exact)}
    return {key if key in exact else by_lower_case.get(key.lower(), key): value for key, value in options.items()}


def respelled_for(annotation: Any, value: Any) -> Any:
    """Respell the keys that name the fields of a dataclass, TypedDict or pydantic model, at any depth."""
    if isinstance(value, dict) and (fields := _fields(annotation)):
        return {key: respelled_for(fields.get(key), child) for key, child in respelled(value, fields).items()}
    origin = get_origin(annotation)
    for argument in get_args(annotation):
        if not isclass(origin) or not issubclass(origin, Iterable):  # a union, or Annotated
            value = respelled_for(argument, value)
        elif isinstance(value, dict):
            value = {key: respelled_for(argument, child) for key, child in value.items()}
        elif isinstance(value, list):
            value = [respelled_for(argument, child) for child in value]
    return value


def _fields(annotation: Any) -> dict[str, Any]:
    if isclass(annotation) and issubclass(annotation, BaseModel):
        return {field.alias or name: field.annotation for name, field in annotation.model_fields.items()}
    # typing.is_typeddict misses those of typing_extensions, which pydantic requires on Python 3.11.
    return get_type_hints(annotation) if is_dataclass(annotation) or hasattr(annotation, "__required_keys__") else {}
