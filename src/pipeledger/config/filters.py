"""Checks that a probe's filter is one SQL condition, which can neither end its query nor start another."""

import re
from itertools import accumulate

from pipeledger.model.redaction import Redactor

_LONGEST = 10_000
_EXAMPLE = """Write one condition, like "region = 'eu'"."""
# A backslash escapes a quote in some databases, and is a plain character in the others.
_QUOTED = [
    re.compile(rf"""{string}|"[^"]*"|`[^`]*`|--[^\n]*|/\*.*?\*/""", re.DOTALL)
    for string in (r"'[^']*'", r"'(?:[^'\\]|\\.)*'")
]
# Databases disagree on whether these open a string or a comment, and so on whether a later semicolon is inside one.
_DISPUTED = re.compile(r"[\\$#\[`]|--|//|/\*|'{3}|\"{3}|\b[qQ]'")


def parse_filter(text: str) -> str:
    condition = text.strip()
    if not condition or len(condition) > _LONGEST:
        raise ValueError(f"is empty or over {_LONGEST:,} characters. {_EXAMPLE}")
    if re.match(r"(?i)(where|select)\b", condition):
        raise ValueError(f"starts with {condition[:6].strip()}. {_EXAMPLE}")
    readings = [quoted.sub(" ", condition) for quoted in _QUOTED]
    if ";" in (condition if _DISPUTED.search(condition) else readings[0]):
        raise ValueError(f"has a semicolon, which could end the statement. {_EXAMPLE}")
    if not any(map(_is_closed, readings)):
        raise ValueError(f"has a quote, a comment or a parenthesis without its other half. {_EXAMPLE}")
    if Redactor().text(condition) != condition:
        raise ValueError("seems to hold a secret, and a filter is stored in the ledger. Put the condition in a view.")
    return condition


def _is_closed(code: str) -> bool:
    depths = [0, *accumulate(1 if bracket == "(" else -1 for bracket in re.findall("[()]", code))]
    return min(depths) == depths[-1] == 0 and not re.search(r"""['"`]|/\*""", code)
