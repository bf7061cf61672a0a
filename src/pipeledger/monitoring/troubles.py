"""Keeps the list of datasets that have bad or missing data, by surveying only what lies below a change.

A tick stores the list. A report takes it as stored, and brings it up to date in memory.
"""

import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model.results import DatasetTrouble
from pipeledger.repair.histories import LOOK_BACK
from pipeledger.repair.summaries import summaries_of, worst_first
from pipeledger.repair.survey import Survey
from pipeledger.rules.repair.order import reach
from pipeledger.rules.repair.routine import NewWrites, has_stopped, is_routine
from pipeledger.store import tables
from pipeledger.store.database import LONG_READ_SECONDS, Store
from pipeledger.store.queues.anomaly_queue import unjudged_changes
from pipeledger.store.troubles.flaws import flaw_digests, newest_periods
from pipeledger.store.troubles.new_writes import load_new_writes
from pipeledger.store.troubles.standings import Standing, load_standings, queued_changes, save_standings

#: What is not surveyed in this time is left for the next tick. History that is being imported gets longer.
_SECONDS, _IMPORT_SECONDS = 2.0, 10.0
#: A write that arrives later than this is never routine, so no older survey needs to be remembered.
_RECENT = timedelta(days=2)
#: Troubles also end with no new fact: they leave the look-back, or a declaration or an edge changes.
_SURVEY_AGAIN_AFTER = timedelta(minutes=15)
_FIRST_SURVEY, _SIFTED_AT_ONCE = 25, 2_000


@dataclass(frozen=True)
class Troubles:
    #: Worst first.
    found: list[DatasetTrouble]
    #: How many datasets lie below a change, and were not reached in time.
    unsurveyed: int = 0


def refresh_troubles(store: Store, now: datetime) -> None:
    def read(connection: Connection) -> tuple[dict[str, Standing], dict[str, Standing], list[str]]:
        before, queued = load_standings(connection), queued_changes(connection)
        changes = _earliest((one.dataset_key, one.changed_from) for one in queued)
        is_import = any(since < now - _RECENT for since in changes.values())
        update = _Update(connection, now, before, _IMPORT_SECONDS if is_import else _SECONDS)
        update.note(changes)
        due = (key for key, one in before.items() if one.trouble and abs(now - one.surveyed_at) >= _SURVEY_AGAIN_AFTER)
        update.pending.update(due)
        return before, update.surveyed(), [one.entry_id for one in queued]

    before, after, entry_ids = store.read(read, deadline=LONG_READ_SECONDS)
    if entry_ids or after != before:
        store.write(partial(save_standings, before, after, entry_ids), [tables.troubles.name])


def current_troubles(
    connection: Connection, now: datetime, keys: Collection[str] | None = None, *, and_below: bool = False
) -> Troubles:
    """Return the troubles as of now: of every dataset, or of these, and perhaps of all that lies below them."""
    queued = ((one.dataset_key, one.changed_from) for one in queued_changes(connection))
    changes = _earliest([*queued, *unjudged_changes(connection)])
    update = _Update(connection, now, load_standings(connection, with_sound=bool(changes)), _SECONDS)
    if keys is not None and and_below:
        keys = update.below(keys)
    if keys is not None and len(changes) > _FIRST_SURVEY:
        catalog = update.survey.catalog
        above = reach(catalog.datasets.keys() & keys, catalog.sources)
        changes = {key: since for key, since in changes.items() if key in above}
    update.note(changes)
    # A dataset that stops leaves no fact, and a tick has no time to look at every one.
    newest = newest_periods(connection, keys)
    update.pending.update(key for key, grid, end, at in newest if has_stopped(grid, end, at, now))
    if keys is not None:
        update.pending.intersection_update(keys)
    standings = [one for key, one in update.surveyed().items() if keys is None or key in keys]
    return Troubles(worst_first(one.trouble for one in standings if one.trouble), len(update.pending))


class _Update:
    def __init__(self, connection: Connection, now: datetime, before: Mapping[str, Standing], seconds: float) -> None:
        self._connection, self._now, self._before = connection, now, before
        self._stop_at = time.monotonic() + seconds
        self._digests = flaw_digests(connection, now - LOOK_BACK)
        self.survey = Survey(connection, now)
        #: The datasets that wait for a survey.
        self.pending = {key for key, one in before.items() if one.is_pending}

    def note(self, changes: Mapping[str, datetime]) -> None:
        """Add all that lies below a changed flaw, or below a write that is not routine."""
        stored = {key: one.flaws_digest for key, one in self._before.items() if one.flaws_digest}
        seeds = {key for key, _ in stored.items() ^ self._digests.items()}
        seeds.update(key for key, since in changes.items() if since < self._now - _RECENT or self._is_troubled(key))
        for keys in chunks(changes.keys() - seeds, _SIFTED_AT_ONCE):
            if time.monotonic() > self._stop_at:
                seeds.update(keys)
                continue
            found = load_new_writes(self._connection, {key: changes[key] for key in keys})
            seeds.update(one.key for one in found if self._has_unsettled_input(one) or not is_routine(one))
        if seeds:
            self.pending |= self.below(seeds)

    def below(self, keys: Collection[str]) -> set[str]:
        catalog = self.survey.catalog
        written = (one for key in keys for one in catalog.outputs(key))
        return reach({*keys, *written}, catalog.readers) & catalog.datasets.keys()

    def surveyed(self) -> dict[str, Standing]:
        """Survey the pending datasets while time lasts, and return every standing that is worth keeping."""
        now, after = self._now, dict(self._before)
        waiting, size = self._in_turn(), _FIRST_SURVEY
        # Each survey judges again what the last one did, so they double.
        while waiting and (size == _FIRST_SURVEY or time.monotonic() < self._stop_at):
            keys, waiting, size = waiting[:size], waiting[size:], 2 * size
            found = {one.key: one for one in summaries_of(self._connection, self.survey, keys, now)}
            after |= {key: Standing(found.get(key), None, False, now) for key in keys}
            self.pending.difference_update(keys)
        kept = {}
        for key in {*after, *self.pending, *self._digests}:
            trouble, _, _, surveyed_at = after.get(key) or (None, None, False, now - _RECENT)
            standing = Standing(trouble, self._digests.get(key), key in self.pending, surveyed_at)
            if trouble or standing.flaws_digest or standing.is_pending or abs(now - surveyed_at) < _RECENT:
                kept[key] = standing
        return kept

    def _in_turn(self) -> list[str]:
        """Sort by the time of the last survey, so that none starves, and then put the likely origins first."""

        def turn(key: str) -> tuple[datetime, bool, str]:
            surveyed_at = self._before[key].surveyed_at if key in self._before else self._now - _RECENT
            return surveyed_at, key not in self._digests, key

        return sorted(self.pending, key=turn)

    def _is_troubled(self, key: str) -> bool:
        return key in self._before and self._before[key].trouble is not None

    def _has_unsettled_input(self, new: NewWrites) -> bool:
        """Tell whether an input is in trouble, or may have been when these writes began to read it."""
        inputs = [self._before[key] for key in new.inputs if key in self._before]
        started_at = min((one.started_at for one in new.writes), default=self._now)
        return any(one.trouble or one.is_pending or one.surveyed_at >= started_at for one in inputs)


def _earliest(changes: Iterable[tuple[str, datetime]]) -> dict[str, datetime]:
    return dict(sorted(changes, key=lambda change: change[1], reverse=True))
