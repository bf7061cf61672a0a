"""A summary of what a store holds."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.errors import did_you_mean
from pipeledger.reports.selection import Selection
from pipeledger.store import tables
from pipeledger.store.records import count_rows


@dataclass(frozen=True)
class Contents:
    #: (project, environment) pairs.
    scopes: list[tuple[str, str]]
    open_alerts: int
    has_processes: bool
    unknown_scope: str | None

    @property
    def projects(self) -> set[str]:
        return {project for project, _ in self.scopes}

    @property
    def environments(self) -> set[str]:
        return {environment for _, environment in self.scopes}


def unknown_scope(connection: Connection, allowed: Selection, within: Selection) -> str | None:
    """Say that the chosen project or environment has nothing, if others have. It is probably misspelt."""
    for noun, typed in (("project", within.project), ("environment", within.environment)):
        if typed is None:
            continue
        known: set[str] = set()
        for table, key in ((tables.pipelines, "pipeline_key"), (tables.datasets, "dataset_key")):
            query = select(table.c[noun]).where(table.c[noun].is_not(None), *allowed.conditions(table, key))
            known.update(connection.execute(query.distinct()).scalars())
        if known and typed not in known:
            return f'Nothing is recorded in the {noun} "{typed[:200]}".{did_you_mean(typed, sorted(known))}'
    return None


def read_contents(connection: Connection, allowed: Selection, within: Selection) -> Contents:
    pipeline = tables.pipelines.c
    scopes = select(pipeline.project, pipeline.environment).where(*allowed.conditions(tables.pipelines))
    is_open = (tables.alerts.c.resolved_at.is_(None), *within.conditions(tables.alerts, "subject_key"))
    return Contents(
        sorted((project, environment) for project, environment in connection.execute(scopes.distinct())),
        count_rows(connection, tables.alerts, *is_open),
        not allowed.is_limited and connection.execute(select(tables.etl_processes).limit(1)).first() is not None,
        unknown_scope(connection, allowed, within),
    )
