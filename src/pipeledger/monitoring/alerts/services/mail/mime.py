"""A mail's headers and parts."""

import re
from collections.abc import Iterable
from email.header import Header
from email.message import Message as Mail
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.parser import HeaderParser
from email.utils import format_datetime, formataddr
from typing import Any

from pipeledger.model.redaction.redactor import storable
from pipeledger.model.times import utc_now
from pipeledger.monitoring.alerts.services.apprise_services import captured_log, options_of
from pipeledger.monitoring.alerts.services.mail.layout import html_of, text_of
from pipeledger.monitoring.alerts.services.mail.recipients import Recipient
from pipeledger.monitoring.alerts.services.service import Envelope, SendError
from pipeledger.rules.incidents.messages import Message

_HEADER_NAME = re.compile(r"[!-9;-~]+")
_LONGEST_WORD = 900


def message_id(plugin: Any, message: Message) -> str:
    """It is the same on every retry, so a mailbox can drop a mail whose acceptance we did not hear."""
    domain = plugin.from_addr[1].rpartition("@")[2]
    return f"<{message.delivery_id or message.id}@{domain if domain.isascii() else 'pipeledger.invalid'}>"


def compose(plugin: Any, envelope: Envelope, recipient: Recipient) -> bytes:
    is_plain = options_of(envelope.url).get("format", "").lower() == "text"
    text, html = storable(text_of(envelope.card)), None if is_plain else storable(html_of(envelope.card))
    mail = _with_pgp(plugin, envelope, recipient, text, html) or _parts(text, html)
    for name, value in _headers(plugin, envelope, recipient):
        del mail[name]
        if value:
            mail[name] = value  # type: ignore[assignment]
    return re.sub(rb"\r?\n", b"\r\n", mail.as_bytes())


def _parts(text: str, html: str | None) -> Mail:
    plain = MIMEText(text, "plain", "utf-8")
    return MIMEMultipart("alternative", _subparts=[plain, MIMEText(html, "html", "utf-8")]) if html else plain


def _with_pgp(plugin: Any, envelope: Envelope, recipient: Recipient, text: str, html: str | None) -> Mail | None:
    """Have Apprise encrypt or sign the mail, if the URL asks for that."""
    from apprise.exception import AppriseException

    mode = {"pgp_mode": plugin.pgp_mode} if hasattr(plugin, "pgp_mode") else {}
    if not (plugin.pgp_mode != "no" if mode else plugin.use_pgp):
        return None
    content = envelope.card.title, html or text, plugin.from_addr, [(False, recipient.address)]
    try:
        with captured_log():
            [sealed] = plugin.prepare_emails(*content, notify_format="html" if html else "text", pgp=plugin.pgp, **mode)
    except AppriseException:
        reason = f"PGP failed for {recipient.address}. Check that PGPy is installed, and the URL's keys."
        raise SendError(reason, holds_destination=False) from None
    # The parts stay unparsed, since a signature covers their very bytes.
    return HeaderParser().parsestr(sealed.body)


def _headers(plugin: Any, envelope: Envelope, recipient: Recipient) -> list[tuple[str, str | Header | None]]:
    """Of two with one name the later counts, so the URL's own can replace only those before them."""
    names = plugin.names | {address: name for name, address in plugin.targets} | dict([plugin.from_addr[::-1]])

    def listed(addresses: Iterable[str]) -> str:
        usable = sorted(address for address in addresses if address.isascii())
        return ", ".join(formataddr((_one_line(names.get(address) or ""), address)) for address in usable)

    follows = envelope.first.receipt if envelope.first else None
    return [
        ("Auto-Submitted", "auto-generated"),
        ("X-Auto-Response-Suppress", "All"),
        ("X-Application", "pipeledger"),
        ("Reply-To", listed(plugin.reply_to)),
        ("Cc", listed(plugin.cc - plugin.bcc - set(recipient.to))),
        ("In-Reply-To", follows),
        ("References", follows),
        *((name, _as_text(name, value)) for name, value in plugin.headers.items() if _can_be_set(name)),
        ("From", listed([plugin.from_addr[1]])),
        ("To", listed(recipient.to)),
        ("Subject", _as_text("Subject", envelope.card.title)),
        ("Date", format_datetime(utc_now())),
        ("Message-ID", message_id(plugin, envelope.message)),
    ]


def _can_be_set(name: str) -> bool:
    return bool(_HEADER_NAME.fullmatch(name)) and name.lower() not in ("content-type", "content-transfer-encoding")


def _as_text(name: str, text: str) -> Header:
    line = _one_line(text)
    # A reader would decode a name that looks like an encoded word, and find a line break in it.
    is_plain = line.isascii() and "=?" not in line and all(len(word) < _LONGEST_WORD for word in line.split())
    return Header(line, "us-ascii" if is_plain else "utf-8", header_name=name)


def _one_line(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", storable(text)).split())
