"""Paging for a page with several lists. Each shows its first rows, and `?list=NAME` pages through one of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import Annotated, TypeVar

from fastapi import Depends, HTTPException, Query

from pipeledger.model.times import start_of, utc_now
from pipeledger.store.records import Slice
from pipeledger.web.listing import Listing, ListParams, Page

_Row = TypeVar("_Row")
_PAGE_ROWS = 50
_FURTHEST_BACK = timedelta(days=3_653)


@dataclass(frozen=True)
class Sections:
    listing: Listing
    #: The list that is paged. Empty for the page's main one.
    chosen: str = ""
    #: How far back partitions are wanted, if further than usual.
    since: datetime | None = None

    def page_of(self, name: str, rows: Sequence[_Row], first: int, size: int = _PAGE_ROWS) -> Page[_Row]:
        listing, size = self._paging(name, first, size)
        return listing.page_of(rows, size)

    def fetch(self, name: str, read: Callable[[Slice], Sequence[_Row]], first: int) -> Page[_Row]:
        listing, size = self._paging(name, first, _PAGE_ROWS)
        return listing.fetch(read, size)

    def _paging(self, name: str, first: int, size: int) -> tuple[Listing, int]:
        if name != self.chosen:
            return replace(self.listing, page=1), first
        return self.listing, max(first, size) if name else first


async def _sections(
    listing: ListParams, chosen: Annotated[str, Query(alias="list", max_length=50)] = "", since: date | None = None
) -> Sections:
    if since and not timedelta() <= utc_now().date() - since <= _FURTHEST_BACK:
        raise HTTPException(422, "since must be a day of the last ten years.")
    return Sections(listing, chosen, start_of(since) if since else None)


SectionParams = Annotated[Sections, Depends(_sections)]
