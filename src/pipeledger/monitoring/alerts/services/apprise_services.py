"""The services that Apprise reaches, and that have no layout of their own here."""

import html
import logging
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from urllib.parse import unquote

from pipeledger.common.http import reason_for
from pipeledger.model.errors import PipeledgerError, missing_extra
from pipeledger.model.urls import scheme_of
from pipeledger.monitoring.alerts.services.markup import inert
from pipeledger.monitoring.alerts.services.posting import http_error, unreachable
from pipeledger.monitoring.alerts.services.service import Envelope, SendError, Service

_NOTIFY_TYPES = {"critical": "failure", "error": "failure", "recovered": "success", "closed": "info"}
# These have a Markdown of their own, which shows a backslash as it is.
_NO_ESCAPES = ("gchat", "slack", "tgram")
_COMMONMARK = re.compile(r"[\\_*\[\]()~`<>#+=|{}.!-]|&(?=#?\w+;)")
#: A line of Apprise's log, and the exception that it was handling then.
_Warning = tuple[str, BaseException | None]
#: It is set during our calls, and follows them into the threads of Apprise 2.
_warnings: ContextVar[list[_Warning] | None] = ContextVar("apprise_warnings", default=None)


def apprise_for(url: str) -> Any:
    """Return a notifier, or raise if Apprise is missing or cannot use the URL."""
    try:
        import apprise
    except ImportError:
        raise missing_extra("alerts", "This alert URL") from None
    notifier = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False, app_id="pipeledger", app_desc="pipeledger"))
    with captured_log():
        is_usable = notifier.add(url)
    if not is_usable:
        raise PipeledgerError(
            f"Apprise {apprise.__version__} cannot use this URL. Check it against Apprise's page for the service."
        )
    return notifier


def apprise_version() -> tuple[int, ...]:
    import apprise

    return tuple(int(part) for part in re.findall(r"\d+", apprise.__version__))


def options_of(url: str) -> dict[str, str]:
    """Return the options that a URL states. A plugin does not tell them from its defaults."""
    # Not urlsplit: in an Apprise URL, # starts a channel's name.
    pairs = (pair.partition("=") for pair in re.split("[&;]", url.partition("?")[2]) if pair)
    return {unquote(name).lower(): unquote(value) for name, _, value in pairs}


def notify_type_of(tone: str) -> str:
    return _NOTIFY_TYPES.get(tone, "warning")


def plain_texts(title: str, body: str) -> dict[str, str]:
    return {"title": inert(title), "body": inert(body)}


def notify(notifier: Any, envelope: Envelope, texts: dict[str, str]) -> None:
    """Have Apprise send a title and a body, or raise with the reason why it could not."""
    if apprise_version() < (2,):
        texts = texts | {"body": _kept_as_text(notifier[0], envelope.url, texts["body"])}
    with captured_log() as warnings:
        is_sent = notifier.notify(**texts, notify_type=notify_type_of(envelope.card.tone), body_format="text")
    if not is_sent:
        raise _error_in(warnings)


@contextmanager
def captured_log() -> Iterator[list[_Warning]]:
    """Keep Apprise's lines out of the log, since they can quote a URL or its tokens."""
    logging.getLogger("apprise").addFilter(_is_not_ours)
    warnings: list[_Warning] = []
    token = _warnings.set(warnings)
    try:
        yield warnings
    finally:
        _warnings.reset(token)


def _is_not_ours(record: logging.LogRecord) -> bool:
    warnings = _warnings.get()
    if warnings is not None and record.levelno >= logging.WARNING:
        warnings.append((record.getMessage(), sys.exception()))
    return warnings is None


def _error_in(warnings: Sequence[_Warning]) -> SendError:
    # Apprise gives the status only in its log, and Retry-After not at all.
    if status := re.search(r"error=(\d{3})", " ".join(line for line, _ in warnings)):
        return http_error(int(status[1]), "60" if status[1] == "429" else None, "The service")
    if cause := next((error for _, error in warnings if isinstance(error, OSError)), None):
        return unreachable(reason_for(cause))
    return SendError("The service did not accept the message. Check the URL's token and address.")


def _kept_as_text(plugin: Any, url: str, body: str) -> str:
    """Make the service show the body as it is written. Apprise 2 does so itself; Apprise 1 passes it on as markup."""
    from apprise import NotifyFormat

    scheme = scheme_of(url)
    # Slack takes plain text too, although it is not its default.
    if scheme == "slack" and "format" not in options_of(url):
        plugin.notify_format = NotifyFormat.TEXT
    if plugin.notify_format != NotifyFormat.MARKDOWN:
        return html.escape(body, quote=False) if scheme == "slack" else body
    return body.replace("](", "]\u200b(") if scheme in _NO_ESCAPES else _COMMONMARK.sub(r"\\\g<0>", body)


def _body(envelope: Envelope) -> dict[str, str]:
    return plain_texts(envelope.card.title, envelope.card.as_text())


def _send(envelope: Envelope) -> None:
    notify(apprise_for(envelope.url), envelope, _body(envelope))


APPRISE = Service("Apprise", lambda url: True, _body, _send)
