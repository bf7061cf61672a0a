"""Materializations and observations that were reported outside any run."""

import time
from collections.abc import Iterator, Sequence
from itertools import takewhile

import dagster as dg

from pipeledger.model.events import DatasetReported, Event
from pipeledger.recorder.recorder import Recorder
from pipeledger_dagster import storage
from pipeledger_dagster.asset_events import DATASET_EVENTS, aliases_of, output_of
from pipeledger_dagster.catalog import Catalog
from pipeledger_dagster.cursor import Position
from pipeledger_dagster.discovery import OVERLAP_SECONDS
from pipeledger_dagster.steps import time_of

_PAGE = 500
_LARGEST_ID = 2**63 - 1


class RunlessReader:
    """Each page moves the position on before it is yielded."""

    def __init__(self, instance: dg.DagsterInstance, catalog: Catalog, recorder: Recorder, position: Position) -> None:
        self._instance = instance
        self._catalog = catalog
        self._recorder = recorder
        self._position = position

    def recent(self) -> Iterator[list[Event]]:
        position = self._position
        if position.runless_after is None:
            newest = self._page(_LARGEST_ID, ascending=False, limit=1)
            position.runless_after = newest[0].storage_id if newest else 0
            position.runless_before = position.runless_after + 1 if newest else None
        read_to = position.runless_after
        while page := self._page(read_to, ascending=True):
            # An id may be committed after a higher one, so young events are read again until they have aged.
            aged = list(takewhile(lambda one: abs(time.time() - one.timestamp) > OVERLAP_SECONDS, page))
            if aged and read_to == position.runless_after:
                position.runless_after = aged[-1].storage_id
            read_to = page[-1].storage_id
            yield self._events(page)

    def history(self) -> Iterator[list[Event]]:
        position = self._position
        while position.runless_before is not None:
            page = self._page(position.runless_before, ascending=False)
            position.runless_before = page[-1].storage_id if page else None
            yield self._events(page)

    def _events(self, page: Sequence[dg.EventLogRecord]) -> list[Event]:
        return [
            DatasetReported(output_of(record, self._catalog), time_of(record.timestamp), aliases_of(record))
            for record in page
            if record.event_log_entry.dagster_event_type in DATASET_EVENTS
        ]

    def _page(self, beyond: int, *, ascending: bool, limit: int = _PAGE) -> Sequence[dg.EventLogRecord]:
        """Return the next events, stepping over any that cannot be read."""
        while (page := self._readable(beyond, ascending, limit)) is None:
            if limit > 1:
                limit //= 2
            else:
                beyond = self._damaged_id(beyond, ascending)
                self._recorder.warn("dagster_run", f"Dagster's runless event {beyond} cannot be read.")
        return page

    def _damaged_id(self, beyond: int, ascending: bool) -> int:
        # Dagster does not say which row it choked on, and ids have holes. So search for the first id past it.
        def at(distance: int) -> int:
            return min(beyond + distance, _LARGEST_ID) if ascending else max(beyond - distance, 0)

        near, far = 0, 1
        while self._readable(at(far), ascending, 1) is None:
            near, far = far, far * 2
        while far - near > 1:
            middle = (near + far) // 2
            is_past = self._readable(at(middle), ascending, 1) is not None
            near, far = (near, middle) if is_past else (middle, far)
        return at(far)

    def _readable(self, beyond: int, ascending: bool, limit: int) -> Sequence[dg.EventLogRecord] | None:
        # With no filter on the kind, the query stays on the index of this one log.
        try:
            return storage.run_events(
                self._instance, storage.RUNLESS, (), beyond=beyond, limit=limit, ascending=ascending
            )
        except storage.DAMAGED_EVENT:
            return None
