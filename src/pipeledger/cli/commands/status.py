from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

import typer

from pipeledger.cli import commands, output, troubles
from pipeledger.cli.naming import pipeline_labels
from pipeledger.cli.options import AsJson, Owner, Project
from pipeledger.cli.output import Column
from pipeledger.cli.stores import open_store, report_settings, selection
from pipeledger.config.settings import Options
from pipeledger.model.errors import StoreUnavailableError
from pipeledger.model.formatting import ago, counted, percent
from pipeledger.model.times import utc_now
from pipeledger.reports.ledger_health import spool_notes
from pipeledger.reports.pipelines import STATES, TROUBLE, PipelineStatus, SlaSummary
from pipeledger.reports.status import Status, read_status

PANEL = commands.REPORTS
# With more rows than this, the worst would scroll out of sight.
_SCREENFUL = 40
_MAX_REASONS = 10
_SHARED_COLUMNS = (Column("SLA", folds=True), "Due", Column("Owner", is_optional=True))


def command(
    options: Options,
    show_all: Annotated[bool, typer.Option("--all", help="List every healthy pipeline too.")] = False,
    owner: Owner = None,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Show how every pipeline stands, worst first."""
    settings, within = report_settings(options), selection(options, project, owner)
    try:
        with open_store(settings) as store:
            status = store.read(lambda connection: read_status(connection, settings, within, utc_now()))
    except StoreUnavailableError:
        for note in spool_notes(settings):
            output.warn(note.message)
        raise
    if as_json:
        output.print_json(status)
        return
    if status.pipelines:
        _show_pipelines(status, show_all)
    elif not status.datasets:
        output.paragraph(f"No pipeline has run in {store.label} yet. To check the setup: pipeledger doctor")
    if status.datasets:
        _show_datasets(status, show_all)
    if status.failed_datasets:
        _show_failed_datasets(status, show_all)
    if status.troubles:
        troubles.headline(status.troubles)
        troubles.show_troubles(status.troubles, None if show_all else "--all")
    troubles.mention_unsurveyed(status.unsurveyed)
    if status.notes:
        output.say()
    for note in status.notes:
        output.paragraph(f"Note: {note.message}", "yellow")


def _show_pipelines(status: Status, show_all: bool) -> None:
    pipelines, now = status.pipelines, status.at
    labels = pipeline_labels(pipelines)
    troubled = [row for row in pipelines if row.state in TROUBLE]
    shown = pipelines if show_all else pipelines[: max(_SCREENFUL, len(troubled))]
    output.say(_headline("pipeline", [row.state for row in pipelines]), "bold")
    output.say()
    output.table(
        ["State", Column("Pipeline", folds=True), "Last run", Column("7 days", is_number=True), *_SHARED_COLUMNS],
        [
            (
                output.state(row.state),
                labels[row.pipeline_key],
                ago(row.last_run_at, now) or ("running" if row.running_since else "never"),
                percent(row.success_rate_7d),
                *_sla_cells(row.sla, now),
                row.owner,
            )
            for row in shown
        ],
    )
    _mention_hidden(len(pipelines) - len(shown))
    untold = (row for row in troubled if not status.is_told_by_its_assets(row))
    explained = [(row, reason) for row in untold if (reason := status.causes.get(row.key) or _reason(row, now))][
        :_MAX_REASONS
    ]
    if explained:
        output.say()
    for row, reason in explained:
        output.item(labels[row.pipeline_key] + (f" ({row.owner})" if row.owner else ""), " ".join(reason.split()))


def _show_datasets(status: Status, show_all: bool) -> None:
    datasets, now = status.datasets, status.at
    troubled = sum(row.state in TROUBLE for row in datasets)
    shown = datasets if show_all else datasets[: max(_SCREENFUL - len(status.pipelines), troubled, 5)]
    if status.pipelines:
        output.say()
    output.say(_headline("dataset SLA", [row.state for row in datasets]), "bold")
    output.say()
    output.table(
        ["State", Column("Dataset", folds=True), "Refreshed", *_SHARED_COLUMNS],
        [
            (
                output.state(row.state),
                row.dataset_name,
                ago(row.sla.last_success_at, now) or "never",
                *_sla_cells(row.sla, now),
                row.owner,
            )
            for row in shown
        ],
    )
    _mention_hidden(len(datasets) - len(shown))
    explained = [row for row in datasets if row.key in status.causes]
    if explained:
        output.say()
    for row in explained:
        output.item(
            row.dataset_name + (f" ({row.owner})" if row.owner else ""), " ".join(status.causes[row.key].split())
        )


def _show_failed_datasets(status: Status, show_all: bool) -> None:
    failed = status.failed_datasets
    output.say()
    output.say(f"{counted(len({row.key for row in failed}), 'dataset')} failed, or failed a check", "bold")
    output.say()
    for row in failed if show_all else failed[:_MAX_REASONS]:
        output.item(row.dataset_name + (f" ({row.owner})" if row.owner else ""), " ".join(row.message.split()))
    if not show_all and len(failed) > _MAX_REASONS:
        output.say(f"... and {len(failed) - _MAX_REASONS:,} more. To list them: --all", "dim")


def _mention_hidden(count: int) -> None:
    if count:
        output.say(f"... and {count:,} more that need nothing. To list them: --all", "dim")


def _headline(noun: str, states: Sequence[str]) -> str:
    counts = Counter(states)
    parts = [f"{counts[state]:,} {state.lower().replace('_', ' ')}" for state in STATES if counts[state]]
    return f"{counted(len(states), noun)}: {', '.join(parts)}"


def _sla_cells(sla: SlaSummary | None, now: datetime) -> tuple[str | None, str | None]:
    if sla is None:
        return None, None
    return sla.promise, ago(sla.due_at, now, "late" if sla.state == "BREACHED" else "ago")


def _reason(pipeline: PipelineStatus, now: datetime) -> str:
    sentences = []
    if pipeline.presence == "missing":
        sentences.append("Its orchestrator no longer has it.")
    elif pipeline.presence == "paused":
        sentences.append("It is paused.")
    if pipeline.running_since:
        sentences.append(f"A run started {ago(pipeline.running_since, now)} and has not ended.")
    if pipeline.error_summary:
        sentences.append(" ".join(pipeline.error_summary.split()))
    return " ".join(sentences)
