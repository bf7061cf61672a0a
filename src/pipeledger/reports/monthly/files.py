"""The report as a file: CSV, or HTML that needs nothing else and can be a mail's body."""

from collections.abc import Iterator
from dataclasses import is_dataclass
from html import escape

from pipeledger.common.spreadsheets import csv_file
from pipeledger.model.formatting import more_of, name_parts
from pipeledger.reports.monthly.document import Cell, Column, Document, Labels, Table
from pipeledger.reports.monthly.layout import lay_out
from pipeledger.reports.monthly.model import MonthlyReport

#: The rows of each table in the HTML. Gmail hides what a message has beyond about 100 kB.
MAILED_ROWS = 15
_LEADING = ("section", "month", "owner", "subject", "subject_type", "project", "environment", "namespace")
_DIM, _RULE = "color:#5f6877", "1px solid #e3e6eb"
_STYLES = {"name": "font-weight:600", "dim": _DIM, "good": "color:#127a4c", "bad": "color:#c62c38;font-weight:600"}
_FONT = "font:14px/1.45 -apple-system,'Segoe UI',Helvetica,Arial,sans-serif;color:#181d27"
_FIGURE = f"display:inline-block;vertical-align:top;width:134px;margin:8px 12px 8px 0;font-size:12px;{_DIM}"
# Mail clients may drop this, so all that matters on a screen is on the elements themselves.
_SHEET = (
    "td{overflow-wrap:break-word}th{white-space:nowrap}tr{break-inside:avoid}h2,h2+p{break-after:avoid}"
    # On a phone each row is a list. A client that cannot show the labels keeps the table, which scrolls.
    "@supports(content:attr(x)){@media screen and (max-width:720px){thead{display:none}table,tbody,tr,td{display:block}"
    "tr{padding:8px 0}td{padding:1px 0;text-align:left;white-space:normal;overflow-wrap:anywhere}"
    f"td+td:before{{content:attr(title) ': ';{_DIM}}}}}}}"
)


def as_csv(report: MonthlyReport) -> bytes:
    """Return every record as a row of one table, in which `section` names its list."""
    labels, records = Labels(report), [{"section": "notes", "note": note} for note in report.notes]
    for section, value in vars(report).items():
        rows = filter(is_dataclass, value if isinstance(value, list) else [value])
        records += ({"section": section, **vars(row)} for row in rows)
    # With no owner a row is the total, unless its section says that it is of a team.
    header = list(dict.fromkeys([*_LEADING, *(name for record in records for name in record)]))

    def flat(value: object) -> object:
        return "; ".join(map(labels.plain, value)) if isinstance(value, list) else value

    lines = ([flat({"month": report.month, **record}.get(name)) for name in header] for record in records)
    return csv_file([header, *lines])


def as_html(report: MonthlyReport) -> bytes:
    return "\n".join(_page(lay_out(report))).encode()


def _page(document: Document) -> Iterator[str]:
    yield '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield f"<title>{escape(document.title)}</title><style>{_SHEET}</style></head>"
    yield f'<body style="margin:0;background:#fff"><div style="max-width:960px;margin:auto;padding:16px;{_FONT}">'
    yield f'<h1 style="margin:0;font-size:22px">{escape(document.title)}</h1>'
    yield f'<p style="margin:2px 0 16px;{_DIM}">{escape(document.subtitle)}</p>'
    for note in document.notes:
        yield f'<p style="margin:8px 0;padding:8px 12px;background:#fbf1de">{escape(note)}</p>'
    for label, value, note, style in document.figures:
        yield (
            f'<div style="{_FIGURE}">{label}<br>'
            f'<b style="font-size:22px;{_STYLES.get(style, "color:#181d27")}">{escape(value)}</b><br>'
            f"<small>{escape(note)}</small></div>"
        )
    for table in document.tables:
        yield from _table(table)
    yield f'<p style="margin-top:28px;font-size:12px;{_DIM}">Made by pipeledger. All times are UTC.</p>'
    yield "</div></body></html>\n"


def _table(table: Table) -> Iterator[str]:
    yield f'<h2 style="margin:28px 0 0;font-size:16px">{escape(table.title)}</h2>'
    if table.summary:
        yield f'<p style="margin:2px 0 4px;{_DIM}">{escape(table.summary)}</p>'
    if table.rows:
        yield '<div style="overflow-x:auto">'
        yield f'<table width="100%" cellpadding="6" style="border-collapse:collapse;{_FONT};font-size:13px"><thead>'
        first, *others = table.columns
        headings = [f'<th align="left" width="33%">{escape(first.title)}</th>']
        headings += (f"<th{_aligned(one) or ' align=left'}>{escape(one.title)}</th>" for one in others)
        yield f'<tr style="font-size:12px;{_DIM}">{"".join(headings)}</tr></thead><tbody>'
        for row in table.rows:
            yield f'<tr valign="top" style="border-top:{_RULE}">{"".join(map(_cell, row, table.columns))}</tr>'
        yield "</tbody></table></div>"
    if table.left_out:
        yield f'<p style="margin:6px;{_DIM}">{more_of(table.left_out, table.noun)} not shown. The CSV has them all.</p>'


def _wrapping(text: str) -> str:
    return "<wbr>".join(map(escape, name_parts(text))).replace("\n", "<br>")


def _aligned(column: Column) -> str:
    return ' align="right"' if column.is_number else ""


def _cell(cell: Cell, column: Column) -> str:
    texts = (
        f'<span style="{_STYLES[one.style]}">{_wrapping(one.text)}</span>' if one.style else _wrapping(one.text)
        for one in cell.plain
    )
    note = f'<br><small style="{_DIM}">{_wrapping(cell.note)}</small>' if cell.note else ""
    attributes = f' title="{escape(column.title)}"{_aligned(column)}{"" if column.is_long else " nowrap"}'
    return f"<td{attributes}>{''.join(texts) or '&ndash;'}{note}</td>"
