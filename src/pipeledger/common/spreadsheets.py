"""Writes CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable
from datetime import datetime

_FORMULA_SIGNS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def csv_file(rows: Iterable[Iterable[object]]) -> bytes:
    """Return a file that a spreadsheet opens as UTF-8, and in which no cell is taken for a formula."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    if isinstance(value, str) and (value.lstrip().startswith(_FORMULA_SIGNS) or value.startswith(("\t", "\r"))):
        return f"'{value}"
    return value
