"""What the repeats of one error have in common."""

import re

_LENGTH = 200
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?"
_VARYING = re.compile(
    rf"""
      (?P<uuid>[0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}})
    | (?P<time>(?<!\d)\d{{4}}[-/]\d\d[-/]\d\d(?:[T ]{_CLOCK})?|(?<![\w:.]){_CLOCK}(?![\w:]))
    | (?P<code>\b(?:HTTP(?:\ error)?|status(?:\ code)?|code|errno|answered|signal|SQLSTATE)[ :=]{{1,2}}-?\d{{1,5}}\b
        | \b(?-i:[A-Z]{{2,4}})-\d{{3,5}}\b | ^[45]\d\d(?=\ [a-z]))
    | (?P<id>\b0x[0-9a-f]+\b
        | (?<![a-z0-9])(?=[a-f]{{0,64}}\d)(?=\d{{0,64}}[a-f])[0-9a-f]{{7,}}(?![a-z0-9])
        | (?<![a-z0-9])(?=[a-z0-9]{{0,64}}\d[a-z]{{1,64}}\d)[a-z0-9]{{10,}}(?![a-z0-9]))
    | (?P<n>(?<![a-z0-9])\d+(?:[.,]\d+)*|\d{{4,}})
    """,
    re.IGNORECASE | re.VERBOSE,
)
# What a database's driver adds to an error: the statement, and the values that it was about.
_ECHO = re.compile(r"\n\s{0,8}(?:LINE \d+:|DETAIL:|HINT:|CONTEXT:|\[SQL:)")
_MARKS = {"uuid": "<id>", "time": "<time>", "id": "<id>", "n": "<n>"}


def error_pattern(message: str) -> str:
    """Return the start of a message on one line, with a mark for each id, time and number. A status code stays."""
    text = " ".join(_ECHO.split(message, maxsplit=1)[0].split())
    pattern = _VARYING.sub(lambda found: _MARKS.get(found.lastgroup or "", found[0]), text)
    return pattern if len(pattern) <= _LENGTH else f"{pattern[: _LENGTH - 1]}…"
