"""Slack, Teams, email, PagerDuty and the other services that Apprise reaches."""

import html
import logging
import re
from contextvars import ContextVar
from typing import Any
from urllib.parse import parse_qs

from pipeledger.model.errors import PipeledgerError, missing_extra
from pipeledger.model.urls import scheme_of
from pipeledger.monitoring.alerts.services.posting import http_error
from pipeledger.monitoring.alerts.services.service import SENDER_THREAD, Envelope, SendError, Service

_NOTIFY_TYPES = {"critical": "failure", "error": "failure", "recovered": "success", "closed": "info"}
_MAIL = ("mailto", "mailtos")
# What chat services parse as a mention or a link, whatever the format.
_MARKUP = re.compile(r"<(?=[!@#]|/?at\b|\w+:)|@(?=everyone|here|channel|all\b)", re.IGNORECASE)
# These take plain text too, although it is not their default.
_PLAIN_TEXT = (*_MAIL, "slack")
# These have a Markdown of their own, which shows a backslash as it is.
_NO_ESCAPES = ("gchat", "slack", "tgram")
_COMMONMARK = re.compile(r"[\\_*\[\]()~`<>#+=|{}.!-]|&(?=#?\w+;)")
#: What Apprise has logged about the message that this thread is sending.
_log: ContextVar[list[str]] = ContextVar("apprise_log")


def _body(envelope: Envelope) -> dict[str, str]:
    texts = {"title": envelope.card.title, "body": envelope.card.as_text()}
    if scheme_of(envelope.url) in _MAIL:
        return texts
    return {name: _MARKUP.sub("\\g<0>\u200b", text) for name, text in texts.items()}


def _send(envelope: Envelope) -> None:
    notifier, texts = apprise_for(envelope.url), _body(envelope)
    service = notifier[0]
    if envelope.target:
        service.targets = [(False, envelope.target)]
    if _is_apprise_1():
        texts["body"] = _kept_as_text(service, envelope.url, texts["body"])
    lines: list[str] = []
    _log.set(lines)
    notify_type = _NOTIFY_TYPES.get(envelope.card.tone, "warning")
    if result := notifier.notify(**texts, notify_type=notify_type, body_format="text"):
        return
    # Apprise gives the status only in its log, and Retry-After not at all.
    if status := re.search(r"error=(\d{3})", " ".join(lines if _is_apprise_1() else map(str, result.logs()))):
        raise http_error(int(status[1]), "60" if status[1] == "429" else None, "The service")
    reason = "The service did not accept the message. Check the URL's token and address."
    raise SendError(reason, holds_destination=not envelope.target)


def apprise_for(url: str) -> Any:
    """Return a notifier, or raise if Apprise is missing or cannot use the URL."""
    try:
        import apprise
    except ImportError:
        raise missing_extra("alerts", "An alert URL other than http(s)") from None
    logging.getLogger("apprise").addFilter(_is_not_ours)
    notifier = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False, app_id="pipeledger", app_desc="pipeledger"))
    if not notifier.add(url):
        raise PipeledgerError("Apprise cannot use this URL. Check it against Apprise's page for the service.")
    return notifier


def _is_apprise_1() -> bool:
    import apprise

    return apprise.__version__.startswith("1.")


def _kept_as_text(service: Any, url: str, body: str) -> str:
    """Make the service show the body as it is written. Apprise 2 does so itself; Apprise 1 passes it on as markup."""
    from apprise import NotifyFormat

    scheme = scheme_of(url)
    if scheme in _PLAIN_TEXT and "format" not in parse_qs(url.partition("?")[2]):
        service.notify_format = NotifyFormat.TEXT
    if service.notify_format != NotifyFormat.MARKDOWN:
        return html.escape(body, quote=False) if scheme == "slack" else body
    return body.replace("](", "]\u200b(") if scheme in _NO_ESCAPES else _COMMONMARK.sub(r"\\\g<0>", body)


def _is_not_ours(record: logging.LogRecord) -> bool:
    # Apprise's log lines can quote a URL or its tokens.
    is_ours = str(record.threadName).startswith(SENDER_THREAD)
    if is_ours and record.levelno >= logging.WARNING:
        _log.get([]).append(record.getMessage())
    return not is_ours


APPRISE = Service("Apprise", lambda url: True, _body, _send)
