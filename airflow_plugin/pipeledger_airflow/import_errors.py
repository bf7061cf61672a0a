"""Shortens Airflow's record of an import error to the exception, and the line of the team's code that raised it."""

import re
from pathlib import PurePosixPath

from pipeledger.model.terminal import without_colours

_FRAME = re.compile(r'^  File "(?P<path>.+)", line (?P<line>\d+).*\n(?:  .*\n)*?(?=  File "|(?!  ))', re.MULTILINE)
_LIBRARY = re.compile(r"^<|/(site|dist)-packages/|/lib(64)?/python3")
_MODULE = re.compile(r"^(?:[\w<>]+\.)+(?=\w+(:|$))")
_DEFAULT_BUNDLE = "dags-folder"


def file_label(filename: str, bundle: str | None, folder: str) -> str:
    """Return a file's path in the DAGs folder, or in its bundle and after that one's name."""
    path = filename.removeprefix(f"{folder.rstrip('/')}/")
    return path if bundle in (None, _DEFAULT_BUNDLE) or path.startswith("/") else f"{bundle}/{path}"


def summarize(stacktrace: str, filename: str, folder: str) -> str:
    """Lines of code and a message's further lines are left out, since they may quote values."""
    last = without_colours(stacktrace).rpartition("Traceback (most recent call last):\n")[2]
    frames = list(_FRAME.finditer(last))
    first, *rest = [line.strip() for line in last[frames[-1].end() if frames else 0 :].strip().splitlines()] or [""]
    text = _MODULE.sub("", f"{first} {rest[0]}" if rest and first.endswith(":") else first) or "Airflow gives no error."
    own = next((frame for frame in reversed(frames) if not _LIBRARY.search(frame["path"])), None)
    if own is None:
        return text
    text = text.removesuffix(".")
    if own["path"] == filename or own["path"].endswith(f"/{filename}"):
        return f"{text} (line {own['line']})"
    path = PurePosixPath(own["path"])
    return f"{text} ({path.relative_to(folder) if path.is_relative_to(folder) else path.name}, line {own['line']})"
