"""What every part of a report is read with."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.ids import DEFAULT
from pipeledger.model.owners import join_owners, split_owners
from pipeledger.reports.monthly.model import Named
from pipeledger.reports.owners import current_owners
from pipeledger.reports.selection import Selection
from pipeledger.rules.slas.scores import Window
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in
from pipeledger.store.slas.subjects import DATASET, PIPELINE

_Row = TypeVar("_Row")
_LEAST_TEAMS = 50


@dataclass(frozen=True)
class ReportScope:
    connection: Connection
    within: Selection
    window: Window
    now: datetime
    #: The most rows of each list. None for all.
    limit: int | None
    #: It is for a page, and leaves out what would take long. Its notes say what.
    is_quick: bool
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, int] = field(default_factory=dict)
    _spellings: dict[str, str] = field(default_factory=dict)

    def conditions(self, table: Any, key: str = "pipeline_key") -> list[Any]:
        """Return the SQL for all of the selection but its owner, who has to be the one of the time."""
        return replace(self.within, owner=None).conditions(table, key)

    def during(self, column: Any) -> list[Any]:
        return [column >= self.window.start, column < self.window.end]

    @cached_property
    def is_selected(self) -> Callable[[str | None], bool]:
        """Tell whether what has this `owner` is in the report."""
        return lru_cache(maxsize=None)(self.within.has_owner)

    @cached_property
    def pipeline_owners(self) -> dict[str, str | None]:
        keys = select(tables.pipelines.c.pipeline_key).where(*self.conditions(tables.pipelines))
        return current_owners(self.connection, self.connection.execute(keys).scalars().all())

    def owner_of_run(self, pipeline_key: str, recorded: str | None) -> str | None:
        return recorded or self.pipeline_owners.get(pipeline_key)

    def teams(self, owner: str | None) -> list[str | None]:
        """Return the teams under which an `owner` is listed, each always in one spelling."""
        if self.within.owner:
            return [self.within.owner]
        names = (self._spellings.setdefault(name.lower(), name) for name in split_owners(owner))
        return [*dict.fromkeys(names)] or [None]

    def cut(self, name: str, rows: Sequence[_Row], total: int | None = None) -> list[_Row]:
        """Return the rows of a list that are shown, and note how many are not."""
        limit = self.limit and max(self.limit, _LEAST_TEAMS if name.endswith("_team") else 0)
        shown = list(rows[:limit])
        if missing := (total or len(rows)) - len(shown):
            self.left_out[name] = missing
        return shown

    def names(self, keys: Iterable[str]) -> dict[str, Named]:
        wanted, pipeline, dataset = set(keys), tables.pipelines.c, tables.datasets.c
        query = select(pipeline.pipeline_key, pipeline.pipeline_name, pipeline.project, pipeline.environment)
        rows = read_tuples_in(self.connection, query, pipeline.pipeline_key, wanted)
        found = {key: Named(key, PIPELINE, name, project, env, None) for key, name, project, env in rows}
        columns = dataset.dataset_key, dataset.dataset_name, dataset.project, dataset.environment, dataset.namespace
        rows = read_tuples_in(self.connection, select(*columns), dataset.dataset_key, wanted - found.keys())
        return found | {key: Named(key, DATASET, name, project or DEFAULT, *rest) for key, name, project, *rest in rows}


def all_owners(texts: Iterable[str | None]) -> str | None:
    return join_owners(owner for text in texts for owner in split_owners(text))


def by_name(owner: str | None) -> tuple[bool, str]:
    """Order teams by name, with what has no owner last."""
    return owner is None, (owner or "").lower()
