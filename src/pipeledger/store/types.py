"""Column types that behave the same on every engine."""

from datetime import datetime
from typing import Any

from sqlalchemy import DateTime, String
from sqlalchemy.types import TypeDecorator

from pipeledger.model.times import as_utc

Id = String(36)
Word = String(32)
_SQLITE_LENGTH = len("2026-01-01 00:00:00.000000")
_WITHOUT_ZONES = ("mysql", "mssql")


class Timestamp(TypeDecorator[datetime]):
    """A UTC time, whatever zone the server or the session is in."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Any) -> datetime | None:
        if value is None:
            return None
        return as_utc(value).replace(tzinfo=None) if dialect.name in _WITHOUT_ZONES else as_utc(value)

    def result_processor(self, dialect: Any, coltype: Any) -> Any:
        general = super().result_processor(dialect, coltype)
        if dialect.name != "sqlite" or general is None:
            return general

        def read(value: Any) -> Any:
            # Five times as quick for the form that we write, and a page may read tens of thousands.
            is_ours = type(value) is str and len(value) == _SQLITE_LENGTH and value[19] == "."
            return datetime.fromisoformat(value + "Z") if is_ours and value[20:].isdigit() else value and general(value)

        return read

    def process_result_value(self, value: datetime | str | None, dialect: Any) -> datetime | None:
        if value is None:
            return None
        # To MySQL, an expression that mixes a time column with a parameter is text.
        return as_utc(datetime.fromisoformat(value) if isinstance(value, str) else value)
