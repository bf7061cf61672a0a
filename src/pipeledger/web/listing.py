"""Searching, sorting, paging and CSV export, shared by every list."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Annotated, Any, Generic, Literal, TypeVar

from fastapi import Depends, Query, Response

from pipeledger.common.spreadsheets import csv_file
from pipeledger.model.search import Search, folded
from pipeledger.store.records import Slice

_Row = TypeVar("_Row")
_PAGE_ROWS = 50
_EXPORT_ROWS = 100_000


@dataclass(frozen=True)
class Page(Generic[_Row]):
    rows: Sequence[_Row]
    number: int
    has_more: bool
    #: How many rows come before these.
    skipped: int
    #: None where counting would mean scanning the whole history.
    total: int | None = None


@dataclass(frozen=True)
class Listing:
    """A list page's query parameters."""

    search: str
    sort: str
    page: int
    is_export: bool

    @cached_property
    def query(self) -> Search:
        return Search(self.search)

    def matches(self, *texts: str | None) -> bool:
        """Return whether every search term is in one of the texts."""
        return self.query.matches(*texts)

    def ordered(self, rows: Sequence[_Row], sortable: Sequence[str]) -> Sequence[_Row]:
        """Sort by a field, descending if it starts with a minus. Unknown values come last."""
        field = self.sort.removeprefix("-")
        if field not in sortable:
            return rows
        known = [row for row in rows if _value(row, field) is not None]
        known.sort(key=lambda row: _sort_key(_value(row, field)), reverse=self.sort != field)
        return known + [row for row in rows if _value(row, field) is None]

    def page_of(self, rows: Sequence[_Row], size: int = _PAGE_ROWS) -> Page[_Row]:
        start = (self.page - 1) * size
        return Page(rows[start : start + size], self.page, start + size < len(rows), start, len(rows))

    def fetch(self, read: Callable[[Slice], Sequence[_Row]], size: int = _PAGE_ROWS) -> Page[_Row]:
        """Read one page of rows from the store."""
        if self.is_export:
            # One too many, so that `export` knows that it cuts.
            return Page(read(Slice(_EXPORT_ROWS + 1)), 1, False, 0)
        start = (self.page - 1) * size
        rows = read(Slice(size + 1, start))
        return Page(rows[:size], self.page, len(rows) > size, start)


def export(name: str, fields: Sequence[str], rows: Iterable[object]) -> Response:
    """Return a CSV file. If there are too many rows, its name and its last line say so."""
    remaining = iter(rows)
    lines: list[list[object]] = [[field.replace(".", "_") for field in fields]]
    lines += ([_value(row, field) for field in fields] for row in islice(remaining, _EXPORT_ROWS))
    if next(remaining, None) is not None:
        note = f"Only the first {_EXPORT_ROWS:,} rows are here. Narrow the filter to export the others."
        lines.append([note, *[None] * (len(fields) - 1)])
        name += f"-first-{_EXPORT_ROWS}"
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Response(csv_file(lines), headers=headers, media_type="text/csv")


def _value(row: Any, field: str) -> Any:
    for name in field.split("."):
        row = None if row is None else getattr(row, name)
    return row


def _sort_key(value: Any) -> Any:
    return folded(value) if isinstance(value, str) else value


async def _listing(
    q: Annotated[str, Query(max_length=500)] = "",
    sort: str = "",
    page: Annotated[int, Query(ge=1, le=1_000_000)] = 1,
    format: Literal["html", "csv"] = "html",
) -> Listing:
    return Listing(q.strip(), sort, page, format == "csv")


ListParams = Annotated[Listing, Depends(_listing)]
