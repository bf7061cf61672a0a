"""The browser sessions that were signed out, and the days on which the store was in use."""

from sqlalchemy import Boolean, Date, Table

from pipeledger.store.tables.columns import key, metadata, required
from pipeledger.store.types import Timestamp

ended_sessions = Table("meta_ended_sessions", metadata, key("session_key"), *required(Timestamp, "expires_at"))

#: `is_confirmed` means that somebody vouched for the clock on that day.
active_days = Table("meta_active_days", metadata, key("day", Date), *required(Boolean, "is_confirmed"))
