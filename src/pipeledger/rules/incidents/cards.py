"""A message as people read it: in parts that each service lays out, with its times in the route's zone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from zoneinfo import ZoneInfo

from pipeledger.model.formatting import scope_suffix, shortened
from pipeledger.model.times import as_utc
from pipeledger.model.urls import scheme_of
from pipeledger.rules.incidents.briefs import Brief
from pipeledger.rules.incidents.messages import RESOLVED, Message
from pipeledger.rules.incidents.model import CLOSED_BY_HAND, HEADINGS, RECOVERED, outcome_in_words

_MAX_TITLE_LENGTH, _MAX_SCOPE_LENGTH, _MAX_TEXT_LENGTH, _MAX_URL_LENGTH = 150, 50, 1_500, 2_000
_CLOSINGS: dict[str | None, str] = {RECOVERED: "Recovered", CLOSED_BY_HAND: "Closed by hand"}
#: What `format_time` writes.
_TIME = re.compile(r"\b(2\d{3}-\d\d-\d\d \d\d:\d\d:\d\d) UTC\b")


@dataclass(frozen=True)
class Card:
    """Every text is plain, and may hold users' names and errors. Only `error` and rows have line breaks."""

    title: str
    #: A severity, or `recovered` or `closed`.
    tone: str
    #: What is wrong, in a sentence or two.
    lead: str
    error: str | None
    #: (label, text), the most important first.
    rows: Sequence[tuple[str, str]]
    #: (label, http(s) address).
    links: Sequence[tuple[str, str]]
    #: The incident's number, its severity, and who has it.
    state: str | None

    def as_text(self) -> str:
        """Return all but the title."""
        rows = (
            f"{label}:\n  " + text.replace("\n", "\n  ") if "\n" in text else f"{label}: {text}"
            for label, text in (*self.rows, *self.links)
        )
        return "\n".join(filter(None, (self.lead, self.error, *rows, self.state)))


def card_of(message: Message) -> Card:
    brief = message.brief_or_default()
    zone, year, is_closing = ZoneInfo(brief.timezone), message.opened_at[:4], message.event == RESOLVED

    def shown(text: str) -> str:
        return shortened(_TIME.sub(lambda found: _local_time(found, zone, year), text), _MAX_TEXT_LENGTH)

    addresses = {
        "Incident" if message.incident else "Open incidents": message.page_url,
        "Log": message.url,
        "Runbook": None if is_closing else message.runbook,
    }
    rows = [*brief.rows, *((label, url) for label, url in addresses.items() if url and not _is_link(url))]
    return Card(
        _title(message),
        ("recovered" if message.outcome == RECOVERED else "closed") if is_closing else message.severity,
        shown(" ".join(brief.lead.split())),
        shortened((brief.error or "").strip(), _MAX_TEXT_LENGTH) or None,
        [(label, shown(text)) for label, text in rows if text.strip()],
        [(label, url) for label, url in addresses.items() if url and _is_link(url)],
        shown(" ".join(state.split())) if (state := _state(message, brief)) else None,
    )


def with_state_of(opening: Card, latest: Message) -> Card:
    """Return an incident's first card as it stands after a later message."""
    card = card_of(latest)
    title = card.title if latest.event == RESOLVED else opening.title
    return replace(opening, title=title, tone=card.tone, state=card.state)


def _title(message: Message) -> str:
    if message.event == RESOLVED:
        heading = _CLOSINGS.get(message.outcome) or f"Closed ({outcome_in_words(message.outcome)})"
    elif message.is_update or message.is_reminder:
        heading = "Update" if message.is_update else "Still open"
    else:
        heading = HEADINGS.get(message.kind, message.kind)
    scope = shortened(scope_suffix(message.project, message.environment), _MAX_SCOPE_LENGTH)
    subject = shortened(message.subject, _MAX_TITLE_LENGTH - len(f"{heading}: {scope}"))
    return " ".join(f"{heading}: {subject}{scope}".split())


def _state(message: Message, brief: Brief) -> str | None:
    if message.incident is None:
        return None
    parts = [outcome_in_words(message.outcome)] if message.event == RESOLVED else [message.severity, brief.response]
    return " · ".join(filter(None, [f"Incident {message.incident}", *parts]))


def _is_link(url: str) -> bool:
    is_plain = url.isprintable() and not re.search(r'[\s<>"]', url)
    return scheme_of(url) in ("http", "https") and is_plain and len(url) <= _MAX_URL_LENGTH


def _local_time(found: re.Match[str], zone: ZoneInfo, this_year: str) -> str:
    try:
        local = as_utc(datetime.fromisoformat(found[1])).astimezone(zone)
    except ValueError:  # it was part of a user's text, and is no time
        return found[0]
    name, year = re.sub(r"^(?=[+-])", "UTC", f"{local:%Z}"), "" if found[1][:4] == this_year else f" {local:%Y}"
    return f"{local:%H:%M} {name} on {local:%a} {local.day} {local:%b}{year}"
