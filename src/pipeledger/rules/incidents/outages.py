"""Recognises the failures of one outage: the same connection or permission error, from the same server."""

import re

from pipeledger.model.ids import stable_id

_MAX_LENGTH = 2_000
_NAME = r"[a-z0-9_][\w.-]*"
# The most specific first: libpq, urllib3, URLs, MySQL, then any host:port.
_SERVERS = [
    re.compile(pattern)
    for pattern in (
        rf"server at \"(?P<host>{_NAME}|[0-9a-f:]+)\"(?: \([^)]*\))?,? port (?P<port>\d+)",
        rf"\bhost(?: name)?[=: ]+['\"]?(?P<host>{_NAME})['\"]?[,; ]+(?:and )?port[=: ]+['\"]?(?P<port>\d+)",
        rf"://(?:[^/@\s]*@)?(?P<host>{_NAME})(?::(?P<port>\d+))?",
        rf"(?:server on|host name|host=) ?['\"](?P<host>{_NAME})(?::(?P<port>\d+))?['\"]",
        r"(?<![\w.:-])(?P<host>[a-z][\w.-]*|\d+\.\d+\.\d+\.\d+)(?::|,? port )(?P<port>\d{2,5})\b",
    )
]
_REASON = re.compile(r"refused|reset|timed out|timeout|unreachable|not known|translate|too many|certificate|closed")
# What differs between two reports of one error: addresses in memory, ids and times.
_VARIABLE = re.compile(r"0x[0-9a-f]+|\b[0-9a-f]{8}-[0-9a-f-]{27}\b|\d{4}-\d\d-\d\d[t ][\d:.,+z-]+")


def outage_key(environment: str, code: str | None, error_type: str | None, message: str | None) -> str | None:
    """Return a key that the failures of one outage share, or None for any other kind of failure."""
    text = _VARIABLE.sub("", (message or "")[:_MAX_LENGTH].lower())
    if code == "timeout" and "connect" in f"{error_type} {text}".lower():
        code = "connection"
    if code not in ("connection", "permission"):
        return None
    server = next((found for pattern in _SERVERS if (found := pattern.search(text))), None)
    # A refusal names who or what was refused, and one user's lost grant is not another's.
    if server is None or code == "permission":
        return stable_id("outage", environment, code, error_type, text)
    reason = _REASON.search(text)
    return stable_id("outage", environment, code, error_type, server["host"], server["port"], reason and reason[0])
