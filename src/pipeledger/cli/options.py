"""The options that commands share, and how their values are read."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import wraps
from typing import Annotated, Any

import typer

from pipeledger.common.dates import parse_datetime
from pipeledger.config.settings import Options
from pipeledger.model.durations import parse_duration
from pipeledger.model.errors import ConfigError
from pipeledger.model.times import as_utc, utc_now

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of a table.")]
Limit = Annotated[
    int | None,
    typer.Option(min=1, max=1_000_000, metavar="N", help="The most rows to show. Default: 30, or 1,000 as JSON."),
]
PipelineName = Annotated[str | None, typer.Argument(metavar="[PIPELINE]", help="Only this pipeline.")]
Since = Annotated[
    str | None, typer.Option(metavar="TIME", help="From this UTC date or time, or this long ago, such as 7d.")
]
Owner = Annotated[str | None, typer.Option(metavar="NAME", help="Only what this owner has, alone or with others.")]
Project = Annotated[str | None, typer.Option(metavar="NAME", help="Only this project.")]

_STORE_OPTIONS = {
    "db": ("URL", "The store. Default: PIPELEDGER_URL, else the config's, else SQLite in PIPELEDGER_HOME."),
    "config": ("FILE", "The config file. Default: PIPELEDGER_CONFIG, else pipeledger.yaml in PIPELEDGER_HOME."),
    "env": ("NAME", "The environment. Default: PIPELEDGER_ENV."),
}


def with_store_options(command: Callable[..., None], *, is_group: bool = False) -> Callable[..., None]:
    """Give a command --db, --config and --env in place of its first parameter."""

    @wraps(command)
    def run(context: typer.Context, **values: Any) -> None:
        # `alerts --db URL test` means the same as `alerts test --db URL`.
        outer = context.parent.params if context.parent else {}
        options = Options(*(values.pop(name) or outer.get(name) for name in _STORE_OPTIONS))
        if not (is_group and context.invoked_subcommand):
            command(options, **values)

    keyword = inspect.Parameter.KEYWORD_ONLY
    own = list(inspect.signature(command, eval_str=True).parameters.values())[1:]
    parameters = [
        inspect.Parameter("context", keyword, annotation=typer.Context),
        *(parameter.replace(kind=keyword) for parameter in own),
    ]
    for name, (metavar, text) in _STORE_OPTIONS.items():
        option = typer.Option(f"--{name}", metavar=metavar, help=text, rich_help_panel="Store")
        annotation = Annotated[str | None, option]
        parameters.append(inspect.Parameter(name, keyword, default=None, annotation=annotation))
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def rows_to_show(as_json: bool) -> int:
    return 1_000 if as_json else 30


def read_duration(text: str, flag: str) -> timedelta:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise ConfigError(f"{flag} {error}") from None


def read_time(text: str, flag: str, *, ahead: bool = False) -> datetime:
    """Read a date or time, in UTC unless it says otherwise, or a distance from now.

    `-2h` and `2h ago` are in the past, and `+2h` and `in 2h` in the future. `ahead` decides for a bare `2h`.
    """
    spelled = text.strip().lower()
    if spelled == "now":
        return utc_now()
    with suppress(ValueError, OverflowError):
        # Any one character may separate an ISO date from its time.
        moment = as_utc(parse_datetime(re.sub(r"^(\d{8}|\d{4}-\d\d-\d\d)\D(?=\d)", r"\1t", spelled)))
        if 1 < moment.year < 9000:  # the first and last years leave no room for date arithmetic
            return moment
    distance = re.sub(r"^(?:[+-]|in )| ago$", "", spelled)
    is_ahead = spelled.startswith(("+", "in ")) or (ahead and distance == spelled)
    try:
        return utc_now() + parse_duration(distance) * (1 if is_ahead else -1)
    except ValueError:
        raise ConfigError(
            f'{flag} "{text[:100]}" is not a time. Write 2026-08-01, "2026-08-01 09:00" (UTC), '
            "2026-08-01T09:00+02:00, or a distance from now such as -7d or +2h."
        ) from None
