from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import Annotated

import typer

from pipeledger.cli import commands, output
from pipeledger.cli.options import AsJson, Project, Since, read_time
from pipeledger.cli.output import Column
from pipeledger.cli.stores import reading, selection
from pipeledger.config.settings import Options
from pipeledger.model.formatting import counted, listed
from pipeledger.model.repairs import repair_command
from pipeledger.model.results import PartitionStatus
from pipeledger.model.times import format_time, utc_now
from pipeledger.reports.repairs import list_partitions
from pipeledger.rules.repair import facts

PANEL = commands.REPORTS

_MOST_ROWS, _MOST_PARTS, _WIDEST_KEY = 40, 5, 48
_STYLES = {
    facts.FAILED: "bold red",
    facts.MISSING: "bold red",
    facts.SUSPECT: "yellow",
    facts.OUTDATED: "yellow",
    facts.NOT_DUE: "dim",
    facts.PRESENT: "green",
}


def command(
    options: Options,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A dataset or a pipeline.")],
    missing: Annotated[bool, typer.Option("--missing", help="Only those that are missing.")] = False,
    since: Since = None,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """List partitions, each as present, missing, failed, suspect, outdated or not due. Default: the last 35 days."""
    start, within = read_time(since, "--since") if since else None, selection(options, project)
    with reading(options) as store:
        found = store.read(partial(list_partitions, name=name, within=within, now=utc_now(), since=start))
    shown = [one for one in found if one.state == facts.MISSING or not missing]
    if as_json:
        output.print_json(shown)
        return
    if not found:
        output.paragraph(
            f"{name} has no partition on record, and none is expected before the first. "
            "A write is of a period only if its run has a period_end."
        )
        return
    counts = Counter(one.state for one in found)
    summary = ", ".join(f"{counts[state]:,} {state.replace('_', ' ')}" for state in _STYLES if counts[state])
    is_whole = len(found) == 1 and found[0].partition is None
    output.say(
        f"{name} is rebuilt whole." if is_whole else f"{name} has {counted(len(found), 'partition')}: {summary}.",
        "bold",
    )
    if shown:
        output.say()
        _print_table(found, only_missing=missing)
    if counts.keys() - {facts.PRESENT, facts.NOT_DUE}:
        output.say()
        output.say(f"To see what to rerun: {repair_command(name, start)}")


def _print_table(partitions: Sequence[PartitionStatus], *, only_missing: bool) -> None:
    """Give neighbours that are alike one row. Where there are still too many, those in trouble come first."""
    by_part = sorted(partitions, key=lambda one: one.part or "")
    rows = [list(alike) for _, alike in groupby(by_part, lambda one: (one.period and one.part, one.state, one.reason))]
    rows = [row for row in rows if row[0].state == facts.MISSING or not only_missing]
    newest_first = sorted(range(len(rows)), key=lambda index: (rows[index][0].state == facts.PRESENT, -index))
    cells = [_cells(rows[index]) for index in sorted(newest_first[:_MOST_ROWS])]
    key = Column("Partition", folds=any(len(str(row[0])) > _WIDEST_KEY for row in cells))
    output.table([key, Column("Count", is_number=True), "State", Column("Note", folds=True)], cells)
    if hidden := sum(len(rows[index]) for index in newest_first[_MOST_ROWS:]):
        output.say(f"... and {counted(hidden, 'more partition')}. To list them: --json", "dim")


def _cells(alike: Sequence[PartitionStatus]) -> list[object]:
    first, last = alike[0], alike[-1]
    periods = " to ".join(dict.fromkeys(one.period for one in (first, last) if one.period))
    parts = listed(list(dict.fromkeys(one.part for one in alike if one.part)), _MOST_PARTS)
    names = f"{parts} {periods}".strip() or "all"
    note = first.reason or (
        f"Due at {format_time(first.due_at)}." if first.due_at and first.state != facts.FAILED else ""
    )
    return [names, f"{len(alike):,}", output.text(first.state, _STYLES[first.state]), note]
