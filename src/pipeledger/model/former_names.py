"""Names as they were stored under other rules. The first release masked more, such as `events/token_type=erc20`.

These patterns are that release's, and must not change: ids in users' stores were made with them.
"""

import re
from functools import lru_cache

from pipeledger.model.ids import DatasetId, stable_id
from pipeledger.model.redaction import MASK, split_digest

_KEY = (
    r"(?:pass(?:word|wd|phrase)|pwd|secret|token|credentials?|authorization|cookie|signature"
    r"|(?:api|access|account|private|encryption|signing|session|master|license|subscription)[_ -]?key"
    r"|(?<![a-z])(?:sig|pass|auth|pw)(?=[\"'\\]{0,3}(?:=|(?<=[\"']):)))"
    r"(?:key|value|hash|string|[_-]\w{1,40}+|\d{1,4})?"
)
_VALUE = (
    r"""(?!\*\*\*(?:~[0-9a-f]{8})?(?:[\s;&,]|$))"""
    r"""(?:\\+"(?:(?!\\+").)*+(?:\\+")?|\\+'(?:(?!\\+').)*+(?:\\+')?"""
    r"""|[bEN]?'(?:[^'\\]|\\.|'')*+'?|b?"(?:[^"\\]|\\.|"")*+"?|\$\$(?:(?!\$\$).)*+(?:\$\$)?"""
    r"""|\{(?:[^}]|\}\})*+\}?|\[[^\]]*+\]?"""
    r"""|(?:(?:bearer|basic|token)\ )?(?:[^\s;&,]|[;&,](?![\w ]{1,40}+=|\s|$))++)"""
)
# Each is run only on a name with its hint. Group 1 stays, and the rest of the match goes.
_PATTERNS = (
    ("@", r"(://[^\s:/]{0,256}+:)(?!\d{1,5}(?:[/?#]\S{0,512}?[/=]|[\s,;]))[^\s]{1,512}(?=@)"),
    ("sk", r"()(?<![\w-])(?-i:sk[-_](?:live|proj)[\w-]{16,}+)"),
    ("=", rf"""({_KEY}\\{{0,4}}["']?\]?[ \t]{{0,20}}+=[ \t]{{0,20}}+){_VALUE}"""),
)


def former_name(name: str) -> str:
    """Return what the first release made of the name that is now stored as `name`."""
    body, digest = split_digest(name)
    masked = body
    for hint, pattern in _PATTERNS:
        if hint in masked:
            masked = re.sub(pattern, rf"\g<1>{MASK}", masked, flags=re.IGNORECASE | re.DOTALL)
    return name if masked == body else masked + (digest or f"~{stable_id(name)[:8]}")


@lru_cache(maxsize=8_192)
def former_dataset(dataset: DatasetId) -> DatasetId:
    return DatasetId(former_name(dataset.namespace), former_name(dataset.name))


def digest_of(name: str) -> str:
    """Return what all spellings of a name have in common: the digest that ends it once it is masked."""
    return split_digest(name)[1] or f"~{stable_id(name)[:8]}"


def is_masked(dataset: DatasetId) -> bool:
    return MASK in dataset.name or MASK in dataset.namespace


def is_masked_form(masked: DatasetId, clear: DatasetId) -> bool:
    pairs = (masked.namespace, clear.namespace), (masked.name, clear.name)
    return masked != clear and all(one == other or split_digest(one)[1] == digest_of(other) for one, other in pairs)
