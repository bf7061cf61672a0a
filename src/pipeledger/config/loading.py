"""Loads the settings. A flag overrides the environment, which overrides the file."""

import os
import re
from dataclasses import fields, replace
from pathlib import Path

from pipeledger.config.files import read_bytes
from pipeledger.config.settings import ConfigFile, Options, Settings
from pipeledger.config.snapshot import load_snapshot, save_snapshot
from pipeledger.config.urls import normalize_store_url, sqlite_path, store_id
from pipeledger.config.variables import expand
from pipeledger.config.worker import Worker, impersonating_worker
from pipeledger.model.errors import ConfigError
from pipeledger.model.ids import DEFAULT, stable_id
from pipeledger.model.preparation import Scope

CONFIG_NAME = "pipeledger.yaml"
_DEFAULT_HOME = "~/.pipeledger"


def is_disabled() -> bool:
    return os.environ.get("PIPELEDGER_DISABLED", "").strip().lower() in ("1", "true", "yes", "on")


def with_environment(options: Options, fallback: Options | None = None) -> Options:
    """Fill the unset options from PIPELEDGER_* variables, then from the fallback."""
    return Options(
        **{
            field.name: getattr(options, field.name)
            or os.environ.get(f"PIPELEDGER_{field.name.upper()}", "").strip()
            or getattr(fallback, field.name, None)
            for field in fields(Options)
        }
    )


def home_folder(options: Options) -> Path:
    return _absolute(with_environment(options).home or _DEFAULT_HOME)


def config_path(options: Options) -> Path:
    """Return where the config file is, or would be."""
    named = with_environment(options).config
    return _absolute(named) if named else home_folder(options) / CONFIG_NAME


def export_worker(options: Options) -> None:
    """Make the processes that this one starts as other users use its home, config and store."""
    if impersonating_worker() is None:
        Worker(Path.home(), os.path.lexists(config_path(options))).export()


def load_settings(options: Options, *, remember: bool = True) -> Settings:
    """Load the settings. A bad config does not raise: the last valid one is used, and `problem` says why.

    `remember` keeps a valid config as the snapshot. Reports turn it off, since they create nothing.
    """
    worker = impersonating_worker()
    settings = _load(with_environment(options), remember, worker)
    return settings if worker is None or _may_write(settings.spool_folder, settings.home) else _with_own_spool(settings)


def load_valid_settings(options: Options, *, remember: bool = True) -> Settings:
    settings = load_settings(options, remember=remember)
    if settings.problem:
        raise ConfigError(settings.problem)
    return settings


def _absolute(path: str) -> Path:
    return Path(_as_worker(path)).expanduser().absolute()


def _as_worker(location: str) -> str:
    """Expand ~ in a path or an SQLite URL as the worker does, if this process is its task under another user."""
    worker = impersonating_worker()
    found = worker and re.match(r"(sqlite:///)?~(?=/|$)", location)
    return f"{found[1] or ''}{worker.user_folder}{location[found.end() :]}" if worker and found else location


def _load(options: Options, remember: bool, worker: Worker | None) -> Settings:
    home, path = home_folder(options), config_path(options)
    has_file = bool(options.config) or os.path.lexists(path) or bool(worker and worker.has_config)
    config_id = stable_id(path, options.env)[:13]
    holding = home / "spool" / f"unconfigured-{config_id}"
    file_path = path if has_file else None
    settings = Settings(home, file_path, ConfigFile(), Scope(), None, holding, holding, env=options.env)
    if has_file:
        file, problem, usable = _read(path, options, home / "cache" / f"config-{config_id}.json", remember)
        settings = replace(settings, file=file, problem=problem)
        if not usable:
            return settings
    try:
        url = _store_url(options, settings)
    except ConfigError as error:
        return replace(settings, problem=str(error))
    file = settings.file
    environment = file.environment or options.env or DEFAULT
    return replace(
        settings,
        url=url,
        scope=Scope(file.project or DEFAULT, environment, file.source, file.ignore, file.only),
        spool_folder=home / "spool" / store_id(url, file.schema),
    )


def _may_write(folder: Path, home: Path) -> bool:
    # A home that this user created would shut the worker out.
    nearest = next((one for one in (folder, folder.parent) if os.path.lexists(one)), home)
    return os.access(nearest, os.W_OK | os.X_OK)


def _with_own_spool(settings: Settings) -> Settings:
    """Spool in this user's own folder, for a task that may not write its worker's. The store stays the worker's."""
    own = Path(_DEFAULT_HOME).expanduser().absolute() / "spool"
    holding, file = own / settings.holding_folder.name, sqlite_path(settings.url or "")
    settings = replace(settings, spool_folder=own / settings.spool_folder.name, holding_folder=holding)
    if settings.url and (file is None or os.access(file, os.W_OK)):
        return settings
    problem = (
        f"{settings.problem or f'{file} cannot be written.'} This task runs as another user than its worker. "
        f"Give a group of both users write access to {settings.home} and all that is in it."
    )
    return replace(settings, url=None, problem=problem, spool_folder=holding)


def _read(path: Path, options: Options, target: Path, remember: bool) -> tuple[ConfigFile, str | None, bool]:
    """Return the file or its last valid version, what is wrong with it, and whether it can name the store."""
    snapshot = load_snapshot(target, path)
    if snapshot and snapshot.is_current:
        return snapshot.file, None, True
    from pipeledger.config.reader import read_config  # pydantic and PyYAML stay off a hook's usual path

    try:
        raw = read_bytes(path)
        file = read_config(path, options.env)
    except ConfigError as error:
        if snapshot is None:
            return ConfigFile(), str(error), False
        return snapshot.file, str(error), bool(options.url) or not snapshot.lost_url
    if remember:
        save_snapshot(target, path, file, raw)
    return file, None, True


def _store_url(options: Options, settings: Settings) -> str:
    if options.url:
        return normalize_store_url(_as_worker(options.url), Path.cwd())
    if settings.file.url and settings.config_path:
        url = expand(settings.file.url, f"{settings.config_path}: system.url")
        return normalize_store_url(_as_worker(url), settings.config_path.parent)
    return normalize_store_url("sqlite:///pipeledger.db", settings.home)
