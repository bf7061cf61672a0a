"""Materializations and observations that were reported outside any run."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

import dagster as dg

from pipeledger.model.events import DatasetReported, Event
from pipeledger.recorder.recorder import Recorder
from pipeledger_dagster import storage
from pipeledger_dagster.asset_events import DATASET_EVENTS, aliases_of, output_of
from pipeledger_dagster.catalog import RepoCatalog
from pipeledger_dagster.cursor import RecordingCursor
from pipeledger_dagster.data_versions import new_versions
from pipeledger_dagster.discovery import OVERLAP_SECONDS
from pipeledger_dagster.sla_notes import note_in
from pipeledger_dagster.steps import time_of

_PAGE = 500
_MAX_ID = 2**63 - 1


@dataclass
class RunlessReader:
    """Reads runless events in pages. The cursor moves past a page before it is yielded."""

    instance: dg.DagsterInstance
    catalog: RepoCatalog
    recorder: Recorder
    cursor: RecordingCursor

    def recent(self) -> Iterator[list[Event]]:
        cursor = self.cursor
        if cursor.runless_after is None:
            newest = self._page(_MAX_ID, ascending=False, limit=1)
            cursor.runless_after = newest[0].storage_id if newest else 0
            cursor.runless_before = cursor.runless_after + 1 if newest else None
        read_to = cursor.runless_after
        while page := self._page(read_to, ascending=True):
            # An id may be committed after a higher one, so young events are read again until they have aged.
            aged = list(takewhile(lambda event: abs(time.time() - event.timestamp) > OVERLAP_SECONDS, page))
            if aged and read_to == cursor.runless_after:
                cursor.runless_after = aged[-1].storage_id
            read_to = page[-1].storage_id
            yield self._events(page)

    def history(self) -> Iterator[list[Event]]:
        cursor = self.cursor
        while cursor.runless_before is not None:
            page = self._page(cursor.runless_before, ascending=False)
            cursor.runless_before = page[-1].storage_id if page else None
            yield self._events(page)

    def _events(self, page: Sequence[dg.EventLogRecord]) -> list[Event]:
        facts = [one for one in page if one.event_log_entry.dagster_event_type in DATASET_EVENTS and not note_in(one)]
        changed = new_versions(self.instance, facts)
        return [
            DatasetReported(output_of(record, self.catalog, changed), time_of(record.timestamp), aliases_of(record))
            for record in facts
        ]

    def _page(self, beyond: int, *, ascending: bool, limit: int = _PAGE) -> Sequence[dg.EventLogRecord]:
        """Return the next events, skipping any that cannot be read."""
        while (page := self._readable(beyond, ascending, limit)) is None:
            if limit > 1:
                limit //= 2
            else:
                beyond = self._damaged_id(beyond, ascending)
                self.recorder.warn("dagster_run", f"Dagster's runless event {beyond} cannot be read.")
        return page

    def _damaged_id(self, beyond: int, ascending: bool) -> int:
        # Dagster's error does not name the bad row, and ids have gaps. So search for the first id past it.
        def at(distance: int) -> int:
            return min(beyond + distance, _MAX_ID) if ascending else max(beyond - distance, 0)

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
                self.instance, storage.RUNLESS, (), beyond=beyond, limit=limit, ascending=ascending
            )
        except storage.DAMAGED_EVENT:
            return None
