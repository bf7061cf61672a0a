"""The config of an openlineage-python transport: its keys and types, and what its delivery is worth."""

import dataclasses
from collections.abc import Mapping
from enum import IntEnum
from inspect import isclass
from typing import Any

import attrs
import yaml
from openlineage.client.transport import Transport, get_default_factory
from openlineage.client.utils import import_from_string
from pydantic import TypeAdapter, ValidationError

from pipeledger.model.errors import did_you_mean
from pipeledger.providers.option_keys import respelled

_KAFKA = ("kafka", "msk-iam")
_DISCARDING = ("console", "noop")
_CONFIRMING = ("http", "file", "datadog", "gcplineage", "amazon_datazone_api", *_KAFKA)
# The sender retries, and gives a call 30 seconds. These would each take longer.
_NO_RETRIES = {"total": 0, "status_forcelist": []}
_KAFKA_TIMEOUT_MS = 10_000


class Confirmation(IntEnum):
    """Whether a transport tells when an event did not arrive."""

    NEVER = 0
    UNKNOWN = 1
    ALWAYS = 2


def prepared(typed: Any) -> tuple[dict[str, Any], Confirmation]:
    """Return the config as the library takes it, set up to report failures. Raise ValueError if it is wrong."""
    config = respelled(typed, ("type", "name", "priority")) if isinstance(typed, dict) else {}
    transport = _class_of(config.get("type"))
    kind = transport.kind if transport.__module__.startswith("openlineage.client.") else None
    if kind == "async_http":
        # It takes the same settings as http, and only logs its failures. The provider has its own thread anyway.
        return prepared(config | {"type": "http"})
    defaults = _defaults(transport.config_class)
    config = {key: _converted(key, value, defaults.get(key)) for key, value in respelled(config, defaults).items()}
    if kind == "composite":
        return _composite(config)
    if kind == "transform":
        config["transport"], confirmation = prepared(config.get("transport"))
        return config, confirmation
    if kind in _KAFKA:
        return _kafka(config)
    if kind in ("http", "datadog"):
        config["retry"] = _parsed(_lower_case(config.get("retry") or {})) or _NO_RETRIES
    if kind in ("datadog", "gcplineage"):
        config["async_transport_rules"] = {}
    if kind == "http" and isinstance(auth := config.get("auth"), dict):
        config["auth"] = _lower_case(auth) | auth  # it has keys of both sorts: api_key, tokenEndpoint
    unconfirmed = Confirmation.NEVER if kind in _DISCARDING else Confirmation.UNKNOWN
    return config, Confirmation.ALWAYS if kind in _CONFIRMING else unconfirmed


def _class_of(name: Any) -> Any:
    if not isinstance(name, str):
        raise ValueError('each transport needs a "type". Write it like: transport: {type: kafka, ...}')
    known = get_default_factory().transports
    if name not in known and "." not in name:
        hint = did_you_mean(name, known) or f" Write a dotted path, or one of: {', '.join(sorted(known))}."
        raise ValueError(f'there is no transport of type "{name}".{hint}')
    found = _imported(known.get(name, name))
    if not (isclass(found) and issubclass(found, Transport)):
        raise ValueError(f'"{name}" is not a subclass of openlineage.client.transport.Transport.')
    return found


def _imported(target: Any) -> Any:
    return import_from_string(target) if isinstance(target, str) else target


def _defaults(config_class: Any) -> dict[str, Any]:
    found = _imported(config_class)
    fields = dataclasses.fields(found) if dataclasses.is_dataclass(found) else attrs.fields(found)
    return {field.name: field.default for field in fields}


def _converted(key: str, value: Any, default: Any) -> Any:
    """Give text the type of the setting's default. The library expects YAML's types, so "false" would be true."""
    if type(default) not in (bool, int, float):
        return value
    try:
        return TypeAdapter(type(default)).validate_python(value)
    except ValidationError:
        if key == "verify":  # the path of a CA bundle
            return value
        expected = "true or false" if isinstance(default, bool) else "a number"
        raise ValueError(f"the transport's {key} must be {expected}.") from None


def _parsed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _parsed(child) for key, child in value.items()}
    return list(map(_parsed, value)) if isinstance(value, list) else value and yaml.safe_load(value)


def _lower_case(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in settings.items()}


def _composite(config: dict[str, Any]) -> tuple[dict[str, Any], Confirmation]:
    listed = config.get("transports") or []
    members = [prepared(one) for one in (filter(None, listed.values()) if isinstance(listed, dict) else listed)]
    # A copy on the console takes nothing from the others, unless it is their fallback.
    is_fallback = not config.get("continue_on_success", True)
    worth = [confirmation for member, confirmation in members if is_fallback or member["type"] not in _DISCARDING]
    if not members:
        raise ValueError('a composite transport needs "transports".')
    return config | {"transports": [member for member, _ in members]}, min(worth, default=Confirmation.NEVER)


def _kafka(config: dict[str, Any]) -> tuple[dict[str, Any], Confirmation]:
    if not (isinstance(config.get("config"), dict) and config.get("topic")):
        raise ValueError('a Kafka transport needs "topic", and the producer\'s settings under "config".')
    producer = _lower_case(config["config"])
    if "delivery.timeout.ms" not in producer:
        producer.setdefault("message.timeout.ms", _KAFKA_TIMEOUT_MS)
    is_unacknowledged = "0" in (producer.get("acks"), producer.get("request.required.acks"))
    return config | {"config": producer}, Confirmation.NEVER if is_unacknowledged else Confirmation.ALWAYS
