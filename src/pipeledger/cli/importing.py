"""Reports the result of importing a spreadsheet."""

from pipeledger.cli import output
from pipeledger.model.formatting import counted
from pipeledger.sheets.matching import Imported

_MAX_SHOWN = 100


def report(result: Imported, noun: str, as_json: bool) -> None:
    """Print the counts and the skipped lines. Exit 1 if a line was skipped."""
    if as_json:
        output.print_json(result)
    else:
        for line in result.skipped[:_MAX_SHOWN]:
            output.problem(f"{line.place}: {line.reason}")
        skipped = f" Skipped {counted(len(result.skipped), 'line')}." if result.skipped else ""
        skipped += " To list them all: --json" if len(result.skipped) > _MAX_SHOWN else ""
        output.say(f"Matched {counted(result.matched, 'line')}, and changed {counted(result.changed, noun)}.{skipped}")
    if result.skipped:
        output.exit_with_findings()
