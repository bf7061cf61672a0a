"""Tells apart the pipelines, and the datasets, that have the same name."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.engine import Connection

from pipeledger.model.datasets import dataset_label
from pipeledger.model.ids import DatasetId
from pipeledger.reports.selection import Selection
from pipeledger.store import tables


@dataclass(frozen=True)
class Namesake:
    #: Its project or namespace, its environment, or both: whichever differ among those of its name.
    difference: str
    #: In the form that commands accept.
    label: str
    #: Set if a command needs `--env` too.
    environment: str | None = None

    @property
    def full_name(self) -> str:
        return f"{self.label} (--env {self.environment})" if self.environment else self.label


def pipeline_namesakes(connection: Connection, within: Selection) -> dict[str, Namesake]:
    """Return the selected pipelines that share a name, by key."""
    found = _namesakes(connection, tables.pipelines, "pipeline", "project", within.conditions(tables.pipelines))
    return {
        key: Namesake(difference, f"{project}/{environment}/{name}")
        for key, project, environment, name, difference, _ in found
    }


def dataset_namesakes(connection: Connection, within: Selection) -> dict[str, Namesake]:
    """Return the selected datasets that share a name, by key."""
    conditions, namesakes = within.across_projects().conditions(tables.datasets, "dataset_key"), {}
    for key, namespace, environment, name, difference, is_spread in _namesakes(
        connection, tables.datasets, "dataset", "namespace", conditions
    ):
        label = dataset_label(DatasetId(namespace, name))
        namesakes[key] = Namesake(difference, label, environment if is_spread else None)
    return namesakes


def full_names(connection: Connection, within: Selection) -> dict[str, str]:
    """Return the full name of each selected pipeline and dataset whose short one is ambiguous, by key."""
    within = replace(within, owner=None)
    found = pipeline_namesakes(connection, within) | dataset_namesakes(connection, within)
    return {key: one.full_name for key, one in found.items()}


class CommandNames:
    """Writes the commands that take a pipeline or a dataset, so that each finds the one that is meant."""

    def __init__(self, connection: Connection, allowed: Selection) -> None:
        self._namesakes = pipeline_namesakes(connection, allowed) | dataset_namesakes(connection, allowed)
        pipelines = select(tables.pipelines.c.pipeline_name).where(*allowed.conditions(tables.pipelines))
        name = tables.datasets.c.dataset_name
        both = select(name).where(name.in_(pipelines), *allowed.conditions(tables.datasets, "dataset_key"))
        self._of_both_types = set(connection.execute(both).scalars())

    def command(self, words: str, subject_type: str, key: str, name: str) -> str:
        own = self._namesakes.get(key) or Namesake("", name)
        needs_type = own.label in self._of_both_types or own.label.startswith(("-", "pipeline:", "dataset:"))
        options = ["--env", own.environment] if own.environment else []
        return shlex.join([*words.split(), f"{subject_type}:" * needs_type + own.label, *options])


def _namesakes(
    connection: Connection, table: Any, noun: str, home: str, conditions: list[Any]
) -> Iterator[tuple[str, str, str, str, str, bool]]:
    """Yield each one's key, home, environment, name and difference, and whether its name is in other environments."""
    name = table.c[f"{noun}_name"]
    shared = select(name).where(*conditions).group_by(name).having(func.count() > 1).subquery("shared")
    query = select(table.c[f"{noun}_key"], table.c[home], table.c.environment, name).where(*conditions)
    groups = defaultdict(list)
    for key, where, environment, text in connection.execute(
        query.join_from(table, shared, shared.c[name.name] == name)
    ):
        groups[text].append((key, where, environment))
    for text, rows in groups.items():
        _, homes_differ, is_spread = (len(set(column)) > 1 for column in zip(*rows, strict=True))
        for key, where, environment in rows if homes_differ or is_spread else ():
            difference = " / ".join([where] * homes_differ + [environment] * is_spread)
            yield key, where, environment, text, difference, is_spread
