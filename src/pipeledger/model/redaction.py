"""Removes secrets from text. Every repeat is bounded or possessive, so that time stays linear."""

import re
from collections.abc import Callable, Iterable

MASK = "***"

_SECRET_WORD = (
    r"(?:pass(?:word|wd|phrase)|pwd|secret|token|credentials?|authorization|cookie|signature"
    r"|(?:api|access|account|private|encryption|signing|session|master|license|subscription)[_ -]?key"
    r"|(?<![a-z])(?:sig|pass|auth|pw)(?=[\"'\\]{0,3}(?:=|(?<=[\"']):)))"
)
_SECRET_KEY = rf"{_SECRET_WORD}(?:key|value|hash|string|[_-]\w{{1,40}}+|\d{{1,4}})?"
_QUOTED = (
    r"""(?:\\+"(?:(?!\\+").)*+(?:\\+")?"""  # JSON inside JSON
    r"""|\\+'(?:(?!\\+').)*+(?:\\+')?"""
    r"""|[bEN]?'(?:[^'\\]|\\.|'')*+'?"""
    r"""|b?"(?:[^"\\]|\\.|"")*+"?"""
    r"""|\$\$(?:(?!\$\$).)*+(?:\$\$)?)"""
)
_BRACKETED = r"(?:\{(?:[^}]|\}\})*+\}?|\[[^\]]*+\]?)"
# A bare value ends at a space, or at a separator that starts the next pair.
_BARE = r"""(?:(?:bearer|basic|token)\ )?(?:[^\s;&,]|[;&,](?![\w ]{1,40}+=|\s|$))++"""
_NOT_MASKED = r"(?!\*\*\*(?:~[0-9a-f]{8})?(?:[\s;&,]|$))"


def _pair(separator: str) -> str:
    key = rf"""{_SECRET_KEY}\\{{0,4}}["']?\]?[ \t]{{0,20}}+(?:{separator})[ \t]{{0,20}}+"""
    return rf"({key}){_NOT_MASKED}(?:{_QUOTED}|{_BRACKETED}|{_BARE})"


def _compile(*patterns: str) -> tuple[re.Pattern[str], ...]:
    return tuple(re.compile(pattern, re.IGNORECASE | re.DOTALL) for pattern in patterns)


# In each pattern, group 1 stays and the rest of the match goes.
_CREDENTIALS = (
    r"(://[^\s:/]{0,256}+:)(?!\d{1,5}(?:[/?#]\S{0,512}?[/=]|[\s,;]))[^\s]{1,512}(?=@)",
    r"(https?://)[\w.~%-]{20,512}+(?=@)",
    r"(jdbc:oracle:\w{1,8}:[\w$#]{1,128}+/)\S{1,256}(?=@)",
    r"(hooks\.slack\.com/|discord(?:app)?\.com/api/webhooks/|\.office\.com/webhook)[^\s\"']++",
    r"()(?<![\w-])(?-i:eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+|A[KS]IA[0-9A-Z]{16}|gh[pousr]_\w{20,}+"
    r"|github_pat_\w{20,}+|xox[abprs]-[\w-]{10,}+|dapi[0-9a-f]{32}|AIza[\w-]{35}|sk[-_](?:live|proj)[\w-]{16,}+)",
)
_IN_NAMES = _compile(*_CREDENTIALS, _pair("="))
_IN_TEXT = _compile(
    r"()-----BEGIN[A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----(?:(?!-----END).)*+(?:-----END[A-Z ]{0,50}-----)?",
    *_CREDENTIALS,
    r"(\bbearer[ \t]{1,8}+)[\w.~+/=-]{6,}+",
    rf"(\bidentified\s{{1,20}}+(?:with\s{{1,20}}+\w{{1,40}}+\s{{1,20}}+)?(?:by|as)\s{{1,20}}+"
    rf"(?:password\s{{1,20}}+)?)(?:{_QUOTED}|[^\s;]++)",
    rf"(--[\w-]{{0,30}}?{_SECRET_KEY}[ \t]{{1,8}}+)(?!-)(?:{_QUOTED}|\S++)",
    rf"""(["']-{{0,2}}\w{{0,30}}?{_SECRET_KEY}["'],\s{{0,8}}+)(?=["'])(?:{_QUOTED})(?!\s?:)""",
    rf"({_SECRET_KEY}(?:\s{{1,20}}+|\())(?:{_QUOTED})",
    rf"(<[\w:]{{0,30}}?{_SECRET_KEY}>)[^<]++",
    _pair(":=|=>|==?|:"),
)
_SECRET_NAME = re.compile(rf"{_SECRET_KEY}$", re.IGNORECASE)
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def storable(text: str) -> str:
    """Replace NUL and lone surrogates, which PostgreSQL and UTF-8 refuse."""
    return _UNSTORABLE.sub("\ufffd", text)


class Redactor:
    def __init__(self, patterns: Iterable[str] = (), mask: Callable[[str], str] | None = None) -> None:
        """Compile the user's regular expressions. `mask` hides values that are known to be secret."""
        self._user_patterns = [re.compile(pattern) for pattern in patterns]
        self._mask = mask

    def text(self, text: str) -> str:
        return self._apply(self._mask(text) if self._mask else text, _IN_TEXT)

    def name(self, name: str) -> str:
        # Known values differ from process to process, and a name must come out the same in all of them.
        return self._apply(name, _IN_NAMES)

    def _apply(self, text: str, patterns: Iterable[re.Pattern[str]]) -> str:
        text = storable(text)
        for pattern in self._user_patterns:
            text = pattern.sub(MASK, text)
        for pattern in patterns:
            text = pattern.sub(rf"\g<1>{MASK}", text)
        return text
