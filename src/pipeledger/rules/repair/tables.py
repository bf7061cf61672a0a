"""A dataset's history, sorted into its partitions and the builds of each."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple

from pipeledger.model.formatting import as_sentence
from pipeledger.model.times import NEVER
from pipeledger.rules.partitions.keys import Part
from pipeledger.rules.partitions.periods import Period
from pipeledger.rules.repair.facts import Failure, History, Mark, Verdict, Write
from pipeledger.rules.repair.shapes import Shape


class Origin(NamedTuple):
    """The partition that a trouble began with."""

    slot: "Slot"
    #: What happened to it, as the rest of a sentence.
    event: str
    since: datetime


class Slot:
    """One partition. A table that is rebuilt whole has a single one."""

    __slots__ = ("builds", "end", "failures", "is_expected", "is_owed", "part", "period", "table")

    def __init__(self, table: "Table", period: Period | None, part: Part) -> None:
        self.table, self.period, self.part = table, period, part
        self.end = period.end if period else NEVER
        #: Both are oldest first.
        self.builds: list[Build] = []
        self.failures: list[Failure] = []
        self.is_expected = False
        #: It has no write, and one of its inputs has been repaired.
        self.is_owed = False

    @property
    def key(self) -> str | None:
        return self.table.shape.key(self.period, self.part)


class Build:
    """What one run wrote to one partition."""

    __slots__ = (
        *("at", "behind", "first_at", "flaw", "flaw_until", "is_older", "outdated", "owed_since", "replacement"),
        *("run_id", "slot", "suspect", "unmended", "writes"),
    )

    def __init__(self, slot: Slot, write: Write) -> None:
        self.slot, self.writes, self.run_id = slot, [write], write.run_id
        self.first_at = self.at = write.at
        #: What is wrong with the write itself, and when its check passed after all.
        self.flaw: Origin | None = None
        self.flaw_until = NEVER
        #: What it has from its inputs. `behind` is outdated in a way that only a reader of everything inherits.
        self.suspect: Origin | None = None
        self.outdated: Origin | None = None
        self.behind: Origin | None = None
        #: Set if it is a repair, and not the routine next load: the time from which readers have lacked it.
        self.owed_since: datetime | None = None
        #: A later period had been written already.
        self.is_older = False
        self.replacement: Build | None = None
        #: Another writer's earlier build, whose unusual volume this one does nothing to mend.
        self.unmended: Build | None = None

    @property
    def is_troubled(self) -> bool:
        return bool(self.flaw or self.suspect or self.outdated or self.behind)

    @property
    def to_redo(self) -> "Build":
        """The build whose rerun repairs this one's partition."""
        return self.unmended if self.unmended and self.unmended.slot is self.slot else self

    def suspect_at(self, moment: datetime) -> Origin | None:
        return self.flaw if self.flaw and moment <= self.flaw_until else self.suspect

    def is_seen_by(self, write: Write) -> bool:
        # One task may build a table and then read it.
        return self.first_at <= write.started_at or (self.run_id == write.run_id != "")


class Table:
    """A dataset, or the runs of a pipeline."""

    def __init__(self, history: History) -> None:
        self.history, self.shape = history, Shape(history)
        #: By the end of their period, or None, and then by part.
        self.slots: dict[datetime | None, dict[Part, Slot]] = {}
        #: Oldest first. The next two are those among them that readers must look at.
        self.builds: list[Build] = []
        self.troubled: list[Build] = []
        self.repairs: list[Build] = []
        #: Where it has no `within`: how long after its period a partition may come, if its loads keep to a routine.
        self.usual_delay: timedelta | None = None
        for write in history.writes or _implied_writes(history):
            for slot in self._slots_of(write):
                self.add(slot, write)
        for failure in history.failures:
            self._add_failure(failure)
        if history.verdicts:
            self._add_verdicts(history.verdicts)
        for mark in history.marks:
            for build in self.marked_by(mark):
                build.flaw = Origin(build.slot, as_sentence(f"was marked as bad: {mark.reason}"), build.at)
                build.flaw_until = NEVER

    @property
    def has_parts(self) -> bool:
        return bool(self.shape.grid and self.shape.grid.partitions.by) or any(slot.part for slot in self.all_slots())

    def slot(self, period: Period | None, part: Part) -> Slot:
        parts = self.slots.setdefault(period and period.end, {})
        return parts.get(part) or parts.setdefault(part, Slot(self, period, part))

    def all_slots(self) -> Iterator[Slot]:
        return (slot for parts in self.slots.values() for slot in parts.values())

    def add(self, slot: Slot, write: Write) -> Build:
        last = slot.builds[-1] if slot.builds else None
        if last and last.run_id == write.run_id != "":
            # A retry replaces what its node wrote. Other nodes add to it.
            kept = [one for one in last.writes if (one.node_name, one.map_key) != (write.node_name, write.map_key)]
            last.writes, last.at = [*kept, write], write.at
            return last
        build = Build(slot, write)
        slot.builds.append(build)
        self.builds.append(build)
        return build

    def marked_by(self, mark: Mark) -> Iterator[Build]:
        for build in self.builds:
            period = build.slot.period
            if mark.is_of_periods:
                is_within = period is not None and period.end > mark.since_at and period.start < mark.until_at
            else:
                is_within = build.at >= mark.since_at and build.first_at <= mark.until_at
            if is_within and build.first_at <= mark.marked_at and _has_key(build, mark.partition):
                yield build

    def _slots_of(self, write: Write) -> list[Slot]:
        shape = self.shape
        period = shape.period_of(write.period_end or (write.started_at if shape.is_loose else None))
        if period or not shape.has_periods:
            return [self.slot(period, part) for part in shape.parts_of(write.partition)]
        # Nothing says which periods it loaded, so it can vouch for none.
        return []

    def _add_failure(self, failure: Failure) -> None:
        shape, began_at = self.shape, failure.run_began_at
        period = shape.period_of(failure.period_end or ((began_at or failure.at) if shape.is_loose else None))
        if shape.has_periods and not period:
            return
        parts = shape.parts_of(failure.partition)
        if began_at and not failure.partition and self.history.is_dataset:
            parts = self._usual_parts(failure.pipeline_key) or parts
        for part in parts:
            slot = self.slot(period, part)
            # A run of one region says nothing of the others.
            is_of_some = bool(part and not failure.partition)
            if began_at and any(
                (is_of_some and period) or (build.at >= began_at and build.first_at <= failure.at)
                for build in slot.builds
            ):
                continue
            slot.failures.append(failure._replace(ended_at=None) if is_of_some and period else failure)

    def _usual_parts(self, pipeline_key: str) -> list[Part]:
        """Return the parts that a pipeline has written in more than one run, or else in its last."""
        own = [build for build in self.builds if build.writes[-1].pipeline_key == pipeline_key]
        runs: dict[Part, set[str]] = {}
        for build in own:
            runs.setdefault(build.slot.part, set()).add(build.run_id)
        return [part for part, ids in runs.items() if len(ids) > 1 or self.shape.has_periods]

    def _add_verdicts(self, verdicts: Iterable[Verdict]) -> None:
        by_run: dict[str | None, list[Build]] = {}
        for build in self.builds:
            by_run.setdefault(build.run_id, []).append(build)
        failing: dict[Build, dict[str | None, datetime]] = {}
        unusual: dict[Build, str | None] = {}
        for verdict in verdicts:
            for build in self._judged_by(verdict, by_run.get(verdict.run_id, ())):
                until = failing.setdefault(build, {})
                if not verdict.is_good:
                    until[verdict.check_name] = NEVER
                    unusual |= {} if verdict.check_name else {build: verdict.node_name}
                elif until.get(verdict.check_name) == NEVER:
                    until[verdict.check_name] = verdict.at
        for build, until in failing.items():
            if until:
                name = max(until, key=lambda name: (until[name], name or ""))
                event = f'failed the check "{name}".' if name else "had an unusual volume."
                build.flaw, build.flaw_until = Origin(build.slot, event, build.at), until[name]
        for build, node_name in unusual.items():
            self._keep_unusual(build, node_name)

    def _keep_unusual(self, unusual: Build, node_name: str | None) -> None:
        """Let an unusual volume outlast the builds of other writers, which may only add their own rows."""
        slot, pipeline = unusual.slot, unusual.writes[-1].pipeline_key

        def is_same_writer(write: Write) -> bool:
            # A write of no run, such as one that a gate has yet to see stored, may be anybody's.
            is_same_job = self.history.is_asset or write.pipeline_key == pipeline or write.run_type == "backfill"
            return not (write.run_id and node_name) or (is_same_job and write.node_name == node_name)

        builds = self.builds if self.shape.is_loose else slot.builds
        for later in islice(builds, builds.index(unusual) + 1, None):
            if later.slot.part == slot.part and later.slot.end >= slot.end:
                if any(map(is_same_writer, later.writes)):
                    return
                later.unmended = unusual
                if later.slot is slot and (later.flaw is None or later.flaw_until != NEVER):
                    later.flaw, later.flaw_until = unusual.flaw, NEVER

    def _judged_by(self, verdict: Verdict, of_its_run: Iterable[Build]) -> list[Build]:
        def fits(build: Build) -> bool:
            return _has_key(build, verdict.partition) or (
                bool(build.slot.part)
                and not self.shape.has_periods
                and build.slot.part in self.shape.parts_of(verdict.partition)
            )

        own = [
            build
            for build in of_its_run
            if fits(build)
            and (build.first_at <= verdict.at or any(one.node_name == verdict.node_name for one in build.writes))
        ]
        if own:
            return own
        earlier = self.builds[: bisect_right(self.builds, verdict.at, key=lambda build: build.first_at)]
        period = None if self.shape.is_loose else self.shape.period_of(verdict.period_end)
        in_period = self.slots.get(period.end) if period else None
        last = next(
            (one for one in reversed(earlier) if fits(one) and (not in_period or one.slot.period == period)), None
        )
        return [last] if last else []


def _implied_writes(history: History) -> list[Write]:
    """Stand in for the writes of a table that is loaded from outside: one when it went bad, and one after a mark."""
    times = [one.at for one in history.verdicts if one.check_name and not one.is_good][:1]
    times += [at for mark in history.marks for at in (mark.since_at, mark.until_at + timedelta.resolution)]
    return [Write(at, at) for at in sorted(times)]


def _has_key(build: Build, key: str | None) -> bool:
    """Tell whether a key means a build's partition: as it was written or is shown, or by its period or part alone."""
    if key is None or any(write.partition == key for write in build.writes):
        return True
    slot = build.slot
    return key in (slot.key, slot.table.shape.key(slot.period, ()), slot.table.shape.key(None, slot.part))
