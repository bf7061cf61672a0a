"""Makes a target equal to one snapshot of the source, moving only the days that differ.

The target keeps each day's digest. It is erased before the day is written and stored after, so a sync that
was killed is finished by the next.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import islice
from typing import Protocol

from sqlalchemy import Table, select
from sqlalchemy.engine import Connection

from pipeledger.model.errors import ConfigError
from pipeledger.store import tables
from pipeledger.store.database import Store
from pipeledger.store.migrations.revisions import REVISIONS
from pipeledger.store.projects import project_key
from pipeledger.store.rows import Row, fetch
from pipeledger.store.sync import days
from pipeledger.store.sync.keys import fetch_same, key_of

# Days are copied together until they have this many rows. That is the most work that a kill can cost.
_GROUP_ROWS = 50_000


class SyncTarget(Protocol):
    label: str

    def open(self) -> None:
        """Create what is missing."""

    def digests(self) -> list[Row]:
        """Return the rows of meta_synced_days."""

    def save_digests(self, rows: Sequence[Row]) -> None: ...

    def erase_digests(self, rows: Sequence[Row]) -> None: ...

    def count_by_day(self, table: Table) -> dict[date, int]: ...

    def scan(
        self, table: Table, names: Sequence[str], days: Collection[date], take: Callable[[list[Row]], None]
    ) -> None:
        """Pass these columns of these days' rows to `take`, a batch at a time."""

    def write_days(self, table: Table, days: Sequence[date], rows: Iterable[Row]) -> int:
        """Store all the source's rows of these days. Return how many were written."""

    def prune(self, table: Table, days: Collection[date], absent: Callable[[list[Row]], list[Row]]) -> None:
        """Delete the rows of these days that are `absent` from the source, if `write_days` left any."""


@dataclass(frozen=True)
class Copied:
    table: str
    written: int
    #: By how many rows days of the target shrank.
    deleted: int


@dataclass(frozen=True)
class _Plan:
    table: Table
    source: Mapping[date, days.Summary]
    target: Mapping[date, int]
    digests: Mapping[date, str]

    @property
    def stale(self) -> list[date]:
        def is_equal(day: date) -> bool:
            found = self.source.get(day)
            return found is not None and (found.rows, found.digest) == (self.target.get(day), self.digests.get(day))

        return sorted(day for day in {*self.source, *self.target, *self.digests} if not is_equal(day))

    def rows_on(self, some_days: Iterable[date]) -> int:
        return sum(self.source[day].rows for day in some_days if day in self.source)


def sync(
    source: Store,
    target: SyncTarget,
    *,
    replace: bool = False,
    advance: Callable[[int, int], None] = lambda done, total: None,
) -> list[Copied]:
    """Copy the source, and return what changed. Without `replace`, a target with its own history is refused."""
    source.open()
    if source.revision() != REVISIONS[-1]:
        raise ConfigError(f"{source.label} has the tables of a newer pipeledger. Sync with that version.")
    target.open()

    def copy_all(connection: Connection) -> list[Copied]:
        digests: dict[str, dict[date, str]] = {}
        for row in target.digests():
            digests.setdefault(row["table_name"], {})[row["day"]] = row["digest"]
        plans = [
            _Plan(table, days.summarize(connection, table), target.count_by_day(table), digests.get(table.name, {}))
            for table in days.copied_tables()
        ]
        if not replace:
            _refuse_own_history(connection, target, plans, is_first=not digests)
        total, done = sum(plan.rows_on(plan.stale) for plan in plans), 0

        def count(rows: int) -> None:
            nonlocal done
            done += rows
            advance(done, total)

        copied = [_copy(connection, target, plan, count) for plan in plans if plan.stale]
        return [result for result in copied if result.written or result.deleted]

    return source.read(copy_all, deadline=None)


def _copy(connection: Connection, target: SyncTarget, plan: _Plan, count: Callable[[int], None]) -> Copied:
    table, stale = plan.table, plan.stale
    if outdated := [day for day in stale if day in plan.digests]:
        target.erase_digests([_digest_row(table, day, plan.digests[day]) for day in outdated])
    written = 0
    rows = days.stream(connection, table, list(table.columns), stale)
    for group in _groups(plan):
        written += target.write_days(table, group, islice(rows, plan.rows_on(group)))
        if copied := [day for day in group if day in plan.source]:
            target.save_digests([_digest_row(table, day, plan.source[day].digest) for day in copied])
        count(plan.rows_on(group))
    if next(rows, None):
        raise ConfigError(f"{table.name} changed while it was being copied. Run the sync again.")
    # A day with too many rows is stale whatever its digest, so a kill before this loses nothing.
    if overfull := [day for day, found in target.count_by_day(table).items() if found > plan.rows_on([day])]:
        target.prune(table, overfull, lambda batch: _absent(connection, table, batch))
    deleted = sum(max(0, found - plan.rows_on([day])) for day, found in plan.target.items())
    return Copied(str(table.name), written, deleted)


def _digest_row(table: Table, day: date, digest: str) -> Row:
    return {"table_name": str(table.name), "day": day, "digest": digest}


def _groups(plan: _Plan) -> Iterator[list[date]]:
    group: list[date] = []
    size = 0
    for day in plan.stale:
        group.append(day)
        size += plan.rows_on([day])
        if size >= _GROUP_ROWS:
            yield group
            group, size = [], 0
    if group:
        yield group


def _absent(connection: Connection, table: Table, rows: list[Row]) -> list[Row]:
    present = fetch_same(connection, table, list(table.primary_key), rows)
    return [row for row in rows if key_of(table, row) not in present]


def _refuse_own_history(connection: Connection, target: SyncTarget, plans: Sequence[_Plan], *, is_first: bool) -> None:
    """Raise if the sync would delete rows that only the target has: a wrong target, or a copy that went live."""
    horizons = fetch(connection, select(tables.horizons).where(tables.horizons.c.retained == "runs"))
    kept_from = {row["project_key"]: row["kept_from"] for row in horizons}

    def was_cleaned_up(run: Row) -> bool:
        project = project_key((run["project"], run["environment"]))
        return bool(run["run_end_at"].date() < kept_from.get(project, date.min))

    def check(table: Table, rows: list[Row]) -> None:
        for row in _absent(connection, table, rows):
            if table is not tables.runs or not was_cleaned_up(row):
                raise ConfigError(
                    f"{target.label} has rows in {table.name} that the source lacks, such as "
                    f"{key_of(table, row)}. A sync would delete them, so nothing was copied. Choose an empty "
                    "target, or add --replace to lose them."
                )

    for plan in plans:
        table = plan.table
        if table is tables.runs or is_first:
            more = ["project", "environment", "run_end_at"] if table is tables.runs else []
            names = [*(str(column.name) for column in table.primary_key), *more]
            if held := [day for day in plan.stale if day in plan.target]:
                target.scan(table, names, held, partial(check, table))
