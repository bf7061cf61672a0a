"""Streams the events out of files: JSON Lines, one object or an array, plain or gzipped, of any size."""

import gzip
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from pipeledger.common.text import decode_stream
from pipeledger.model.errors import ConfigError
from pipeledger.model.oversize import EVENT_LIMIT
from pipeledger.openlineage.scanner import Scanner
from pipeledger.openlineage.trimming import PIECE, TEXT_LIMIT, TooLargeError, check_size, read_trimmed

DEPTH_LIMIT = 200

_CHUNK = 1024 * 1024
# More than the start of an event's line.
_LOOK_AHEAD = 100
_SUFFIXES = (".json", ".jsonl", ".ndjson")
# What may separate events: an array's brackets and commas, line ends, and the BOMs of concatenated files.
_SEPARATORS = re.compile(r"[\s,\[\]\ufeff\x1e\x1a\x00]*")
_NEXT_EVENT = re.compile(r"\n(?=\{)")
_OPEN_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*\\?\Z', re.DOTALL)
_DECODER = json.JSONDecoder(strict=False)


@dataclass(frozen=True)
class Unreadable:
    """A placeholder for an event that could not be read."""

    reason: str


def files_in(paths: Iterable[Path]) -> list[Path]:
    found = []
    for path in paths:
        if not path.exists():
            raise ConfigError(f"{path}: no such file or folder.")
        inside = sorted(filter(_is_event_file, path.rglob("*"))) if path.is_dir() else [path]
        if not inside:
            raise ConfigError(f"{path}: holds no file that ends in {', '.join(_SUFFIXES)}, with or without .gz.")
        found += inside
    return found


def read_events(stream: IO[bytes], label: str) -> Iterator[tuple[str, Any]]:
    """Yield (place, value) pairs from a buffered stream. After a broken event, reading goes on with the next."""
    reader = _Reader(_decoded(stream))
    try:
        for line, value in reader.values():
            yield f"{label}:{line}", value
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        yield (f"{label}:{reader.line}", Unreadable(f"the file is damaged or cut short here ({error}). Copy it again."))


def unless_too_large(event: Any) -> Any:
    """Hold an event that is parsed already to the limit that its text would have."""
    try:
        check_size(event)
    except TooLargeError as error:
        return Unreadable(str(error))
    return event


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(DEPTH_LIMIT):
        inner = (one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list))
        if not (level := [child for children in inner for child in children if isinstance(child, dict | list)]):
            return False
    return True


def _is_event_file(path: Path) -> bool:
    return path.is_file() and path.name.lower().removesuffix(".gz").endswith(_SUFFIXES)


def _decoded(stream: IO[bytes]) -> Iterator[str]:
    buffered: Any = stream
    if buffered.peek(2)[:2] == b"\x1f\x8b":
        buffered = gzip.GzipFile(fileobj=buffered)
    yield from decode_stream(iter(lambda: buffered.read1(_CHUNK), b""), head=buffered.peek(4)[:4])


class _Reader:
    def __init__(self, chunks: Iterator[str]) -> None:
        self.line = 1
        self._chunks = chunks
        self._text = ""
        self._position = 0
        self._read_error: Exception | None = None

    def values(self) -> Iterator[tuple[int, Any]]:
        while self._skip_to_value():
            line = self.line
            yield line, self._value()
        if self._read_error:
            raise self._read_error

    def _skip_to_value(self) -> bool:
        while True:
            gap = _SEPARATORS.match(self._text, self._position)
            self._move(gap.end() if gap else self._position)
            if self._position < len(self._text):
                return True
            if not self._read_more():
                return False

    def _value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                # Only an error in the last line, or in a string that is still open, may go away with more input.
                is_cut = self._text.find("\n", error.pos) == -1 or _OPEN_STRING.match(self._text, error.pos)
                if is_cut and len(self._text) - self._position > EVENT_LIMIT:
                    return self._large_value()
                if not (is_cut and self._read_more()):
                    return self._skip(f"not valid JSON ({error.msg.removesuffix(' at').lower()}). Mend or remove it.")
            except (RecursionError, ValueError):
                return self._skip(f"nested deeper than the limit of {DEPTH_LIMIT} levels, or holds an endless number.")
            else:
                if end - self._position > EVENT_LIMIT:
                    del value
                    return self._large_value()
                self._move(end)
                return value

    def _large_value(self) -> Any:
        start = self._next_start()
        scanner = Scanner(self._pieces(start))
        try:
            try:
                value = read_trimmed(scanner)
            except TooLargeError as error:
                value = Unreadable(str(error))
                if not scanner.finish():
                    raise
        except RecursionError:
            return self._skip(f"nested deeper than the limit of {DEPTH_LIMIT} levels.", start)
        except ValueError as error:
            return self._skip(str(error), start)
        self._position -= len(scanner.rest)
        self.line -= scanner.rest.count("\n")
        return value

    def _pieces(self, start: re.Pattern[str]) -> Iterator[str]:
        """Yield the text up to the next line that starts an event, so that one which is cut short swallows no other."""
        size = 0
        while size <= TEXT_LIMIT:
            while len(self._text) - self._position < PIECE + _LOOK_AHEAD and self._read_more():
                pass
            found = start.search(self._text, self._position, self._position + PIECE + _LOOK_AHEAD)
            piece = self._text[
                self._position : min(found.start() if found else len(self._text), self._position + PIECE)
            ]
            if not piece:
                return
            self._move(self._position + len(piece))
            size += len(piece)
            yield piece
        raise ValueError("over the limit of 256 MiB for one event, with the facets that are not read. Turn those off.")

    def _next_start(self) -> re.Pattern[str]:
        """Return the pattern of a line that starts an event: one that is indented no further than this one."""
        indent = self._position - self._text.rfind("\n", 0, self._position) - 1
        return _NEXT_EVENT if indent == 0 else re.compile(rf"\n(?=[ \t]{{0,{min(indent, 64)}}}\{{)")

    def _skip(self, reason: str, start: re.Pattern[str] | None = None) -> Unreadable:
        start = start or self._next_start()
        while (found := start.search(self._text, self._position)) is None:
            self._move(max(self._position, len(self._text) - _LOOK_AHEAD))
            if not self._read_more():
                self._move(len(self._text))
                return Unreadable(reason)
        self._move(found.end())
        return Unreadable(reason)

    def _move(self, position: int) -> None:
        self.line += self._text.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        """At least double the unparsed text, keeping the current line's start. Return False at the end."""
        keep_from = max(self._text.rfind("\n", 0, self._position) + 1, self._position - 64)
        parts, wanted = [self._text[keep_from:]], max(len(self._text) - self._position, 1)
        try:
            while wanted > 0 and (chunk := next(self._chunks, None)) is not None:
                parts.append(chunk)
                wanted -= len(chunk)
        except (OSError, EOFError, zlib.error, UnicodeError) as error:
            self._read_error = error  # what came before it is still good
        self._text, self._position = "".join(parts), self._position - keep_from
        return any(parts[1:])
