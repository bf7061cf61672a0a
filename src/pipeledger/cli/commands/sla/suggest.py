import json
from typing import Annotated

import typer
from sqlalchemy.engine import Connection

from pipeledger.cli import output
from pipeledger.cli.options import AsJson, Owner, Project
from pipeledger.cli.stores import checked_selection, reading
from pipeledger.config.settings import Options
from pipeledger.model.errors import ConfigError, UnknownNameError
from pipeledger.model.formatting import counted
from pipeledger.model.tags import parse_timezone
from pipeledger.model.times import utc_now
from pipeledger.reports.names import find_pipeline, find_subject, pipeline_keys
from pipeledger.reports.selection import Selection
from pipeledger.reports.suggestions import Suggestion, suggest_for_emptied, suggest_slas
from pipeledger.rules.slas.suggestions import FEWEST_REFRESHES


def command(
    options: Options,
    pipeline: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A pipeline or a dataset.")] = None,
    days: Annotated[int, typer.Option(min=1, max=3_660, metavar="N", help="How much history to replay.")] = 90,
    timezone: Annotated[str | None, typer.Option(metavar="ZONE", help="The zone for deadlines. Default: UTC.")] = None,
    owner: Owner = None,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Propose an SLA for each pipeline from its history, as config to paste, with how often it would have fired."""
    try:
        zone = timezone and parse_timezone(timezone)
    except ValueError as error:
        raise ConfigError(f"--timezone {error}") from None
    within = checked_selection(options, project, owner)
    with reading(options) as store:
        suggestions = store.read(lambda db: _suggest(db, within, pipeline, days, zone), deadline=None)
    if as_json:
        output.print_json(suggestions)
        return
    sections: dict[str, list[str]] = {} if suggestions else {"pipeline": []}
    projects = {one.project for one in suggestions if one.pipeline}
    for suggestion in suggestions:
        noun = "dataset" if suggestion.dataset else "pipeline"
        if suggestion.pipeline and len(projects) > 1:
            sections.setdefault(noun, []).append(f"# For the config of the project {json.dumps(suggestion.project)}.")
        sections.setdefault(noun, []).extend(_config_lines(suggestion, noun, days))
    for noun, lines in sections.items():
        output.say(f"{noun}s:")
        for line in lines:
            output.say(f"  {line}")


def _suggest(
    connection: Connection, within: Selection, name: str | None, days: int, zone: str | None
) -> list[Suggestion]:
    replay = days, zone, utc_now()
    if name is None:
        of_pipelines = suggest_slas(connection, pipeline_keys(connection, within), *replay)
        return of_pipelines + suggest_for_emptied(connection, within, *replay)
    try:
        key = find_pipeline(connection, name, within).key
    except UnknownNameError:
        key = find_subject(connection, name, within).key
    return suggest_slas(connection, [key], *replay)


def _config_lines(suggestion: Suggestion, noun: str, days: int) -> list[str]:
    name, comments = json.dumps(suggestion.dataset or suggestion.pipeline), []
    if suggestion.empty_loads:
        comments.append(f"# Its last {suggestion.empty_loads} loads had 0 rows, and earlier ones had some.")
    if suggestion.would_have_fired is None:
        needed = f"{suggestion.refreshes} of the {FEWEST_REFRESHES} successful runs that a suggestion needs"
        comments.append(f"# {name}: {needed}.")
        if not suggestion.empty_loads:
            return comments
    else:
        comparison = f"# In {days} days this would have fired {counted(suggestion.would_have_fired, 'time')}"
        if (present := suggestion.present_would_have_fired) is not None:
            comparison += f", and the present SLA ({suggestion.present_sla}) {counted(present, 'time')}"
        comments.append(f"{comparison}.")
    terms = {
        "freshness_sla": suggestion.freshness_sla,
        "due_by": suggestion.due_by and f'"{suggestion.due_by}"',
        "timezone": suggestion.due_by and suggestion.timezone,
        "refresh_needs_rows": suggestion.refresh_needs_rows and "true",
    }
    return [*comments, f"- {noun}: {name}", *(f"  {key}: {value}" for key, value in terms.items() if value)]
