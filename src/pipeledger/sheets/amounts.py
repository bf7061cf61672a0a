"""Reads a column of dollar amounts, with a decimal point or comma. An ambiguous column is refused."""

import math
import re
from collections.abc import Iterable

from pipeledger.model.errors import ConfigError
from pipeledger.sheets.reading import Line

_DOLLARS = re.compile(r"US ?\$|USD|\$", re.IGNORECASE)
_GROUPING = re.compile(r"[ '\u2019\u2009]")
_EXPONENT = r"(?:[eE][+-]?\d{1,2})?"
_LARGEST = 1e12


class Amounts:
    def __init__(self, lines: Iterable[Line], field: str, separator: str | None, decimal: str | None) -> None:
        self._field = field
        self._decimal = decimal or self._infer_decimal_mark(list(lines), separator)

    def read(self, line: Line) -> float:
        """Return the line's amount, or raise ValueError with a message about the cell."""
        value = line.cells.get(self._field)
        if value is None:
            raise ValueError("the amount is empty.")
        amount = value if type(value) is int or type(value) is float else _number(str(value), self._decimal)
        if amount is None or not math.isfinite(amount) or abs(amount) > _LARGEST:
            raise ValueError(
                f'"{str(value)[:40]}" is not an amount in US dollars. Write it like 1234{self._decimal}50.'
            )
        return float(amount)

    def _infer_decimal_mark(self, lines: list[Line], separator: str | None) -> str:
        texts = [(line, text) for line in lines if isinstance(text := line.cells.get(self._field), str)]
        readings = [(line, text, _number(text, "."), _number(text, ",")) for line, text in texts]
        points = [one for one in readings if one[3] is None and one[2] is not None]
        commas = [one for one in readings if one[2] is None and one[3] is not None]
        if points and commas:
            raise ConfigError(
                f'{commas[0][0].place}: "{commas[0][1]}" has a decimal comma, and "{points[0][1]}" at '
                f"{points[0][0].place} a point. Use one."
            )
        if points or commas:
            return "." if points else ","
        for line, text, with_point, with_comma in readings:
            # Where commas separate the columns, a point is the decimal mark.
            if with_point != with_comma and ("," in text or separator == ";"):
                raise ConfigError(
                    f'{line.place}: "{text}" could be {with_point:g} or {with_comma:g}. Say which mark is '
                    f"the decimal one: --decimal . or --decimal ,"
                )
        return "."


def _number(text: str, decimal: str) -> float | None:
    bare = _GROUPING.sub("", _DOLLARS.sub("", text)).replace("\u2212", "-")
    if bare in ("-", "\u2013"):  # zero, in accounting format
        return 0.0
    if negative := re.fullmatch(r"\((.*)\)|(.*)-", bare):
        bare = f"-{negative[1] or negative[2]}"
    group = "," if decimal == "." else "."
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}}|\d*)"
    if not (
        re.fullmatch(rf"[+-]?{whole}(?:[{decimal}]\d*)?{_EXPONENT}", bare, re.ASCII) and re.match(r"[+-]?[.,]?\d", bare)
    ):
        return None
    return float(bare.replace(group, "").replace(decimal, "."))
