"""Validators for single arguments. Each raises ValueError with a message that follows the argument's name."""

import os
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from numbers import Number
from uuid import UUID

from pipeledger.control.dates import read_time
from pipeledger.model.errors import did_you_mean
from pipeledger.model.redaction import Redactor, storable
from pipeledger.model.times import format_time, utc_now

#: How far another host's clock may be from ours.
CLOCK_SKEW = timedelta(minutes=5)
_MAX_TEXT_LENGTH = 10_000
_EARLIEST_TIMESTAMP = datetime(2000, 1, 1, tzinfo=UTC)
_YES, _NO = ("true", "yes", "y", "on", "1"), ("false", "no", "n", "off", "0")


def any_text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | UUID | os.PathLike):
        raise ValueError(f"must be text, not {_type_name(value)}.")
    return str(value)


def bounded_text(value: object) -> str:
    text = any_text(value)
    if len(text) > _MAX_TEXT_LENGTH:
        raise ValueError(f"is longer than the limit of {_MAX_TEXT_LENGTH:,} characters.")
    return text


def exact_text(value: object) -> str:
    """Check text that a load relies on, such as a path. Masking part of it would break the load."""
    text = bounded_text(value)
    if storable(text) != text:
        raise ValueError("holds a NUL or a broken Unicode character. Remove it.")
    if (masked := Redactor().identifier(text)) != text:
        raise ValueError(f'"{masked[:200]}" holds a secret, which is never stored. Leave the secret to the job.')
    return text


def code(value: object) -> str:
    text = exact_text(value)
    if not text.strip():
        raise ValueError("is empty. Give it a value.")
    return text


def whole_number(value: object, minimum: int = -(2**63), maximum: int = 2**63 - 1) -> int:
    # Drivers and data frames give ids as Decimal, float or NumPy's own integers.
    text = str(value).strip() if isinstance(value, str | Number) else ""
    if not re.fullmatch(r"[+-]?[0-9]{1,30}(\.0{1,2}|\.0{4,30})?", text):
        raise ValueError(f'"{str(value)[:100]}" is not a whole number. Write it with digits alone.')
    number = int(Decimal(text))
    if not minimum <= number <= maximum:
        raise ValueError(f"{number} is out of range. Use {minimum} to {maximum}.")
    return number


def identifier(value: object) -> int:
    return whole_number(value, 0, 2**31 - 1)


def yes_or_no(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in _YES + _NO:
        raise ValueError(f'"{str(value)[:100]}" is neither true nor false.')
    return word in _YES


def one_of(choices: Mapping[str, str]) -> Callable[[object], str]:
    """Return a validator that accepts a choice by its code or by its name, in any letter case."""
    by_spelling = {_normalize(spelling): choice for choice, name in choices.items() for spelling in (choice, name)}
    listed = ", ".join(choice if choice == name else f"{choice} ({name})" for choice, name in choices.items())

    def choose(value: object) -> str:
        text = any_text(value)[:100]
        if _normalize(text) not in by_spelling:
            raise ValueError(f'"{text}" is unknown.{did_you_mean(text, choices.values())} Use one of: {listed}.')
        return by_spelling[_normalize(text)]

    return choose


def timestamp(value: object) -> datetime:
    """Parse a time that is not in the future. A future start would move a watermark past unloaded rows."""
    moment = read_time(value)
    if moment > utc_now() + CLOCK_SKEW:
        raise ValueError(f"{format_time(moment)} is in the future. A time with no zone is taken as UTC.")
    if moment < _EARLIEST_TIMESTAMP:
        raise ValueError(f"{moment.isoformat()} is before the year 2000. Leave it out to mean now.")
    return moment


def _normalize(word: str) -> str:
    return re.sub(r"[\s_-]", "", word).lower()


def _type_name(value: object) -> str:
    return {"dict": "a mapping", "list": "a list"}.get(name := type(value).__name__, name)
