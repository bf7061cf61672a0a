"""Secrets that say what they are: private keys, bearer tokens, and tokens with their issuer's prefix."""

import re

from pipeledger.model.redaction.patterns import Shape, Shapes, is_whole
from pipeledger.model.redaction.values import is_random

#: No shorter text holds one.
SHORTEST = 13


def _token(hints: str, pattern: str) -> Shape:
    # A prefix alone is not enough: sk_customer_dimension_history is a column.
    return Shape(tuple(hints.split()), rf"(?<![\w-])(?:{pattern})", lambda token: not _is_name(token))


def _prefixed(prefixes: str, rest: str) -> Shape:
    return _token(prefixes.lower(), f"(?:{'|'.join(map(re.escape, prefixes.split()))}){rest}")


def _is_name(token: str) -> bool:
    return is_whole(r"(?!xox)[a-z]++(?:[_-][a-z]++\d{0,4}){3,}+", token)


def _is_bearer_token(word: str) -> bool:
    return not is_whole(r"[A-Z]?[a-z_-]{1,19}\.?|[A-Z_]{1,20}|realm=|error=", word)


TOKENS = Shapes(
    Shape(
        ("private key",),
        r"-----BEGIN[A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----(?:(?!-----END).)*+(?:-----END[A-Z0-9 ]{0,50}-----)?",
    ),
    Shape(("bearer",), r"""(?:\b(?i:bearer)[ \t]{1,8}+|-bearer(?:=|["'], ?["']))([\w.~+/=-]{6,}+)""", _is_bearer_token),
    Shape(("basic ",), r"\bBasic ([A-Za-z0-9+/]{12,}+={0,2})", is_random),
    _token("eyj", r"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w.-]*+"),
    _token("akia asia", r"A[KS]IA[0-9A-Z]{16}"),
    _token("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"(?:gh[pousr]|github_pat)_\w{20,}+"),
    _token("glpat- gldt- glrt- glptt-", r"gl(?:pat|dt|rt|ptt)-[\w.-]{20,}+"),
    _token("xox xapp-", r"(?:xox[a-z]|xapp)-[\w-]{10,}+"),
    _token("dapi dose", r"(?:dapi|dose)[0-9a-f]{32}(?:-\d)?"),
    _token("aiza ya29. gocspx- 1//0", r"AIza[\w-]{35}|(?:ya29\.|GOCSPX-|1//0)[\w.-]{20,}+"),
    _token("sk- sk_ rk_", r"[sr]k[-_](?:live|test|proj|ant|svcacct)[\w-]{16,}+"),
    _prefixed("sk- whsec_ hf_ npm_ shpat_ shpss_ dop_v1_ lin_api_ ntn_ pnu_ pnb_", "[A-Za-z0-9]{24,}+"),
    _prefixed("pypi-AgE dckr_pat_ glsa_ glc_ sntrys_ ATATT hvs. hvb. dbtc_ dbtu_", r"[\w=+/-]{24,}+"),
    _token("sg.", r"SG\.[\w-]{16,}+\.[\w-]{16,}+"),
    _token("pat-", r"pat-(?:na|eu)\d-[0-9a-f-]{36}"),
    _token("q~", r"[\w.~-]{3}\dQ~[\w.~-]{31,34}"),
    _token("age-secret-key-", r"AGE-SECRET-KEY-1[0-9A-Z]{20,}+"),
)
