"""Checks that the config has the durable provider that `profile: audit` requires."""

from pipeledger.config.settings import Settings
from pipeledger.model.errors import ConfigError
from pipeledger.providers.loading import configured_entries, is_durable


def require_durable_provider(settings: Settings) -> None:
    """Raise ConfigError unless some provider is durable."""
    problems = []
    for entry in configured_entries(settings):
        try:
            if is_durable(entry):
                return
        except ConfigError as error:
            problems.append(str(error))
    advice = 'Add one of type sql or openlineage, or set "delivery: durable" on opentelemetry or rotating_file.'
    summary = f'{settings.config_path}: "profile: audit" needs a durable provider. {advice}'
    raise ConfigError("\n".join([summary, *problems]))
