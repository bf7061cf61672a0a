"""Finds the provider that a config entry names, and makes it from the entry's options."""

import inspect
import os
import pkgutil
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib import metadata
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from pipeledger.config.providers import ProviderEntry
from pipeledger.config.reader import read_config
from pipeledger.config.settings import Settings
from pipeledger.config.variables import expand, variables_in
from pipeledger.model.errors import ConfigError, did_you_mean, missing_extra
from pipeledger.model.redaction import MASK, is_secret_name
from pipeledger.model.urls import hide_password
from pipeledger.providers.option_keys import respelled, respelled_for
from pipeledger.providers.protocol import Descriptor, ObservabilityProvider, in_mode

ENTRY_POINTS = "pipeledger.providers"
#: Each type's class, and the extra that it needs.
_BUILT_IN = {
    "capture": ("pipeledger.providers.builtin.capture:CaptureProvider", None),
    "delta": ("pipeledger.providers.builtin.delta:DeltaProvider", "delta"),
    "json_console": ("pipeledger.providers.builtin.console:JsonConsoleProvider", None),
    "logging": ("pipeledger.providers.builtin.loggers:LoggingProvider", None),
    "openlineage": ("pipeledger.providers.builtin.lineage:OpenLineageProvider", "openlineage"),
    "opentelemetry": ("pipeledger.providers.builtin.otel:OpenTelemetryProvider", "otel"),
    "rotating_file": ("pipeledger.providers.builtin.files:RotatingFileProvider", None),
    "sql": ("pipeledger.providers.builtin.sql:SqlProvider", None),
}
_METHODS = ("start", "emit_event", "emit_log", "emit_metric", "flush", "close")
_MIN_SECRET_LENGTH = 6


class MissingVariableError(ConfigError):
    """The entry may be valid, but this process lacks a variable that it names."""


@dataclass(frozen=True)
class LoadedProvider:
    provider: ObservabilityProvider
    #: The provider's descriptor, with the config's delivery mode applied.
    descriptor: Descriptor


def configured_entries(settings: Settings) -> tuple[ProviderEntry, ...]:
    """Read the providers from the config file: options may hold secrets, so the snapshot has none of them."""
    if not (settings.config_path and settings.file.providers_digest):
        return ()
    return read_config(settings.config_path, settings.env).providers


def load(entry: ProviderEntry) -> LoadedProvider:
    """Instantiate the entry's provider, or raise a ConfigError that names its line."""
    factory = _factory(entry)
    arguments = _arguments(entry, factory)
    try:
        provider = factory(**arguments)
        return LoadedProvider(provider, in_mode(descriptor_of(provider), entry.delivery))
    except Exception as error:
        reason = str(error) if isinstance(error, ValueError | ConfigError) else repr(error)
        kind = MissingVariableError if isinstance(error, MissingVariableError) else ConfigError
        raise kind(f'{entry.place}: provider "{entry.name}": {hide_options(reason, entry)}') from None


def is_durable(entry: ProviderEntry) -> bool:
    """Return whether a provider is durable. Raise ConfigError for a bad entry, unless it just lacks a variable."""
    try:
        return load(entry).descriptor.delivery.mode == "durable"
    except MissingVariableError:
        declared = getattr(_factory(entry), "descriptor", None)
        if not isinstance(declared, Descriptor):
            raise
        mode = entry.delivery or declared.delivery.mode
        return mode == "durable" and declared.delivery.flush_guarantee != "none"


def descriptor_of(provider: object) -> Descriptor:
    """Return a provider's descriptor. Raise ValueError if the object is not a provider."""
    descriptor = getattr(provider, "descriptor", None)
    if not isinstance(descriptor, Descriptor):
        raise ValueError('its "descriptor" must be a pipeledger.providers.Descriptor.')
    for name in _METHODS:
        if not inspect.iscoroutinefunction(getattr(provider, name, None)):
            raise ValueError(f'it needs "async def {name}". Subclass ObservabilityProvider to inherit one.')
    return descriptor


def hide_options(text: str, entry: ProviderEntry) -> str:
    """Remove from a provider's message every option that may be a secret."""
    return hide_secrets(text, _secrets(entry.options, False))


def hide_secrets(text: str, values: Iterable[str]) -> str:
    """Mask each value, and also its last word, as in "Bearer TOKEN"."""
    secrets = {piece for secret in values for piece in (secret, *secret.split()[-1:])}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _MIN_SECRET_LENGTH:
            text = hide_password(text.replace(secret, MASK), secret)
    return text


def _secrets(value: Any, is_secret: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _secrets(child, is_secret or key.lower().endswith("headers") or is_secret_name(key))
    elif isinstance(value, list):
        for child in value:
            yield from _secrets(child, is_secret)
    elif isinstance(value, str):
        yield from filter(None, map(os.environ.get, variables_in(value)))
        if is_secret or re.search(r"://.*[@?]", value):
            yield value


def _factory(entry: ProviderEntry) -> Callable[..., Any]:
    path, extra = _BUILT_IN.get(entry.type, (entry.type, None))
    try:
        found: Callable[..., Any] = pkgutil.resolve_name(path) if re.search("[.:]", path) else _from_entry_point(entry)
    except ConfigError:
        raise
    except Exception as error:
        if extra and isinstance(error, ImportError):
            raise missing_extra(extra, f"{entry.place}: the {entry.type} provider") from None
        raise ConfigError(
            f'{entry.place}: the provider "{entry.type}" cannot be imported ({type(error).__name__}: {error}). '
            "Install its package, or check the path."
        ) from None
    if not callable(found):
        raise ConfigError(f'{entry.place}: "{entry.type}" is not a class. Write it like my_package.MyProvider.')
    return found


def _from_entry_point(entry: ProviderEntry) -> Any:
    installed = {point.name.lower(): point for point in metadata.entry_points(group=ENTRY_POINTS)}
    if entry.type not in installed:
        known = sorted({*_BUILT_IN, *installed})
        hint = did_you_mean(entry.type, known) or f" Write a dotted path, or one of: {', '.join(known)}."
        raise ConfigError(f'{entry.place}: there is no provider of type "{entry.type}".{hint}')
    return installed[entry.type].load()


def _arguments(entry: ProviderEntry, factory: Callable[..., Any]) -> dict[str, Any]:
    """Expand the options' variables, and convert their text to the constructor's annotations."""
    parameters = _parameters(factory)
    named = {param.name: param for param in parameters if param.kind not in (param.VAR_KEYWORD, param.VAR_POSITIONAL)}
    takes_any = any(param.kind == param.VAR_KEYWORD for param in parameters)
    options, places = respelled(entry.options, named), respelled(entry.option_places, named)
    for name, place in places.items():
        if name not in named and not takes_any:
            known = ["type", "name", "delivery", *named]
            hint = did_you_mean(name, known) or f" The keys here are: {', '.join(known)}."
            raise ConfigError(f'{place}: unknown key "{name[:80]}".{hint}')
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in options:
            raise ConfigError(f'{entry.place}: provider "{entry.name}" needs "{name}".')
    hints = _annotations(factory)
    return {name: _converted(value, hints.get(name, Any), f"{places[name]}: {name}") for name, value in options.items()}


def _parameters(factory: Callable[..., Any]) -> list[inspect.Parameter]:
    # A protocol's subclass with no constructor inherits a placeholder, which seems to take any argument.
    if inspect.isclass(factory) and factory.__init__ in (object.__init__, ObservabilityProvider.__init__):
        return []
    return list(inspect.signature(factory).parameters.values())


def _annotations(factory: Callable[..., Any]) -> dict[str, Any]:
    try:
        return get_type_hints(factory.__init__ if inspect.isclass(factory) else factory, include_extras=True)
    except (NameError, TypeError):  # names that are imported only for type checking
        return {}


def _converted(value: Any, annotation: Any, setting: str) -> Any:
    adapter = TypeAdapter(tuple[annotation], config=ConfigDict(arbitrary_types_allowed=True))
    try:
        return adapter.validate_python((respelled_for(annotation, _expanded(value, setting)),))[0]
    except ValidationError as error:
        # Its own text would quote the value.
        reason = error.errors()[0]["msg"].removeprefix("Value error, ").rstrip(".")
        raise ConfigError(f"{setting} is wrong: {reason}.") from None


def _expanded(value: Any, setting: str) -> Any:
    if isinstance(value, dict):
        return {key: _expanded(child, setting) for key, child in value.items()}
    if isinstance(value, list):
        return [_expanded(child, setting) for child in value]
    try:
        return value and expand(value, setting)
    except ConfigError as error:
        raise MissingVariableError(str(error)) from None
