import json
from typing import Annotated

import typer

from pipeledger.cli import output
from pipeledger.cli.options import AsJson, PipelineName, Project
from pipeledger.cli.stores import reading, selection
from pipeledger.config.settings import Options
from pipeledger.model.declarations import parse_timezone
from pipeledger.model.errors import ConfigError
from pipeledger.model.formatting import counted
from pipeledger.model.times import utc_now
from pipeledger.reports.names import pipeline_keys, select_pipeline
from pipeledger.reports.suggestions import Suggestion, suggest_slas
from pipeledger.rules.slas.suggestions import FEWEST_REFRESHES


def command(
    options: Options,
    pipeline: PipelineName = None,
    days: Annotated[int, typer.Option(min=1, max=3_660, metavar="N", help="How much history to replay.")] = 90,
    timezone: Annotated[str | None, typer.Option(metavar="ZONE", help="The zone for deadlines. Default: UTC.")] = None,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Propose an SLA for each pipeline from its history, as config to paste, with how often it would have fired."""
    try:
        zone = timezone and parse_timezone(timezone)
    except ValueError as error:
        raise ConfigError(f"--timezone {error}") from None
    within = selection(options, project)
    with reading(options) as store:
        keys = store.read(lambda connection: pipeline_keys(connection, select_pipeline(connection, within, pipeline)))
        suggestions = store.read(lambda db: suggest_slas(db, keys, days, zone, utc_now()), deadline=None)
    if as_json:
        output.print_json(suggestions)
        return
    output.say("pipelines:")
    for suggestion in suggestions:
        for line in _config_lines(suggestion, days):
            output.say(f"  {line}")


def _config_lines(suggestion: Suggestion, days: int) -> list[str]:
    name = json.dumps(suggestion.pipeline)
    if suggestion.would_have_fired is None:
        return [f"# {name}: {suggestion.refreshes} of the {FEWEST_REFRESHES} successful runs that a suggestion needs."]
    comparison = f"# In {days} days this would have fired {counted(suggestion.would_have_fired, 'time')}"
    if (present := suggestion.present_would_have_fired) is not None:
        comparison += f", and the present SLA ({suggestion.present_sla}) {counted(present, 'time')}"
    terms = {
        "freshness_sla": suggestion.freshness_sla,
        "due_by": suggestion.due_by and f'"{suggestion.due_by}"',
        "timezone": suggestion.due_by and suggestion.timezone,
    }
    return [f"{comparison}.", f"- pipeline: {name}", *(f"  {key}: {value}" for key, value in terms.items() if value)]
