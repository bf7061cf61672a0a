"""Whether what follows a telling name is its secret, or only the rest of a message, a query or a path."""

from collections.abc import Callable
from typing import NamedTuple

from pipeledger.model.redaction.keys import Secrecy, secrecy
from pipeledger.model.redaction.patterns import is_whole, regex
from pipeledger.model.redaction.values import QUOTE, is_ordinary, is_path, is_random, is_stand_in, is_word

#: The schemes of an Authorization header.
SCHEMES = r"(?i:basic|bearer|token|api-?key|digest|negotiate|ntlm|oauth|ssws|splunk|geniekey|sharedkey|bot|key|aws)"
_FUNCTION = r"(?:[a-z_]++(?:\.[A-Za-z_]++)*+|[A-Z][A-Za-z]++(?:\.[a-z_]++)*+)"
_CODE = rf"{_FUNCTION}(?:\((?:{QUOTE}|\)|[a-z_.]++(?:[,=)]|$)|$)|\[{QUOTE}).*|[(\[{{](?:{QUOTE}.*|[A-Za-z_]++(?:=.*)?)?"
_ADDRESS = r"\w++://.*|arn:.*"


class Pair(NamedTuple):
    """A key and the start of its value, with a little of the text on each side."""

    before: str
    key: str
    secrecy: Secrecy
    separator: str
    value: str
    is_quoted: bool
    after: str

    @property
    def is_certain(self) -> bool:
        return self.secrecy is Secrecy.CERTAIN


def holds_secret(form: str, pair: Pair) -> bool:
    if is_stand_in(pair.value) or _is_reference(pair):
        return False
    if pair.secrecy is Secrecy.SLIGHT:
        is_prose = form == "space" and not pair.is_quoted and pair.key.count(".") < 2
        return not (is_prose or _is_folder(pair)) and _is_generated(pair)
    return _RULES[form](pair)


def _is_reference(pair: Pair) -> bool:
    """Tell whether the value is code or a file that would give the secret: conn.password, get_token(), /keys/a.pem."""
    value = pair.value
    if is_path(value) and (pair.key in ("PWD", "OLDPWD") or not regex("(?i)pass|pwd").search(pair.key)):
        return True
    if pair.is_quoted:
        return False
    is_attribute = is_whole(r"[a-z_]\w{0,30}(?:\.[A-Za-z_]++)++", value) and secrecy(value.rpartition(".")[2]) > 0
    return is_attribute or value == pair.key or is_whole(_CODE, value)


def _is_datum(value: str) -> bool:
    """Tell whether the value is too short, or too like a number, a date or a contract's address, to be a token."""
    return len(value) <= 5 or is_whole(r"[\d.,:T/-]{1,19}|0x[0-9a-fA-F]{40}", value)


def _is_folder(pair: Pair) -> bool:
    """Tell whether the pair is a partition in a path, as in events/token=usdc/day=1."""
    return pair.separator == "=" and (pair.before.endswith("/") or is_whole(r"[^/]*+/\w++=.*", pair.value))


def _is_generated(pair: Pair) -> bool:
    is_id = is_whole(r"[0-9a-f]{8}-[0-9a-f-]{27}", pair.value)
    is_name = pair.key.islower() and pair.key.endswith("key") and regex(r"[./:|]").search(pair.value)
    return len(pair.value) >= 10 and is_random(pair.value) and not (is_id or is_name)


def _is_assigned(pair: Pair) -> bool:
    """Judge `key=value`."""
    if pair.is_certain:
        return True
    if _is_folder(pair):
        return is_random(pair.value.partition("/")[0])
    return not (_is_datum(pair.value) or _is_message(pair.value))


def _is_labelled(pair: Pair) -> bool:
    """Judge `key: value`, which is also how a message names what it is about."""
    value = pair.value
    if _is_message(value) or is_whole(_ADDRESS, value):
        return False
    is_alone = pair.is_quoted or not regex(r" [a-z0-9]").match(pair.after)
    if pair.is_certain:
        return is_alone or not is_whole(r"\d{1,3}%?|[\d,]*,\d{3}|\W", value)
    is_entry = regex(r"""["'{]$|(?:\n|^)[ \t]*+$""").search(pair.before) and (pair.is_quoted or pair.separator != ":")
    is_name = " " in value or is_whole(r"[A-Za-z_./:-]++(?:(?<=_v)\d++)?[,;]?|[\w-]++(?:[./:][\w-]++)++[.,;]?", value)
    return is_random(value) or (not _is_datum(value) and (not is_name or bool(is_entry and is_alone)))


def _is_message(value: str) -> bool:
    words = value.split()
    is_header = is_whole(rf"{SCHEMES} \S++", value) and not is_ordinary(words[1])
    return is_ordinary(value) and 2 * sum(map(is_ordinary, words)) >= len(words) and not is_header


def _is_flag_value(pair: Pair) -> bool:
    """Judge `--key value`."""
    value = pair.value
    is_usage = value.strip("[]") == pair.key.strip("-").replace("-", "_").upper()
    if is_usage or is_whole(r"--?[a-zA-Z][a-z-]*+(?:=.*)?|[|&<>]++", value):
        return False
    return (pair.is_quoted or not is_ordinary(value)) and (pair.is_certain or not _is_datum(value))


def _is_next_item(pair: Pair) -> bool:
    """Judge `"key", "value"`, which may also be two columns of a list."""
    if regex(rf"{QUOTE}\s?:").match(pair.after) or is_whole(r"--?[a-zA-Z][a-z-]*+", pair.value):
        return False
    setter = "" if pair.key.count(".") > 1 else "(?:set|option|config|conf|put|Property|env|get|default|header)"
    if regex(rf"{setter}\({QUOTE}$").search(pair.before):
        return _is_assigned(pair)
    if is_whole(r"[A-Za-z_. ]++\d{0,4}", pair.value):
        return _is_generated(pair)
    return is_random(pair.value) or (pair.is_certain and not pair.value.isidentifier())


def _is_next_word(pair: Pair) -> bool:
    """Judge `KEY 'value'` and `key value`, as SQL, .netrc and spark-defaults.conf have them, and so does prose."""
    key, value = pair.key, pair.value
    if is_whole(_ADDRESS, value):
        return False
    if pair.is_quoted:
        if regex(rf"{QUOTE} (?:not|does|is not|was not|already|in|for key)\b").match(pair.after):
            return pair.is_certain and is_random(value)
        is_option = key.isupper() or pair.before.endswith(("(", ", "))
        return pair.is_certain or is_random(value) or (is_option and not _is_datum(value))
    if is_ordinary(value) or value.startswith("-"):
        return False
    if is_whole(r"(?:spark|fs|hadoop|hive|dfs|kafka)\.\w++\..*", key):
        return True
    if pair.separator == ",":
        return False
    if not pair.is_certain:
        return _is_generated(pair) and not regex(r"[/.:]").search(value.rstrip(".:"))
    if regex(r"\b(?:login \S++\s++|configure set )$").search(pair.before):
        return True
    is_given = regex(r"(?i)\b(?:with|using|user \S++) $").search(pair.before) and is_whole(r"[^(\[]{6,}+", value)
    return is_random(value) or bool(is_given and not is_word(value)) or is_whole(r"[A-Za-z]\S{4,}[\d!@#$%^&*]", value)


def _is_argument(pair: Pair) -> bool:
    """Judge `key("value")`, which may also look a secret up by its name."""
    return is_random(pair.value) or is_whole(r"(?i:(?:set|with)\w++|password)", pair.key.rpartition(".")[2])


_RULES: dict[str, Callable[[Pair], bool]] = {
    "equals": _is_assigned,
    "field": _is_assigned,
    "colon": _is_labelled,
    "flag": _is_flag_value,
    "item": _is_next_item,
    "space": _is_next_word,
    "call": _is_argument,
}
