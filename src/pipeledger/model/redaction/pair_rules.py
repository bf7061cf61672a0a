"""Whether what follows a telling name is its secret, or only the rest of a message, a query or a path."""

from collections.abc import Callable
from typing import NamedTuple

from pipeledger.model.redaction.keys import Secrecy, is_column_key, is_surrogate_key, secrecy
from pipeledger.model.redaction.patterns import is_whole, regex
from pipeledger.model.redaction.prose import is_complaint, is_ordinary, is_topic, is_type
from pipeledger.model.redaction.values import (
    QUOTE,
    is_password_like,
    is_path,
    is_random,
    is_stand_in,
    is_variable,
    is_word,
)

#: The schemes of an Authorization header.
SCHEMES = r"(?i:basic|bearer|token|api-?key|digest|negotiate|ntlm|oauth|ssws|splunk|geniekey|sharedkey|bot|key|aws)"
_FUNCTION = r"(?:[a-z_]++(?:\.[A-Za-z_]++)*+|[A-Z][A-Za-z]++(?:\.[a-z_]++)*+)"
_CODE = rf"{_FUNCTION}(?:\((?:{QUOTE}|\)|[a-z_.]++(?:[,=)]|$)|$)|\[{QUOTE}).*|[(\[{{](?:{QUOTE}.*|[A-Za-z_]++(?:=.*)?)?"
_ADDRESS = r"\w++://.*|arn:.*"
_DIGEST = r"(?:[0-9a-f]{32}|[0-9a-f]{40}|[0-9a-f]{64}|[0-9A-F]{32})[.,;:]?"
# orders.created, d.account_id, google-ads, ACC-001928, Apache-2.0
_LABEL = r"[a-z]++(?:-[a-z]++)?(?:[._](?:[a-z]++(?:-[a-z]++)*+\d?|[*#]))*+[.,;:]?|[A-Za-z]{1,8}+-[\d.]{1,10}+"
_SSH_METHODS = r"keyboard-interactive|gssapi-[a-z-]++"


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
    if _is_placeholder(form, pair) or _is_reference(pair) or _is_row_key(pair):
        return False
    if pair.secrecy is Secrecy.SLIGHT:
        is_prose = form == "space" and not pair.is_quoted and pair.key.count(".") < 2
        return not (is_prose or _is_folder(pair)) and (_is_generated(pair) or _is_chosen(form, pair))
    return _RULES[form](pair)


def _is_placeholder(form: str, pair: Pair) -> bool:
    # Neither a shell's single quotes nor JSON expand $NAME.
    is_literal = pair.is_quoted and (form == "colon" or pair.after.lstrip("\\").startswith("'"))
    return is_stand_in(pair.value) and not (is_literal and is_variable(pair.value))


def _is_row_key(pair: Pair) -> bool:
    """Tell whether the pair is a column and its value, as in order_key=<md5> or routing_key=orders.created."""
    if not is_column_key(pair.key) or pair.before.endswith(("?", "&")):
        return False
    is_folder = _is_folder(pair)
    value = pair.value.partition("/")[0] if is_folder else pair.value
    if is_whole(_DIGEST, value):
        return is_folder or pair.separator == ")=(" or is_surrogate_key(pair.key)
    return is_whole(_LABEL, value)


def _is_chosen(form: str, pair: Pair) -> bool:
    """Judge a setting that is named for what it opens, such as secret_db or password_replica."""
    value = pair.value
    if is_column_key(pair.key) or _is_datum(value) or is_ordinary(value, pair.after):
        return False
    if form in ("item", "space", "call"):
        return _has_sign(value)
    if form == "colon" and not pair.is_quoted:
        return is_password_like(value) and not is_random(value)
    is_phrase = is_whole(r"[A-Z][a-z]++|[a-z]++(?:-[a-z]++){2,}+|(?=.*[a-z])(?=.*\d)[^\s/]{8,}+", value)
    is_for_password = regex(r"(?i)pass|pw|secret|key").search(pair.key) is not None
    return is_password_like(value) or (is_phrase and is_for_password)


def _is_reference(pair: Pair) -> bool:
    """Tell whether the value is code or a file that would give the secret: conn.password, get_token(), /keys/a.pem."""
    value = pair.value
    is_directory = pair.key in ("PWD", "OLDPWD") and is_path(value.lower())
    if is_directory or (is_path(value) and not regex("(?i)pass|pwd").search(pair.key)):
        return True
    if pair.is_quoted:
        return False
    if pair.key.lower() == "signature" and regex(r"[\w.]++[(<]").match(value):
        return True
    if pair.is_certain and is_whole(r"\[[A-Za-z]++", value):
        return is_ordinary(value[1:])
    is_attribute = is_whole(r"[a-z_]\w{0,30}(?:\.[A-Za-z_]++)++", value) and secrecy(value.rpartition(".")[2]) > 0
    return is_attribute or value == pair.key or is_whole(_CODE, value)


def _is_datum(value: str) -> bool:
    """Tell whether the value is too short, or too like a number, a date or a contract's address, to be a token."""
    return len(value) <= 5 or is_whole(r"[\d.,:T/-]{1,19}|0x[0-9a-fA-F]{40}", value)


def _is_data(pair: Pair) -> bool:
    """Tell a datum from a short password, which a name with "secret" or "pw" in it is more likely to hold."""
    name = pair.key.lower()
    is_password = regex("secret|pw|passw").search(name) or ("pass" in name and regex(r"[A-Za-z]\d").search(pair.value))
    return _is_datum(pair.value) and not (is_password and len(pair.value) > 3)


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
    return not (_is_data(pair) or _is_message(pair))


def _is_labelled(pair: Pair) -> bool:
    """Judge `key: value`, which is also how a message names what it is about."""
    value = pair.value
    if _is_message(pair) or is_whole(_ADDRESS, value) or pair.after.startswith(" (nullable"):
        return False
    is_alone = pair.is_quoted or not regex(r" [a-z0-9]").match(pair.after)
    if pair.is_certain:
        return is_alone or not is_whole(r"\d{1,3}%?|[\d,]*,\d{3}|\W", value)
    is_entry = regex(r"""["'{]$|(?:\n|^)[ \t]*+$""").search(pair.before) and (pair.is_quoted or pair.separator != ":")
    is_name = " " in value or is_whole(r"[A-Za-z_./:-]++(?:(?<=_v)\d++)?[,;]?|[\w-]++(?:[./:][\w-]++)++[.,;]?", value)
    return is_random(value) or (not _is_data(pair) and (not is_name or bool(is_entry and is_alone)))


def _is_message(pair: Pair) -> bool:
    value, words = pair.value, pair.value.split()
    if value in ("password", "secret") and pair.key.lower().endswith("auth"):
        return True
    if pair.is_quoted and (pair.is_certain or regex(r"(?i)(?:secret|pass|pw)$").search(pair.key)):
        return is_type(value) or is_complaint(value)
    is_header = is_whole(rf"{SCHEMES} \S++", value) and not is_ordinary(words[1])
    return is_ordinary(value, pair.after) and 2 * sum(map(is_ordinary, words[1:])) >= len(words) - 2 and not is_header


def _is_flag_value(pair: Pair) -> bool:
    """Judge `--key value`."""
    value = pair.value
    is_usage = value.strip("[]") == pair.key.strip("-").replace("-", "_").upper()
    if is_usage or is_whole(r"--?[a-zA-Z][a-z-]*+(?:=.*)?|[|&<>]++", value):
        return False
    is_prose = not pair.is_quoted and value.islower() and not value.endswith("ing") and is_ordinary(value, pair.after)
    return not is_prose and (pair.is_certain or not _is_data(pair))


def _is_next_item(pair: Pair) -> bool:
    """Judge `"key", "value"`, which may also be two columns of a list."""
    if regex(rf"{QUOTE}\s?:").match(pair.after) or is_whole(rf"--?[a-zA-Z][a-z-]*+|{_SSH_METHODS}", pair.value):
        return False
    setter = (
        "" if pair.key.count(".") > 1 else "(?:set|option|config|conf|put|Property|env|var|get|[dD]efault|Else|header)"
    )
    if regex(rf"{setter}\({QUOTE}$").search(pair.before):
        return _is_assigned(pair)
    is_couple = regex(rf"[(\[]{QUOTE}$").search(pair.before) and regex(rf"{QUOTE}[)\]]").match(pair.after)
    if (is_couple or pair.is_certain) and is_password_like(pair.value):
        return True
    # Two columns would be spelt alike.
    if is_couple and pair.is_certain and pair.key.islower() and not (pair.value.islower() or is_type(pair.value)):
        return not pair.value.isupper()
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
        return pair.is_certain or is_random(value) or (is_option and not _is_datum(value)) or _has_sign(value)
    if is_ordinary(value, pair.after) or value.startswith("-") or is_topic(value):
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
    is_setter = is_whole(r"(?i:(?:set|with)\w++|password)", pair.key.rpartition(".")[2])
    return is_setter or is_random(pair.value) or _has_sign(pair.value)


def _has_sign(value: str) -> bool:
    """Tell whether the value is like a password, and unlike the name under which a secret is kept."""
    return is_password_like(value) and not is_whole(r"[a-z0-9_./-]++", value)


_RULES: dict[str, Callable[[Pair], bool]] = {
    "equals": _is_assigned,
    "field": _is_assigned,
    "colon": _is_labelled,
    "flag": _is_flag_value,
    "item": _is_next_item,
    "space": _is_next_word,
    "call": _is_argument,
}
