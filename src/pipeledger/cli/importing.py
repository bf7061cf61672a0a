"""Reports what an import of a sheet did."""

from pipeledger.cli import output
from pipeledger.model.formatting import counted
from pipeledger.sheets.matching import Imported

_MOST_SHOWN = 100


def report(result: Imported, noun: str, as_json: bool) -> None:
    """Exit 1 if a line was skipped."""
    if as_json:
        output.print_json(result)
    else:
        for one in result.skipped[:_MOST_SHOWN]:
            output.problem(f"{one.place}: {one.reason}")
        skipped = f" Skipped {counted(len(result.skipped), 'line')}." if result.skipped else ""
        skipped += " To list them all: --json" if len(result.skipped) > _MOST_SHOWN else ""
        output.say(f"Matched {counted(result.matched, 'line')}, and changed {counted(result.changed, noun)}.{skipped}")
    if result.skipped:
        output.exit_with_findings()
