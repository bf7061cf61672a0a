"""The templates' filters. An unknown value stays None, which is shown as a dash."""

from collections.abc import Callable
from datetime import date
from typing import Any

from markupsafe import Markup

from pipeledger.model.formatting import (
    ago,
    counted,
    elapsed,
    minute,
    money,
    more_of,
    name_parts,
    number,
    partition_or_period,
    percent,
    shortened,
    with_period,
)
from pipeledger.model.owners import split_owners
from pipeledger.model.urls import scheme_of
from pipeledger.rules.incidents.model import HEADINGS
from pipeledger.rules.slas.wording import in_words

_TONES = {
    "bad": ("BREACHED", "FAILED", "FAILURE", "SUSPECT", "CRITICAL", "HIGH", "OPEN", "FAIL", "LOAD_FAILED", "NOT_SENT"),
    "warn": (
        *("STUCK", "AT_RISK", "UNKNOWN", "SILENT", "STALE", "ANOMALY", "MISSING", "OUTDATED"),
        *("SLOW", "DROPPED", "PARTLY_SENT"),
        *("WARNING", "RETRYING", "UPSTREAM_FAILED", "MEDIUM", "ACKNOWLEDGED", "SNOOZED"),
    ),
    "good": ("OK", "MET", "SUCCESS", "CLOSED", "COMPLETE", "DONE", "PASSED", "PRESENT", "SENT"),
    "busy": ("RUNNING",),
}
_TONE_OF = {state: tone for tone, states in _TONES.items() for state in states}
_LABELS = {"OK": "OK", "FAILURE": "Failed", "UNWRITTEN": "Never written", "WAITING": "No run yet"}


def tone(state: str) -> str:
    return _TONE_OF.get(state, "quiet")


def humanize(state: str, kind: str | None = None) -> str:
    """Turn a code such as AT_RISK or sla_breach into a label. `kind` is that of a dataset."""
    if state == "UNWRITTEN" and (kind or "").lower() == "dashboard":
        return "Dashboard"  # nothing is meant to write one
    return _LABELS.get(state) or state.replace("_", " ").capitalize().replace("Sla ", "SLA ")


def heading(kind: str, count: int | None = None) -> str:
    """Name a kind of alert as its messages do, or as the words that follow a count of them."""
    text = HEADINGS.get(kind) or humanize(kind)
    if count is None:
        return text
    noun, _, rest = text.partition(" ")
    noun = noun if noun.isupper() else noun.lower()
    if noun in ("SLA", "run", "check", "queue", "source"):
        return f"{noun}{'s' * (count != 1)} {rest}"
    return f"{'alert' if count == 1 else 'alerts'} of {noun} {rest}"


def compact(value: float | None) -> str | None:
    if value is None:
        return None
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.3g}{suffix}" if abs(value) < 999.5 * size else f"{value / size:,.0f}{suffix}"
    return f"{value:.0f}"


def day(moment: date) -> str:
    return f"{moment:%b} {moment.day}"


def breakable(text: str | None) -> str | None:
    """Let each long name in a text wrap between its parts. What a reader copies is still the text."""
    return text and Markup("<wbr>").join(name_parts(text))


def web_address(url: str | None) -> str | None:
    """Return only http and https URLs. They come from events and tags, so javascript: must not become a link."""
    return url if url and scheme_of(url) in ("http", "https") else None


_OWN_FILTERS = (tone, humanize, heading, compact, day, breakable, web_address)
_SHARED_FILTERS = (
    *(ago, counted, elapsed, minute, money, more_of, number),
    *(partition_or_period, percent, shortened, split_owners, with_period, in_words),
)
FILTERS: dict[str, Callable[..., Any]] = {function.__name__: function for function in _OWN_FILTERS + _SHARED_FILTERS}
