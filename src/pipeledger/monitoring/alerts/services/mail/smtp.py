"""Hands one mail to the server, and tells a refusal of its recipient from a refusal of us."""

import re
import smtplib
import ssl
from base64 import b64encode
from contextlib import closing, suppress
from typing import Any

from pipeledger.common.http import reason_for
from pipeledger.model.formatting import as_sentence, shortened
from pipeledger.model.redaction import MASK
from pipeledger.monitoring.alerts.services.apprise_services import apprise_version, options_of
from pipeledger.monitoring.alerts.services.posting import unreachable
from pipeledger.monitoring.alerts.services.service import SendError

_MAX_REPLY_LENGTH = 300
#: The server is closing, or wants a login or TLS.
_SESSION_CODES = (421, 530, 534, 535, 538)
#: The enhanced codes of RFC 3463 for a recipient's address and mailbox.
_ABOUT_MAILBOX = re.compile(r"[45]\.(1\.[1-6]|1\.10|2\.[1-3])\b")
# Many servers keep their refusal of a sender until it names a recipient, and no code is used for that alone.
_ABOUT_US = re.compile(
    r"^[45]\.1\.[78]\b|relay(?! recipient)|rcpthosts|sender (address|verif|domain|rejected|denied)|client host|helo"
    r"|authentication|not authenticated|starttls|not verified|send ?as|sending (limit|quota)",
    re.IGNORECASE,
)


def deliver(plugin: Any, url: str, address: str, mail: bytes) -> None:
    try:
        with closing(_connect(plugin, url)) as server:
            if plugin.secure_mode == "starttls":
                server.starttls(context=_tls(plugin, url))
            if plugin.user and plugin.password:
                server.login(plugin.user, plugin.password)
            server.sendmail(plugin.from_addr[1], [address], mail)
            # The server has the mail, however it takes its leave.
            with suppress(OSError):
                server.quit()
    except smtplib.SMTPRecipientsRefused as error:
        raise _refusal(plugin, address, *error.recipients[address]) from None
    except smtplib.SMTPDataError as error:
        raise _refusal(plugin, address, error.smtp_code, error.smtp_error) from None
    except smtplib.SMTPResponseException as error:
        what = {smtplib.SMTPAuthenticationError: "the login", smtplib.SMTPSenderRefused: "the sender"}
        reply = _reply(plugin, error.smtp_code, error.smtp_error)
        raise SendError(f"The mail server refused {what.get(type(error), 'the connection')}: {reply}") from None
    except OSError as error:
        # With no cause, these are smtplib's own words, such as that the server has no STARTTLS.
        is_plain = isinstance(error, smtplib.SMTPException) and error.__context__ is None
        raise unreachable(str(error).rstrip(".") if is_plain else reason_for(error)) from None


def _connect(plugin: Any, url: str) -> smtplib.SMTP:
    host, port, timeout = plugin.smtp_host, plugin.port, plugin.socket_connect_timeout
    if plugin.secure_mode == "ssl":
        return smtplib.SMTP_SSL(host, port, timeout=timeout, context=_tls(plugin, url))
    return smtplib.SMTP(host, port, timeout=timeout)


def _tls(plugin: Any, url: str) -> ssl.SSLContext:
    context = ssl.create_default_context()
    # Before 1.12 Apprise checks no certificate, and a server that it reaches today must not lose its alerts.
    if not (plugin.verify_certificate and (apprise_version() >= (1, 12) or "verify" in options_of(url))):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _refusal(plugin: Any, address: str, code: int, words: bytes | str) -> SendError:
    # An address such as relay@example.com says nothing about the reason.
    text = re.sub(r"\S*@\S*", "", _decoded(words))
    is_about_us = code in _SESSION_CODES or bool(_ABOUT_US.search(text) and not _ABOUT_MAILBOX.match(text))
    reason = f"The mail server refused the mail to {address}: {_reply(plugin, code, words, address)}"
    # A server that will not relay to one domain may still take the others' mail, so only a session's fault holds all.
    return SendError(reason, holds_destination=code in _SESSION_CODES, is_permanent=code >= 500 and not is_about_us)


def _reply(plugin: Any, code: int, words: bytes | str, address: str = "") -> str:
    """Return the server's words, without what they repeat of the URL but the recipient."""
    user, password = plugin.user or "", plugin.password or ""
    encoded = [b64encode(one.encode()).decode() for one in (user, password, f"\0{user}\0{password}")]
    secrets = {user, password, plugin.smtp_host, plugin.from_addr[1], *encoded, address} - {""}
    pattern = "|".join(map(re.escape, sorted(secrets, key=len, reverse=True)))
    text = re.sub(rf"(?<!\w)({pattern})(?!\w)", lambda one: address if one[0] == address else MASK, _decoded(words))
    return as_sentence(shortened(f"{code} {text}".strip(), _MAX_REPLY_LENGTH))


def _decoded(words: bytes | str) -> str:
    text = words.decode(errors="replace") if isinstance(words, bytes) else words
    return " ".join("".join(one if one.isprintable() else " " for one in text).split())
