"""Opens the store, the backend or the channel for a command."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from pipeledger.cli import output
from pipeledger.config.loading import load_valid_settings, with_environment
from pipeledger.config.settings import Options, Settings
from pipeledger.model.errors import ConfigError, UnknownNameError
from pipeledger.model.urls import scheme_of, store_label
from pipeledger.recorder.recorder import Recorder
from pipeledger.reports.contents import unknown_scope
from pipeledger.reports.owners import find_owner
from pipeledger.reports.selection import Selection
from pipeledger.store.database import Access, Store

if TYPE_CHECKING:
    from pipeledger.delivery.backends.sql import SqlBackend
    from pipeledger.delivery.channel import Channel


def report_settings(options: Options) -> Settings:
    """Load the settings without writing anything to disk."""
    return load_valid_settings(options, remember=False)


@contextmanager
def open_store(settings: Settings, access: Access = "existing") -> Iterator[Store]:
    _require_database(settings)
    with closing(Store(settings.store_url, settings.file.schema, access)) as store:
        yield store


def reading(options: Options) -> AbstractContextManager[Store]:
    """Open a store that must exist already, creating nothing."""
    return open_store(report_settings(options))


@contextmanager
def open_channel(options: Options, access: Access = "migrate") -> Iterator["Channel"]:
    """Open the spool and the backend. With `access="existing"`, nothing is created."""
    from pipeledger.delivery.channel import Channel

    settings = load_valid_settings(options, remember=access != "existing")
    with closing(Channel(Recorder(settings), access)) as channel:
        yield channel


@contextmanager
def open_backend(options: Options, access: Access = "migrate") -> Iterator["SqlBackend"]:
    """Open the backend of a database, for work that a server does not offer."""
    from pipeledger.delivery.backends.sql import SqlBackend

    settings = load_valid_settings(options, remember=access != "existing")
    _require_database(settings)
    backend = SqlBackend(settings, access, Recorder(settings).describe)
    with closing(backend.store):
        yield backend


@contextmanager
def configured_store(options: Options) -> Iterator[Store]:
    """Open an existing store for writing, after storing this config's cost rate and retention in it."""
    with open_backend(options, "existing") as backend:
        backend.push_config()
        yield backend.store


def selection(options: Options, project: str | None = None) -> Selection:
    """Return what a command covers: the whole store, unless an environment or a project was asked for."""
    return Selection(project, report_settings(options).scope.environment if with_environment(options).env else None)


def checked_selection(
    options: Options, project: str | None, owner: str | None, *, is_strict: bool = False
) -> Selection:
    """Return what a report covers, and say if a name matches nothing: an empty report would read as good news.

    A project or an environment may only be new, so it is a warning unless `is_strict`.
    """
    within = replace(selection(options, project), owner=owner)
    if within == Selection() or _is_server(report_settings(options)):
        return within
    with reading(options) as store:
        if problem := store.read(partial(unknown_scope, allowed=Selection(), within=within)):
            if is_strict:
                raise UnknownNameError(problem)
            output.warn(problem)
        return within if owner is None else replace(within, owner=store.read(partial(find_owner, typed=owner)))


def _is_server(settings: Settings) -> bool:
    return scheme_of(settings.store_url) in ("http", "https")


def _require_database(settings: Settings) -> None:
    if _is_server(settings):
        raise ConfigError(
            f"This command needs the database itself, and {store_label(settings.store_url)} is a pipeledger "
            "server. Open that address in a browser, or name the database with --db."
        )
