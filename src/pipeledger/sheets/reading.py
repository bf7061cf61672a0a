"""Finds the table in a file: below any title, on any sheet, with any separator and spelling of its headings."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

from pipeledger.common.text import decode_text
from pipeledger.model.errors import ConfigError, missing_extra
from pipeledger.model.redaction import storable

_SIZE_LIMIT = 100 * 1024 * 1024
_UNPACKED_LIMIT = 5 * _SIZE_LIMIT
_MAX_TITLE_ROWS = 50
_SEPARATORS = ",;\t|"
_INVISIBLE = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u200b": None, "\ufeff": None})
# A spreadsheet's escapes for a text cell: ="007" and '=x.
_MARKED_AS_TEXT = re.compile(r"""="(.*)"|'([=+@-].*)""", re.DOTALL)

_Rows = Iterator[tuple[int, Sequence[object]]]


@dataclass(frozen=True)
class Layout:
    #: For each field, the headings that mean it, the best first.
    headings: Mapping[str, Sequence[str]]
    is_enough: Callable[[set[str]], bool]
    #: The required headings, for an error message.
    needs: str


@dataclass(frozen=True)
class Line:
    #: file:line
    place: str
    #: The non-empty cells, by field.
    cells: dict[str, object]

    def text(self, field: str) -> str | None:
        value = self.cells.get(field)
        return None if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)


@dataclass(frozen=True)
class Table:
    fields: set[str]
    lines: list[Line]
    #: None for a workbook.
    separator: str | None


def read_table(path: Path, layout: Layout) -> Table:
    raw, seen = _read(path), []
    for separator, label, rows in _sheets(raw, path) if raw.startswith(b"PK\x03\x04") else _csv_candidates(raw, path):
        for _, cells in islice(rows, _MAX_TITLE_ROWS):
            seen.append([str(cell) for cell in map(_clean, cells) if cell is not None])
            if layout.is_enough(set(positions := _positions(cells, layout, label))):
                return Table(set(positions), list(_lines(rows, cells, positions, label, separator)), separator)
    widest = ", ".join(max(seen, key=len, default=[])[:12])[:300]
    raise ConfigError(
        f"{path}: no row has the headings that are needed: {layout.needs}. "
        + (f"The widest row has: {widest}" if widest else "The file is empty.")
    )


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            raw = file.read(_SIZE_LIMIT + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    if len(raw) > _SIZE_LIMIT:
        raise ConfigError(f"{path}: larger than the limit of 100 MiB. Split it by month.")
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise ConfigError(f"{path}: an old .xls workbook, or one with a password. Save it as .xlsx or CSV.")
    return raw


def _csv_candidates(raw: bytes, path: Path) -> Iterator[tuple[str | None, str, _Rows]]:
    text = decode_text(raw, path)
    return ((separator, str(path), _split(text, separator, path)) for separator in _SEPARATORS)


def _split(text: str, separator: str, path: Path) -> _Rows:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=separator != "\t")
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ConfigError(f"{path}:{line}: not CSV ({error}). Look for a quote that is never closed.") from None


def _sheets(raw: bytes, path: Path) -> list[tuple[str | None, str, _Rows]]:
    if not find_spec("openpyxl"):
        raise missing_extra("xlsx", "Reading a workbook")
    from openpyxl import load_workbook

    try:
        if sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(raw)).infolist()) > _UNPACKED_LIMIT:
            raise ConfigError(f"{path}: unpacks to more than the limit of 500 MiB. Split it by month.")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            book = load_workbook(io.BytesIO(raw), data_only=True)
    except ConfigError:
        raise
    except Exception:
        raise ConfigError(f"{path}: not a workbook that can be read. Save it again, as .xlsx or CSV.") from None
    sheets = sorted(book.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
    return [(None, f"{path} [{sheet.title}]", enumerate(sheet.iter_rows(values_only=True), 1)) for sheet in sheets]


def _positions(cells: Sequence[object], layout: Layout, label: str) -> dict[str, int]:
    keys = [_heading_key(cell) for cell in cells]
    positions = {}
    for field, headings in layout.headings.items():
        if heading := next((one for one in headings if one in keys), None):
            positions[field] = keys.index(heading)
    repeated = [cells[index] for index in positions.values() if keys.count(keys[index]) > 1]
    if repeated and layout.is_enough(set(positions)):
        raise ConfigError(f'{label}: two columns are called "{repeated[0]}". Remove or rename one.')
    return positions


def _lines(
    rows: _Rows, headings: Sequence[object], positions: Mapping[str, int], label: str, separator: str | None
) -> Iterator[Line]:
    for number, row in rows:
        cells = list(map(_clean, row))
        if separator and any(cell is not None for cell in cells[len(headings) :]):
            raise ConfigError(
                f'{label}:{number}: more cells than headings. Put a value that holds "{separator}" in quotes.'
            )
        filled = {index: cell for index, cell in enumerate(cells) if cell is not None}
        found = {field: filled[index] for field, index in positions.items() if index in filled}
        is_heading = all(
            _heading_key(cell) == _heading_key(headings[positions[field]]) for field, cell in found.items()
        )
        if not (is_heading or str(cells[0]).startswith("# ")):
            yield Line(f"{label}:{number}", found)


def _clean(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = storable(cell).translate(_INVISIBLE).replace("\r\n", "\n").strip()
    marked = _MARKED_AS_TEXT.fullmatch(text)
    return (marked[1] or marked[2] if marked else text) or None


def _heading_key(heading: object) -> str:
    return re.sub(r"[\W_]", "", str(heading or "").lower())
