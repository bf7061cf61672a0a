"""One call's transaction: the caller, and the log rows and ledger events that commit with it."""

from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any
from uuid import uuid4

from sqlalchemy import Table
from sqlalchemy.engine import Connection

from pipeledger.model.events import Event
from pipeledger.model.preparation import Preparer
from pipeledger.store.rows import Row, fetch, insert
from pipeledger.store.tables.control import etl_logs


@dataclass
class Session:
    connection: Connection
    now: datetime
    user: str
    preparer: Preparer
    events: list[Event] = field(default_factory=list)
    _logs: list[Row] = field(default_factory=list)

    def rows(self, query: Any) -> list[Row]:
        return fetch(self.connection, query)

    def first(self, query: Any) -> Row | None:
        return next(iter(self.rows(query)), None)

    def scalars(self, query: Any) -> list[Any]:
        return list(self.connection.execute(query).scalars())

    def audit(self, event: str = "LastUpdated") -> Row:
        return {f"{event}On": self.now, f"{event}By": self.user}

    def update(self, table: Table, row: Row, **changes: Any) -> None:
        """Change a row of a control table, in the store and in place."""
        [key] = table.primary_key
        changes |= self.audit()
        self.connection.execute(table.update().where(key == row[key.name]).values(changes))
        row.update(changes)

    def log_step(self, step: Row, operation: str, message: str, level: str = "INFO") -> None:
        about = {name: step[name] for name in ("SourceType", "ExecutionID", "StepKey")}
        about |= {"RunID": step["SourceRunID"], "Level": level}
        self.log(step, step["ProcessingDate"], step["TaskName"], operation, message, **about)

    def log(self, owner: Row, day: date, activity: str, operation: str, message: str, **more: Any) -> None:
        """Add a log row. `owner` is any row that names the process."""
        row: Row = dict.fromkeys(etl_logs.c.keys()) | {
            "LogKey": str(uuid4()),
            "ProcessingDate": day,
            "ProjectCode": owner["ProjectCode"],
            "ProcessLoad": owner["ProcessLoad"],
            "ActivityName": activity,
            "OperationName": operation,
            "Level": "INFO",
            # The time alone then puts one call's changes in order.
            "LogTimeUTC": self.now + timedelta(microseconds=len(self._logs)),
            "Message": message,
        }
        self._logs.append(row | more)

    def finish(self) -> list[Event]:
        """Write the log, and return the events that must commit with it."""
        insert(self.connection, etl_logs, self._logs)
        return self.preparer.prepare(self.events)
