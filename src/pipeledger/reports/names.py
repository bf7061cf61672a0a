"""Finds a pipeline or dataset by the name that a user typed."""

from collections.abc import Mapping
from functools import partial
from typing import TypeVar

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.lineage.lookup import DatasetMatch, find_dataset
from pipeledger.model.errors import ConfigError, UnknownNameError, did_you_mean
from pipeledger.model.ids import PipelineId
from pipeledger.model.search import folded
from pipeledger.reports.selection import Selection
from pipeledger.store import tables
from pipeledger.store.pipelines.declarations import pipeline_ids

_Item = TypeVar("_Item")
_MAX_CANDIDATES = 20


def find_pipeline(connection: Connection, name: str, within: Selection) -> PipelineId:
    """Find a pipeline by name, unique dotted suffix, or project/environment/name. Raise ConfigError if none."""
    known = pipeline_ids(connection, *within.conditions(tables.pipelines))
    names = {pipeline: (pipeline.name, "/".join((*pipeline.scope, pipeline.name))) for pipeline in known}
    return choose("pipeline", name, names)


def find_subject(
    connection: Connection, name: str, within: Selection, *, prefers_dataset: bool = False
) -> PipelineId | DatasetMatch:
    """Find a pipeline or a dataset. A prefix of `pipeline:` or `dataset:` selects which."""
    kind, _, rest = name.partition(":")
    if kind == "pipeline":
        return find_pipeline(connection, rest, within)
    if kind == "dataset":
        return find_dataset(connection, rest, within.environment)
    found: list[PipelineId | DatasetMatch] = []
    errors = []
    for find in (partial(find_pipeline, within=within), partial(find_dataset, environment=within.environment)):
        try:
            found.append(find(connection, name))
        except ConfigError as error:
            errors.append(error)
    found = [match for match in found if match.name == name] or found
    found = [match for match in found if prefers_dataset and isinstance(match, DatasetMatch)] or found
    if len(found) == 1:
        return found[0]
    if found:
        raise ConfigError(f'"{name}" is both a pipeline and a dataset. Write pipeline:{name} or dataset:{name}.')
    hint = ""
    for problem in errors:
        if not isinstance(problem, UnknownNameError):
            raise problem
        hint = hint or problem.hint
    raise UnknownNameError(f'There is no pipeline or dataset called "{name[:200]}".', hint)


def choose(noun: str, typed: str, names: Mapping[_Item, tuple[str, str]]) -> _Item:
    """Return the one item that `typed` matches. `names` has each item's name and its unique, qualified name."""
    lowered, plain = typed.lower(), folded(typed)
    for found in (
        [item for item, both in names.items() if typed in both],
        [item for item, (name, _) in names.items() if name.endswith(f".{typed}")],
        [item for item, (name, _) in names.items() if f".{name.lower()}".endswith(f".{lowered}")],
        [
            item
            for item, (name, full) in names.items()
            if f".{folded(name)}".endswith(f".{plain}") or folded(full) == plain
        ],
    ):
        if len(found) == 1:
            return found[0]
        if found:
            candidates = sorted(names[item][1] for item in found)
            listed = "".join(f"\n  {candidate}" for candidate in candidates[:_MAX_CANDIDATES])
            listed += f"\n  and {len(found) - _MAX_CANDIDATES:,} more" * (len(found) > _MAX_CANDIDATES)
            raise ConfigError(f'"{typed}" matches {len(found)} {noun}s. Write one of them in full:{listed}')
    hint = did_you_mean(typed, [name for name, _ in names.values()])
    raise UnknownNameError(f'There is no {noun} called "{typed[:200]}".', hint)


def select_pipeline(connection: Connection, within: Selection, name: str | None) -> Selection:
    """Limit a selection to the named pipeline, if one was named."""
    return within if name is None else within.only(find_pipeline(connection, name, within).key)


def pipeline_keys(connection: Connection, within: Selection) -> list[str]:
    table = tables.pipelines
    query = select(table.c.pipeline_key).where(*within.conditions(table)).order_by(table.c.pipeline_name)
    return list(connection.execute(query).scalars())
