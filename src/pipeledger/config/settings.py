"""The settings of a process, merged from flags, the environment and the config file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pipeledger.model.declarations import ProjectConfig
from pipeledger.model.errors import ConfigError
from pipeledger.model.preparation import Scope
from pipeledger.rules.incidents.routing import Route

if TYPE_CHECKING:  # it brings in PyYAML
    from pipeledger.config.providers import ProviderEntry


@dataclass(frozen=True)
class Options:
    """Settings given outside the file: flags, arguments, or Airflow's [pipeledger] section."""

    url: str | None = field(default=None, repr=False)
    config: str | None = None
    env: str | None = None
    home: str | None = None


@dataclass(frozen=True)
class Token:
    """A bearer token that `pipeledger serve` accepts."""

    name: str
    #: With its ${VAR} still unexpanded.
    token: str = field(repr=False)
    scopes: tuple[str, ...]


@dataclass(frozen=True)
class ConfigFile:
    """A valid config file. The defaults stand for having none."""

    project: str | None = None
    environment: str | None = None
    source: str | None = None
    url: str | None = field(default=None, repr=False)
    schema: str | None = None
    ignore: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    redact: tuple[str, ...] = ()
    spool_max_mb: int = 512
    declared: ProjectConfig | None = None
    routes: tuple[Route, ...] = field(default=(), repr=False)
    #: (name, URL) pairs. Like routes, these have their ${VAR} still unexpanded.
    connections: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    heartbeat_url: str | None = field(default=None, repr=False)
    #: Where people open the pages.
    public_url: str | None = None
    #: The snapshot drops the tokens and the providers, so only `read_config` gives them.
    tokens: tuple[Token, ...] = field(default=(), compare=False)
    providers: "tuple[ProviderEntry, ...]" = field(default=(), compare=False)
    #: Changes when a provider is edited. Empty if there are none.
    providers_digest: str = ""
    is_audited: bool = False
    include: tuple[str, ...] = ()
    #: The environment variables that were expanded into these values.
    variables: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Settings:
    home: Path
    config_path: Path | None
    file: ConfigFile
    scope: Scope
    #: None while there is no valid config to name the store.
    url: str | None = field(repr=False)
    #: Where events wait while `url` is None.
    holding_folder: Path
    spool_folder: Path
    #: What is wrong with the config, when these are the last valid settings or none at all.
    problem: str | None = None
    #: The entry of `environments` that was asked for.
    env: str | None = None

    @property
    def store_url(self) -> str:
        if self.url is None:
            raise ConfigError(self.problem)
        return self.url
