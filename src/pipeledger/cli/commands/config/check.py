from pipeledger.cli import output
from pipeledger.config.loading import config_path, with_environment
from pipeledger.config.reader import environments_in, read_config
from pipeledger.config.settings import Options
from pipeledger.model.errors import ConfigError
from pipeledger.model.formatting import counted


def command(options: Options) -> None:
    """Validate the config, in each of its environments, without a store or any secret. Exit 2 if it is wrong."""
    path, env = config_path(options), with_environment(options).env
    file = read_config(path, env)
    others = [] if env else environments_in(path)
    warnings = list(file.warnings)
    for name in others:
        try:
            warnings += read_config(path, name).warnings
        except ConfigError as error:
            raise ConfigError(f'In the environment "{name}":\n{error}') from None
    for warning in dict.fromkeys(warnings):
        output.warn(warning)
    entries = len(file.declared.pipelines) if file.declared else 0
    parts = [f"{entries:,} pipeline {'entry' if entries == 1 else 'entries'}", counted(len(file.routes), "route")]
    parts += [counted(len(others), "environment")] if others else []
    output.say(f"{path} is valid: {', '.join(parts)}.")
