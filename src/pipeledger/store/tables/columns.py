"""Shorthand for the table definitions."""

from typing import Any

from sqlalchemy import Column, Index, MetaData, Text, text

from pipeledger.store.types import Id

metadata = MetaData()


def key(name: str, kind: Any = Id) -> "Column[Any]":
    return Column(name, kind, primary_key=True, autoincrement=False)


def required(kind: Any, *names: str) -> "list[Column[Any]]":
    return [Column(name, kind, nullable=False) for name in names]


def optional(kind: Any, *names: str) -> "list[Column[Any]]":
    return [Column(name, kind) for name in names]


def pipeline_identity(*, is_key: bool = False) -> "list[Column[Any]]":
    pipeline_key = Column("pipeline_key", Id, primary_key=is_key, nullable=False)
    return [pipeline_key, *required(Text, "project", "environment", "pipeline_name")]


def index_with_rows(name: str, *columns: str) -> Index:
    """Return an index that leaves out the rows whose last column is 0, on the engines that can. See `may_have_rows`."""
    return Index(name, *columns, **only_where(f"coalesce({columns[-1]}, 1) <> 0"))


def where_set(column: str) -> dict[str, Any]:
    return only_where(f"{column} IS NOT NULL")


def only_where(condition: str) -> dict[str, Any]:
    """Return the options for an index that leaves out the other rows, on the engines that can."""
    return dict.fromkeys(("sqlite_where", "postgresql_where"), text(condition))
