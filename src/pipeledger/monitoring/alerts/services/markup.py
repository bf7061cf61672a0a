"""Keeps users' text from mentioning anybody, where a service has no escape for that."""

import re

#: Nobody sees it, and no service reads markup across it.
BREAK = "\u200b"
#: The first colon of :fire: or :100:, but not of 02:30:00.
SHORTCODE = r":(?=(?:[\w+-]*[a-z][\w+-]*|100|1234|[+-]1):)"
_MARKUP = re.compile(
    r"<(?=[!@#:]|/?at\b|users/|/?\w+:)|@(?=everyone|here|channel\b|all\b)|\](?=\(\s*<?\w+:)|\{(?=\{\s*(DATE|TIME))",
    re.IGNORECASE,
)


def inert(text: str) -> str:
    """Break each mention, masked link and date function. All else can be copied from the message as it was."""
    return _MARKUP.sub(rf"\g<0>{BREAK}", text)


def inert_notification(text: str) -> str:
    """Break emoji shortcodes too: nothing marks a notification's text as literal."""
    return re.sub(SHORTCODE, f":{BREAK}", inert(text))
