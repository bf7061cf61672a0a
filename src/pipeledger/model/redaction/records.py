"""Secrets in a record that names them elsewhere: in a field beside the value, or in the key of the whole record."""

import re
from collections.abc import Iterator

from pipeledger.model.redaction.keys import HINTS, Secrecy, is_secret_name, secrecy
from pipeledger.model.redaction.pair_rules import Pair, holds_secret
from pipeledger.model.redaction.patterns import Span, has_any, is_whole, regex
from pipeledger.model.redaction.prose import is_complaint, is_type
from pipeledger.model.redaction.values import GLANCE, QUOTE, is_given, is_password_like, is_random, value_at

_IS = rf"{QUOTE}?\s?[:=]\s?"
_VALUE = rf"(?<![\w.-])(?:(?:[A-Za-z]{{1,16}}_?)?(?:Value|value|VALUE){_IS}|--value(?:[ =]|{QUOTE}, ))"
_NAME = rf"(?i:(?:name|key){_IS}|--(?:name|key)(?: |{QUOTE}, )){QUOTE}?([\w./:-]{{1,160}}+)"
# A record ends at a bracket, at the next item of a YAML list, or where another's value stands.
_BORDER = rf"[{{}}()<>]|\n[ \t]{{0,40}}+- |\n\n|{_VALUE}"
_REACH = 200
_STRING = rf"""(?P<quote>{QUOTE})(?P<text>(?:(?!(?P=quote)).){{0,4096}}+)(?P=quote)"""
_MEMBER = (
    rf"\s{{0,40}}+(?:{QUOTE}?(?P<field>[\w$-]{{1,40}}+){_IS})?"
    rf"(?:b?{_STRING}|[\w.-]{{1,80}}+|[{{\[][^{{}}\[\]]{{0,256}}+[}}\]])\s{{0,40}}+(?:,|(?=[}}\]]|$))"
)
_MOST_MEMBERS = 32
_VALUE_THEN_NAME = r"<value>([^<]++)</value>\s{0,40}+<name>([\w.-]{1,160}+)"
# Fields that describe a secret, or say where it is kept.
_DESCRIPTIONS = (
    r"(?i:[\w$-]*(?:type|name|key|id|ref|env|arn|path|file|url|uri|description|title|format|source|provider|version"
    r"|scope|code|message|msg|error|status|user|login|host|label|mode|algorithm))"
)


def find(text: str, lowered: str) -> Iterator[Span]:
    """Find the value of {"name": "DB_PASSWORD", "value": ...}, whatever the order of its fields."""
    if not (has_any(lowered, HINTS) or "securestring" in lowered):
        return
    if "</value>" in text:
        yield from (one.span(1) for one in regex(_VALUE_THEN_NAME).finditer(text) if is_secret_name(one[2]))
    position = 0
    while field := regex(_VALUE).search(text, position):
        position = field.end()
        if span := _secret(field):
            yield span
            position = span[1]


def _secret(field: re.Match[str]) -> Span | None:
    text = field.string
    glance = value_at(text, field.end(), GLANCE)
    if glance is None:
        return None
    before = regex(_BORDER).split(text[max(0, field.start() - _REACH) : field.start()])[-1]
    after = regex(_BORDER).split(text[glance.end : glance.end + _REACH], maxsplit=1)[0]
    names = regex(_NAME).findall(before) or regex(_NAME).findall(after)
    if regex(rf"(?i:type(?:{_IS}| ){QUOTE}?securestring)").search(f"{before} {after}"):
        names.append("password")
    name = max((regex("[/:]").split(one)[-1] for one in names), key=secrecy, default="")
    pair = Pair("", name, secrecy(name), field[0], text[glance.start : glance.end], glance.is_quoted, after)
    if not (pair.secrecy and holds_secret("field", pair)):
        return None
    whole = value_at(text, field.end()) or glance
    return whole.start, whole.end


def members(text: str, start: int, level: Secrecy) -> Iterator[Span]:
    """Find the secrets in the object or list that starts here, under a telling key."""
    if not text.startswith(("{", "["), start):
        return
    position = start + 1
    for _ in range(_MOST_MEMBERS):
        if not (member := regex(_MEMBER).match(text, position)):
            return
        position, field, value = member.end(), member["field"] or "", member["text"]
        if not value or is_whole(_DESCRIPTIONS, field) or not is_given(value) or is_type(value) or is_complaint(value):
            continue
        if level is Secrecy.SLIGHT and not is_password_like(value):
            continue
        is_content = is_whole(r"(?i:\w*(?:value|default|text|plain|data))", field)
        if is_content or is_random(value) or (is_password_like(value) if level < Secrecy.CERTAIN else " " not in value):
            yield member.span("text")
