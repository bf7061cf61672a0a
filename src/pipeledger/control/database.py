"""Runs each call as one transaction on a SQL store."""

from contextlib import closing
from functools import partial
from typing import Any

from sqlalchemy.engine import Connection

from pipeledger.config.loading import is_disabled
from pipeledger.config.settings import Settings
from pipeledger.control.calls import SETUP, Call
from pipeledger.control.registry import add_stages
from pipeledger.control.runs import pipeline_keys, settle_switched_off
from pipeledger.control.session import Session
from pipeledger.delivery.backends.sql import SqlBackend
from pipeledger.model.errors import StoreMissingError
from pipeledger.model.events import Event
from pipeledger.model.times import utc_now
from pipeledger.recorder.recorder import Recorder
from pipeledger.store.database import Access, Store
from pipeledger.store.rows import Row
from pipeledger.store.slas.watermarks import process_key


class Database:
    def __init__(self, settings: Settings, store: Store | None = None) -> None:
        """Use the store in `settings`. Pass `store` to share its connections."""
        self._settings = settings
        self._recorder = Recorder(settings)
        self._backend = SqlBackend(settings, "existing", self._recorder.describe, store=store)
        self._has_tables = False

    def run(self, call: Call, request: Any, user: str) -> Row:
        work = partial(self._work, call, request, user)
        if call.kind == "registration":
            self._create_tables("migrate" if call is SETUP else "create")
            return self._backend.transact(work, None)
        try:
            if call.kind == "read":
                return self._backend.store.read(work)[0]
            process = (request.project_code, request.process_load)
            keys = [process_key(*process), *pipeline_keys(self._recorder.preparer, *process)]
            return self._backend.transact(work, keys)
        except StoreMissingError:
            raise StoreMissingError(
                f"There is no ledger at {self._backend.store.label} yet. Register your processes first."
            ) from None

    def close(self) -> None:
        self._backend.close()

    def _create_tables(self, access: Access) -> None:
        """Create the tables. Only a registration may: for any other call, a missing store means a wrong URL."""
        if not self._has_tables or access == "migrate":
            with closing(Store(self._settings.store_url, self._settings.file.schema, access)) as store:
                store.open()
            self._has_tables = True

    def _work(self, call: Call, request: Any, user: str, connection: Connection) -> tuple[Row, list[Event]]:
        session = Session(connection, utc_now(), user, self._recorder.preparer)
        if call.kind == "registration":
            add_stages(session)
        answer = call.run(session, request)
        if call.kind == "registration":
            settle_switched_off(session)
        events = session.finish()
        return answer or {"ok": True}, [] if is_disabled() else events
