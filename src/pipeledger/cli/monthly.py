"""Prints the monthly report."""

from rich.text import Text

from pipeledger.cli import output
from pipeledger.model.formatting import more_of
from pipeledger.reports.monthly.document import Cell, Document

_STYLES = {"dim": "dim", "good": "green", "bad": "bold red"}


def print_document(document: Document) -> None:
    output.say(document.title, "bold")
    output.say(document.subtitle, "dim")
    for note in document.notes:
        output.paragraph(note, "yellow")
    output.say()
    width = max(len(figure.label) for figure in document.figures)
    for label, value, note, style in document.figures:
        shown = output.text(value, _STYLES.get(style, "bold"))
        output.say(Text.assemble(f"{label:{width}}  ", shown, output.text(f"  ({note})", "dim")))
    for table in document.tables:
        output.say()
        output.say(table.title, "bold")
        if table.summary:
            output.paragraph(table.summary, "dim")
        if table.rows:
            columns = [output.Column(*column) for column in table.columns]
            output.table(columns, (list(map(_cell, row)) for row in table.rows))
        if table.left_out:
            output.say(
                f"{more_of(table.left_out, table.noun)} not shown. For more, use --limit, --csv or --json.", "dim"
            )


def _cell(cell: Cell) -> Text:
    texts = [output.text(one.text, _STYLES.get(one.style, "")) for one in cell.plain] or [Text("-", "dim")]
    return Text.assemble(*texts, output.text(cell.note and f"\n{cell.note}", "dim"))
