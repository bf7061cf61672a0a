"""Reads why a service refused a message, and how long it asks us to wait."""

import math
import re
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import unquote

from pipeledger.common.http import Response, value_in
from pipeledger.model.formatting import shortened
from pipeledger.model.redaction import MASK
from pipeledger.monitoring.alerts.services.posting import http_error
from pipeledger.monitoring.alerts.services.service import SendError

_DEFAULT_WAIT_SECONDS = "60"
_MAX_REASON_LENGTH = 200
_WORD = re.compile(r"[\w-]{4,}")


def text_of(response: Response) -> str:
    return response.body.decode(errors="replace").strip()


def refusal(who: str, response: Response, reason: object, url: str, status: int | None = None) -> SendError:
    """`status` is the real one, where the service gives it only in the body."""
    status, wait = status or response.status, _wait(response)
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        wait = wait or _DEFAULT_WAIT_SECONDS
    return http_error(status, wait, who, _without_secrets(str(reason), url) if reason else None)


def _wait(response: Response) -> str | None:
    header = response.headers.get("Retry-After")
    for seconds in (value_in(response, "retry_after"), header):
        with suppress(TypeError, ValueError, OverflowError):
            return str(math.ceil(float(seconds or "")))
    return header


def _without_secrets(reason: str, url: str) -> str:
    # A short lower-case word, such as "token" or "webhook", is the address's frame and also part of the reason.
    secrets = {word for word in _WORD.findall(f"{url} {unquote(url)}") if not re.fullmatch("[a-z]{1,10}", word)}
    text = _WORD.sub(lambda word: MASK if word[0] in secrets else word[0], re.sub(r"\w+://\S+", MASK, reason))
    return shortened(" ".join(text.split()).rstrip("."), _MAX_REASON_LENGTH)
