"""Builds the two queries on a subject's refreshes: the newest, and all in a time range."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import case


@dataclass(frozen=True)
class RefreshSource:
    #: Selects the time of each refresh, as `at`, of the subject in an outer table.
    query: Any
    at: Any
    is_rerun: Any
    #: The same rows from one table. With a join, a planner may join and sort them all to find the newest.
    unjoined: Any

    def newest(self, until: datetime | None, skip: int, *outer: Any) -> Any:
        newest = self._until(self.unjoined, until).order_by(self.at.desc()).limit(1).offset(skip or None)
        return newest.correlate(*outer).scalar_subquery()

    def between(self, key: Any, since: datetime, until: datetime | None) -> Any:
        columns = (key.label("key"), case((self.is_rerun, 1), else_=0).label("is_rerun"))
        return self._until(self.query, until).where(self.at > since).add_columns(*columns)

    def _until(self, query: Any, until: datetime | None) -> Any:
        return query if until is None else query.where(self.at <= until)
