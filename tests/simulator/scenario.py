"""One seed's script: which reports reach the ledger before each tick, and what befalls that tick."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from random import Random

from tests.simulator.history import END, MINUTE, START, SWEEPS, Fault, History, Run
from tests.simulator.layout import Layout
from tests.simulator.responses import Intent, intents
from tests.simulator.routes import Route, edited, first_routes, waiting_routes

# Ticks come halfway through a minute, when no run starts or ends, so that no verdict rests on a tie.
_OFFSET = timedelta(seconds=30)
_GAPS = (1, 3, 6, 11, 11, 16, 16, 21, 31)
#: What a killed tick had leased is free again by then.
_AFTER_A_KILL = 6


@dataclass(frozen=True)
class Step:
    at: datetime
    started: tuple[Run, ...]
    finished: tuple[Run, ...]
    routes: tuple[Route, ...]
    #: The destinations that refuse everything.
    down: frozenset[str]
    #: The share of its commits that the tick lives to make, if it is killed.
    killed_after: float | None
    is_raced: bool
    intents: tuple[Intent, ...]


class Scenario:
    def __init__(self, seed):
        self._random = random = Random(seed)
        self._people = Random(f"people {seed}")
        self.layout = Layout(random)
        history = History(random, self.layout)
        self.faults, self.runs = history.faults, history.runs
        self.checked = {fault.job for fault in self.faults if fault.kind in ("check", "warn")}
        ends = [(at, run) for run in self.runs for at in self._arrivals(run)] + self._misdated()
        # The start of a short run is seldom seen before its end, and sometimes after it.
        starts = [(run.start + random.choice([0] * 9 + [30]) * MINUTE, run) for run in self.runs if run.start >= START]
        self.steps = list(self._steps(starts, ends))

    def _arrivals(self, run):
        random, at = self._random, run.end
        if not START < at < END:
            return [at]
        if random.random() < 0.04:
            at = min(at + random.randint(5, 70) * MINUTE, END)
            self.faults.append(Fault("late report", run.job, run.end, at, run.partition))
        return [at, min(at + random.randint(0, 90) * MINUTE, END)] if random.random() < 0.08 else [at]

    def _misdated(self):
        """Now and then, report a success from the future of a job that is in trouble."""
        random = self._random
        able = [fault for fault in self.faults if fault.kind in ("fail", "stop") and not fault.job.counts_rows]
        if not able or random.random() > 0.25:
            return []
        fault = random.choice(able)
        end = fault.start + random.choice([timedelta(hours=3), timedelta(days=365)]) + _OFFSET / 2
        partition = fault.partition or fault.job.partitions[0]
        return [(fault.start, Run(len(self.runs), fault.job, partition, end - MINUTE / 6, end, is_misdated=True))]

    def _steps(self, starts, ends):
        random, before = self._random, START - timedelta(days=1)
        versions, down_until = [first_routes(random) + waiting_routes(self._people)], {}
        for at, killed_after in self._ticks():
            is_troubled = START + _OFFSET < at < END
            if is_troubled and random.random() < 0.06:
                routes = edited(random, versions[-1], len(versions))
                # The store takes a config that it has already seen replaced for a stale one.
                versions += [] if set(routes) in map(set, versions) else [routes]
            if is_troubled and random.random() < 0.08:
                down_until[random.choice(versions[-1]).destination] = min(at + random.randint(5, 120) * MINUTE, END)
            started, finished = ([run for when, run in reports if before < when <= at] for reports in (starts, ends))
            random.shuffle(finished)
            down = frozenset(name for name, until in down_until.items() if at < until)
            is_raced = killed_after is None and random.random() < 0.1
            acts = intents(self._people) if is_troubled else ()
            yield Step(at, tuple(started), tuple(finished), versions[-1], down, killed_after, is_raced, acts)
            before = at

    def _ticks(self):
        random, at = self._random, START + _OFFSET
        while at < END:
            is_killed = at > START + _OFFSET and random.random() < 0.1
            yield at, random.random() if is_killed else None
            at += max(random.choice(_GAPS), _AFTER_A_KILL * is_killed) * MINUTE
        for sweep in SWEEPS:
            for minutes in (50, 61):
                yield sweep + minutes * MINUTE + _OFFSET, None
