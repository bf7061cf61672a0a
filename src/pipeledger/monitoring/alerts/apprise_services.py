"""Slack, Teams, email, PagerDuty and the other services that Apprise reaches."""

import html
import logging
import re
from contextvars import ContextVar
from typing import Any
from urllib.parse import parse_qs

from pipeledger.model.errors import PipeledgerError, missing_extra
from pipeledger.model.formatting import scope_suffix
from pipeledger.model.urls import scheme_of
from pipeledger.monitoring.alerts.pagerduty import send_event
from pipeledger.rules.incidents.messages import RESOLVED, Message
from pipeledger.rules.incidents.model import RECOVERED

SENDER_THREAD = "pipeledger-sender"
_HEADINGS = {
    "sla_breach": "SLA breached",
    "sla_at_risk": "SLA at risk",
    "sla_unknown": "SLA unknown",
    "run_failure": "Run failed",
    "run_too_long": "Running too long",
    "load_error": "Load error",
    "queue_stuck": "Queue stuck",
    "check_failed": "Check failed",
    "volume_anomaly": "Unusual volume",
    "schema_change": "Schema changed",
    "source_silent": "Source silent",
    "audit_gap": "Audit gap",
    "summary": "Also open",
    "test": "Test",
}
_MAIL = ("mailto", "mailtos")
# What chat services parse as a mention or a link, whatever the format.
_MARKUP = re.compile(r"<(?=[!@#]|/?at\b|\w+:)|@(?=everyone|here|channel|all\b)", re.IGNORECASE)
# These take plain text too, although it is not their default.
_PLAIN_TEXT = (*_MAIL, "slack")
# These have a Markdown of their own, which shows a backslash as it is.
_NO_ESCAPES = ("gchat", "slack", "tgram")
_COMMONMARK = re.compile(r"[\\_*\[\]()~`<>#+=|{}.!-]|&(?=#?\w+;)")
_MAX_TITLE_LENGTH = 200
#: What Apprise has logged about the message that this thread is sending.
_log: ContextVar[list[str]] = ContextVar("apprise_log")


def notify(url: str, message: Message, recipient: str | None) -> int | None:
    """Send a message. Return None if it was accepted, else the HTTP status, or 0 if that is not known."""
    notifier = apprise_for(url)
    service, is_closing = notifier[0], message.event == RESOLVED
    title = " ".join(
        f"{_heading(message)}: {message.subject}{scope_suffix(message.project, message.environment)}".split()
    )[:_MAX_TITLE_LENGTH]
    details = {"Owner": message.owner, "Log": message.url, "Runbook": None if is_closing else message.runbook}
    details["Incident"] = " ".join(filter(None, (f"#{message.incident}" if message.incident else "", message.page_url)))
    body = "\n".join([message.message, *(f"{label}: {text}" for label, text in details.items() if text)])
    if scheme_of(url) == "pagerduty":
        return send_event(service, message, f"{title}\r\n{body}")
    if scheme_of(url) in _MAIL:
        service.targets = [(False, recipient)] if recipient else service.targets
    else:
        title, body = (_MARKUP.sub("\\g<0>\u200b", text) for text in (title, body))
    if _is_apprise_1():
        body = _kept_as_text(service, url, body)
    notify_type = "failure" if message.severity in ("error", "critical") else "warning"
    if is_closing:
        notify_type = "success" if message.outcome == RECOVERED else "info"
    lines: list[str] = []
    _log.set(lines)
    if result := notifier.notify(title=title, body=body, notify_type=notify_type, body_format="text"):
        return None
    # Apprise gives the status only in its log, and Retry-After not at all.
    status = re.search(r"error=(\d{3})", " ".join(lines if _is_apprise_1() else map(str, result.logs())))
    return int(status[1]) if status else 0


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


def _heading(message: Message) -> str:
    if message.event != RESOLVED:
        return "Update" if message.is_update else _HEADINGS.get(message.kind, message.kind)
    return "Recovered" if message.outcome == RECOVERED else f"Closed ({str(message.outcome).replace('_', ' ')})"


def _is_not_ours(record: logging.LogRecord) -> bool:
    # Apprise's log lines can quote a URL or its tokens.
    is_ours = str(record.threadName).startswith(SENDER_THREAD)
    if is_ours and record.levelno >= logging.WARNING:
        _log.get([]).append(record.getMessage())
    return not is_ours
