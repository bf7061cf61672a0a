"""The secrets that this process holds in its environment variables."""

import json
import os
import re
from binascii import b2a_base64
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from pipeledger.model.redaction import shapes
from pipeledger.model.redaction.keys import Secrecy, secrecy
from pipeledger.model.redaction.patterns import Span, is_whole, regex
from pipeledger.model.redaction.values import MASK, is_path, is_random, is_stand_in, is_variable, is_word

_SHORTEST = 6
#: A shorter word, such as airflow or postgres, is too common to mask wherever it stands.
_SHORTEST_WORD = 12
_SHORTEST_IN_NAMES = 12
_NAMING = ("USER", "USERNAME", "LOGIN", "DB", "DATABASE", "SCHEMA", "HOST", "NAME", "PROJECT")
_PLACES = ("ACCOUNT", "BUCKET", "CATALOG", "DATABASE", "DATASET", "HOST", "NAME", "PROJECT", "SCHEMA")

_watched: dict[str, Secrecy] = {}


def watch_variables(uses: Iterable[tuple[str, str]]) -> None:
    """Treat variables as possible secrets, whatever their names. Each comes with the setting that it fills."""
    global _current
    for variable, setting in uses:
        level = max(secrecy(setting), Secrecy.SLIGHT)
        if level > _watched.get(variable, Secrecy.NONE):
            _watched[variable], _current = level, None


class Environment:
    def __init__(self, raw: Mapping[Any, Any], variables: Mapping[str, str] = os.environ) -> None:
        self.raw = dict(raw)
        self._variables = dict(variables)
        self._long = [(name, value) for name, value in self._variables.items() if len(value) >= _SHORTEST_IN_NAMES]

    def find_in_text(self, text: str) -> Iterator[Span]:
        for form, is_distinct in self._forms.items():
            if form in text:
                pattern = re.escape(form) if is_distinct else rf"(?<![^\W_]){re.escape(form)}(?![^\W_])"
                yield from (found.span() for found in re.finditer(pattern, text))

    def find_in_name(self, name: str) -> Iterator[Span]:
        """Find only what no name would hold by chance: the whole, generated value of a secret variable."""
        for variable, value in self._long:
            if value in name and _secrecy_of(variable) >= Secrecy.LIKELY and is_random(value):
                # dbt's users keep hosts and accounts secret too, and other processes name datasets by them.
                if variable.startswith("DBT_ENV_SECRET_") and (_is_host(value) or variable.endswith(_PLACES)):
                    continue
                yield from (found.span() for found in re.finditer(re.escape(value), name))

    @cached_property
    def _forms(self) -> dict[str, bool]:
        """Map each spelling of each secret to whether it is masked even inside a longer word."""
        names = {value for name, value in self._variables.items() if _holds_a_name(name)}
        forms: dict[str, bool] = {}
        for secret in {secret for name, value in self._variables.items() for secret in _secrets_in(name, value)}:
            # A password that is also the name of the user or the database is in many a harmless message.
            if (is_distinct := is_random(secret)) or secret not in names:
                forms |= dict.fromkeys(_spellings(secret), is_distinct)
        return forms


_current: Environment | None = None


def environment() -> Environment:
    """Return the environment as it is now. It is the same object until a variable changes."""
    global _current
    # Comparing the undecoded variables takes a hundredth of the time of reading them.
    raw = getattr(os.environ, "_data", os.environ)
    current = _current
    if current is None or current.raw != raw:
        current = _current = Environment(raw)
    return current


def _secrecy_of(variable: str) -> Secrecy:
    return max(secrecy(variable), _watched.get(variable, Secrecy.NONE))


def _holds_a_name(variable: str) -> bool:
    return variable.upper().endswith(_NAMING) and _secrecy_of(variable) < Secrecy.LIKELY


def _secrets_in(name: str, value: str) -> Iterator[str]:
    value = value.strip()
    level, is_address = _secrecy_of(name), regex(r"[\w+:]+://").match(value)
    if level >= Secrecy.LIKELY:
        is_secret = True
    elif is_address:
        is_secret = "WEBHOOK" in name.upper()
    else:
        is_secret = bool(level) and len(value) >= 10 and is_random(value) and not _is_host(value)
    inner = [value[start:end] for start, end in shapes.find(value)]
    if is_whole(r"OTEL_EXPORTER_OTLP_(?:[A-Z]++_)?HEADERS", name):
        # Any header may hold a key, whatever it is called, and after a word such as "Bearer".
        headers = [pair.partition("=")[2].strip() for pair in value.split(",")]
        inner += headers + [word for header in headers for word in unquote(header).split()[-1:]]
    for secret in [value] * is_secret + inner + [unquote(one) for one in inner]:
        is_also_a_name = secret is not value and value.count(secret) > 1 and not is_random(secret)
        if _is_distinctive(secret) and not is_also_a_name:
            yield secret


def _is_host(value: str) -> bool:
    return is_whole(r"[a-z0-9-]++(?:\.[a-z0-9-]++){2,}+(?::\d++)?", value)


def _is_distinctive(secret: str) -> bool:
    if (
        len(secret) < _SHORTEST
        or MASK in secret
        or is_path(secret)
        or (is_stand_in(secret) and not is_variable(secret))
    ):
        return False
    return len(secret) >= _SHORTEST_WORD or not (is_word(secret) or secret.isdigit())


def _spellings(secret: str) -> set[str]:
    raw = secret.encode(errors="replace")
    encoded = {quote(raw, safe=""), quote(raw), quote_plus(raw), b2a_base64(raw, newline=False).decode()}
    return {secret, repr(secret)[1:-1], json.dumps(secret)[1:-1], *encoded}
