"""A warehouse that knows what each of its partitions holds. It shares no code or rule with the product's plans.

Each write is a version that remembers the versions it was made from. A partition is wrong if it is absent, if its
last load failed, if bad rows went into it, or if making it again would read other versions.
"""

from copy import copy
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import count

from tests.support.clock import at

START, DAYS = at("2026-12-01"), 3
HOUR, DAY, WHOLE = 1, 24, None


@dataclass
class Table:
    name: str
    #: The hours in a period.
    grain: int | None
    regions: tuple = (None,)
    inputs: list = field(default_factory=list)
    #: The table whose run writes this one too.
    twin_of: str | None = None


@dataclass(eq=False)
class Version:
    sources: dict
    is_bad: bool
    #: A whole table on the way had been built from partitions that were stale even then.
    has_stale_rows: bool


@dataclass(frozen=True)
class Load:
    """One run. `end` is in hours from the start, and `fault` is None, "error" or "bad rows"."""

    number: int
    tables: tuple
    end: int | None
    ended_at: object
    fault: str | None


def random_tables(chance):
    tables = []
    for number in range(chance.randint(3, 8)):
        grain = chance.choice([HOUR, DAY, DAY, DAY, WHOLE, WHOLE] if number < 3 else [DAY, DAY, WHOLE])
        usable = [one for one in tables if not (grain == HOUR and one.grain == DAY)]
        inputs = [one.name for one in chance.sample(usable, min(len(usable), chance.choice([1, 1, 2, 2, 3])))]
        regions = ("eu", "us") if grain == DAY and chance.random() < 0.3 else (None,)
        tables.append(Table(f"t{number}", grain, regions, inputs))
    for table in tables:
        if chance.random() < 0.15:
            table.inputs.append(chance.choice([table, *(one for one in tables if table.name in one.inputs)]).name)
    for table in [one for one in tables if one.grain == DAY and one.name not in above(tables, one.name)]:
        if chance.random() < 0.25:
            twin = Table(f"{table.name}_twin", DAY, table.regions, list(table.inputs), table.name)
            for reader in (one for one in tables if table.name in one.inputs and chance.random() < 0.6):
                reader.inputs[reader.inputs.index(table.name)] = twin.name
            tables.insert(tables.index(table) + 1, twin)
    return tables


def above(tables, name):
    inputs, found, frontier = {one.name: one.inputs for one in tables}, set(), {name}
    while frontier := {other for one in frontier for other in inputs[one]} - found:
        found |= frontier
    return found


class Warehouse:
    def __init__(self, tables):
        self.tables = {one.name: one for one in tables}
        # An incremental model reads its own past, and that says nothing of what it holds.
        self._inputs = {
            one.name: [self.tables[name] for name in one.inputs if one.name not in above(tables, name)]
            for one in tables
        }
        self.versions, self.failed, self.loads, self.now, self._numbers = {}, set(), [], START, count()

    def fork(self):
        other = copy(self)
        other.versions, other.failed, other.loads = dict(self.versions), set(self.failed), []
        return other

    def slots(self, table, until=DAYS * 24):
        ends = range(table.grain, until + 1, table.grain) if table.grain else [None]
        return [(table.name, end, region) for end in ends for region in table.regions]

    def run(self, name, end, fault=None):
        """Load one period of a table, in every region, and of its twin."""
        tables = tuple(one for one in self.tables.values() if name in (one.name, one.twin_of))
        self.now += timedelta(seconds=10)
        self.loads.append(Load(next(self._numbers), tables, end, self.now, fault))
        for table in tables:
            for slot in ((table.name, end, region) for region in table.regions):
                if fault == "error":
                    self.failed.add(slot)
                    continue
                self.failed.discard(slot)
                sources = self._current_sources(slot)
                read = {other: version for other, version in sources.items() if version}
                # Bad rows are in the first table and region that the run writes.
                is_bad = fault == "bad rows" and slot == (name, end, table.regions[0])
                is_stale = any(
                    one.has_stale_rows or (end is None and other[1] and self._is_stale(other, one))
                    for other, one in read.items()
                )
                self.versions[slot] = Version(sources, is_bad or any(one.is_bad for one in read.values()), is_stale)

    def lacks_input(self, name, end, hour):
        """Tell whether a load would have to wait for an input that has failed or is absent."""
        slots = self._source_slots((name, end, None))
        recent = [slot for slot in slots if slot[1] is None or hour - 24 < slot[1] <= hour]
        return any(slot in self.failed or slot not in self.versions for slot in recent)

    def wrong(self):
        return {
            slot
            for table in self.tables.values()
            for slot in self.slots(table)
            if slot in self.failed
            or not (version := self.versions.get(slot))
            or version.is_bad
            or self._is_stale(slot, version)
        }

    def _source_slots(self, slot):
        name, end, region = slot
        return [
            other
            for table in self._inputs[name]
            for other in self.slots(table)
            if end is None or other[1] is None or end - self.tables[name].grain < other[1] <= end
            if None in (region, other[2]) or region == other[2]
        ]

    def _current_sources(self, slot):
        return {other: self.versions.get(other) for other in self._source_slots(slot)}

    def _is_stale(self, slot, version):
        # A day's rows keep the look-up table that they were made with.
        sources = {other: one for other, one in version.sources.items() if slot[1] is None or other[1]}
        return version.has_stale_rows or any(
            one is not self.versions.get(other) or (one and self._is_stale(other, one))
            for other, one in sources.items()
        )


def live(warehouse, chance, trouble):
    """Run three days. After the first, loads fail, load bad rows or never start, and old periods are loaded again."""
    jobs = [one for one in warehouse.tables.values() if not one.twin_of]
    waits = {one.name for one in jobs if chance.random() < 0.5}
    for hour in range(1, DAYS * 24 + 1):
        warehouse.now = START + timedelta(hours=hour)
        for table in (one for one in jobs if hour % (one.grain or DAY) == 0):
            end, odds = table.grain and hour, trouble * (hour > 24) * (table.grain or DAY) / DAY
            faults = ["error", "bad rows", *(["never starts"] if table.grain else [])]
            fault = chance.choice(faults) if chance.random() < odds else None
            is_held = hour > 24 and table.name in waits and warehouse.lacks_input(table.name, end, hour)
            if fault != "never starts" and not is_held:
                warehouse.run(table.name, end, fault)
        for table in (one for one in jobs if one.grain and hour > 24 and chance.random() < trouble / 24):
            warehouse.run(table.name, chance.randrange(table.grain, hour + 1, table.grain))
    warehouse.now += timedelta(minutes=35)
