"""A dataset's history as the rules need it: its stored baselines, and the writes since their checkpoint."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime, timedelta
from functools import cache, partial

from sqlalchemy.engine import Connection

from pipeledger.model.times import EARLIEST
from pipeledger.rules.anomalies.baseline import Baseline, Page
from pipeledger.rules.anomalies.bounds import Bounds
from pipeledger.rules.anomalies.checkpoint import (
    Checkpoint,
    OpenLoad,
    Schemas,
    open_at,
    usable_sums,
    with_last_loads,
    with_sums,
)
from pipeledger.rules.anomalies.detection import Judgement, judge_loads
from pipeledger.rules.anomalies.loads import Write, Writer, loads_of
from pipeledger.rules.anomalies.schemas import Columns
from pipeledger.rules.anomalies.volume.series import MEMORY, memory_before
from pipeledger.store.datasets import baselines as stored
from pipeledger.store.datasets import writes as facts
from pipeledger.store.datasets.baselines import BaselineChanges, EncodedPage
from pipeledger.store.datasets.expected_loads import load_expected
from pipeledger.store.datasets.metrics import load_schemas
from pipeledger.store.slas.subjects import namespace_of

#: With fewer writes than this, reading them all costs no more than keeping their state.
FEWEST_KEPT = 200
#: The checkpoint stays this many writes behind the newest, since writes arrive a little out of order.
TAIL = 32
# A write that is later than this has the baselines built again.
_LATENESS = timedelta(days=3)


class History:
    """The loads from some time on, and the baselines as they were before them. It reads pages as they are needed."""

    def __init__(
        self,
        connection: Connection,
        dataset_key: str,
        checkpoint: Checkpoint | None,
        changed_from: datetime | None,
        start: datetime,
        before: datetime | None,
    ) -> None:
        """Read what it takes to judge the loads from `start` on. No write before `changed_from` has changed."""
        self._connection, self._key, self._start, self._before = connection, dataset_key, start, before
        self.expected = cache(partial(load_expected, connection, dataset_key))
        self._namespace = cache(partial(namespace_of, connection, dataset_key))
        self._pages: dict[str, Page | None] = {}
        self._rewound: set[str] = set()
        self._baselines: dict[tuple[object, ...], Baseline] = {}
        resumed = self._resume(checkpoint, changed_from or checkpoint.at) if checkpoint else None
        self._checkpoint = checkpoint if resumed else None
        if not resumed:
            self._pages, self._rewound = {}, set()
        self._since, self._writes = resumed or self._read_all()
        self.loads = [load for load in loads_of(self._writes) if load.observed_at >= self._since]

    @property
    def complete_from(self) -> datetime:
        """Return the time from which the loads can be judged."""
        return max(self._since, self._checkpoint.kept_from + MEMORY if self._checkpoint else _earlier(self._start))

    def has_newest_of_each_series(self, start: datetime, loads: Collection[Write]) -> bool:
        """Return whether these loads can be judged, and no other series has a load since `start` that was not read."""
        if start >= self.complete_from:
            return True
        if not self._checkpoint or any(load.observed_at < self.complete_from for load in loads):
            return False
        written = {series_id for series_id, at in self._checkpoint.last_loads.items() if at >= start}
        return written <= {load.series_id for load in loads}

    def judge(
        self,
        sensitivity: str,
        bounds: Bounds,
        is_wanted: Callable[[Write], bool],
        unrecorded: tuple[Write, Columns] | None = None,
    ) -> list[Judgement]:
        """Judge the wanted loads. An unrecorded one comes last, with its columns."""
        loads = [*self.loads, unrecorded[0]] if unrecorded else self.loads
        wanted = set(filter(is_wanted, loads))
        last_schemas = self._schemas_before(loads, wanted)
        schema_ids = {*last_schemas.values(), *(load.schema_id for load in self.loads if load.schema_id)}
        schemas = load_schemas(self._connection, schema_ids)
        if unrecorded:
            schemas[unrecorded[0].schema_id or ""] = unrecorded[1]
        judge = partial(judge_loads, bounds=bounds, expected=self.expected, namespace=self._namespace)
        return list(judge(loads, schemas, sensitivity, wanted.__contains__, self._baseline, last_schemas))

    def changes(self) -> BaselineChanges | None:
        """Return what moves the checkpoint up to the newest writes, after `judge`. None if they are too few."""
        times = sorted(write.observed_at for write in self._writes if write.observed_at >= self._since)
        old, start = self._checkpoint, self._start
        if not old and len(times) < FEWEST_KEPT:
            return None
        at = times[-TAIL] if len(times) >= TAIL else self._since
        if len(times) - bisect_left(times, at) > 2 * TAIL and at < times[-1]:
            at = times[bisect_right(times, at)]  # past many writes with one time
        added = [load for load in self.loads if load.observed_at < at]
        kept_from = max(old.kept_from if old else EARLIEST, memory_before(_earlier(start)))
        open_loads = self._open_loads(at)
        checkpoint = Checkpoint(
            at,
            kept_from,
            max(old.settled_before if old else self._since, _earlier(min(at, start))),
            added[-1].observed_at if added else min(old.last_load_at if old else at, self._since),
            open_loads,
            self._last_schemas(at, kept_from, added, [one.so_far for one in open_loads]),
            with_last_loads(old.last_loads if old else {}, added),
        )
        horizons_id, _ = stored.load_horizons(self._connection)
        return BaselineChanges(self._key, checkpoint, not old, self._page_rows(checkpoint), horizons_id)

    def _read_all(self) -> tuple[datetime, list[Write]]:
        since = memory_before(_earlier(self._start))
        writes = facts.read_writes(self._connection, self._key, since, self._before)
        since = writes[-1].observed_at if len(writes) == facts.MAX_WRITES else since
        mapped = [write for write in writes if write.map_key is not None]
        return since, facts.earlier_writes(self._connection, self._key, mapped, since) + writes

    def _resume(self, checkpoint: Checkpoint, changed_from: datetime) -> tuple[datetime, list[Write]] | None:
        """Return the time up to which the pages hold, and the writes of the loads since. None if they are no use."""
        since = min(checkpoint.at, changed_from, self._before or checkpoint.at)
        since = min(since, self._start) if self._start <= checkpoint.last_load_at else since
        is_plain = since == checkpoint.at
        if since < checkpoint.settled_before or memory_before(self._start) < checkpoint.kept_from:
            return None
        if (found := self._read_from(since, checkpoint if is_plain else None)) is None:
            return None
        tail, earlier = found
        still_open = {one.so_far.batch for one in checkpoint.open_loads}
        # A load that is in the pages may have gained a write, and one that was open may have lost its later ones.
        if not is_plain or {write.batch for write in earlier} != still_open:
            points = [point for page in self._rewind(since).values() for point in page.points]
            firsts = [point.first_at for point in points if point.observed_at >= since]
            firsts += [one.so_far.first_at or one.so_far.observed_at for one in checkpoint.open_loads]
            since = min([since, *firsts, *(write.first_at or write.observed_at for write in earlier)])
            if since < checkpoint.settled_before or (found := self._read_from(since, None)) is None:
                return None
            self._rewind(since)
            tail, earlier = found
        return since, earlier + tail

    def _read_from(self, since: datetime, checkpoint: Checkpoint | None) -> tuple[list[Write], list[Write]] | None:
        """Return the writes from a time on, and the earlier ones of the same loads. None if they are too many."""
        tail = facts.read_writes(self._connection, self._key, since, self._before)
        if len(tail) == facts.MAX_WRITES:
            return None
        sums = usable_sums(checkpoint, tail) if checkpoint else []
        earlier = facts.earlier_writes(self._connection, self._key, tail, since, {load.batch for load in sums})
        return tail, with_sums(earlier, sums)

    def _rewind(self, since: datetime) -> dict[str, Page]:
        pages = stored.load_pages_since(self._connection, self._key, since)
        self._pages |= pages
        self._rewound |= pages.keys()
        return pages

    def _baseline(self, series: tuple[object, ...]) -> Baseline:
        if series not in self._baselines:
            self._baselines[series] = Baseline(partial(self._numbered, series)) if self._checkpoint else Baseline()
        return self._baselines[series]

    def _numbered(self, series: tuple[object, ...], numbers: Collection[int]) -> dict[int, Page]:
        ids = {stored.page_id(self._key, series, number): number for number in numbers}
        return {ids[key]: page for key, page in self._stored(ids).items()}

    def _stored(self, page_ids: Collection[str]) -> dict[str, Page]:
        """Return the pages that exist, without the loads that have been read again."""
        if self._checkpoint and (missing := [key for key in page_ids if key not in self._pages]):
            self._pages |= dict.fromkeys(missing) | stored.load_pages(self._connection, missing)
        return {key: page.before(self._since) for key in page_ids if (page := self._pages.get(key))}

    def _page_rows(self, checkpoint: Checkpoint) -> list[EncodedPage]:
        grown = {
            stored.page_id(self._key, series, number): (baseline, number)
            for series, baseline in self._baselines.items()
            for number in baseline.numbers_added(checkpoint.at)
        }
        pages = self._stored(grown.keys() | self._rewound)
        pages |= {key: one.with_added(n, pages.get(key, Page()), checkpoint.at) for key, (one, n) in grown.items()}
        rows = []
        for key, page in pages.items():
            last_at = max((point.observed_at for point in page.points), default=EARLIEST)
            # The recent page must outlast the series' others, whichever of their loads it has.
            last_at = checkpoint.last_load_at if page.earliest else last_at
            compact = page.compacted(checkpoint.kept_from, checkpoint.settled_before)
            rows.append(stored.encode_page(key, compact, last_at))
        return rows

    def _open_loads(self, at: datetime) -> list[OpenLoad]:
        known = {one.so_far.run_id: one.run_first_at for one in self._checkpoint.open_loads} if self._checkpoint else {}
        is_plain = self._checkpoint and self._since == self._checkpoint.at
        found = []
        for load, is_summed in open_at(at, self._writes):
            first_at = known.get(load.run_id) if is_plain else None
            first_at = first_at or facts.first_write_of_run(self._connection, self._key, load)
            found.append(OpenLoad(load, is_summed, first_at))
        return found

    def _kept_schemas(self) -> Schemas:
        kept = self._checkpoint.schemas if self._checkpoint else {}
        return {writer: (at, schema_id) for writer, (at, schema_id) in kept.items() if at < self._since}

    def _last_schemas(
        self, at: datetime, kept_from: datetime, added: Iterable[Write], begun: Sequence[Write]
    ) -> Schemas:
        last = {
            **self._kept_schemas(),
            **{one.writer: (one.observed_at, one.schema_id) for one in added if one.schema_id},
        }
        last = {writer: seen for writer, seen in last.items() if seen[0] >= kept_from}
        # Looking past the writes of a long load is slow, so it is done once.
        for writer in {load.writer for load in begun if load.schema_id} - last.keys():
            last[writer] = at - timedelta.resolution, facts.last_schema(self._connection, self._key, writer, at, begun)
        return last

    def _schemas_before(self, loads: Sequence[Write], wanted: Collection[Write]) -> dict[Writer, str]:
        """Return the schema before these loads of each writer whose first one with a schema is wanted."""
        first = {load.writer: load for load in reversed(loads) if load.schema_id}
        begun = [load for load in loads if (load.first_at or load.observed_at) < self._since]
        kept, look_up = self._kept_schemas(), partial(facts.last_schema, self._connection, self._key)
        found = {
            writer: kept[writer][1] if writer in kept else look_up(writer, self._since, begun)
            for writer, load in first.items()
            if load in wanted
        }
        return {writer: schema_id for writer, schema_id in found.items() if schema_id}


def _earlier(moment: datetime) -> datetime:
    return max(moment, EARLIEST + _LATENESS) - _LATENESS
