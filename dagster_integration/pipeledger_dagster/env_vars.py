"""Tells redaction which variables Dagster's `EnvVar`s read, so that their values are masked."""

from collections.abc import Iterable, Iterator, Mapping

import dagster as dg

from pipeledger.model.redaction import watch_variables
from pipeledger_dagster import storage


def watch_resources(resources: Iterable[dg.ResourceDefinition]) -> None:
    for resource in {id(one): one for one in resources}.values():
        watch_config(storage.resource_config(resource))


def watch_config(config: object) -> None:
    watch_variables(_variables(config, ""))


def _variables(config: object, setting: str) -> Iterator[tuple[str, str]]:
    """Yield each variable with the setting that it fills. In config, an EnvVar is {"env": NAME}."""
    if isinstance(config, Mapping):
        if config.keys() == {"env"} and isinstance(config["env"], str):
            yield config["env"], setting
        for key, value in config.items():
            yield from _variables(value, str(key))
    elif isinstance(config, list):
        for item in config:
            yield from _variables(item, setting)
