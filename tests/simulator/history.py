"""What really happens on a platform: the faults that are injected, and the runs that follow from them."""

import heapq
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count

from tests.simulator.layout import LAYER_GAP, PERIOD, Job

MINUTE = timedelta(minutes=1)
#: Faults start and are mended between these two.
START = datetime(2026, 8, 3, 12, tzinfo=UTC)
END = START + timedelta(hours=6)
#: Everything is run once more at each of these. The second is past the longest wait of a flapping subject.
SWEEPS = (END + 10 * MINUTE, END + timedelta(hours=8))
OUTAGE_ERROR = 'could not connect to server "warehouse.example.com", port 5432: Connection refused'
_FAULTS = {"fail": 8, "hang": 2, "stop": 2, "shrink": 3, "check": 2, "warn": 1, "flap": 1, "outage": 1, "burst": 0.5}
_BASELINE_PERIODS = 6
# Runs start on the minute and end just after one, so it is always clear which came first.
_NO_TIE = timedelta(seconds=5)


@dataclass(frozen=True)
class Fault:
    kind: str
    job: Job
    start: datetime
    end: datetime
    #: None means every partition.
    partition: str | None = None

    def __str__(self):
        return f"FAULT {self.kind} of {self.job.name}{_part(self.partition)}, until {self.end:%H:%M}"


@dataclass(frozen=True)
class Run:
    number: int
    job: Job
    partition: str | None
    start: datetime
    end: datetime
    error: str | None = None
    #: The dataset whose trouble made it fail or shrink.
    because_of: str | None = None
    is_shrunk: bool = False
    will_retry: bool = False
    #: The severity of each check that it failed. A success passes the others.
    failed_checks: tuple[str, ...] = ()
    #: It never happened at that time: its host has a wrong clock.
    is_misdated: bool = False

    @property
    def is_sound(self):
        return not (self.error or self.is_shrunk or self.failed_checks)

    def __str__(self):
        notes = {
            f"FAILED ({self.error})": self.error,
            "succeeded": not self.error,
            "shrunk": self.is_shrunk,
            f"because of {self.because_of}": self.because_of,
            "to be retried": self.will_retry,
            f"failed checks {self.failed_checks}": self.failed_checks,
            f"misdated {self.end:%F}": self.is_misdated,
        }
        told = ", ".join(note for note, applies in notes.items() if applies)
        return f"run of {self.job.name}{_part(self.partition)} {self.start:%H:%M}-{self.end:%H:%M} {told}"


class History:
    def __init__(self, random, layout):
        self._random, self._layout = random, layout
        self.faults = [fault for _ in range(random.randint(4, 9)) for fault in self._inject()]
        self.runs = []
        self._runs_of = {(job, part): [] for job in layout.jobs for part in job.partitions}
        self._starts, self._order = [], count()
        self._plan()
        while self._starts:
            at, _, job, partition = heapq.heappop(self._starts)
            self._start(job, partition, at)

    def _inject(self):
        random, jobs = self._random, self._layout.jobs
        (kind,) = random.choices(list(_FAULTS), list(_FAULTS.values()))
        start = START + random.randrange(200) * MINUTE
        end = min(start + random.randint(30, 260) * MINUTE, END)
        if kind == "outage":
            return [Fault(kind, job, start, end) for job in jobs if job.uses_warehouse]
        if kind == "burst":
            return [Fault(kind, job, start, min(end, start + 50 * MINUTE)) for job in random.sample(jobs, 15)]
        able = [job for job in jobs if job.counts_rows or kind != "shrink"]
        if not able:
            return []
        job = min(random.choices(able, k=2), key=lambda job: job.layer)
        return [Fault(kind, job, start, end, random.choice([None, *job.partitions]))]

    def _plan(self):
        random = self._random
        for job in self._layout.jobs:
            first = -_BASELINE_PERIODS if job.counts_rows else -2
            slots = [START + period * PERIOD for period in range(first, (END - START) // PERIOD)]
            for at in (*slots, *SWEEPS):
                self._queue(job, at + job.layer * LAYER_GAP)
        for fault in self.faults:
            if fault.kind == "flap":
                for number in range(0, (fault.end - fault.start) // MINUTE, 20):
                    self._rerun(fault.job, fault.start + number * MINUTE)
            elif fault.kind == "burst" or random.random() < 0.5:
                self._rerun(fault.job, fault.start)
            # People rerun some of what was hit, in no particular order. The rest waits for its schedule.
            if random.random() < 0.8:
                self._rerun(fault.job, fault.end + random.randint(1, 10) * MINUTE)
                for job in self._layout.below(fault.job) if fault.kind != "burst" else ():
                    if random.random() < 0.4:
                        self._rerun(job, fault.end + random.randint(1, 60) * MINUTE)

    def _rerun(self, job, at):
        if at < END:
            self._queue(job, at)

    def _queue(self, job, at, partitions=None):
        for partition in partitions or job.partitions:
            heapq.heappush(self._starts, (at, next(self._order), job, partition))

    def _start(self, job, partition, at):
        earlier = self._runs_of[job, partition]
        faults = {
            fault.kind: fault
            for fault in self.faults
            if fault.job is job and fault.start <= at < fault.end and fault.partition in (None, partition)
        }
        # A job runs once at a time.
        if "stop" in faults or (earlier and earlier[-1].end >= at):
            return
        inputs = [run for name in job.needs for run in self._last_runs(name, partition, at)]
        if START <= at < END and job.reaction != "carries on":
            is_stale = any(at - run.end > PERIOD and not run.error for run in inputs)
            if is_stale or (job.reaction == "waits" and any(run.error for run in inputs)):
                return
        end = at + job.minutes * MINUTE
        if "hang" in faults:
            end = max(end, faults["hang"].end)
        run = Run(len(self.runs), job, partition, at, end + _NO_TIE, **self._result(job, faults, inputs, earlier))
        self.runs.append(run)
        earlier.append(run)
        if run.will_retry and self._random.random() < 0.8 and end + 20 * MINUTE < END:
            self._queue(job, end + self._random.randint(1, 20) * MINUTE, [partition])

    def _last_runs(self, dataset, partition, at):
        """Return the last run of each partition that a run of `partition` reads."""
        job = self._layout.job[dataset]
        read = [partition] if partition in job.partitions else job.partitions
        ended = ([run for run in self._runs_of[job, part] if run.end < at] for part in read)
        return [runs[-1] for runs in ended if runs]

    def _result(self, job, faults, inputs, earlier):
        random, last = self._random, earlier[-1] if earlier else None
        if "outage" in faults:
            return {"error": OUTAGE_ERROR}
        fails = {"fail", "burst"} & faults.keys() or ("flap" in faults and not (last and last.error))
        if fails or ("hang" in faults and random.random() < 0.5):
            will_retry = job.is_asset and not (last and last.error) and random.random() < 0.3
            return {"error": f"division by zero in row {random.randrange(10**6)}", "will_retry": will_retry}
        broken = [run.job.dataset for run in inputs if run.error or "error" in run.failed_checks]
        if broken and job.reaction == "fails":
            return {"error": "its input is incomplete", "because_of": broken[0]}
        checks = tuple(level for kind, level in (("check", "error"), ("warn", "warning")) if kind in faults)
        shrunk = [run.job.dataset for run in inputs if run.is_shrunk and job.counts_rows]
        if "shrink" in faults or not shrunk:
            return {"failed_checks": checks, "is_shrunk": "shrink" in faults}
        return {"failed_checks": checks, "is_shrunk": True, "because_of": shrunk[0]}


def _part(partition):
    return f"[{partition}]" if partition else ""
