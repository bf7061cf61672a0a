"""Writes to the terminal. Every string is shown as text: no markup, and no control characters."""

import io
import json
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, fields, is_dataclass
from datetime import date
from typing import Any, NoReturn

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MAX_CELL_LENGTH = 300
_GAP = 2
#: Text folds down to this width before an optional column is left out.
_FOLDED_WIDTH = 44
_STYLES = {
    "bold red": ("BREACHED", "FAILED", "LOAD_FAILED", "FAILURE", "SUSPECT", "RED", "FAIL", "critical"),
    "yellow": (
        "STUCK",
        "AT_RISK",
        "UNKNOWN",
        "SILENT",
        "MISSING",
        "OUTDATED",
        "SLOW",
        "DROPPED",
        "ANOMALY",
        "STALE",
        "WARNING",
        "AMBER",
        "WARN",
        "warning",
    ),
    "green": ("MET", "OK", "SUCCESS", "GREEN"),
    "dim": ("SKIPPED", "PAUSED", "WAITING", "UNWRITTEN", "CANCELLED"),
}
_STYLE_OF = {word: style for style, words in _STYLES.items() for word in words}


@dataclass(frozen=True)
class Column:
    title: str
    is_number: bool = False
    #: Long text folds onto further lines, so that the other columns stay whole.
    folds: bool = False
    #: Left out, from the right, while the table is wider than the terminal.
    is_optional: bool = False


def text(value: object, style: str = "") -> Text:
    return Text(_printable(str(value), sys.stdout), style)


def state(word: str) -> Text:
    """Colour a word such as BREACHED or SUCCESS."""
    return text(word, _STYLE_OF.get(word, ""))


def console(*, is_error: bool = False) -> Console:
    return Console(stderr=is_error, markup=False, emoji=False, highlight=False)


def say(message: str | Text = "", style: str = "") -> None:
    """Print a line that is never wrapped, so that paths and commands can be copied."""
    console().print(message if isinstance(message, Text) else text(message, style), soft_wrap=True)


def paragraph(message: str, style: str = "") -> None:
    console().print(text(message, style))


def item(heading: str | Text, detail: str) -> None:
    """Print a line, and under it a longer text that is indented."""
    terminal = console()
    terminal.print(heading if isinstance(heading, Text) else text(heading, "bold"))
    for line in text(detail).wrap(terminal, max(terminal.width - 2, 10)):
        line.rstrip()
        terminal.print(Text("  ") + line)


def warn(message: str) -> None:
    console(is_error=True).print(text(f"Warning: {message}", "yellow"), soft_wrap=True)


def problem(message: str) -> None:
    console(is_error=True).print(text(message, "red"), soft_wrap=True)


def mention_limit(shown: int, limit: int, *, was_asked_for: bool) -> None:
    if shown == limit and not was_asked_for:
        console(is_error=True).print(f"These are the first {limit:,}. For more, use --limit.", style="dim")


def exit_with_findings() -> NoReturn:
    """End with status 1: a check found something, or some input was rejected."""
    raise typer.Exit(1)


def table(columns: Sequence[str | Column], rows: Iterable[Sequence[object]]) -> None:
    """Print rows of any values. None is shown as a dash."""
    terminal = console()
    specs = [Column(column) if isinstance(column, str) else column for column in columns]
    cells = [[_cell(value) for value in row] for row in rows]
    shown = _columns_that_fit(specs, cells, terminal.width)
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column in (specs[index] for index in shown):
        justify: Any = "right" if column.is_number else "left"
        grid.add_column(text(column.title), justify=justify, no_wrap=not column.folds, overflow="fold")
    for row in cells:
        grid.add_row(*(row[index] for index in shown))
    terminal.print(grid)
    filled = {index for row in cells for index, cell in enumerate(row) if cell.plain != "-"}
    if left_out := [specs[index].title for index in sorted(filled - {*shown})]:
        note = f"No room for {', '.join(left_out)}. Widen the terminal, or use --json."
        console(is_error=True).print(note, style="dim")


def lines_printed_by(show: Callable[[], None]) -> int:
    """Count the lines that a function would print, and print none."""
    with redirect_stdout(io.StringIO()) as captured, redirect_stderr(captured):
        show()
    return captured.getvalue().count("\n")


def print_json(value: object) -> None:
    sys.stdout.write(json_text(value))


def json_text(value: object) -> str:
    """Write dataclasses as objects, and times in ISO 8601."""
    return json.dumps(value, default=_to_json, indent=2) + "\n"


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function of (done, total) that moves a bar, on a terminal only."""
    terminal = console(is_error=True)
    if not terminal.is_terminal:
        yield lambda done, total: None
        return
    from rich.progress import Progress

    with Progress(console=terminal, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total or None)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage().removeprefix("pipeledger: "))


WARNINGS = _Warnings(logging.WARNING)


def _printable(value: str, stream: Any) -> str:
    encoding = getattr(stream, "encoding", None) or "utf-8"
    shown = _CONTROL.sub(lambda found: " " if found[0].isspace() else "\ufffd", value)
    return shown.encode(encoding, "replace").decode(encoding)


def _columns_that_fit(columns: Sequence[Column], rows: Sequence[Sequence[Text]], width: int) -> list[int]:
    widths = {}
    for index, column in enumerate(columns):
        longest = max([len(column.title), *(row[index].cell_len for row in rows)])
        widths[index] = (min(longest, _FOLDED_WIDTH) if column.folds else longest) + _GAP
    for index in reversed(range(len(columns))):
        if columns[index].is_optional and sum(widths.values()) - _GAP > width:
            del widths[index]
    return list(widths)


def _cell(value: object) -> Text:
    if isinstance(value, Text):
        return value
    if value is None:
        return Text("-", "dim")
    line = " ".join(str(value).split())
    return text(line if len(line) <= _MAX_CELL_LENGTH else f"{line[: _MAX_CELL_LENGTH - 3]}...")


def _to_json(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return value.isoformat() if isinstance(value, date) else str(value)
