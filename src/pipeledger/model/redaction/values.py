"""Where a value ends, and whether it reads as a secret, a word or a stand-in."""

from typing import NamedTuple

from pipeledger.model.redaction.keys import Secrecy, secrecy
from pipeledger.model.redaction.patterns import is_whole, regex

MASK = "***"
#: How much of a value is read to judge it. Reading all of each would take quadratic time.
GLANCE = 160

#: A quote, which may be escaped once or more, as in JSON inside JSON.
QUOTE = r"""(?:\\{0,7}+["']|&(?:quot|#34|#39|#x27);)"""
_LONG_QUOTE = r"""\\{1,7}+["']|&(?:quot|#34|#39|#x27);|\"{3}|'{3}(?!')|''(?=\w)"""
_QUOTED = (
    # Before a closing bracket and the end, a quote closes the string that holds the key.
    r"""(?!["'][)\]}]{1,8}+$)[bruEN]?"""
    rf"(?:(?P<mark>{_LONG_QUOTE})(?P<escaped>(?:(?!(?P=mark))(?:\\\\|.))*+)"
    r"""|'(?P<single>(?:[^'\\]|\\.|'')*+)|"(?P<double>(?:[^"\\]|\\.|"")*+))"""
    r"|(?P<tag>\$[a-z]{0,16}\$)(?P<dollars>(?:(?!(?P=tag)).){0,150}+)(?=(?P=tag))"
)
_ENDING = r"(?:[\s,;:]|\.?$|\.\s)"
_CLOSING = rf"(?:{QUOTE}|[)\]}}])(?:{QUOTE}|[)\]}}>]){{0,6}}+{_ENDING}|{QUOTE}[)\]}}>]"
# A bare value ends at a space, at a separator before the next pair, or with the string or call that holds it.
_BARE = rf"""(?P<bare>(?:(?!{_CLOSING})(?:[^\s;&,]|[;&,](?![\w .-]{{1,40}}+=|\s|$|{QUOTE})))++)"""
_STAND_IN = (
    r"[*x#.…]*+(?:~[0-9a-f]{8})?[.,;:]?|\?|%s|%\(\w++\)s?|:[a-z_]++|[$:]\d{1,2}|\$\{(?:[a-z.]++:)?[\w.]++\}?"
    r"|\$\([A-Za-z_./<-]++(?:[ )].*)?|%[A-Z_]++%|\{\{(?: [A-Za-z_.]++(?:[ (\[|}].*)?|secrets/.*)?|\{[a-z_.]*+\}"
    r"|<[a-zA-Z_. -]++>?|\*++\(redacted\)?"
    r"|(?i:\[?(?:redacted|hidden|masked|filtered)\]?|none|null|nil|nan|true|false|yes|no|on|off|undefined)[.,;:]?"
)


class Value(NamedTuple):
    start: int
    end: int
    is_quoted: bool


def value_at(text: str, position: int, limit: int | None = None) -> Value | None:
    """Read the quoted or bare value that starts here, without its quotes, and `limit` characters of it at most."""
    end = len(text) if limit is None else position + limit
    found = regex(f"{_QUOTED}|{_BARE}").match(text, position, end)
    return Value(*found.span(found.lastgroup or 0), found.lastgroup != "bare") if found else None


def is_stand_in(value: str) -> bool:
    """Tell whether this is a mask, a placeholder, a variable's name or a constant such as None."""
    return is_whole(_STAND_IN, value) or is_variable(value)


def is_variable(value: str) -> bool:
    """Tell $DB_PASSWORD from a password that starts with a dollar."""
    return is_whole(r"\$[A-Z_]++", value) and secrecy(value[1:GLANCE]) > Secrecy.NONE


def is_given(value: str) -> bool:
    return not is_stand_in(value)


def is_word(value: str) -> bool:
    return is_whole(r"(?:[A-Z]?[a-z]{1,19}|[A-Z]{1,20})[.,;:!?]?", value)


def is_path(value: str) -> bool:
    # A password may start with a slash too: /Otter53.
    if is_whole(r"/[^/]*[A-Z0-9][^/]*+", value[:GLANCE]):
        return False
    return is_whole(r"(?:~|\.{1,2}|[A-Z]:)?(?:[/\\][\w.-]++)++/?", value) and not is_random(value)


def is_random(value: str) -> bool:
    """Tell whether this looks generated, unlike a word, a name, a number, a date or a contract's address."""
    value = value[:GLANCE]
    for run in regex(r"[A-Za-z0-9]{6,}+").findall(value):
        if run.isdigit() or is_whole(r"0x[0-9a-fA-F]{40}|\d*+T\d++Z?", run):
            continue
        switches = len(regex(r"\d(?=[A-Za-z])|[A-Za-z](?=\d)").findall(run))
        humps = len(regex(r"[a-z][A-Z]").findall(run))
        if switches >= 3 or (switches and len(run) >= 10 and switches + humps >= 3) or (switches and len(run) >= 24):
            return True
        if len(run) >= 12 and 4 * humps >= len(run):
            return True
    return is_whole(r"[A-Za-z0-9+/]{14,}+={1,2}", value)


def is_password_like(value: str) -> bool:
    """Tell whether this is generated, or mixes letters with digits or signs as people do: Welcome2024, Zebra!Tram."""
    value = value[:GLANCE]
    is_mixed = is_whole(r"(?=.*[a-z]{2})[A-Za-z]++(?:\d{2,}+|\d[A-Za-z]\w*+)|[A-Z][a-z]\w*?[._-]?\d++", value)
    has_sign = is_whole(r"(?=.*[A-Za-z])[^\s!@#$%^&*+]*+[!@#$%^&*+]\S*+", value) and not is_stand_in(value)
    return len(value) >= 6 and (is_mixed or has_sign or is_random(value))


def is_more_than_a_word(value: str) -> bool:
    return not (is_word(value) or is_stand_in(value))
