"""Finds the commands, and turns errors into a message and an exit status."""

import inspect
import logging
import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import Annotated

import typer

from pipeledger.cli import commands, output
from pipeledger.cli.options import with_store_options
from pipeledger.model.errors import PipeledgerError, StoreMissingError, StoreUnavailableError

_USAGE_ERROR, _STORE_UNREACHABLE = 2, 3
_ELSEWHERE = (
    "If your ledger is elsewhere, name it with --db or PIPELEDGER_URL. "
    "This command does not read Airflow's [pipeledger] section."
)


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    logging.getLogger("pipeledger").addHandler(output.WARNINGS)
    try:
        build(arguments[0] if arguments else None)(args=list(arguments), prog_name="pipeledger")
    except PipeledgerError as error:
        output.problem(f"{error}\n{_ELSEWHERE}" if isinstance(error, StoreMissingError) else str(error))
        sys.exit(_STORE_UNREACHABLE if isinstance(error, StoreUnavailableError) else _USAGE_ERROR)
    finally:
        logging.getLogger("pipeledger").removeHandler(output.WARNINGS)


def build(wanted: str | None = None) -> typer.Typer:
    """Build the app. If `wanted` names a command, import only that one, so that it starts quickly."""
    app = _group(_root.__doc__, is_root=True)
    app.callback()(_root)
    modules = _modules_in(commands)
    if wanted in modules and "_PIPELEDGER_COMPLETE" not in os.environ:
        modules = {wanted: modules[wanted]}
    loaded = {name: import_module(module) for name, module in modules.items()}
    for name in sorted(loaded, key=lambda name: commands.PANELS.index(getattr(loaded[name], "PANEL", commands.UPKEEP))):
        _add(app, name, loaded[name])
    return app


def _modules_in(package: ModuleType) -> dict[str, str]:
    return {
        found.name.rstrip("_").replace("_", "-"): f"{package.__name__}.{found.name}"
        for found in pkgutil.iter_modules(package.__path__)
    }


def _add(parent: typer.Typer, name: str, module: ModuleType) -> None:
    panel = getattr(module, "PANEL", None)
    if not hasattr(module, "__path__"):
        parent.command(name, rich_help_panel=panel)(with_store_options(module.command))
        return
    has_command = hasattr(module, "command")
    group = _group(module.command.__doc__ if has_command else module.__doc__, has_command=has_command)
    if has_command:
        group.callback(invoke_without_command=True)(with_store_options(module.command, is_group=True))
    for child, path in _modules_in(module).items():
        _add(group, child, import_module(path))
    for child, command in getattr(module, "COMMANDS", {}).items():
        group.command(child)(with_store_options(command))
    parent.add_typer(group, name=name, rich_help_panel=panel)


def _group(text: str | None, *, is_root: bool = False, has_command: bool = False) -> typer.Typer:
    return typer.Typer(
        no_args_is_help=not has_command,
        add_completion=is_root,
        # A traceback with its local variables would show the store's password.
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
        help=inspect.cleandoc(text or ""),
    )


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        output.say(f"pipeledger {version('pipeledger')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Run history, health and freshness alerts, in your own SQL database.

    Start with `pipeledger status`. Options such as `--db` come after the command.
    """
