from pipeledger.cli import output
from pipeledger.cli.stores import open_backend, report_settings
from pipeledger.config.loading import config_path
from pipeledger.config.settings import Options
from pipeledger.model.errors import ConfigError
from pipeledger.reports.declarations import unmatched_entries


def command(options: Options) -> None:
    """Store the config's declarations now, even over a newer version, and warn of names that match nothing."""
    settings = report_settings(options)
    if settings.config_path is None:
        raise ConfigError(f"{config_path(options)}: no such file. Name one with --config, or run: pipeledger init")
    with open_backend(options) as backend:
        backend.apply_config()
        unmatched = backend.store.read(lambda connection: unmatched_entries(connection, settings))
    for warning in (*settings.file.warnings, *unmatched):
        output.warn(warning)
    scope = settings.scope
    output.say(f"Applied {settings.config_path} to {scope.project}/{scope.environment} in {backend.store.label}.")
