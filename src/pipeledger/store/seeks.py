"""Conditions that keep a search for one row a seek in an index, whatever the planner's statistics say."""

from typing import Any

from sqlalchemy import and_, case, func, literal_column, select

_ZERO: Any = literal_column("0")
_ONE: Any = literal_column("1")


def row_filter(*conditions: Any) -> Any:
    """Return conditions in a form for which the planner picks no index, and which it expects nearly all rows to meet.

    Where it expects one row or none, PostgreSQL reads and sorts them all instead of stopping at the first.
    """
    return case((and_(*conditions), _ONE), else_=_ZERO) != _ZERO


def may_have_rows(count: Any) -> Any:
    """Return the condition that a row count is not 0, written exactly as `index_with_rows` has it."""
    return func.coalesce(count, _ONE) != _ZERO


def has_row(query: Any, *own_tables: Any) -> Any:
    """Return EXISTS for a correlated query of one column, which is never NULL.

    PostgreSQL may answer a plain EXISTS by running it for every key at once.
    """
    return query.limit(1).correlate_except(*own_tables).scalar_subquery().is_not(None)


def exists_by(column: Any, *conditions: Any) -> Any:
    """Return EXISTS for rows that an index has in the order of `column`.

    Without the order, PostgreSQL scans the table if it expects an early match, and reads it all when there is none.
    """
    return has_row(select(column).where(*conditions).order_by(column), column.table)
