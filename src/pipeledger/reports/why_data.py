"""Adds bad and missing data, at or upstream of a subject, to the explanation of why it is late or wrong."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.model.results import DatasetTrouble
from pipeledger.repair.summaries import summaries_of, worst_first
from pipeledger.repair.survey import Survey
from pipeledger.reports.selection import Selection
from pipeledger.reports.troubles import visible
from pipeledger.reports.why import Case, CauseStep, Explanation
from pipeledger.reports.why_states import answer_for, state_of, with_state, with_upstream_state
from pipeledger.rules.incidents.model import DATASET, PIPELINE
from pipeledger.rules.repair.order import reach
from pipeledger.rules.repair.tables import Table
from pipeledger.store.slas.subjects import load_subjects


def explain_fully(connection: Connection, key: str, within: Selection, now: datetime) -> Explanation:
    """Explain a subject from the facts as they are, which takes a survey of all that lies upstream."""
    case, survey = Case(connection, [key], now), Survey(connection, now)
    own = {key, *survey.catalog.outputs(key)}
    tables = survey.judged(own).tables
    troubles = worst_first(summaries_of(connection, survey, tables.keys(), now))
    if within.is_limited:
        troubles = visible(connection, troubles, replace(within, project=None, environment=None))
    troubles.sort(key=lambda one: (one.key != key, one.key not in own))
    troubles = _with_widest_commands(survey, troubles)
    state = state_of(connection, case.subjects[key], troubles, now)
    found = replace(case.explain(key, answer_for(case, key, state.name)), troubles=troubles)
    if troubles and not found.cause:
        found = _led_by_trouble(connection, survey, found, key, tables, within)
    found = with_state(connection, case, found, key, state)
    return found if found.cause else with_upstream_state(connection, case, found, key, now)


def _led_by_trouble(
    connection: Connection, survey: Survey, found: Explanation, key: str, tables: Mapping[str, Table], within: Selection
) -> Explanation:
    lead, own = found.troubles[0], {key, *survey.catalog.outputs(key)}
    keys = [one for one in _path(survey, key, own, lead.origin_key) if within.has_subject(one)]
    subjects, path = load_subjects(connection, keys), []
    for table in (tables[one] for one in keys if one in tables):
        history, written_at = table.history, max((build.at for build in table.builds), default=None)
        kind = DATASET if history.is_dataset else PIPELINE
        path.append(CauseStep(history.key, kind, history.name, history.owner, written_at))
    owners = (tables[step.key].history for step in path)
    owner = next(filter(None, (one.owner or (one.writer and one.writer.owner) for one in owners)), None)
    cause = lead.message if lead.key in own else f"Upstream of it, {lead.message}"
    runbook = subjects[lead.origin_key].runbook if lead.origin_key in subjects else None
    return replace(found, fault=lead.state, cause=cause, path=path, owner=owner, runbook=runbook)


def _with_widest_commands(survey: Survey, troubles: list[DatasetTrouble]) -> list[DatasetTrouble]:
    """A plan covers all below its subject, so an origin that lies below another needs no command of its own."""
    catalog, commands = survey.catalog, {one.origin_key: one.command for one in troubles if one.command}
    below = {key: reach({key, *catalog.outputs(key)}, catalog.readers) for key in commands}
    widest = sorted(commands, key=lambda key: -len(below[key]))
    chosen = {key: next(commands[other] for other in widest if key in below[other]) for key in commands}
    return [replace(one, command=chosen[one.origin_key]) if one.command else one for one in troubles]


def _path(survey: Survey, key: str, own: set[str], origin: str) -> list[str]:
    """Return the shortest way from the origin down to the subject."""
    below: dict[str, str | None] = dict.fromkeys(sorted(own), key) | {key: None}
    frontier = list(below)
    for near in frontier:
        for far in survey.catalog.sources(near):
            if far not in below:
                below[far] = near
                frontier.append(far)
    path = [origin]
    while following := below.get(path[-1]):
        path.append(following)
    return path
