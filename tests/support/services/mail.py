"""An SMTP server on loopback. It refuses a mail that breaks RFC 5321 or 5322, and whatever a test tells it to."""

import re
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from tests.support.waiting import free_port


class MailServer:
    def __init__(self, **options):
        #: (recipient, mail) for each that was accepted.
        self.delivered = []
        #: The recipient of every attempt.
        self.asked = []
        #: The reply to a sender's or a recipient's address, or to "DATA" or "QUIT".
        self.refusals = {}
        #: Every mail that was handed over, accepted or not.
        self.offered = []
        self._controller = Controller(self, hostname="127.0.0.1", port=free_port(), server_hostname="mail", **options)
        self.address = f"127.0.0.1:{self._controller.port}"
        self.url = f"mailto://{self.address}?from=ledger@example.com"

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    def mails_to(self, address):
        return [mail for recipient, mail in self.delivered if recipient == address]

    async def handle_MAIL(self, server, session, envelope, address, options):
        if address not in self.refusals:
            envelope.mail_from = address
        return self.refusals.get(address, "250 OK")

    async def handle_RCPT(self, server, session, envelope, address, options):
        self.asked.append(address)
        if address not in self.refusals:
            envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        content = envelope.original_content
        self.offered.append(mail := message_from_bytes(content, policy=policy.default))
        has_headers = all(len(mail.get_all(name, [])) == 1 for name in ("From", "Date"))
        if not has_headers or mail.defects or not content.isascii() or re.search(rb"(?<!\r)\n|\r(?!\n)", content):
            return "550 5.6.0 Malformed mail"
        if "DATA" not in self.refusals:
            self.delivered += [(recipient, mail) for recipient in envelope.rcpt_tos]
        return self.refusals.get("DATA", "250 OK")

    async def handle_QUIT(self, server, session, envelope):
        return self.refusals.get("QUIT", "221 Bye")
