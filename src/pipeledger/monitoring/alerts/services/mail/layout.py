"""A card as a mail's text and HTML.

It is one column with inline styles, since many readers drop a style sheet. Only the dark colours need one.
"""

from html import escape

from pipeledger.rules.incidents.cards import Card

#: Each is dark enough for white text, and shows on a dark page too.
_COLOURS = {"critical": "#c62828", "error": "#c8421a", "warning": "#a86500", "recovered": "#1f7f45"}
_NEUTRAL = "#5f6b7a"
_FONT = "font-family:-apple-system,'Segoe UI',Roboto,Helvetica,Arial,sans-serif"
_WRAP = "overflow-wrap:anywhere;word-break:break-word"
_DARK = """@media (prefers-color-scheme:dark){
body,.page{background:#15181d!important;color:#e6e9ee!important}
.quiet{color:#a3adba!important}
.error{background:#242932!important;color:#e6e9ee!important}
.link{color:#9cc2ff!important;border-color:#566173!important}
}"""
_QUIET = "font-size:13px;color:#57626f"
_BUTTON = "display:inline-block;margin:0 8px 8px 0;padding:10px 16px;border-radius:6px;font-weight:600"


def text_of(card: Card) -> str:
    return f"{card.title}\n\n{card.as_text()}\n"


def html_of(card: Card) -> str:
    colour = _COLOURS.get(card.tone, _NEUTRAL)
    # An inbox previews the first words, so the lead comes before the state.
    parts = [
        f'<h1 style="margin:0 0 8px;font-size:20px;line-height:1.3">{escape(card.title)}</h1>',
        f'<p style="margin:0 0 8px">{_lines(card.lead)}</p>',
        card.state and f'<p class="quiet" style="margin:0 0 16px;{_QUIET}">{escape(card.state)}</p>',
        card.error and _error(card.error),
        card.links and f'<p style="margin:0 0 8px">{_buttons(card, colour)}</p>',
        *(_row(label, text) for label, text in card.rows),
    ]
    page = f"max-width:600px;margin:0 auto;padding:16px;background:#fff;color:#1b2027;{_FONT};{_WRAP}"
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f'<meta name="color-scheme" content="light dark"><style>{_DARK}</style></head>\n'
        '<body style="margin:0;background:#fff">'
        f'<div class="page" style="{page};font-size:16px;line-height:1.45;border-top:6px solid {colour}">\n'
        + "\n".join(part for part in parts if isinstance(part, str))
        + "\n</div></body></html>\n"
    )


def _error(text: str) -> str:
    box = "margin:0 0 16px;padding:12px;border-radius:6px;background:#f2f4f7;color:#1b2027"
    font = "font:13px/1.45 ui-monospace,Menlo,Consolas,monospace"
    return f'<div class="error" style="{box};{font};white-space:pre-wrap">{_lines(text)}</div>'


def _buttons(card: Card, colour: str) -> str:
    first = f'style="{_BUTTON};text-decoration:none;border:1px solid {colour};background:{colour};color:#fff"'
    other = f'class="link" style="{_BUTTON};text-decoration:none;border:1px solid #b8c0cc;color:#1a56b0"'
    return " ".join(
        f'<a href="{escape(url)}" {other if index else first}>{escape(label)}</a>'
        for index, (label, url) in enumerate(card.links)
    )


def _row(label: str, text: str) -> str:
    heading = f'<span class="quiet" style="{_QUIET};font-weight:600">{escape(label)}</span>'
    return f'<p style="margin:0 0 12px">{heading}<br>{_lines(text)}</p>'


def _lines(text: str) -> str:
    return "<br>".join(map(escape, text.splitlines()))
