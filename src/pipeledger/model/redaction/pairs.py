"""Values that follow a telling name: in settings, connection strings, headers, flags, SQL options, JSON and XML."""

import re
from collections.abc import Iterator

from pipeledger.model.redaction.keys import HINTS, Secrecy, is_column_key, secrecy
from pipeledger.model.redaction.pair_rules import SCHEMES, Pair, holds_secret
from pipeledger.model.redaction.patterns import Span, has_any, is_whole, regex
from pipeledger.model.redaction.prose import is_ordinary
from pipeledger.model.redaction.records import members
from pipeledger.model.redaction.values import GLANCE, QUOTE, is_given, is_password_like, is_random, value_at

_KEY = rf"(?<![\w.-])(?=[\w.-]*?(?i:{'|'.join(HINTS)}))[\w.-]++"
_BLANKS, _SPACES = r"[ \t]{0,40}+", r"\s{0,40}+"
# What stands between a variable's name and its default, in Python and in Jinja.
_OTHERWISE = rf"(?:, ?(?:default\w{{0,6}}+|fallback) ?= ?|[)\]]? ?\| ?d(?:efault)?\(|[)\]] (?:or|\|\|) )(?={QUOTE})"
_LOOKUP = r"[\w.]{0,40}(?i:env|var|environ\.get|variable\.get|value\.get|getProperty)"
_DEFAULT = (
    rf"{QUOTE}?(?:\{{\{{-? ?)?(?:{_LOOKUP}\({QUOTE}[\w.-]{{1,80}}+{QUOTE}, ?"
    rf"""|[\w.]{{1,80}}+(?:[(\[][\w.,'"\\ -]{{0,160}}?)?{_OTHERWISE}|(?<=\{{\{{ ))(?={QUOTE})"""
)
_SEPARATOR = (
    # The value, or the default, is a field or an argument of its own.
    rf"(?P<field>{QUOTE}?(?:,|:(?=\n))?{_SPACES}{QUOTE}?[vV]alue{QUOTE}?\s?[:=]\s?|{QUOTE}{_OTHERWISE})"
    rf'|(?P<element>(?: [\w:]{{1,40}}+="[^"]{{0,200}}+"){{0,4}}+>|</name>{_SPACES}<value>)'
    rf"|(?P<item>{QUOTE},{_SPACES}(?=[bu]?{QUOTE}))"
    rf"|(?:{QUOTE}| provided| given| used)?\]?{_BLANKS}"
    rf"(?:(?P<equals>=>|:=|->|==?|\)=\(|: ?(?:str|String) ?=)|(?P<colon>:(?!:|//))){_BLANKS}"
    rf"|(?P<call>\((?=[bN]?{QUOTE}))"
    rf"|(?P<space>,(?=\S)|,?[ \t]{_BLANKS}(?:(?:is|was)[ :]{{1,2}}|\\\n{_SPACES})?|\s{_SPACES}(?=[EN]?'))"
)
# The first item of a list, or a block of YAML.
_OPENING = rf"[\[(](?=b?{QUOTE})|[|>]-?\n{_SPACES}"
_CONTENT = rf"{_SPACES}(?:<!\[CDATA\[)?([^<]++)<"
_COOKIES = r"""([\w.-]{1,80}+=(?:[^\s;"']|; ?(?=[\w.-]{1,80}+=))++)"""
_PARAMETERS = r"""(?:[\w-]{1,40}+=(?:"[^"]{0,4096}+"|[^\s,"'=]++)(?:, ?(?=\w))?)++"""
_LOGIN = rf"""[(\[]\s?(?:{QUOTE}[^"']{{0,256}}+["']|[\w.]{{1,80}}+),\s?b?{QUOTE}([^"']{{0,1024}}?){QUOTE}\s?[)\]]"""
_BRACED = rf"\{{(?![\s{{]|{QUOTE}|[a-z_.]{{0,80}}+\}}(?!;))((?:[^}}]|\}}\}})++)"
_WORD = r"""(?: [^\s;="']{1,80}+)"""
_AROUND = 40
_LONGEST_DEFAULT = 1_024


def find(text: str, lowered: str) -> Iterator[Span]:
    if not has_any(lowered, HINTS):
        return
    position = 0
    while key := regex(_KEY).search(text, position):
        position = key.end()
        level = _secrecy_of(key)
        separator = regex(_SEPARATOR).match(text, position) if level else None
        if separator and separator.lastgroup in ("equals", "colon"):
            if level >= Secrecy.LIKELY or not is_column_key(key[0][-GLANCE:]):
                yield from members(text, separator.end(), level)
            if level >= Secrecy.LIKELY:
                yield from _default(text, separator.end())
        if separator and (span := _secret(key, level, separator)):
            yield span
            position = span[1]


def _secrecy_of(key: re.Match[str]) -> Secrecy:
    if key[0].lower() == "key":
        # As in "API key" and "Account Key".
        before = key.string[max(0, key.start() - _AROUND) : key.start()].split()
        return Secrecy.LIKELY if before and secrecy(f"{before[-1]}_key") is Secrecy.CERTAIN else Secrecy.NONE
    return secrecy(key[0][-GLANCE:])


def _secret(key: re.Match[str], level: Secrecy, separator: re.Match[str]) -> Span | None:
    text, start, form = key.string, separator.end(), separator.lastgroup or ""
    name, before = key[0][-GLANCE:], text[max(0, key.start() - _AROUND) : key.start()]
    if form == "element":
        is_tag = separator[0].startswith("</") or regex(r"<(?:\w++:)?$").search(before)
        content = _span(_CONTENT, text, start) if is_tag else None
        is_chosen = content and not is_column_key(name) and is_password_like(text[content[0] : content[1]])
        return content if level >= Secrecy.LIKELY or is_chosen else None
    is_setting = form in ("equals", "colon")
    if is_setting and level >= Secrecy.LIKELY and (span := _structured(text, start, name.lower(), form)):
        return span
    if is_setting and (opening := regex(_OPENING).match(text, start)):
        start = opening.end()
    if name.startswith("-") and form in ("space", "item"):
        form = "flag"
    glance = value_at(text, start, GLANCE)
    if glance is None:
        return None
    value, after = text[glance.start : glance.end], text[glance.end : glance.end + _AROUND]
    if not holds_secret(form, Pair(before, name, level, separator[0], value, glance.is_quoted, after)):
        return None
    whole = value_at(text, start) or glance
    return whole.start, _end_with_spaces(text, whole.end, before) if is_setting and not whole.is_quoted else whole.end


def _default(text: str, start: int) -> Iterator[Span]:
    """Find the default in code that looks the secret up, as in {{ env_var('NAME', 'default') }}."""
    lookup = regex(_DEFAULT).match(text, start)
    value = lookup and value_at(text, lookup.end(), _LONGEST_DEFAULT)
    if value and is_given(text[value.start : value.end]):
        yield value.start, value.end


def _span(pattern: str, text: str, start: int) -> Span | None:
    found = regex(pattern).match(text, start)
    return found.span(1) if found else None


def _structured(text: str, start: int, name: str, form: str) -> Span | None:
    """Find a Cookie or Authorization header's secret, that of a (user, password) pair, or ODBC's {braced} value."""
    header = _span(_COOKIES, text, start) if name.endswith("cookie") else _after_scheme(text, start, name)
    return header or _span(_LOGIN, text, start) or (_span(_BRACED, text, start) if form == "equals" else None)


def _after_scheme(text: str, start: int, name: str) -> Span | None:
    schemes = r"[A-Za-z][\w-]{1,30}+" if name.endswith("authorization") else SCHEMES
    scheme = regex(rf"({schemes}) ").match(text, start)
    glance = scheme and value_at(text, scheme.end(), GLANCE)
    if not (scheme and glance):
        return None
    value = text[glance.start : glance.end]
    if is_ordinary(value, text[glance.end : glance.end + _AROUND]) or not (
        is_whole(SCHEMES, scheme[1]) or is_random(value) or "=" in value
    ):
        return None
    whole, parameters = value_at(text, scheme.end()) or glance, regex(_PARAMETERS).match(text, scheme.end())
    return whole.start, max(whole.end, parameters.end() if parameters else 0)


def _end_with_spaces(text: str, end: int, before: str) -> int:
    """Extend a bare value over spaces, which a connection string, an INI file and YAML allow in it."""
    endings = [rf"{_WORD}{{1,8}}+(?=;[\w ]{{1,40}}+=)"]
    if before.endswith((";", "; ")):
        endings.append(rf"{_WORD}{{1,4}}+(?=[;\"'\r\n]|$)")
    elif before.rstrip(" \t").endswith("\n"):
        endings.append(rf"{_WORD}{{1,4}}+(?=[\r\n]|$)")
    found = regex("|".join(endings)).match(text, end)
    return found.end() if found else end
