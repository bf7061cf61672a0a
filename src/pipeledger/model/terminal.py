"""Removes from a text what was meant for a terminal, in linear time."""

import re
from itertools import pairwise

_CODE = (
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # colours and cursor moves
    r"|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # titles and links
    r"|\x1b(?:[()][0-9AB]|[78=>M])?"
    r"|\\(?:x1b|u001b)\[[0-9;]*m"  # a colour in a repr, or in JSON
)
_PROGRESS = r"\d ?%|\d ?/ ?\d|(?:it|B)/s|[#=█━]{3}"


def without_colours(text: str) -> str:
    return re.sub(_CODE, "", text) if "\x1b" in text or "\x9b" in text or "1b[" in text else text


def plain_text(text: str) -> str:
    """Return a text without escape codes, and with only the last state of each progress line."""
    text = without_colours(text)
    if "\r" not in text:
        return text
    return "\n".join(map(_last_drawn, text.split("\n")))


def _last_drawn(line: str) -> str:
    # CRLF stays, since a secret of several lines is found by its exact text.
    if "\r" not in line[:-1]:
        return line
    parts = [part for part in line.split("\r") if part.strip()]
    # A carriage return may also be in the data that an error quotes.
    kept = [part for part, following in pairwise(parts) if not _is_progress(part, following)]
    return "\n".join([*kept, *parts[-1:]])


def _is_progress(part: str, following: str) -> bool:
    if re.search(_PROGRESS, part):
        return not re.search(r"(?i)error|invalid", part)
    return list(filter(str.isalpha, part)) == list(filter(str.isalpha, following))
