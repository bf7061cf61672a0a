from collections import Counter
from typing import Annotated

import typer

from pipeledger.cli import commands, output
from pipeledger.cli.options import AsJson, Project, read_time
from pipeledger.cli.stores import open_channel, selection
from pipeledger.config.settings import Options
from pipeledger.model.formatting import counted, elapsed, listed
from pipeledger.model.repairs import RepairRequest, start_by_in_words
from pipeledger.model.results import RepairPlan, RepairStep
from pipeledger.model.times import format_time, utc_now

PANEL = commands.MONITORING

_MOST_CAUSES, _MOST_NAMES, _WIDEST_NAME = 8, 6, 40
_ORCHESTRATORS = {"dbt": "dbt", "openlineage": "OpenLineage", "python": "script", "unknown": "", "": ""}


def command(
    options: Options,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A dataset or a pipeline.")] = None,
    incident: Annotated[int | None, typer.Option(metavar="N", help="Repair this incident instead.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Look only at what came after this. Default: 35 days ago.")
    ] = None,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Print the fewest reruns that leave nothing missing, failed, suspect or outdated, in order. It starts none."""
    start = read_time(since, "--since") if since else None
    request = RepairRequest(name, incident, start, project, selection(options).environment)
    with open_channel(options, "existing") as channel:
        plan = channel.backend.repair(request)
    if as_json:
        output.print_json(plan)
    elif plan.steps:
        _print_plan(plan)
    else:
        subject = f"incident {incident}" if name is None else name
        subject += f" since {format_time(start)}" if start else ""
        output.say(f"Nothing to rerun for {subject}: nothing is missing, failed, suspect or outdated.")


def _print_plan(plan: RepairPlan) -> None:
    for position, cause in enumerate(plan.causes[:_MOST_CAUSES]):
        output.paragraph(f"Incident {plan.incident}: {cause}" if plan.incident and not position else cause, "bold")
    if (hidden := len(plan.causes) - _MOST_CAUSES) > 0:
        output.say(f"... and {counted(hidden, 'more cause')}. To list them: --json", "dim")
    output.say()
    uses = Counter(name for _, name in {(step.project, step.pipeline) for step in plan.steps})
    rows = [_cells(step, is_ambiguous=uses[step.pipeline] > 1) for step in plan.steps]
    widths = [min(max(map(len, column)), _WIDEST_NAME) for column in zip(*rows, strict=True)]
    for step, cells in zip(plan.steps, rows, strict=True):
        line = "  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True) if width)
        output.say(line.rstrip(), "bold")
        indent = " " * (widths[0] + 2)
        for detail in filter(None, (_contents(step), step.note)):
            output.say(f"{indent}{detail}", "dim")
        if step.command:
            output.say(f"{indent}{step.command}")
    if start_by := start_by_in_words(plan, utc_now()):
        output.say()
        output.paragraph(start_by)


def _cells(step: RepairStep, *, is_ambiguous: bool) -> list[str]:
    is_of_partitions = step.orchestrator == "dagster" and step.partitions
    amount = counted(len(step.partitions), "partition") if is_of_partitions else counted(step.runs, "run")
    seconds = step.expected_seconds
    time = (
        ""
        if seconds is None
        else f"about {elapsed(1_000 * (round(seconds / 60) * 60 if seconds > 90 else max(seconds, 1)))}"
    )
    orchestrator = _ORCHESTRATORS.get(step.orchestrator, step.orchestrator.capitalize())
    name = f"{step.pipeline} ({step.project})" if is_ambiguous else step.pipeline
    return [str(step.number), name, orchestrator, amount, time, step.owner or ""]


def _contents(step: RepairStep) -> str:
    tables = "" if step.datasets == [step.pipeline] else listed(step.datasets, _MOST_NAMES)
    what = ": ".join(filter(None, (tables, listed(step.ranges, _MOST_NAMES))))
    after = f"after {listed(list(map(str, step.after)), _MOST_NAMES)}" if step.after else ""
    return f"{what} ({after})" if what and after else what or after
