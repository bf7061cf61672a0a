"""Control tables: what is left of a load, and its watermarks. Each command prints one JSON object."""

import inspect
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from pipeledger.cli import commands
from pipeledger.config.settings import Options
from pipeledger.control import ETLMonitor
from pipeledger.control.calls import CALLS, Call, as_json
from pipeledger.control.client import Client

PANEL = commands.MONITORING
# Accepted and ignored, since every report takes it.
_AlwaysJson = Annotated[bool, typer.Option("--json", hidden=True)]


def _command(name: str, call: Call) -> Callable[..., None]:
    """Build a command with an option for each argument. Values stay strings, and are validated like any caller's."""

    def command(options: Options, always_json: bool, **arguments: str | None) -> None:
        with closing(Client(options)) as client:
            _print(client.call(name, arguments))

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [inspect.Parameter("options", keyword)]
    for key, field in sorted(call.model.model_fields.items(), key=lambda item: not item[1].is_required()):
        metavar = "true|false" if field.annotation in (bool, bool | None) else key.rpartition("_")[2].upper()
        option = typer.Option(f"--{key.replace('_', '-')}", metavar=metavar, help=field.description)
        default = inspect.Parameter.empty if field.is_required() else None
        parameters.append(inspect.Parameter(key, keyword, default=default, annotation=Annotated[str | None, option]))
    parameters.append(inspect.Parameter("always_json", keyword, default=False, annotation=_AlwaysJson))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__doc__ = call.summary
    return command


def _register(
    options: Options,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="YAML or JSON.")],
    always_json: _AlwaysJson = False,
) -> None:
    """Register all that a file lists, or on an error none of it."""
    with closing(Client(options)) as client:
        _print(client.register_file(file))


def _generate_execution_id(options: Options, always_json: _AlwaysJson = False) -> None:
    """Make a new execution id."""
    _print({"ExecutionID": ETLMonitor.generate_execution_id()})


def _print(result: dict[str, Any]) -> None:
    sys.stdout.write(as_json(result) + "\n")


COMMANDS = {
    "register": _register,
    "generate-execution-id": _generate_execution_id,
    **{name.replace("_", "-"): _command(name, call) for name, call in CALLS.items()},
}
